"""Decides and writes the hold message and the blocked label of a held workload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from releasegate.api.candidate import Phase
from releasegate.api.ledger import Ledger
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.objects import get_annotations, get_condition, get_name
from releasegate.names import CANDIDATE_GRACE_ANNOTATION
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.ledger import find_rejection, get_hold_reason
from releasegate.release.workload import Workload
from releasegate.workloads.hold_status import HoldStatus, build_hold_status_patch, get_hold_status
from releasegate.workloads.registry import get_adapter

log = logging.getLogger(__name__)
_MAX_MESSAGE_LENGTH = 1000
_MAX_GRACE_DIGITS = 9


class Blocking(Enum):
    """When the workload gets the blocked label."""

    NEVER = auto()
    AFTER_GRACE_PERIOD = auto()
    IMMEDIATELY = auto()


@dataclass(frozen=True)
class HoldCause:
    message: str
    """It must not vary with time: each change raises the workload's generation, and causes a reconcile."""
    blocking: Blocking
    model_id: str = ""
    candidate: Json | None = None
    """The candidate that `message` describes."""
    reason: str = "NoCandidate"
    """The metric's `reason` label if `candidate` is None."""


def find_hold_cause(
    workload: Workload,
    ledger: Ledger,
    policy: ResolvedPolicy | None,
    candidates: Sequence[Json],
    governing: Json | None,
) -> HoldCause | None:
    """Return why `workload` is held, or None if it is not. `candidates` have their new statuses."""
    model = workload.model
    reason = get_hold_reason(ledger, model, policy)
    if not (workload.is_held and workload.eval_config and reason):
        return None
    if find_rejection(ledger, model):
        return HoldCause(reason, Blocking.IMMEDIATELY, model.id, reason="Rejected")
    by_age = sorted(candidates, key=lambda candidate: candidate["metadata"]["creationTimestamp"])
    matching = [item for item in by_age if item["status"].get("model") == model.id]
    matching.sort(key=lambda item: governing is not None and get_name(item) == get_name(governing))
    if not matching:
        # One of these may be meant for this model.
        hints = [
            f"{get_name(item)}: {item['status']['message']}"
            for item in by_age
            if "model" not in item["status"] or get_condition(item, "Ready")["reason"] == "ModelMismatch"
        ]
        return HoldCause("; ".join([reason, *hints[-1:]]), Blocking.AFTER_GRACE_PERIOD, model.id)
    status, stalled = matching[-1]["status"], get_condition(matching[-1], "Stalled")
    message = f"{get_name(matching[-1])} (model {model.id[:12]}) is {status['phase']}"
    if stalled["status"] == "True" and "receipt" not in status:
        # The message of a retry includes its progress, so the first one is kept while the reason stays.
        prefix, stored = (
            f"{message} ({stalled['reason']}): ",
            get_hold_status(workload.resource).message or "",
        )
        message = stored if stored.startswith(prefix) else prefix + status["message"]
        return HoldCause(message, Blocking.IMMEDIATELY, model.id, matching[-1])
    if stalled["status"] == "True":
        return HoldCause(f"{message}: {status['message']}", Blocking.IMMEDIATELY, model.id, matching[-1])
    if status["phase"] not in (Phase.EVALUATING, Phase.SHADOW, Phase.CANARY):  # these report their progress
        message = f"{message}: {status['message']}"
    awaits_upstream = status["phase"] == Phase.AWAITING_UPSTREAM  # which may never release the model
    blocking = Blocking.AFTER_GRACE_PERIOD if awaits_upstream else Blocking.NEVER
    return HoldCause(message, blocking, model.id, matching[-1])


async def write_hold_status(
    context: ReconcileContext, resource: Json, cause: HoldCause | None
) -> float | None:
    """Report `cause` on the workload `resource`, and return the seconds until the next change is due."""
    adapter = get_adapter(resource)
    status, delay = _decide_status(context, resource, cause)
    if not adapter.can_report_hold or status == get_hold_status(resource):
        return delay
    patch = build_hold_status_patch(status)
    if cause:  # the model may have changed since it was read
        patch["metadata"]["resourceVersion"] = resource["metadata"]["resourceVersion"]
    try:
        await context.patch(adapter.kind, resource, patch)
    except ApiError as error:
        if not error.is_stale:  # otherwise the newer version causes a reconcile
            log.warning("cannot write the hold message: %s", error, extra=context.key._asdict())
            return UNWATCHED_RETRY_SECONDS
    return delay


def is_hold_blocked(context: ReconcileContext, resource: Json, cause: HoldCause) -> bool:
    return _decide_status(context, resource, cause)[0].is_blocked


def _decide_status(
    context: ReconcileContext, resource: Json, cause: HoldCause | None
) -> tuple[HoldStatus, float | None]:
    memory = context.memory
    previous, memory.grace_started = memory.grace_started, {}
    if cause is None:
        return HoldStatus(), None
    blocked = HoldStatus(cause.message[:_MAX_MESSAGE_LENGTH], is_blocked=True)
    if cause.blocking is not Blocking.AFTER_GRACE_PERIOD:
        return HoldStatus(blocked.message, cause.blocking is Blocking.IMMEDIATELY), None
    started = memory.grace_started[cause.model_id] = previous.get(cause.model_id, context.now)
    remaining = _get_grace_seconds(context, resource) - (context.now - started).total_seconds()
    # The stored status shows that the period had ended before a restart.
    if remaining <= 0 or get_hold_status(resource) == blocked:
        return blocked, None
    return HoldStatus(blocked.message), remaining


def _get_grace_seconds(context: ReconcileContext, resource: Json) -> int:
    value = get_annotations(resource).get(CANDIDATE_GRACE_ANNOTATION, "")
    is_valid = value.isdecimal() and len(value) <= _MAX_GRACE_DIGITS
    return int(value) if is_valid else context.operator.settings.candidate_grace_seconds
