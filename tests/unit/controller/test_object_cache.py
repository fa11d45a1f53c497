from releasegate.controller.indexes import iter_index_keys
from releasegate.controller.object_cache import OperatorCache
from releasegate.kube.kinds import CONFIG_MAP


def test_config_map_is_cached_without_data_and_returns_after_losing_its_label():
    changes = []
    cache = OperatorCache(iter_index_keys, lambda *change: changes.append(change))
    annotations = {"releasegate.dev/retained-for": "bot,other"}
    metadata = {
        "name": "p",
        "namespace": "shop",
        "uid": "u",
        "resourceVersion": "1",
        "annotations": annotations,
    }
    cache.put(CONFIG_MAP, {"metadata": metadata, "data": {"prompt": "text"}})
    assert cache.find(CONFIG_MAP, "shop", ("deployment", "other")) == [{"metadata": metadata}]

    changes.clear()
    cache.drop(CONFIG_MAP, {"metadata": metadata}, is_deleted=True)  # as a watch reports a removed label
    assert {index_key for _, _, index_key in changes} == {("deployment", "bot"), ("deployment", "other")}
    cache.put(CONFIG_MAP, {"metadata": metadata | {"resourceVersion": "3"}})
    assert cache.get(CONFIG_MAP, "shop", "p") is not None
