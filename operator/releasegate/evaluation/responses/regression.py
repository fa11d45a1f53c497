"""regression: a non-inferiority test against the baseline, overall and by slice, and the best release."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from releasegate.api.gate import Measurement, Outcome
from releasegate.api.responses import Regression
from releasegate.api.results import ResultsSpec
from releasegate.evaluation.responses.comparison import (
    Comparison,
    compare_paired,
    compare_paired_counts,
    compare_unpaired,
    evaluate_best_release,
    evaluate_comparison,
)
from releasegate.evaluation.responses.formatting import format_count, get_figure_name, truncate_name
from releasegate.evaluation.responses.inputs import NO_BASELINE, NO_RESULTS, ResponsesInputs
from releasegate.evaluation.responses.judge_bias import UnknownBiasError, estimate_bias, get_confusion
from releasegate.evaluation.responses.slice_changes import MAX_LISTED_SLICES, SliceChange, evaluate_slices
from releasegate.evaluation.responses.worst_slice import UNSLICED
from releasegate.json_types import Json
from releasegate.stats.agreement import Confusion
lazy from releasegate.evaluation.evidence.pairing import Pairing, pair_results
lazy from releasegate.evaluation.evidence.results import SCORE_UNITS, Results
lazy from releasegate.evaluation.responses.figures import compute_figures_digest

MAX_LISTED_IDS = 25
EMPTY_BASELINE = Measurement.build_inconclusive(
    "nothing_to_compare", "the baseline has no example of the dataset; evaluate the baseline on it"
)
_RAW_SCORE_KEYS = ("value", "lower", "upper", "baseline", "candidate", "best")


class Figure(NamedTuple):
    """One figure of the candidate: the pass rate or the mean score."""

    comparison: Comparison
    references: Sequence[tuple[float, Sequence[float]]] = ()
    """For each set of examples: the candidate's figure, and those of the models released on that set."""


class Changes(NamedTuple):
    """Everything that the gate decides on."""

    main: Figure
    raw_score: Figure | None = None
    slices: Sequence[SliceChange] = ()
    slice_count: int = 0
    provisional_slices: Sequence[str] = ()
    benchmark_count: int = 1


def list_candidate_roles(settings: Regression) -> list[str]:
    return ["slice", "label"] if settings.paired else []


def evaluate_gate(inputs: ResponsesInputs, settings: Regression) -> Measurement:
    """An errored row lowers the baseline, so a pass must also hold without the baseline's errored rows."""
    measurement, baseline = _compare_results(inputs, settings), inputs.baseline
    if measurement.outcome is not Outcome.PASSED or baseline is None or not baseline.rows["errored"].any():
        return measurement
    errored = baseline.rows["errored"]
    without_errors = _compare_results(
        inputs._replace(baseline=replace(baseline, rows=baseline.rows.filter(~errored)), references=()),
        # The candidate keeps its errored rows, so anyDrop would block an equal model with equal error rates.
        settings.replace(fail_on="beyondTolerance"),
    )
    if without_errors.outcome is Outcome.PASSED:
        return measurement
    return Measurement.build_inconclusive(
        "baseline_errors",
        f"{errored.sum():,} of the baseline's {len(errored):,} rows errored, and the candidate does not pass "
        "without them; evaluate the baseline again (with collect, change collect.storage)",
        **measurement.measured,
    )


def _compare_results(inputs: ResponsesInputs, settings: Regression) -> Measurement:
    results, baseline = inputs.results, inputs.baseline
    if results is None or baseline is None:
        return NO_RESULTS if results is None else NO_BASELINE
    if not baseline.pass_counts:
        return EMPTY_BASELINE
    pairing = pair_results(results, baseline) if settings.paired else None
    if pairing and (disjoint := check_shared_ids(pairing, results, baseline)):
        return disjoint
    changes = Changes(
        _build_figure(inputs, results, baseline, pairing, is_raw=False),
        benchmark_count=inputs.benchmark_count,
    )
    if results.has_raw_score or baseline.has_raw_score:
        score_pairing = pairing and pair_results(results, baseline, uses_scores=True)
        changes = changes._replace(raw_score=_build_figure(inputs, results, baseline, score_pairing, True))
    if pairing and "slice" in pairing.examples:
        totals, slice_count = pairing.sum_slices(MAX_LISTED_SLICES)
        worst_slice = inputs.policy.gates.worst_slice
        changes = changes._replace(
            slices=[SliceChange(name or UNSLICED, *figures) for name, *figures in totals],  # type: ignore[arg-type]
            slice_count=slice_count,
            provisional_slices=(worst_slice and worst_slice.provisional) or (),
        )
    measurement = evaluate_changes(changes, settings, get_confusion(inputs), results.spec)
    return _add_pairing_details(measurement, pairing) if pairing else measurement


def check_shared_ids(pairing: Pairing, results: Results, baseline: Results) -> Measurement | None:
    """Return Inconclusive if no id is shared, because another id format would fail every example."""
    if pairing.missing_count < pairing.examples.height:
        return None
    candidate_id, baseline_id = (truncate_name(table.rows["id"][0]) for table in (results, baseline))
    return Measurement.build_inconclusive(
        "nothing_to_compare",
        f"the results and the baseline share no id (their first ids are {candidate_id} and {baseline_id}); "
        "run both on the same examples, and reference both as files or both as directories",
    )


