"""passRate: the mean over examples of the pass rate, or of the score."""

from fractions import Fraction
from math import ceil, sqrt

from releasegate.api.gate import Measurement, Outcome
from releasegate.api.responses import PassRate
from releasegate.api.results import ResultsSpec
from releasegate.evaluation.responses.formatting import (
    describe_grouping,
    format_count,
    format_number,
    format_required_examples,
    get_figure_name,
    report_too_few_examples,
    report_too_few_groups,
    to_json_number,
)
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs
from releasegate.evaluation.responses.judge_bias import (
    JudgeBias,
    UnknownBiasError,
    estimate_bias,
    get_confusion,
)
from releasegate.stats.agreement import Confusion
from releasegate.stats.groups import MIN_GROUPS, Grouping, get_design_effect
from releasegate.stats.pass_counts import PassCounts, ScoreTotal, to_fraction
from releasegate.stats.proportions import Z_90, compute_size_to_exclude, compute_wilson_interval


def evaluate_gate(inputs: ResponsesInputs, settings: PassRate) -> Measurement:
    if (results := inputs.results) is None:
        return NO_RESULTS
    spec, summary = results.spec, results.build_summary()
    grouping = results.compute_grouping(spec.uses_mean)
    measurement = evaluate_counts(results.total, settings, grouping, get_confusion(inputs), spec)
    row_counts = {
        "errored or unscored": summary["errored"],
        "missing": summary["missing"],
        "truncated": summary.get("truncated"),
    }
    unscored = " and ".join(format_count(count, f"{kind} row") for kind, count in row_counts.items() if count)
    message = measurement.message + (f"; {unscored} counted as not passed" if unscored else "")
    if (
        measurement.outcome is Outcome.FAILED
        and inputs.policy.results.within is None
        and results.is_numeric()
    ):
        message += "; a prediction must equal its label, unless results.within sets a tolerance"
    if spec.pass_at is None and not spec.uses_mean and (partial_count := results.count_partial_credit()):
        message += (
            f"; the partial credit of {format_count(partial_count, 'row')} is discarded, because only a "
            f"score of {spec.best_score:g} passes; to count it, set results.passAt or results.aggregate: mean"
        )
    elif not spec.uses_mean and measurement.outcome is Outcome.FAILED and results.count_partial_credit():
        message += f"; partial credit short of results.passAt ({spec.pass_at:g}) is discarded"
    return measurement.replace(
        message=message,
        measured=measurement.measured | {"errored": summary["errored"], "missing": summary["missing"]},
    )


def evaluate_counts(
    counts: PassCounts | ScoreTotal,
    settings: PassRate,
    grouping: Grouping | None = None,
    confusion: Confusion | None = None,
    spec: ResultsSpec | None = None,
) -> Measurement:
    """`confusion` has the calibration pairs of the judge that scored `counts`, in the scale of `spec`."""
    measurement = _compare_with_minimum(counts, settings, grouping)
    if measurement.outcome is not Outcome.PASSED or not settings.min:
        return measurement
    bias = None
    if confusion is not None:
        try:
            bias = estimate_bias(confusion, spec or ResultsSpec(), counts.rate)
        except UnknownBiasError as error:
            return error.to_measurement(measurement)
        measurement = _compare_corrected_rate(measurement, counts.rate, bias, settings.min)
    floor = to_fraction(settings.min) - to_fraction(settings.effective_margin)
    if measurement.outcome is not Outcome.PASSED or floor <= 0:
        return measurement
    if grouping and grouping.group_count < MIN_GROUPS:
        return report_too_few_groups(grouping, counts.examples, **measurement.measured)
    return _check_power(measurement, counts, grouping, floor, bias, sum((confusion or {}).values()))


def _compare_with_minimum(
    counts: PassCounts | ScoreTotal, settings: PassRate, grouping: Grouping | None
) -> Measurement:
    measured = {
        "threshold": settings.min,
        "margin": settings.effective_margin,
        "examples": counts.examples,
        "passed": to_json_number(counts.passed),
        **describe_grouping(grouping),
    }
    if counts.examples:
        interval = compute_wilson_interval(float(counts.rate), counts.examples / get_design_effect(grouping))
        measured |= {"value": float(counts.rate), **interval._asdict()}
    if counts.examples < settings.min_examples:
        return report_too_few_examples(counts.examples, settings.min_examples, **measured)
    passed = counts.rate >= to_fraction(settings.min)
    message = (
        f"the {get_figure_name(isinstance(counts, ScoreTotal))} is "
        f"{format_number(counts.rate, settings.min)} over "
        f"{format_count(counts.examples, 'example')}, "
        f"which {'meets' if passed else 'is under'} {settings.min}"
    )
    return Measurement.from_check(passed, "below_threshold", message, **measured)


def _compare_corrected_rate(
    measurement: Measurement, rate: Fraction, bias: JudgeBias, minimum: float
) -> Measurement:
    corrected, message = bias.correct_rate(rate), measurement.message
    passed = corrected >= to_fraction(minimum)
    if corrected < rate:
        message += (
            f"{';' if passed else ', but'} corrected for the judge's false-positive rate of "
            f"{format_number(bias.false_positive_rate)} it is {format_number(corrected, minimum)}"
        )
    return Measurement.from_check(
        passed,
        "judge_bias",
        message,
        **measurement.measured,
        corrected=float(corrected),
        sensitivity=float(bias.false_positive_rate + bias.slope),
        falsePositiveRate=float(bias.false_positive_rate),
    )


def _check_power(
    measurement: Measurement,
    counts: PassCounts | ScoreTotal,
    grouping: Grouping | None,
    floor: Fraction,
    bias: JudgeBias | None,
    pair_count: int,
) -> Measurement:
    """Return Inconclusive unless a one-sided score test excludes `floor`, with and without `bias`.

    Without `bias`, this is the test that the Wilson lower limit is at least `floor`.
    """
    rate, design_effect = float(counts.rate), get_design_effect(grouping)
    size = counts.examples / design_effect
    sizes, needs_pairs = [], False
    for null_rate, pairs_variance in [(float(floor), 0.0), *([bias.predict_rate(floor)] if bias else [])]:
        null_rate = min(max(null_rate, 0), 1)  # a fitted line can leave the range
        if rate - null_rate < Z_90 * sqrt(null_rate * (1 - null_rate) / size + pairs_variance):
            sizes.append(compute_size_to_exclude(rate, null_rate, Z_90, pairs_variance * size))
            needs_pairs |= pairs_variance > 0
    if not sizes:
        return measurement
    required, remedy = None, "no sample size is conclusive at this rate; raise passRate.margin"
    if None not in sizes:
        required = max(ceil(max(filter(None, sizes)) * design_effect), counts.examples + 1)
        remedy = format_required_examples(required, counts.examples, grouping)
        if needs_pairs:
            added_pairs = ceil(pair_count * (required / counts.examples - 1))
            remedy += f", and {format_count(added_pairs, 'pair')} to evidence.judgePairs"
    message = f"{measurement.message}, but the sample does not rule out a true value under {float(floor)}"
    return Measurement.build_inconclusive(
        "underpowered", f"{message}; {remedy}", **measurement.measured, requiredExamples=required
    )
