"""Pure functions that read the readiness and the failures of Pods from their statuses."""

import re
from collections.abc import Iterable, Iterator

from releasegate.json_types import Json
from releasegate.kube.objects import get_condition

_STARTUP_REASONS = ("ContainerCreating", "PodInitializing")
_NODE_FAILURE_REASONS = ("Terminated", "NodeShutdown", "NodeLost", "Preempting")
_LOST_CONTAINER_REASONS = ("Unknown", "ContainerStatusUnknown")


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_disrupted(pod: Json) -> bool:
    """Return whether the cluster stopped the Pod: by an eviction, a preemption or a node shutdown.

    An eviction for exceeding the Pod's own storage limit is not a disruption. The kubelet sets no
    DisruptionTarget condition for it.
    """
    status = pod.get("status", {})
    if get_condition(pod, "DisruptionTarget").get("status") == "True":
        return True
    if status.get("reason") == "Evicted":
        return not re.search(r"exceed.* limit", status.get("message", ""))
    return status.get("reason") in _NODE_FAILURE_REASONS


def is_lost_container(container_status: Json) -> bool:
    """Return whether the runtime has no exit status for the last termination, as after a node's reboot."""
    return get_last_termination(container_status).get("reason") in _LOST_CONTAINER_REASONS


def find_ready_pods(pods: Iterable[Json]) -> list[Json]:
    """Return the Pods that are Ready. A terminating Pod is excluded, although it can still be Ready."""
    remaining = (pod for pod in pods if not is_terminating(pod))
    return [pod for pod in remaining if get_condition(pod, "Ready").get("status") == "True"]


def get_container_statuses(pod: Json) -> list[Json]:
    """Return the statuses of the init containers, which include sidecars, and then of the containers."""
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def get_last_termination(container_status: Json) -> Json:
    """Return the container's most recent `terminated` state, or {} if it has never terminated."""
    states = (container_status.get(key, {}).get("terminated") for key in ("state", "lastState"))
    return next(filter(None, states), {})


def is_completed_init_container(pod: Json, container_status: Json) -> bool:
    """Return whether it is an init container that exited with code 0, which is not a crash."""
    is_init_container = container_status in pod.get("status", {}).get("initContainerStatuses", [])
    return is_init_container and container_status.get("state", {}).get("terminated", {}).get("exitCode") == 0


def describe_termination(container_status: Json) -> str:
    """Return, for example, `OOMKilled, exit code 137`.

    The termination message is omitted, because it can contain a credential.
    """
    termination = get_last_termination(container_status)
    return f"{termination.get('reason', 'Error')}, exit code {termination.get('exitCode')}"


def find_unready_cause(replica_set: Json, pods: Iterable[Json]) -> str | None:
    """Return why the Pods of `replica_set` are not ready, or None if no status reports a problem."""
    return next(filter(None, _iterate_unready_causes(replica_set, pods)), None)


def _iterate_unready_causes(replica_set: Json, pods: Iterable[Json]) -> Iterator[str | None]:
    yield get_condition(replica_set, "ReplicaFailure").get("message")
    for pod in pods:
        yield get_condition(pod, "PodScheduled").get("message")
        for status in get_container_statuses(pod):
            reason = status.get("state", {}).get("waiting", {}).get("reason")
            if reason and reason not in _STARTUP_REASONS:
                yield f"the container {status['name']} is in {reason}"
