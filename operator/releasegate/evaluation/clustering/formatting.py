"""Formatting of the gates' results: a value with its threshold, and the loops that caused a failure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from releasegate.api.gate import Measurement
from releasegate.tables.record_conversion import truncate_text

MAX_LISTED_LOOPS = 5


class FailingLoops(NamedTuple):
    """The worst loops, each with its value, and the count of all failing loops."""

    worst: list[dict[str, Any]]
    total: int

    def __str__(self) -> str:
        text = ", ".join(f"{entry['loop']!r} ({entry['value']:.6g})" for entry in self.worst)
        omitted_count = self.total - len(self.worst)
        return f"{text} and {omitted_count:,} more" if omitted_count else text


def rank_loops(
    loops: Sequence[str], values: NDArray[Any], is_failing: NDArray[np.bool_], ascending: bool = False
) -> FailingLoops:
    """Rank the loops selected by `is_failing`. The highest value is the worst, unless `ascending`."""
    codes = np.flatnonzero(is_failing)
    order = np.argsort(values[codes] if ascending else -values[codes], kind="stable")
    worst = [
        {"loop": truncate_text(loops[code], 40), "value": round(values[code].item(), 3)}
        for code in codes[order[:MAX_LISTED_LOOPS]]
    ]
    return FailingLoops(worst, len(codes))


def round_score(value: float | np.floating[Any]) -> float:
    """Round to the six decimal places that float32 provides. Thresholds apply to the rounded score."""
    return round(float(value), 6) + 0.0


def format_against_min(value: float, minimum: float) -> str:
    return f"{_format_value(value, minimum)}, {'at least' if value >= minimum else 'under'} {minimum:g}"


def format_against_max(value: float, maximum: float) -> str:
    return f"{_format_value(value, maximum)}, {'at most' if value <= maximum else 'over'} {maximum:g}"


def _format_value(value: float, threshold: float) -> str:
    """Use four decimal places, or full precision if `value` would otherwise round to `threshold`."""
    return f"{round(value, 4):g}" if round(value, 4) != threshold or value == threshold else repr(value)


def build_measurement(
    passed: bool,
    reason: str,
    message: str,
    remedy: str,
    caption: str,
    loops: FailingLoops,
    /,
    **measured: Any,
) -> Measurement:
    """On failure, append `caption`, the failing `loops` and `remedy` to `message`."""
    if not passed:
        message += f"; {caption} {loops}; {remedy}" if loops.total else f"; {remedy}"
        measured |= {"atFault": loops.worst, "atFaultLeftOut": loops.total - len(loops.worst)}
    return Measurement.from_check(passed, reason, message, **measured)


EMPTY_HOLDOUT = Measurement.build_skipped("empty_holdout", "the holdout is empty; train on more records")
UNDER_TWO_LOOPS = Measurement.build_skipped("under_two_loops", "there are fewer than 2 loops to compare")
NO_GOLDEN = Measurement.build_skipped(
    "no_golden_set", "no golden set; pin a table of id and label in spec.golden"
)
NO_MEMBERSHIP = Measurement.build_skipped("no_membership", "the baseline artifact lists no loop's members")
