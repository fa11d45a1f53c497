"""Failures and their retries, for Jobs and previews: the try count, the backoff and the status message."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from releasegate import clock
from releasegate.api.base import ApiModel
from releasegate.controller.pending import PendingResult
from releasegate.telemetry import JOB_FAILURES

_TRIES_BEFORE_STALLING = 3
_MAX_BACKOFF_EXPONENT = 12  # prevents a float overflow


class Failure(ApiModel):
    """The reason that a try has no result. It is stored in an annotation, because its Pod may be deleted."""

    reason: str
    message: str
    is_retryable: bool = Field(default=True, alias="retry")
    is_stalled: bool = Field(default=False, alias="patient")
    """Whether the try lasted long enough to report the candidate as stalled, whatever `try_count` is."""
    try_count: int = Field(default=1, alias="tries")
    failed_at: str = Field(default="", alias="at")

    @property
    def is_final(self) -> bool:
        return not self.is_retryable or self.is_stalled or self.try_count >= _TRIES_BEFORE_STALLING


class Backoff(NamedTuple):
    initial_seconds: float
    factor: int
    max_seconds: float

    def compute_delay(self, try_count: int) -> float:
        exponent = min(try_count - 1, _MAX_BACKOFF_EXPONENT)
        return min(self.initial_seconds * float(self.factor) ** exponent, self.max_seconds)


JOB_BACKOFF = Backoff(2, 2, 3600)
PREVIEW_BACKOFF = Backoff(5, 4, 6 * 3600)
"""Longer than that of a Job, because each try loads a model."""


def get_try_number(previous: Failure | None) -> int:
    """Return the number of the try that follows the failure `previous`."""
    return previous.try_count + 1 if previous else 1


@contextmanager
def record_failure(failure: Failure, previous: Failure | None, now: datetime) -> Iterator[Failure]:
    """Yield `failure` with its try count and timestamp, for the block to store.

    The metric is incremented only if the block succeeds, so a write that is retried counts once.
    """
    yield failure.replace(try_count=get_try_number(previous), failed_at=clock.format_timestamp(now))
    JOB_FAILURES.labels(failure.reason).inc()


def check_backoff(failure: Failure, backoff: Backoff, now: datetime) -> PendingResult | None:
    """Return the status to report after a recorded `failure`, or None if the next try is due."""
    if not failure.is_retryable:
        return PendingResult(failure.message, failure.reason, final=True)
    remaining = backoff.compute_delay(failure.try_count) - clock.get_seconds_since(failure.failed_at, now)
    return build_retry_result(failure, remaining) if remaining > 0 else None


def build_retry_result(failure: Failure, requeue_after: float | None = None) -> PendingResult:
    return PendingResult(f"{failure.message} (trying again)", failure.reason, failure.is_final, requeue_after)
