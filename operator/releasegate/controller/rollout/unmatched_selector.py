"""Decides whether a `bad` selector that has never matched is missing the new model's errors.

Such a selector is either correct for a service with no errors, or misspelt (`5xx` where the values are
`500`). In the second case a failing model has far more events under some other value than the incumbent.
"""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

from releasegate.stats.sequential import (
    PRIOR_BURST_SIZE,
    WORSE_ALTERNATIVES,
    EventCounts,
    compute_gains_against_stable,
    compute_log_evidence,
)

_BLOCKING_EVIDENCE = log(20)
_CONCLUSIVE_EVIDENCE = log(1000)


class ExcessValue(NamedTuple):
    """A label value that is more frequent on the new model. It prevents a pass."""

    value: str
    canary_share: float
    stable_share: float
    is_conclusive: bool
    """Whether the excess is too large for sampling noise or bursts, so that the plan ends."""


def find_excess_value(
    canary: Mapping[str, float], stable: Mapping[str, float], tolerance: float
) -> ExcessValue | None:
    """`canary` and `stable` are the event counts by label value."""
    canary_total, stable_total = sum(canary.values()), sum(stable.values())
    if not (canary_total and stable_total):
        return None
    gains = {
        value: compute_gains_against_stable(
            WORSE_ALTERNATIVES,
            tolerance / 2,
            EventCounts(count, canary_total),
            EventCounts(stable.get(value, 0), stable_total),
        )
        for value, count in canary.items()
    }
    value = max(gains, key=lambda value: compute_log_evidence(WORSE_ALTERNATIVES, gains[value], 1))
    if compute_log_evidence(WORSE_ALTERNATIVES, gains[value], 1) < _BLOCKING_EVIDENCE:
        return None
    return ExcessValue(
        value,
        canary[value] / canary_total,
        stable.get(value, 0) / stable_total,
        compute_log_evidence(WORSE_ALTERNATIVES, gains[value], PRIOR_BURST_SIZE) >= _CONCLUSIVE_EVIDENCE,
    )
