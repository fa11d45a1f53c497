"""Detects that a workload's objects are being restored from a backup, in any order."""

from collections.abc import Sequence

from releasegate.clock import get_seconds_since
from releasegate.controller.ledger_store import LedgerStore
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.kinds import RECEIPT
from releasegate.kube.objects import get_annotations
from releasegate.names import ORIGIN_ANNOTATION, Origin
from releasegate.release.restore import TIMEOUT_SECONDS, CreationTimes, get_restore_delay, is_history_complete


def check_restore(context: ReconcileContext, store: LedgerStore, resources: Sequence[Json]) -> float | None:
    """Return the seconds to wait for the rest of a restore, or None if none is in progress.

    `resources` are the workload and its candidates. A restore is indicated by one of them that admission
    marked, by history receipts with no ledger, or by a new ledger that names missing receipts.
    """
    memory, ledger_object = context.memory, store.ledger_object
    restored = [
        _get_creation_time(item)
        for item in resources
        if get_annotations(item).get(ORIGIN_ANNOTATION) == Origin.RESTORED
    ]
    ledger_time = ledger_object and _get_creation_time(ledger_object)
    indications = [time for time in restored if time > memory.restored_until]
    if ledger_time and not memory.has_ledger and not is_history_complete(store.state):
        indications.append(ledger_time)
    lacks_ledger = not ledger_object and not memory.has_ledger and bool(store.state.history)
    is_recent = any(get_seconds_since(time, context.now) < TIMEOUT_SECONDS for time in indications)
    if not (memory.is_restoring or lacks_ledger or is_recent):
        return None
    times = CreationTimes(
        restored, ledger_time or None, [_get_creation_time(item) for item in context.find(RECEIPT)]
    )
    delay = get_restore_delay(times, store.state, context.now) if times.latest else 0
    memory.is_restoring = delay > 0
    if memory.is_restoring:
        return delay
    memory.restored_until = times.latest
    return None


def _get_creation_time(resource: Json) -> str:
    return str(resource["metadata"]["creationTimestamp"])
