"""hybridScore: a weighted mean of scores, with the provenance of its least reliable component."""

from fractions import Fraction

import polars as pl

from releasegate.api.gate import Measurement, Outcome
from releasegate.api.responses import Component, HybridScore, JudgeGoverned
from releasegate.evaluation.evidence.readers.base import PATH
from releasegate.evaluation.evidence.results import Results
from releasegate.evaluation.responses import judge_governed
from releasegate.evaluation.responses.formatting import (
    format_names,
    format_number,
    report_too_few_examples,
    truncate_name,
)
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs
from releasegate.json_types import Json
from releasegate.stats.pass_counts import to_fraction

PROVENANCES = ("measured", "calibrated", "uncalibrated", "declared")
"""In order of decreasing reliability."""
_SCALE = 10**12


def list_roles(settings: HybridScore) -> list[str]:
    return [_get_role(component) for component in settings.components if component.declared is None]


def evaluate_gate(inputs: ResponsesInputs, settings: HybridScore) -> Measurement:
    if (results := inputs.results) is None:
        return NO_RESULTS
    missing = [
        role for role in list_roles(settings) if role not in results.rows or not results.rows[role].count()
    ]
    if missing:
        names = format_names([truncate_name(role.removeprefix(PATH)) for role in missing])
        message = f"the results have no scores under {names}; add them, or change hybridScore.components"
        return Measurement.build_inconclusive("cannot_compute", message, threshold=settings.min)
    judge = judge_governed.evaluate_gate(inputs, inputs.policy.gates.judge_governed or JudgeGoverned())
    scored = [
        (component, _compute_mean(component, results), _get_provenance(component, judge))
        for component in settings.components
    ]
    total_weight = sum(to_fraction(component.weight) for component in settings.components)
    value = (
        sum((to_fraction(component.weight) * mean for component, mean, _ in scored), Fraction())
        / total_weight
    )
    worst_provenance = max((provenance for *_, provenance in scored), key=PROVENANCES.index)
    advisory_reason = {
        "uncalibrated": f"the judge is not calibrated: {judge.message}",
        "declared": "a component is only declared; score it in each row",
    }.get(worst_provenance)
    measured: Json = {
        "value": float(value),
        "threshold": settings.min,
        "provenance": "advisory_only" if advisory_reason else worst_provenance,
        "components": [
            {
                "kind": component.kind,
                "weight": component.weight,
                "value": float(mean),
                "provenance": provenance,
            }
            for component, mean, provenance in scored
        ],
    }
    summary = f"the hybrid score is {format_number(value, settings.min)}"
    if advisory_reason:
        return Measurement.build_inconclusive(
            "advisory_only", f"{summary}, but {advisory_reason}", **measured
        )
    if results.pass_counts.examples < settings.min_examples:
        return report_too_few_examples(results.pass_counts.examples, settings.min_examples, **measured)
    passed = value >= to_fraction(settings.min)
    message = f"{summary}, which {'meets' if passed else 'is under'} {settings.min}"
    return Measurement.from_check(passed, "below_threshold", message, **measured)


def _get_role(component: Component) -> str:
    return PATH + (component.column or component.kind)


def _get_provenance(component: Component, judge: Measurement) -> str:
    if component.declared is not None:
        return "declared"
    if component.kind == "judge":
        return "calibrated" if judge.outcome is Outcome.PASSED else "uncalibrated"
    return "measured"


def _compute_mean(component: Component, results: Results) -> Fraction:
    """Average over examples, with errored and unscored rows as 0. Integer sums are exact in any row order."""
    if component.declared is not None:
        return to_fraction(component.declared)
    scores = results.parse_scores(_get_role(component), f"{component.kind} score").fill_null(0)
    units = (scores * _SCALE).round().cast(pl.Int128) * (~results.rows["errored"]).cast(pl.Int128)
    if results.examples["runs"].n_unique() == 1:  # all rows have the same weight, so no grouping is needed
        return Fraction(int(units.sum()), _SCALE * len(units))
    examples = results.rows.select("id", units=units).group_by("id").agg(pl.col("units").sum(), runs=pl.len())
    sums = examples.group_by("runs").agg(pl.col("units").sum()).iter_rows()
    return sum((Fraction(total, runs) for runs, total in sums), Fraction()) / (_SCALE * examples.height)
