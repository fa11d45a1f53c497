"""The adapter of each kind. A process loads the cluster's profiles once, before it reads a workload."""

from collections.abc import Mapping

from releasegate.api.profile import WorkloadProfile
from releasegate.json_types import Json
from releasegate.kube.objects import get_labels
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.workload_keys import DEPLOYMENT_KIND, split_key
from releasegate.workloads.deployment import ADAPTER, DeploymentAdapter
from releasegate.workloads.retained import RetainAdapter

type Adapter = DeploymentAdapter | RetainAdapter

_KNOWN: dict[str, RetainAdapter] = {}
"""By kind in lower case, including the kinds that are not enabled."""


def load_profiles(profiles: Mapping[str, WorkloadProfile]) -> None:
    adapters = {name.lower(): RetainAdapter(name, profile) for name, profile in profiles.items()}
    _KNOWN.update(adapters)
    for kind in _KNOWN.keys() - adapters.keys():
        del _KNOWN[kind]


def list_known_adapters() -> list[RetainAdapter]:
    return list(_KNOWN.values())


def list_retain_adapters() -> list[RetainAdapter]:
    return [adapter for adapter in _KNOWN.values() if adapter.profile.enabled]


def list_adapters() -> list[Adapter]:
    return [ADAPTER, *list_retain_adapters()]


def get_adapter(item: Json) -> Adapter:
    """Return the adapter of a workload or of its template. A Deployment's template has no `kind`."""
    kind = item.get("kind", DEPLOYMENT_KIND).lower()
    return ADAPTER if kind == DEPLOYMENT_KIND else _KNOWN[kind]


def find_adapter(key: str) -> Adapter | None:
    """Return the adapter of the workload `key`, or None if its kind is not enabled."""
    kind, _ = split_key(key)
    return next((adapter for adapter in list_adapters() if adapter.kind.name.lower() == kind), None)


def find_controller(resource: Json) -> Json | None:
    references = resource["metadata"].get("ownerReferences") or []
    return next((reference for reference in references if reference.get("controller")), None)


def find_parent(resource: Json) -> tuple[RetainAdapter, str] | None:
    """Return the adapter and the name of the workload, of an enabled kind, that `resource` is a child of.

    The chart's `releasegate.isChild` is the same test.
    """
    if (owner := find_controller(resource)) is None:
        return None
    for adapter in list_retain_adapters():
        group = adapter.kind.api_version.rpartition("/")[0]
        if owner["kind"] == adapter.kind.name and owner["apiVersion"].startswith(f"{group}/"):
            return adapter, owner["name"]
        if (label := adapter.profile.child_label) in get_labels(resource):
            return adapter, get_labels(resource)[label]
    return None


def get_eval_config(resource: Json) -> str | None:
    """Return the name of the EvalConfig that gates `resource`. A child only inherits the label."""
    return None if find_parent(resource) else get_labels(resource).get(EVAL_CONFIG_LABEL)
