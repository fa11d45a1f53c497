"""`status -A`: the workloads of all namespaces that are held, blocked, bypassed or rolling out."""

from collections import defaultdict
from enum import StrEnum

from releasegate import clock
from releasegate.api.ledger import Ledger
from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import CANDIDATE, LEDGER, RECEIPT
from releasegate.kube.objects import get_condition, get_name
from releasegate.kube.snapshot_client import SnapshotClient
from releasegate.masking import mask_secrets
from releasegate.names import DEPLOYMENT_LABEL, EVAL_CONFIG_LABEL, to_label_value
from releasegate.operations.session import Session
from releasegate.operations.status import describe_workload
from releasegate.operations.workloads import list_labelled_workloads, load_profiles_if_installed
from releasegate.release.history import get_target
from releasegate.release.ledger import find_rejection, get_model_entry, has_served
from releasegate.release.workload import Workload
from releasegate.workload_keys import get_resource_key, get_spec_key
from releasegate.workloads.hold_status import get_hold_status
from releasegate.workloads.reader import list_if_installed, read_workload
from releasegate.workloads.registry import find_adapter, find_parent

type _Key = tuple[str, str]
"""The namespace, and the name of the workload's ledger."""


class State(StrEnum):
    """In descending order of urgency. A workload has the first state that applies."""

    BYPASSED = "Bypassed"
    SERVING_REJECTED = "ServingRejected"
    BLOCKED = "Blocked"
    HELD = "Held"
    ROLLING_OUT = "RollingOut"


async def read_overview(session: Session) -> Json:
    """Return the result that `-o json` prints, ordered by urgency and then by descending age."""
    await load_profiles_if_installed(session)
    client = SnapshotClient(session.client)
    try:
        ledgers = {_get_key(item): Ledger.parse(item["spec"]) for item in await client.list(LEDGER, None)}
        candidates: dict[_Key, list[Json]] = defaultdict(list)
        for item in await client.list(CANDIDATE, None):
            candidates[item["metadata"]["namespace"], get_spec_key(item["spec"])].append(item)
        rows = {
            key: row
            for key, resource in (await _list_workloads(client, ledgers)).items()
            if (row := await _build_row(Session(client, key[0]), resource, ledgers.get(key), candidates[key]))
        }
        bypassed = {key for key, row in rows.items() if row["state"] is State.BYPASSED}
        for key, timestamp in (await _read_bypass_times(client, bypassed)).items():
            rows[key]["since"] = timestamp
    except ApiError as error:
        if error.status != 403:
            raise
        raise ApiError(403, f"{error}; -A needs a ClusterRoleBinding to releasegate-viewer") from None
    now = clock.get_now()
    for row in rows.values():
        row["ageSeconds"] = max(int(clock.get_seconds_since(row["since"], now)), 0)
    return {
        "workloads": sorted(rows.values(), key=lambda row: (list(State).index(row["state"]), row["since"]))
    }


def _get_key(resource: Json) -> _Key:
    return resource["metadata"]["namespace"], get_name(resource)


async def _list_workloads(client: KubeClient, ledgers: dict[_Key, Ledger]) -> dict[_Key, Json]:
    """Return the labelled workloads, and those whose label was removed."""
    labelled = await list_labelled_workloads(client, None)
    workloads = {(item["metadata"]["namespace"], get_resource_key(item)): item for item in labelled}
    for (namespace, key), ledger in ledgers.items():
        if ledger.binding and (namespace, key) not in workloads and (adapter := find_adapter(key)):
            for resource in await list_if_installed(client, adapter.kind, namespace):
                if get_resource_key(resource) == key and not find_parent(resource):
                    workloads[namespace, key] = resource
    return workloads


