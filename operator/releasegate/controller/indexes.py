"""The kinds that the controller watches, and the keys by which the cache indexes their objects."""

from collections.abc import Iterator

from releasegate.controller.collection import preview
from releasegate.controller.concurrency_limiter import RUNNING
from releasegate.controller.jobs import state
from releasegate.controller.prune_annotations import list_retaining_workloads
from releasegate.json_types import Json
from releasegate.kube import kinds
from releasegate.kube.cache import IndexKey
from releasegate.kube.kinds import Kind
from releasegate.kube.objects import get_annotations, get_labels, get_name
from releasegate.names import DEPLOYMENT_LABEL, EVAL_CONFIG_LABEL, RETAINED_LABEL
from releasegate.workload_keys import get_resource_key, get_spec_key
from releasegate.workloads.deployment import ADAPTER

WATCHED_KINDS: dict[Kind, str | None] = {
    kinds.EVAL_CONFIG: None,
    kinds.CANDIDATE: None,
    kinds.DECISION: None,
    kinds.RECEIPT: None,
    kinds.LEDGER: None,
    ADAPTER.kind: EVAL_CONFIG_LABEL,
    kinds.REPLICA_SET: DEPLOYMENT_LABEL,
    kinds.JOB: DEPLOYMENT_LABEL,
    kinds.POD: DEPLOYMENT_LABEL,
    kinds.CONFIG_MAP: RETAINED_LABEL,
}
"""Each with the label that its watch selects by. The kinds that have a profile are watched separately."""


def iter_index_keys(kind: Kind, resource: Json) -> Iterator[IndexKey]:
    spec, is_child = resource.get("spec") or {}, WATCHED_KINDS.get(kind) == DEPLOYMENT_LABEL
    is_workload = kind == ADAPTER.kind or kind not in WATCHED_KINDS
    if kind is kinds.EVAL_CONFIG:
        yield "config", get_name(resource)
    elif kind is kinds.CONFIG_MAP:
        yield from (("deployment", name) for name in list_retaining_workloads(resource))
    elif kind is kinds.LEDGER:
        yield "deployment", get_name(resource)
    elif is_workload:
        yield "deployment", get_resource_key(resource)
        yield "config", get_labels(resource).get(EVAL_CONFIG_LABEL, "")
    elif name := get_annotations(resource).get(DEPLOYMENT_LABEL) if is_child else get_spec_key(spec):
        yield "deployment", name
    if kind is kinds.CANDIDATE:
        yield "config", spec.get("evalConfig", "")
    if kind is kinds.LEDGER:
        yield from (("configmap", name) for name in spec.get("configMaps", {}))
    if kind is kinds.RECEIPT:
        yield from (("evidence", sha256) for sha256 in spec.get("evidence", []))
    if kind is kinds.JOB and state.is_using_slot(resource):
        yield RUNNING
    if kind is kinds.REPLICA_SET and preview.is_using_slot(resource):
        yield RUNNING
