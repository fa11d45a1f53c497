"""Decides how long to wait for a restore. Acting on a part of a history would fork it."""

from dataclasses import dataclass
from datetime import datetime

from releasegate.clock import get_seconds_since
from releasegate.release.history import LedgerState

QUIET_SECONDS = 10
"""A complete history is used once no object has been created for this long."""
TIMEOUT_SECONDS = 300
"""The same for a history that is absent, is incomplete or has no ledger."""


@dataclass(frozen=True)
class CreationTimes:
    """The creation timestamps of a workload's objects."""

    restored: list[str]
    """Of the workload and the candidates that admission marked as restored."""
    ledger: str | None
    receipts: list[str]

    @property
    def latest(self) -> str:
        return max([*self.restored, *self.receipts, self.ledger or ""])


def is_history_complete(state: LedgerState) -> bool:
    return len(state.history) == state.ledger.sequence


def get_restore_delay(times: CreationTimes, state: LedgerState, now: datetime) -> float:
    """Return the seconds until a restore counts as finished. Zero or less means that it has."""
    # Only the ledger gives the length of the history: any prefix of the receipts is a valid chain.
    is_complete = bool(times.ledger and times.receipts) and is_history_complete(state)
    return (QUIET_SECONDS if is_complete else TIMEOUT_SECONDS) - get_seconds_since(times.latest, now)