async def _build_row(
    session: Session, resource: Json, ledger: Ledger | None, candidates: list[Json]
) -> Json | None:
    workload = await read_workload(session.client, resource, get_target(None, ledger), ledger, revisions=True)
    if not (findings := _list_findings(workload, ledger)) and not workload.is_held:
        return None
    details = await describe_workload(session, resource, candidates)
    requested = next((item for item in candidates if get_name(item) == details["asked"]), {})
    if workload.is_held and workload.eval_config:
        findings.append(_describe_hold(workload, requested, details["why"]))
    if not findings:
        return None
    state, _, since = findings[0]
    return {
        "namespace": session.namespace,
        "workload": details["deployment"],
        "state": state,
        "since": since,
        "why": mask_secrets("; ".join(reason for _, reason, _ in findings)),
        "candidate": details["asked"],
        "phase": requested.get("status", {}).get("phase"),
        "changes": details["changes"],
    }


def _list_findings(workload: Workload, ledger: Ledger | None) -> list[tuple[State, str, str]]:
    """Return the state, the reason and the start time of each condition other than a hold."""
    changed_at = _get_spec_change_time(workload.resource)
    if workload.eval_config is None:
        return [
            (State.BYPASSED, f"the label {EVAL_CONFIG_LABEL} was removed, so nothing is held", changed_at)
        ]
    findings = []
    if ledger:
        for model in {model.id: model for model in workload.running_models}.values():
            if (entry := get_model_entry(ledger, model)).bypassed and not entry.served:
                findings.append(
                    (State.BYPASSED, f"it runs {model.label}, which was never released", changed_at)
                )
            if rejection := find_rejection(ledger, model):
                reason = f"it runs {model.label}, which {rejection.by} rejected ({rejection.reason})"
                findings.append((State.SERVING_REJECTED, reason, rejection.at))
    rollout = workload.rollout
    is_new_model = ledger is not None and not has_served(ledger, workload.model)
    if not (workload.is_paused or rollout.is_complete) and (is_new_model or not rollout.has_single_revision):
        revisions = [item for item in workload.active_revisions if item.model.id == workload.model.id]
        available_count = revisions[-1].available_replicas if revisions else 0
        reason = f"{available_count} of {rollout.replicas} updated Pods are available"
        reason += "; the progress deadline is exceeded" if rollout.is_stuck else ""
        resumed_at = get_condition(workload.resource, "Progressing").get("lastTransitionTime", "")
        findings.append((State.ROLLING_OUT, reason, max(changed_at, resumed_at)))
    return sorted(findings, key=lambda finding: list(State).index(finding[0]))


def _describe_hold(workload: Workload, requested: Json, reason: str | None) -> tuple[State, str, str]:
    progressing, stalled = (
        get_condition(workload.resource, "Progressing"),
        get_condition(requested, "Stalled"),
    )
    is_paused = progressing.get("reason") == "DeploymentPaused"
    since = progressing["lastTransitionTime"] if is_paused else _get_spec_change_time(workload.resource)
    hold_status = get_hold_status(workload.resource)
    if not requested:  # the operator can read a ConfigMap that the user cannot
        reason = hold_status.message or reason
    reason = reason or "waiting for the operator"
    if stalled.get("status") == "True":
        return State.BLOCKED, reason, max(since, stalled["lastTransitionTime"])
    return State.BLOCKED if hold_status.is_blocked else State.HELD, reason, since


def _get_spec_change_time(resource: Json) -> str:
    """Return the time of the last write by a field manager that owns part of the spec."""
    metadata = resource["metadata"]
    times = (
        entry["time"]
        for entry in metadata.get("managedFields", [])
        if "time" in entry and "f:spec" in entry.get("fieldsV1", {}) and "subresource" not in entry
    )
    return str(max(times, default=metadata["creationTimestamp"]))


async def _read_bypass_times(client: KubeClient, keys: set[_Key]) -> dict[_Key, str]:
    """Return the time of the latest Bypass receipt of each workload in `keys` that has one."""
    if not keys:
        return {}
    values = ",".join(sorted({to_label_value(name) for _, name in keys}))
    receipts = await client.list(RECEIPT, None, labelSelector=f"{DEPLOYMENT_LABEL} in ({values})")
    return {
        key: item["spec"]["at"]
        for item in sorted(receipts, key=lambda item: item["spec"]["at"])
        if item["spec"]["type"] == "Bypass"
        and (key := (item["metadata"]["namespace"], item["spec"]["deployment"])) in keys
    }
