"""worstSlice: a model that is good on average may still fail one kind of input."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from releasegate.api.gate import Measurement
from releasegate.api.responses import WorstSlice
from releasegate.evaluation.responses.formatting import (
    format_count,
    format_names,
    format_number,
    to_json_number,
    truncate_name,
)
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs
from releasegate.json_types import Json
from releasegate.stats.proportions import compute_wilson_interval
from releasegate.stats.tally import PassCounts, to_fraction

UNSLICED = "(no slice)"
POOLED = "(small slices)"
MAX_LISTED_BYTES = 20_000


class Slice(NamedTuple):
    name: str
    passed: Fraction
    total: int
    status: str
    """passed, failed or small; pooled and provisional slices are only reported."""

    @property
    def rate(self) -> Fraction:
        return self.passed / (self.total or 1)


def roles(_: WorstSlice) -> list[str]:
    return ["slice", "label"]


def measure(case: ResponsesInputs, settings: WorstSlice) -> Measurement:
    if case.results is None:
        return NO_RESULTS
    examples = case.results.examples
    column = next((each for each in ("slice", "label") if each in examples and examples[each].count()), None)
    tallies: dict[str, PassCounts] = defaultdict(PassCounts)
    if column:
        for name, passes, runs, size in examples.group_by(column, "passes", "runs").len().iter_rows():
            tallies[name or UNSLICED][passes, runs] += size
    spec = case.policy.results
    # A tool's own names are not typed, and the classes "a" and "A" do differ.
    if column == "slice" and spec.format == "table" and spec.slice != (spec.label or "label"):
        case.results.refuse_respelt(column, among=examples[column])
    return decide(tallies, settings)


def decide(tallies: Mapping[str, PassCounts], settings: WorstSlice) -> Measurement:
    slices = _assess({name: PassCounts() for name in settings.slices or ()} | dict(tallies), settings)
    judged = [each for each in slices if each.status in ("passed", "failed")]
    small = sorted((each for each in slices if each.status == "small"), key=lambda each: each.total)
    measured = {"threshold": settings.min, "minExamples": settings.min_examples, **_listing(slices)}
    found = "no slice can be judged"
    if judged:
        worst = judged[0]
        measured |= {"value": float(worst.rate), "slice": truncate_name(worst.name)}
        found = (
            f"the worst slice, {truncate_name(worst.name)}, passes {format_number(worst.rate, settings.min)} of "
            f"{format_count(worst.total, 'example')}, which {'meets' if worst.status == 'passed' else 'is under'} "
            f"{settings.min}"
        )
    if failed := [truncate_name(each.name) for each in judged if each.status == "failed"]:
        others = (
            f"; so {'is' if len(failed) == 2 else 'are'} {format_names(failed[1:])}" if failed[1:] else ""
        )
        return Measurement.from_check(False, "below_threshold", found + others, **measured)
    if small:
        lacking = [(each, settings.min_examples - each.total) for each in small]
        asks = [
            f"{truncate_name(each.name)} has {format_count(each.total, 'example')}; add {more:,}"
            for each, more in lacking
        ]
        total = sum(more for _, more in lacking)
        message = format_names(asks, separator="; ") + (
            f" ({format_count(total, 'example')} in all)" if small[1:] else ""
        )
        return Measurement.inconclusive("cannot_certify", message, **measured, missingExamples=total)
    if not judged:
        mend = "take one off `provisional`" if slices else "add a slice column, or name one in results.slice"
        return Measurement.inconclusive("cannot_certify", f"{found}; {mend}", **measured)
    return Measurement.from_check(True, "", found, **measured)


def _assess(tallies: Mapping[str, PassCounts], settings: WorstSlice) -> list[Slice]:
    """Worst first; the slices that are only reported come last."""
    threshold, provisional = to_fraction(settings.min), set(settings.provisional or ())

    def approval_state(passed: Fraction, total: int) -> str:
        if total < settings.min_examples:
            return "small"
        return "passed" if passed >= threshold * total else "failed"

    slices = []
    for name, tally in tallies.items():
        passed, total = tally.passed, tally.examples
        status = "provisional" if name in provisional else approval_state(passed, total)
        pooled = status == "small" and settings.pool_small and total
        slices.append(Slice(name, passed, total, "pooled" if pooled else status))
    if pool := [each for each in slices if each.status == "pooled"]:
        passed, total = sum((each.passed for each in pool), Fraction()), sum(each.total for each in pool)
        slices.append(Slice(POOLED, passed, total, approval_state(passed, total)))
    order = {"failed": 0, "small": 1, "passed": 1}
    return sorted(slices, key=lambda each: (order.get(each.status, 2), float(each.rate), each.name))


def _listing(slices: Sequence[Slice]) -> Json:
    listed: list[Json] = []
    room = MAX_LISTED_BYTES
    for each in slices:
        entry = {
            "slice": truncate_name(each.name),
            "passed": to_json_number(each.passed),
            "total": each.total,
            "status": each.status,
        }
        if each.total:
            lower, upper = compute_wilson_interval(float(each.rate), each.total)
            entry |= {"value": round(float(each.rate), 4), "lower": round(lower, 4), "upper": round(upper, 4)}
        room -= len(json.dumps(entry, separators=(",", ":")))
        if room < 0:
            break
        listed.append(entry)
    return {"slices": listed, "slicesLeftOut": len(slices) - len(listed)}
