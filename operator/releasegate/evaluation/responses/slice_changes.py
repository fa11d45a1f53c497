"""The part of `regression` that compares each slice with its baseline."""

import json
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

from releasegate.api.gate import Measurement
from releasegate.evaluation.responses.formatting import (
    format_count,
    format_names,
    format_number,
    to_json_number,
    truncate_name,
)
from releasegate.json_types import Json
from releasegate.stats.binomial import find_significant_losses
from releasegate.stats.pass_counts import to_fraction

MAX_LISTED_BYTES = 4_000
MAX_LISTED_SLICES = 200
_MAX_COLLAPSED_NAMES = 10


class SliceChange(NamedTuple):
    name: str
    example_count: int
    baseline: Fraction
    candidate: Fraction
    gains: int
    """The number of examples, or of groups, whose figure rose."""
    losses: int

    @property
    def drop(self) -> Fraction:
        return self.baseline - self.candidate


def evaluate_slices(
    changes: Sequence[SliceChange],
    slice_count: int,
    tolerance: float,
    provisional: Collection[str],
    benchmark_count: int,
) -> Measurement:
    """`changes` may omit slices with too few changes to be significant, which `slice_count` includes."""
    significant = find_significant_losses(
        {change: (change.gains, change.losses) for change in changes if change.name not in provisional},
        benchmark_count,
    )
    collapsed = {change for change in significant if change.drop > to_fraction(tolerance)}
    ordered = sorted(changes, key=lambda change: (change not in collapsed, -change.drop, change.name))
    measured = _serialize_slices(ordered, slice_count)
    if not collapsed:
        return Measurement.from_check(True, "", "no slice collapsed", **measured)
    worst, names = ordered[0], [truncate_name(change.name) for change in ordered[: len(collapsed)]]
    message = (
        f"the slice {names[0]} fell from {format_number(worst.baseline)} to {format_number(worst.candidate)} "
        f"over {format_count(worst.example_count, 'example')}, a significant drop of more than {tolerance}"
    ) + (f"; so did {format_names(names[1:])}" if names[1:] else "")
    return Measurement.from_check(
        False, "slice_collapsed", message, **measured, collapsedSlices=names[:_MAX_COLLAPSED_NAMES]
    )


def _serialize_slices(changes: Sequence[SliceChange], slice_count: int) -> Json:
    entries: list[list[str | float]] = []
    remaining_bytes = MAX_LISTED_BYTES
    for change in changes[:MAX_LISTED_SLICES]:
        figures = map(to_json_number, (change.baseline, change.candidate))
        entry: list[str | float] = [truncate_name(change.name), change.example_count, *figures]
        remaining_bytes -= len(json.dumps(entry, separators=(",", ":")))
        if remaining_bytes < 0:
            break
        entries.append(entry)
    return {"slices": entries, "slicesLeftOut": slice_count - len(entries)}