def evaluate_changes(
    changes: Changes,
    settings: Regression,
    confusion: Confusion | None = None,
    spec: ResultsSpec | None = None,
) -> Measurement:
    """A judge shrinks every difference, so its calibration pairs in `confusion` shrink the tolerance."""
    if confusion is None:
        return _apply_rules(changes, settings)
    try:
        slope = estimate_bias(confusion, spec or ResultsSpec(), Fraction(1)).slope
    except UnknownBiasError as error:
        measurement = _apply_rules(changes, settings)
        return measurement if measurement.outcome is Outcome.FAILED else error.to_measurement(measurement)
    if slope >= 1:
        return _apply_rules(changes, settings)
    tolerance = float(f"{settings.tolerance * slope:.4g}")
    measurement = _apply_rules(changes, settings.replace(tolerance=tolerance))
    return measurement.replace(
        message=f"{measurement.message}; the judge's errors reduce the tolerance from {settings.tolerance}",
        measured=measurement.measured | {"tolerance": settings.tolerance, "effectiveTolerance": tolerance},
    )


def _apply_rules(changes: Changes, settings: Regression) -> Measurement:
    main = _evaluate_figure(changes.main, settings, changes.benchmark_count)
    checks, measured = [main], dict(main.measured)
    if changes.slices:
        slices = evaluate_slices(
            changes.slices,
            changes.slice_count,
            settings.tolerance,
            changes.provisional_slices,
            changes.benchmark_count,
        )
        if main.outcome is slices.outcome is Outcome.FAILED:
            checks = [main.replace(message=f"{main.message}; {slices.message}")]
        checks.append(slices)
        measured |= slices.measured
    if changes.raw_score:
        checks.append(raw := _evaluate_figure(changes.raw_score, settings, changes.benchmark_count))
        measured["rawScore"] = {key: raw.measured[key] for key in _RAW_SCORE_KEYS if key in raw.measured}
    return _select_worst(checks, measured)


def _evaluate_figure(figure: Figure, settings: Regression, benchmark_count: int) -> Measurement:
    measurement = evaluate_comparison(figure.comparison, settings, benchmark_count)
    checks = [
        check
        for value, released in figure.references
        if (check := evaluate_best_release(figure.comparison, value, released, settings.tolerance))
    ]
    if not checks or measurement.reason == "too_few_groups":
        return measurement
    best = min(checks, key=lambda check: check.measured["value"])
    listed = {key: value for key, value in best.measured.items() if key != "requiredExamples"}
    return _select_worst([measurement, best], measurement.measured | {"best": listed})


def _select_worst(checks: Sequence[Measurement], measured: Json) -> Measurement:
    """Return the first failure, or else the check that requires the most examples, with `measured`."""

    def get_rank(check: Measurement) -> tuple[bool, float]:
        required = check.measured.get("requiredExamples", 0)
        return check.outcome is Outcome.FAILED, float("inf") if required is None else required

    worst = max(checks, key=get_rank)
    measured = {key: value for key, value in measured.items() if key != "requiredExamples"}
    if worst.outcome is Outcome.INCONCLUSIVE:
        measured["requiredExamples"] = worst.measured["requiredExamples"]
    return worst.replace(measured=measured)


def _build_figure(
    inputs: ResponsesInputs, results: Results, baseline: Results, pairing: Pairing | None, is_raw: bool
) -> Figure:
    uses_scores = is_raw or results.spec.uses_mean
    total, baseline_total = (
        table.score_total if uses_scores else table.total for table in (results, baseline)
    )
    figures = [(results, float(total.rate))]
    if pairing is None:
        comparison = compare_unpaired(total, baseline_total, results.compute_grouping(uses_scores))
    else:
        comparison = _compare_pairing(pairing, uses_scores)
        paired_figure = round(float(baseline_total.rate + comparison.difference), 12)
        comparison.details.update(baseline=float(baseline_total.rate), candidate=paired_figure)
        if pairing.missing_count or pairing.new_count:  # adding or omitting an id must not avoid a reference
            figures.append((baseline, paired_figure))
    references = [
        (figure, released)
        for table, figure in figures
        for reference in inputs.references
        if reference.digest == compute_figures_digest(table, inputs.policy)
        and (released := reference.scores if is_raw else reference.values)
    ]
    return Figure(comparison, references)


def _compare_pairing(pairing: Pairing, uses_scores: bool) -> Comparison:
    if not uses_scores:
        return compare_paired_counts(pairing.count_differences(), pairing.compute_grouping())
    differences = pairing.get_score_differences()
    return compare_paired(
        get_figure_name(uses_mean=True),
        Fraction(int(differences.sum()), SCORE_UNITS * len(differences)),
        pairing.bin_score_differences(),
        pairing.compute_grouping(),
        {
            "method": "paired_score",
            "examples": len(differences),
            "regressed": int((differences < 0).sum()),
            "improved": int((differences > 0).sum()),
        },
    )


def _add_pairing_details(measurement: Measurement, pairing: Pairing) -> Measurement:
    message = measurement.message
    if pairing.missing_count:
        message += (
            f"; the candidate lacks {format_count(pairing.missing_count, 'id')} of the baseline, scored as 0"
        )
    measured = {
        "missing": pairing.missing_count,
        "new": pairing.new_count,
        "regressedIds": [*map(truncate_name, pairing.list_changed_ids(-1, MAX_LISTED_IDS))],
        "improvedIds": [*map(truncate_name, pairing.list_changed_ids(+1, MAX_LISTED_IDS))],
    }
    return measurement.replace(message=message, measured=measurement.measured | measured)
