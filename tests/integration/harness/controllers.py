"""Decides from the stored objects whether Kubernetes' controllers have work left. Pure."""

import math

from dev.namespace import get_condition

_REVISION = "deployment.kubernetes.io/revision"
_DESIRED_REPLICAS = "deployment.kubernetes.io/desired-replicas"
_COUNTS = ("replicas", "readyReplicas", "availableReplicas")


def is_pod_ready(pod):
    return get_condition(pod, "Ready").get("status") == "True"


def find_pending_work(objects):
    """Describe a write that a controller has yet to make, or return None. `objects` has lists by kind."""
    uids = {item["metadata"]["uid"] for items in objects.values() for item in items}
    for kind, items in objects.items():
        for item in items:
            metadata = item["metadata"]
            owners = metadata.get("ownerReferences", [])
            if owners and all(owner["kind"] in objects and owner["uid"] not in uids for owner in owners):
                return f"the {kind} {metadata['name']} is not garbage-collected"
            if {"orphan", "foregroundDeletion"} & set(metadata.get("finalizers", [])):
                return f"the {kind} {metadata['name']} is not finalized"
    for kind, child_kind, is_synced in (
        ("ReplicaSet", "Pod", _is_replica_set_synced),
        ("Deployment", "ReplicaSet", _is_deployment_synced),
        ("StatefulSet", "Pod", _is_stateful_set_synced),
    ):
        for item in objects[kind]:
            children = [child for child in objects[child_kind] if _is_claimed(child, item)]
            is_observed = item["status"].get("observedGeneration") == item["metadata"]["generation"]
            is_adopted = all(child["metadata"].get("ownerReferences") for child in children)
            if not (is_observed and is_adopted and is_synced(item, children)):
                return f"the {kind} {item['metadata']['name']} is not synced: {item['status']}"
    return None


def _is_claimed(child, parent):
    """Whether `parent` owns `child`, or is going to adopt it."""
    if owners := child["metadata"].get("ownerReferences"):
        return any(owner["uid"] == parent["metadata"]["uid"] and owner.get("controller") for owner in owners)
    selector = parent["spec"]["selector"].get("matchLabels")
    return bool(selector) and selector.items() <= child["metadata"].get("labels", {}).items()


def _get_counts(item):
    return [item["status"].get(field, 0) for field in _COUNTS]


def _get_annotation(item, key):
    return int(item["metadata"].get("annotations", {}).get(key, 0))


def _is_replica_set_synced(replica_set, pods):
    pods = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    ready_count = sum(map(is_pod_ready, pods))
    is_scaled = len(pods) == replica_set["spec"]["replicas"] or get_condition(replica_set, "ReplicaFailure")
    return is_scaled and _get_counts(replica_set) == [len(pods), ready_count, ready_count]


def _is_stateful_set_synced(stateful_set, pods):
    """For a rolling update with no partition. The controller waits for any Pod that is not ready."""
    spec, status = stateful_set["spec"], stateful_set["status"]
    revision = status.get("updateRevision")
    updated = [pod for pod in pods if pod["metadata"]["labels"]["controller-revision-hash"] == revision]
    ready_count = sum(map(is_pod_ready, pods))
    counts = [*_get_counts(stateful_set), status.get("updatedReplicas", 0)]
    if counts != [len(pods), ready_count, ready_count, len(updated)]:
        return False
    ready = {int(pod["metadata"]["name"].rpartition("-")[2]): is_pod_ready(pod) for pod in pods}
    first_unready = next((index for index in range(spec["replicas"]) if not ready.get(index)), None)
    if first_unready is not None:
        return first_unready in ready  # a missing Pod is yet to be created
    return len(pods) == len(updated) == spec["replicas"] and status["currentRevision"] == revision


def _get_template(item):
    template = item["spec"]["template"]
    labels = {
        key: value for key, value in template["metadata"]["labels"].items() if key != "pod-template-hash"
    }
    return template | {"metadata": template["metadata"] | {"labels": labels}}


def _is_deployment_synced(deployment, replica_sets):
    spec, template = deployment["spec"], _get_template(deployment)
    new = next((item for item in replica_sets if _get_template(item) == template), None)
    totals = [sum(item["status"].get(field, 0) for item in replica_sets) for field in _COUNTS]
    updated_count = new["status"]["replicas"] if new else 0
    if _get_counts(deployment) != totals or deployment["status"].get("updatedReplicas", 0) != updated_count:
        return False
    if new:
        revisions = [_get_annotation(item, _REVISION) for item in replica_sets]
        if not _get_annotation(deployment, _REVISION) == _get_annotation(new, _REVISION) == max(revisions):
            return False
    active = [item for item in replica_sets if item["spec"]["replicas"]]
    if spec.get("paused"):
        if len(active) > 1:
            is_recreate = spec["strategy"]["type"] == "Recreate"  # it is not scaled proportionally
            return is_recreate or all(
                _get_annotation(item, _DESIRED_REPLICAS) == spec["replicas"] for item in active
            )
        return not replica_sets or sum(item["spec"]["replicas"] for item in active) == spec["replicas"]
    if new is None:
        return False
    old_count = sum(item["spec"]["replicas"] for item in active if item is not new)
    if old_count:
        return spec["strategy"]["type"] == "RollingUpdate" and _is_rolling_update_blocked(
            spec, new, old_count
        )
    if new["spec"]["replicas"] != spec["replicas"]:
        return False
    if new["status"].get("availableReplicas", 0) < spec["replicas"]:
        return True
    is_pruned = len(replica_sets) - 1 <= spec["revisionHistoryLimit"]
    return is_pruned and get_condition(deployment, "Progressing").get("reason") == "NewReplicaSetAvailable"


def _is_rolling_update_blocked(spec, new, old_count):
    """Whether maxSurge prevents scaling `new` up, and maxUnavailable prevents scaling the others down."""
    replicas, new_count, limits = spec["replicas"], new["spec"]["replicas"], spec["strategy"]["rollingUpdate"]
    surge = math.ceil(_resolve_limit(limits["maxSurge"], replicas))
    unavailable = math.floor(_resolve_limit(limits["maxUnavailable"], replicas)) or int(surge == 0)
    can_scale_new = new_count > replicas or (
        new_count < replicas and new_count + old_count < replicas + surge
    )
    can_scale_old = old_count + new["status"].get("availableReplicas", 0) > max(replicas - unavailable, 0)
    return not (can_scale_new or can_scale_old)


def _resolve_limit(limit, replicas):
    return int(limit.removesuffix("%")) * replicas / 100 if isinstance(limit, str) else limit
