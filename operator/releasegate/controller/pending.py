"""The status of an evaluation that has no result yet."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class PendingResult:
    """It is shown in the candidate's status, and is never sealed."""

    message: str
    cause: str | None = None
    """The snake_case reason for an error, if there is one. The verdict then shows as Inconclusive."""
    final: bool = False
    """Whether the candidate is reported as stalled. The step may still be retried."""
    requeue_after: float | None = None

    def prefix_message(self, prefix: str) -> PendingResult:
        return replace(self, message=f"{prefix}: {self.message}")


def merge_pending_results(results: list[PendingResult]) -> PendingResult:
    """Return the most severe result, with the smallest `requeue_after`."""
    most_severe = max(results, key=lambda result: (result.final, result.cause is not None))
    delays = [result.requeue_after for result in results if result.requeue_after is not None]
    return replace(most_severe, requeue_after=min(delays, default=None))
