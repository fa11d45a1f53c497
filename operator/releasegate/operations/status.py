"""Reads the state of gated workloads and of candidates, and waits for a candidate's result."""

import asyncio
import contextlib
from collections.abc import Callable

from releasegate.api.candidate import Phase
from releasegate.api.gate import Outcome
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import CANDIDATE
from releasegate.kube.objects import get_condition, get_name
from releasegate.masking import map_strings, mask_secrets
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.operations.model_diff import read_model_changes
from releasegate.operations.session import Session
from releasegate.operations.workloads import (
    is_workload_reference,
    list_labelled_workloads,
    load_profiles_if_installed,
    read_resource,
    resolve_key,
)
from releasegate.release.history import get_target
from releasegate.release.ledger import get_hold_reason
from releasegate.workload_keys import format_key, get_resource_key, get_spec_key, split_key
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.reader import read_workload
from releasegate.workloads.registry import find_adapter, find_parent, get_adapter, get_eval_config


def summarize_candidate(candidate: Json) -> Json:
    status = {key: value for key, value in candidate.get("status", {}).items() if key != "conditions"}
    enforced = get_condition(candidate, "Enforced")
    warning = {"warning": enforced["message"]} if enforced.get("status") == "False" else {}
    return {"candidate": get_name(candidate), **status, **warning}


async def read_status(session: Session, reference: str | None) -> Json:
    """Describe the workload or candidate `[KIND/]NAME`, or with no reference every gated workload."""
    client, namespace = session.client, session.namespace
    kind, _, name = (reference or "").rpartition("/")
    if (
        name
        and not is_workload_reference(f"{kind}/{name}")
        and (kind or not await client.get(ADAPTER.kind, namespace, name))
    ):
        with contextlib.suppress(*([] if kind else [InputError])):
            return summarize_candidate(await session.require_resource(CANDIDATE, name))
        raise InputError(
            f"there is no Deployment or ModelCandidate {name} in the namespace {namespace}; "
            "name a workload of another kind as KIND/NAME"
        )
    candidates = await client.list(CANDIDATE, namespace)
    if reference:
        resource = await read_resource(session, await resolve_key(session, reference))
        return await describe_workload(session, resource, candidates)
    await load_profiles_if_installed(session)
    gated = await list_labelled_workloads(client, namespace)
    return {
        "deployments": await asyncio.gather(*(describe_workload(session, item, candidates) for item in gated))
    }


async def describe_workload(session: Session, resource: Json, candidates: list[Json]) -> Json:
    name = get_resource_key(resource)
    ledger = await session.read_ledger(name)
    target = get_target(None, ledger)
    workload = await read_workload(session.client, resource, target, ledger, revisions=True)
    by_age = sorted(candidates, key=lambda candidate: candidate["metadata"]["creationTimestamp"])
    own_candidates = [candidate for candidate in by_age if get_spec_key(candidate["spec"]) == name]
    summaries = [summarize_candidate(candidate) for candidate in own_candidates]
    requested = next((item for item in reversed(summaries) if item.get("model") == workload.model.id), None)
    state = "Paused" if workload.is_paused else "Serving" if workload.rollout.is_complete else "RollingOut"
    reason = None
    if parent := find_parent(resource):
        state, reason = "NotGated", f"only its parent, the {parent[0].kind.name} {parent[1]}, can be"
    elif workload.eval_config is None:
        state, reason = "NotGated", f"it has no label {EVAL_CONFIG_LABEL}"
    elif workload.is_held and requested:
        state, reason = "Held", f"{requested['candidate']}: {requested['message']}"
    elif workload.is_held:
        state, reason = "Held", get_hold_reason(ledger, workload.model, None)
        mismatched = [
            item for item in own_candidates if get_condition(item, "Ready").get("reason") == "ModelMismatch"
        ]
        for candidate in mismatched[-1:]:
            reason = f"{reason}; {get_name(candidate)}: {candidate['status']['message']}"
    active = workload.active_revisions
    is_down = bool(active) and not any(revision.available_replicas for revision in active)
    description = {
        "deployment": format_key(name),
        "state": state,
        "held": workload.is_held,
        "why": reason,
        "evalConfig": workload.eval_config,
        "serving": ledger.serving if ledger and not is_down else None,
        "asksFor": workload.model.label if target else None,
        "pods": [
            {"model": item.model.label, "replicas": item.replicas, "available": item.available_replicas}
            for item in active
            if target
        ],
        "asked": requested["candidate"] if requested else None,
        "candidates": summaries,
    }
    masked: Json = map_strings(description, mask_secrets)
    return masked | {"changes": await read_model_changes(session, workload, ledger)}


async def wait_for_candidate(
    session: Session, name: str, timeout_seconds: float, log: Callable[[str], None]
) -> tuple[Json, int | None]:
    """Return the candidate with its exit code, or as it was at the timeout with None."""
    latest, last_line = await session.require_resource(CANDIDATE, name), None
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            async for candidate in session.client.watch_object(CANDIDATE, session.namespace, name):
                if candidate is None:
                    raise InputError(f"the ModelCandidate {name} was deleted")
                latest, status = candidate, candidate["status"]
                if (code := get_exit_code(latest)) is not None and not await _is_approval_stale(
                    session, latest
                ):
                    return latest, code
                if (
                    is_status_current(latest)
                    and (line := f"{status['phase']}: {status['message']}") != last_line
                ):
                    log(last_line := line)
    return latest, None


async def _is_approval_stale(session: Session, candidate: Json) -> bool:
    """Return whether the candidate is Approved but its workload is held, which the status will soon show."""
    if candidate["status"]["phase"] != Phase.APPROVED:
        return False
    try:
        key = get_spec_key(candidate["spec"])
        await load_profiles_if_installed(session)
        adapter = find_adapter(key)
        resource = (
            await session.client.get(adapter.kind, session.namespace, split_key(key)[1]) if adapter else None
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return (
        resource is not None
        and get_eval_config(resource) is not None
        and get_adapter(resource).get_hold(resource).is_held
    )


def is_status_current(candidate: Json) -> bool:
    return bool(candidate.get("status", {}).get("observedGeneration") == candidate["metadata"]["generation"])


def get_exit_code(candidate: Json) -> int | None:
    """Return the exit code of `wait`, or None while the candidate is neither Ready nor Stalled."""
    is_ready, is_stalled = (
        get_condition(candidate, name).get("status") == "True" for name in ("Ready", "Stalled")
    )
    if not is_status_current(candidate) or not (is_ready or is_stalled):
        return None
    if is_ready:
        return 0
    status = candidate["status"]
    return 3 if status["phase"] == Phase.BLOCKED and status.get("verdict") != Outcome.FAILED else 1
