from types import SimpleNamespace

import pytest

from releasegate.api.evidence import Evidence, FileRef
from releasegate.errors import InputError
from releasegate.evaluation.collector.attempts import CollectionTask, extend_pool, find_pool, plan_task
from releasegate.evaluation.collector.cache_key import CollectedEvidence
from releasegate.evaluation.protocol import EarlyStop

pytest_plugins = ["tests.support.collector"]


def build_collection(*uris, **details):
    return CollectedEvidence([FileRef(uri=uri) for uri in uris], {"model": "m", "attempt": 1, **details})


def build_receipt(number, collection):
    evidence, details = Evidence(results=collection.results), {"collected": collection.details}
    return SimpleNamespace(record=SimpleNamespace(attempts=number, evidence=evidence, details=details))


def test_the_pool_has_each_complete_collection_of_the_model_once():
    collections = [
        build_collection("stopped", stopped={"examples": 9}),
        build_collection("a", attempt=2),
        build_collection("other", model="other", attempt=9),
        build_collection("a", "b", attempt=3),
    ]
    pool = find_pool({"model": "m"}, "", [build_receipt(*item) for item in enumerate(collections)])
    assert pool == collections[-1]


def test_errors_of_earlier_attempts_stay_in_the_pool(policy_factory):
    first = build_collection("a", requests=100, errors={"HTTP 500": 7})
    second = build_collection("b", attempt=2, requests=100, errors={"HTTP 500": 1})
    pool = extend_pool(first, CollectionTask("", policy_factory()), second)
    assert pool == build_collection("a", "b", attempt=2, requests=200, errors={"HTTP 500": 8})


def test_a_stopped_collection_is_reused_only_under_the_same_rule_and_attempt(policy_factory):
    task = CollectionTask("", policy_factory(), EarlyStop(seed="a"))
    pool = extend_pool(None, task, build_collection("stopped", stopped={"examples": 9}))
    assert plan_task(CollectionTask("", task.policy, EarlyStop(seed="b")), pool, 1) is None
    baseline = [FileRef(uri="baseline", sha256="0" * 64)]
    for changed, attempt in (
        (task, 2),
        (CollectionTask("", task.policy, EarlyStop(seed="a", benchmark_count=2)), 1),
        (CollectionTask("", task.policy), 1),
        (CollectionTask("", task.policy, EarlyStop(seed="a", baseline=baseline)), 1),
        (CollectionTask("", policy_factory(4, {"gates": {"passRate": {"min": 0.1}}}), task.early_stop), 1),
    ):
        assert plan_task(changed, pool, attempt) == CollectionTask("", changed.policy, None, pool.results[0])


def test_a_full_pool_refuses_another_attempt(policy_factory):
    pool = build_collection(*map(str, range(64)), attempt=64)
    with pytest.raises(InputError, match=r"set spec\.attempt back to 64"):
        plan_task(CollectionTask("", policy_factory()), pool, 65)
