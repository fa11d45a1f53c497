"""Estimate a judge's bias from its calibration pairs, for passRate and regression."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from releasegate.api.gate import Measurement
from releasegate.api.results import ResultsSpec
from releasegate.evaluation.evidence.judge_pairs import NO_VERDICT
from releasegate.evaluation.responses.formatting import format_names, truncate_name
from releasegate.evaluation.responses.inputs import ResponsesInputs
from releasegate.stats.agreement import Confusion
from releasegate.stats.pass_counts import to_fraction

_PASS_WORDS = ("pass", "passed", "yes", "good", "correct", "c")
_FAIL_WORDS = ("fail", "failed", "no", "bad", "incorrect", "i")
_WORD_VALUES = dict.fromkeys(_PASS_WORDS, Fraction(1)) | dict.fromkeys(_FAIL_WORDS, Fraction(0))


class UnknownBiasError(Exception):
    """The pairs do not determine the bias. The message includes the remedy."""

    def to_measurement(self, measurement: Measurement) -> Measurement:
        message = f"{measurement.message}, but the judge's bias is unknown: {self}"
        return Measurement.build_inconclusive("not_calibrated", message, **measurement.measured)


class JudgeBias(NamedTuple):
    """The least-squares line of the judge's values on the expert's."""

    false_positive_rate: Fraction
    slope: Fraction
    """For pass or fail: the sensitivity minus the false-positive rate."""
    errors: Sequence[tuple[Fraction, Fraction, Fraction]] = ()
    """For each kind of pair: its influence on the intercept and on the slope, and its count."""

    def predict_rate(self, true_rate: Fraction) -> tuple[float, float]:
        """Return the judged rate at `true_rate`, and its variance due to the sample of pairs."""
        variance = sum(
            count * (intercept + slope * true_rate) ** 2 for intercept, slope, count in self.errors
        )
        return float(self.false_positive_rate + self.slope * true_rate), float(variance)

    def correct_rate(self, judged_rate: Fraction) -> Fraction:
        """Return the Rogan-Gladen (1978) estimate of the rate that the expert would give."""
        return min(max((judged_rate - self.false_positive_rate) / self.slope, Fraction(0)), Fraction(1))


def get_confusion(inputs: ResponsesInputs) -> Confusion | None:
    """Return the calibration pairs, if a judge scored the results."""
    is_judged = inputs.policy.results.scored_by == "judge" or (inputs.results and inputs.results.graders)
    return inputs.calibration.confusion if is_judged and inputs.calibration else None


def estimate_bias(confusion: Confusion, spec: ResultsSpec, judged_rate: Fraction) -> JudgeBias:
    """If it is unknown which of two labels passes, assume the one with the lower corrected rate."""
    if all(judge == expert for judge, expert in confusion):
        return JudgeBias(Fraction(0), Fraction(1))
    labels = sorted({label for pair in confusion for label in pair} - {NO_VERDICT})
    values = {label: value for label in labels if (value := _parse_label(label, spec)) is not None}
    if len(values) == len(labels):
        return _fit_line(confusion, values)
    if len(labels) > 2:
        raise UnknownBiasError(
            f"the labels {format_names([*map(truncate_name, labels)])} are not all scores; write those of "
            "evidence.judgePairs as pass and fail, or as numbers in results.range"
        )
    lines = (_fit_line(confusion, {passing: Fraction(1)}) for passing in labels)
    return min(lines, key=lambda bias: bias.correct_rate(judged_rate))


def _parse_label(label: str, spec: ResultsSpec) -> Fraction | None:
    """Return what a row with the score `label` adds to the figure, or None if it is not a score."""
    try:
        score = float(label)
    except ValueError:
        return _WORD_VALUES.get(label)
    if not spec.score_range[0] <= score <= spec.score_range[1]:
        return None
    worst, best = to_fraction(spec.worst_score), to_fraction(spec.best_score)
    scaled = (to_fraction(score) - worst) / (best - worst)
    if spec.uses_mean:
        return scaled
    return Fraction(scaled >= (to_fraction(spec.passing_score) - worst) / (best - worst))


def _fit_line(confusion: Confusion, values: Mapping[str, Fraction]) -> JudgeBias:
    """A label that is not in `values` has the value 0."""
    points = [
        (values.get(expert, Fraction(0)), values.get(judge, Fraction(0)), Fraction(count))
        for (judge, expert), count in confusion.items()
    ]
    pair_count = Fraction(sum(confusion.values()))
    expert_mean = sum(expert * count for expert, _, count in points) / pair_count
    judge_mean = sum(judge * count for _, judge, count in points) / pair_count
    variance = sum(((expert - expert_mean) ** 2 * count for expert, _, count in points), Fraction())
    covariance = sum((expert - expert_mean) * judge * count for expert, judge, count in points)
    if not variance:
        raise UnknownBiasError("evidence.judgePairs needs pairs that the expert passes and pairs that fail")
    if covariance <= 0:
        raise UnknownBiasError("its labels do not rise with the expert's; use another judge")
    slope = covariance / variance
    intercept, errors = judge_mean - slope * expert_mean, []
    for expert, judge, count in points:
        residual = judge - intercept - slope * expert
        slope_error = residual * (expert - expert_mean) / variance
        errors.append((residual / pair_count - slope_error * expert_mean, slope_error, count))
    return JudgeBias(intercept, slope, errors)
