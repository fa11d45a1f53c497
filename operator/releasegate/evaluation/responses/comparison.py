"""The difference between a candidate's figure and a baseline's, and the non-inferiority rule on it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from math import ceil
from statistics import fmean
from typing import NamedTuple

from releasegate.api.gate import Measurement
from releasegate.api.responses import Regression
from releasegate.evaluation.responses.formatting import (
    describe_grouping,
    format_count,
    format_number,
    format_required_examples,
    get_figure_name,
    report_too_few_groups,
)
from releasegate.json_types import Json
from releasegate.stats import paired, proportions
from releasegate.stats.groups import MIN_GROUPS, Grouping, get_design_effect
from releasegate.stats.pass_counts import PassCounts, ScoreTotal
from releasegate.stats.proportions import Z_95, Z_POWER_80, Interval, compute_drop_z


class Comparison(NamedTuple):
    figure_name: str
    difference: Fraction
    interval: Interval
    compute_interval: Callable[[float], Interval]
    """Returns the interval at another z."""
    compute_sample_size: Callable[[float], int | None]
    """Returns the count of independent examples at which the interval excludes a value."""
    grouping: Grouping | None
    details: Json

    def compute_required_examples(self, value: float, z: float = Z_95) -> int | None:
        """Return the example count at which the interval at `z` excludes `value`."""
        size, scale = self.compute_sample_size(value), ((z + Z_POWER_80) / (Z_95 + Z_POWER_80)) ** 2
        return size and max(
            ceil(size * scale * get_design_effect(self.grouping)), self.details["examples"] + 1
        )


def compare_paired_counts(
    differences: Mapping[Fraction, int], grouping: Grouping | None = None
) -> Comparison:
    """`differences` maps the candidate's mean minus the baseline's to the count of such examples."""
    counts: Counter[float] = Counter()
    for difference, count in differences.items():
        counts[float(difference)] += count
    details = {
        "method": "tango" if set(counts) <= {-1, 0, 1} else "paired_score",
        "examples": counts.total(),
        "regressed": sum(count for difference, count in counts.items() if difference < 0),
        "improved": sum(count for difference, count in counts.items() if difference > 0),
    }
    total = sum((difference * count for difference, count in differences.items()), Fraction())
    return compare_paired(get_figure_name(False), total / counts.total(), counts, grouping, details)


def compare_paired(
    figure_name: str,
    mean: Fraction,
    differences: paired.Differences,
    grouping: Grouping | None,
    details: Json,
) -> Comparison:
    effective = {value: count / get_design_effect(grouping) for value, count in differences.items()}
    return Comparison(
        figure_name,
        mean,
        paired.compute_interval(effective),
        partial(paired.compute_interval, effective),
        lambda value: paired.compute_required_sample_size(effective, value),
        grouping,
        details,
    )


def compare_unpaired(
    candidate: PassCounts | ScoreTotal, baseline: PassCounts | ScoreTotal, grouping: Grouping | None = None
) -> Comparison:
    """The candidate's `grouping` is applied to both samples."""
    rate, baseline_rate, effect = float(candidate.rate), float(baseline.rate), get_design_effect(grouping)
    compute_interval = partial(
        proportions.compute_newcombe_interval,
        rate,
        candidate.examples / effect,
        baseline_rate,
        baseline.examples / effect,
    )
    return Comparison(
        get_figure_name(isinstance(candidate, ScoreTotal)),
        candidate.rate - baseline.rate,
        compute_interval(Z_95),
        compute_interval,
        lambda value: proportions.compute_required_sample_size(rate, baseline_rate, value),
        grouping,
        {
            "method": "newcombe10",
            "examples": candidate.examples,
            "baselineExamples": baseline.examples,
            "candidate": rate,
            "baseline": baseline_rate,
        },
    )


