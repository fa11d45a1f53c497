"""Events: one for each transition, on the candidate and on the Deployment."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from releasegate import clock
from releasegate.api.receipt import HistoryEntry, HistoryEntryType
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import EVENT
from releasegate.kube.objects import get_condition, get_name
from releasegate.names import OPERATOR, to_label_value
from releasegate.release.workload import Workload

log = logging.getLogger(__name__)
_HISTORY_REASONS = {
    HistoryEntryType.ADOPTION: ("Adopted", False),
    HistoryEntryType.ROLLBACK: ("RolledBack", False),
    HistoryEntryType.BYPASS: ("Bypassed", True),
    HistoryEntryType.SIGN_OFF: ("SignedOff", False),
    HistoryEntryType.OVERRIDE: ("Overridden", True),
    HistoryEntryType.REJECT: ("Rejected", True),
}


class Event(NamedTuple):
    involved_object: Json
    reason: str
    message: str
    warning: bool = False


def build_history_events(entry: HistoryEntry, workload: Workload | None) -> Iterator[Event]:
    """Yield the Event for `entry`. Promotions and plans are reported as transitions of their candidate."""
    if workload and entry.type in _HISTORY_REASONS:
        reason, warning = _HISTORY_REASONS[entry.type]
        parts = [entry.model.label if entry.model else None, entry.by and f"by {entry.by}", entry.reason]
        yield Event(workload.resource, reason, ": ".join(filter(None, parts)), warning)


def build_status_events(before: Json, after: Json, workload: Workload | None) -> Iterator[Event]:
    """`before` and `after` are the candidate with its old and its new status."""
    previous, status, ready = before.get("status") or {}, after["status"], get_condition(after, "Ready")
    is_warning = (
        status.get("verdict") in ("Failed", "Inconclusive")
        or get_condition(after, "Stalled")["status"] == "True"
    )
    transitions = []
    if "receipt" in status and (previous.get("receipt"), previous.get("verdict")) != (
        status["receipt"],
        status["verdict"],
    ):
        transitions.append((status["verdict"], f"the verdict is sealed in the receipt {status['receipt']}"))
    if get_condition(before, "Ready").get("reason") != ready["reason"]:
        transitions.append((ready["reason"], status["message"]))
    for reason, message in dict(transitions).items():
        yield Event(after, reason, message, is_warning)
        if workload:
            yield Event(workload.resource, f"Candidate{reason}", f"{get_name(after)}: {message}", is_warning)
    for condition_type, expected, reason in (
        ("Enforced", "False", "NotEnforced"),
        ("Overridden", "True", "Overridden"),
    ):
        if (
            get_condition(after, condition_type).get("status")
            == expected
            != get_condition(before, condition_type).get("status")
        ):
            yield Event(after, reason, get_condition(after, condition_type)["message"], warning=True)


async def post_events(context: ReconcileContext, events: Sequence[Event]) -> None:
    """Post `events` on a best-effort basis. A failure is logged, and does not fail the reconcile."""
    for event in events:  # sequentially, because each concurrent connection would retain its buffers
        try:
            await _post_event(context, event)
        except ApiError as error:
            log.info("an Event was not posted: %s", error, extra=context.key._asdict())
            if error.status == 0:  # the others would time out too, and delay the next reconcile
                return


async def _post_event(context: ReconcileContext, event: Event) -> None:
    resource, at = event.involved_object, clock.format_timestamp(context.now)
    involved = {key: resource["metadata"][key] for key in ("name", "namespace", "uid")}
    await context.client.create(
        EVENT,
        {
            "metadata": {
                "generateName": f"{to_label_value(get_name(resource))}-",
                "namespace": context.key.namespace,
            },
            "involvedObject": involved | {"apiVersion": resource["apiVersion"], "kind": resource["kind"]},
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message[:1000],
            "source": {"component": OPERATOR},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        },
    )
