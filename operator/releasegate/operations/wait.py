"""Waits until the model that a workload requests has rolled out, or is blocked."""

import asyncio
import contextlib
from collections.abc import Callable

from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import CANDIDATE
from releasegate.kube.objects import get_condition
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.operations.session import Session
from releasegate.operations.status import get_exit_code, is_status_current
from releasegate.operations.workloads import read_resource
from releasegate.release.history import get_target
from releasegate.release.ledger import find_rejection, has_served
from releasegate.workload_keys import describe_key, get_resource_key, get_spec_key
from releasegate.workloads.hold_status import get_hold_status
from releasegate.workloads.reader import read_rollout_state, read_workload
from releasegate.workloads.registry import find_parent, get_adapter, get_eval_config

_POLL_SECONDS = 1
"""The result depends on the workload, its ledger and its candidates, so one watch is not sufficient."""


async def wait_for_workload(
    session: Session, name: str, timeout_seconds: float, log: Callable[[str], None]
) -> int | None:
    """Return the exit code of `wait`, or None at the timeout."""
    last_line = None
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            while True:
                resource = await read_resource(session, name)
                if get_eval_config(resource) is None:
                    cause = (
                        "it belongs to another workload"
                        if find_parent(resource)
                        else f"it has no label {EVAL_CONFIG_LABEL}"
                    )
                    raise InputError(f"the {describe_key(name)} is not gated: {cause}")
                if (code := await _find_exit_code(session, resource)) is not None:
                    return code
                if (line := _describe_progress(resource)) != last_line:
                    log(last_line := line)
                await asyncio.sleep(_POLL_SECONDS)
    return None


def _describe_progress(resource: Json) -> str:
    hold = get_adapter(resource).get_hold(resource)
    if hold.is_held:
        return f"Held: {get_hold_status(resource).message or 'waiting for the operator'}"
    return "Paused: run `kubectl rollout resume`" if hold.paused else "RollingOut"


async def _find_exit_code(session: Session, resource: Json) -> int | None:
    adapter, key = get_adapter(resource), get_resource_key(resource)
    hold, rollout = adapter.get_hold(resource), await read_rollout_state(session.client, resource)
    is_blocked = hold.is_held and get_hold_status(resource).is_blocked
    may_be_blocked = is_blocked or (hold.is_held and not adapter.can_report_hold)
    if not (may_be_blocked or (not hold.paused and (rollout.is_complete or rollout.is_stuck))):
        return None
    if (ledger := await session.read_ledger(key)) is None:
        return 3 if is_blocked else None
    workload = await read_workload(
        session.client, resource, get_target(None, ledger), ledger, revisions=False
    )
    if find_rejection(ledger, workload.model):
        return 1
    if may_be_blocked:
        candidates = await session.client.list(CANDIDATE, session.namespace)
        own = [item for item in candidates if get_spec_key(item["spec"]) == key]
        has_candidate = any(item.get("status", {}).get("model") == workload.model.id for item in own)
        return _get_blocked_exit_code(own, workload.model.id) if is_blocked or has_candidate else None
    if not rollout.is_complete:
        return 1
    return 0 if has_served(ledger, workload.model) else None


def _get_blocked_exit_code(candidates: list[Json], model_id: str) -> int | None:
    """Return None if a candidate can still release the model: the label may precede it, or await upstream."""
    if not all(map(is_status_current, candidates)):
        return None
    matching = [item for item in candidates if item["status"].get("model") == model_id]
    current = [item for item in matching if get_condition(item, "Ready")["reason"] != "Superseded"]
    codes = [get_exit_code(item) for item in current or matching]
    return min(filter(None, codes), default=3) if all(codes) else None