def evaluate_comparison(
    comparison: Comparison, settings: Regression, benchmark_count: int = 1
) -> Measurement:
    difference, interval, grouping = comparison.difference, comparison.interval, comparison.grouping
    example_count, tolerance = comparison.details["examples"], settings.tolerance
    pass_limit = 0.0 - tolerance
    fail_limit = pass_limit if settings.fail_on == "beyondTolerance" else 0.0
    measured = {"value": float(difference), **interval._asdict(), "tolerance": tolerance}
    measured |= comparison.details | describe_grouping(grouping)
    if grouping and grouping.group_count < MIN_GROUPS:
        return report_too_few_groups(grouping, example_count, **measured)
    summary = (
        f"the {comparison.figure_name} differs from the baseline's by {format_number(difference)} "
        "(95% interval "
        f"{format_number(interval.lower, pass_limit)} to {format_number(interval.upper, fail_limit)}, "
        f"{format_count(example_count, 'example')})"
    )
    fail_z = Z_95 if settings.fail_on == "beyondTolerance" else compute_drop_z(benchmark_count)
    if interval.upper < fail_limit and comparison.compute_interval(fail_z).upper < fail_limit:
        message = f"{summary}: a significant drop" + (f" of more than {tolerance}" if fail_limit else "")
        return Measurement.from_check(False, "regressed", message, **measured)
    if interval.lower >= pass_limit:
        message = f"{summary}, which rules out a drop of more than {tolerance}"
        return Measurement.from_check(True, "", message, **measured)
    # Report the smaller of the sample sizes that lead to a pass and to a failure.
    size_to_pass = comparison.compute_required_examples(pass_limit) if difference > pass_limit else None
    size_to_fail = (
        comparison.compute_required_examples(fail_limit, fail_z) if difference < fail_limit else None
    )
    required = min(filter(None, (size_to_pass, size_to_fail)), default=None)
    remedy = "no sample size is conclusive, because the difference is at the tolerance"
    if required:
        remedy = format_required_examples(required, example_count, grouping, ", run on both models")
    message = f"{summary}, which does not rule out a drop of more than {tolerance}; {remedy}"
    return Measurement.build_inconclusive("underpowered", message, **measured, requiredExamples=required)


def evaluate_best_release(
    comparison: Comparison, figure: float, released: Sequence[float], tolerance: float
) -> Measurement | None:
    """Compare the candidate's `figure` with the best of `released`, unless the baseline is as good.

    Receipts have no rows, so the interval has the width of that of `comparison`. The highest of several
    noisy figures is biased upward, so the best is the mean of the figures within that noise of the highest.
    A figure more than `tolerance` under the highest therefore never passes.
    """
    lower_width, upper_width = (abs(limit - comparison.difference) for limit in comparison.interval)
    highest = max(released)
    best = fmean(value for value in released if value >= highest - lower_width)
    difference = round(figure - best, 12)
    if (baseline_gap := float(comparison.difference) - difference) < 1e-9:
        return None
    lower, upper = difference - lower_width, difference + upper_width
    measured = {"reference": round(best, 12), "value": difference, "lower": lower, "upper": upper}
    summary = (
        f"the {comparison.figure_name} differs by {format_number(difference, -tolerance)} from "
        f"{format_number(best)}, the best released on these examples (95% interval "
        f"{format_number(lower, -tolerance)} to {format_number(upper)})"
    )
    if lower >= -tolerance:
        return Measurement.from_check(True, "", summary, **measured)
    reset = "an override resets that reference"
    required = comparison.compute_required_examples(baseline_gap - tolerance)
    if difference <= -tolerance or required is None:
        message = f"{summary}: successive drops have reached the tolerance of {tolerance}; {reset}"
        return Measurement.from_check(False, "below_best", message, **measured)
    remedy = format_required_examples(
        required, comparison.details["examples"], comparison.grouping, ", with that model as the baseline"
    )
    message = f"{summary}, which does not rule out a drop of more than {tolerance}; {remedy}; or {reset}"
    return Measurement.build_inconclusive("underpowered", message, **measured, requiredExamples=required)
