"""Finds out why the Pods of a held workload are unavailable. No rollout can replace them during the hold."""

from releasegate.clock import get_seconds_since
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.kinds import CONFIG_MAP, EVENT, POD
from releasegate.kube.objects import is_owned_by
from releasegate.kube.pods import find_ready_pods, find_unready_cause, is_terminating
from releasegate.release.workload import Revision, Workload
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.references import list_config_map_references
from releasegate.workloads.registry import get_adapter

POLL_SECONDS = 30
"""A workload's own Pods are not watched."""
_STARTUP_TIMEOUT_SECONDS = 600


def list_degraded_revisions(workload: Workload) -> list[Revision]:
    is_frozen = workload.is_held and get_adapter(workload.resource) is ADAPTER
    active = workload.active_revisions if is_frozen else []
    return [revision for revision in active if revision.available_replicas < revision.replicas]


async def find_start_failure(context: ReconcileContext, workload: Workload, revision: Revision) -> str | None:
    """Return why a Pod of `revision` cannot start, or None if it may still be starting."""
    client, namespace = context.client, context.key.namespace
    references = list_config_map_references(revision.template)
    for name in sorted({reference["name"] for reference in references if not reference.get("optional")}):
        if not (
            context.cache.get(CONFIG_MAP, namespace, name) or await client.get(CONFIG_MAP, namespace, name)
        ):
            return f"the ConfigMap {name} does not exist; create it again as it was"
    pods = await client.list(POD, namespace, labelSelector=ADAPTER.get_revision_selector(workload.resource))
    owned = [pod for pod in pods if is_owned_by(pod, revision.resource) and not is_terminating(pod)]
    unready = [pod for pod in owned if not find_ready_pods([pod])]
    if (cause := find_unready_cause(revision.resource, unready)) or not unready:
        return cause
    oldest = min(unready, key=lambda pod: pod["metadata"]["creationTimestamp"])
    is_late = (
        get_seconds_since(oldest["metadata"]["creationTimestamp"], context.now) > _STARTUP_TIMEOUT_SECONDS
    )
    timeout_message = f"it is not ready after {_STARTUP_TIMEOUT_SECONDS} seconds" if is_late else None
    return await _find_mount_failure(context, oldest) or timeout_message


async def _find_mount_failure(context: ReconcileContext, pod: Json) -> str | None:
    """The kubelet reports the missing Secret of a volume only in an Event."""
    if pod["status"].get("phase") != "Pending":
        return None
    selector = f"involvedObject.uid={pod['metadata']['uid']},reason=FailedMount"
    events = await context.client.list(EVENT, context.key.namespace, fieldSelector=selector)
    return next((event["message"] for event in events if "not found" in event.get("message", "")), None)
