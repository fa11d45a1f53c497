"""judgeGoverned: the judge is a different model from the generator, and agrees with an expert."""

from releasegate.api.gate import Measurement, Outcome
from releasegate.api.responses import JudgeGoverned
from releasegate.evaluation.evidence.judge_pairs import JudgeCalibration
from releasegate.evaluation.responses.formatting import (
    format_count,
    format_names,
    format_number,
    truncate_name,
)
from releasegate.evaluation.responses.inputs import ResponsesInputs
from releasegate.evaluation.responses.model_names import is_same_model
from releasegate.json_types import Json
from releasegate.stats.agreement import compute_agreement, compute_kappa
from releasegate.stats.pass_counts import to_fraction


def evaluate_gate(inputs: ResponsesInputs, settings: JudgeGoverned) -> Measurement:
    if (calibration := inputs.calibration) is None:
        graders = [*map(truncate_name, inputs.results.graders)] if inputs.results else []
        prefix = f"a model graded the results ({format_names(graders)}), but " if graders else ""
        return Measurement.build_skipped(
            "no_judge_pairs",
            f"{prefix}the candidate names no calibration of its judge; add evidence.judgePairs, with "
            f"{format_count(settings.min_pairs, 'pair')} of a judge's label and an expert's",
        )
    measurement = evaluate_counts(calibration, settings)
    judge = inputs.policy.collect.judge if inputs.policy.collect else None
    if judge and measurement.outcome is Outcome.PASSED and not is_same_model(calibration.judge, judge.model):
        message = (
            f"evidence.judgePairs calibrates {truncate_name(calibration.judge)}, but the judge is "
            f"{truncate_name(judge.model)}; "
            f"supply {format_count(settings.min_pairs, 'pair')} that it labelled"
        )
        return Measurement.build_inconclusive("not_calibrated", message, **measurement.measured)
    return measurement


def evaluate_counts(calibration: JudgeCalibration, settings: JudgeGoverned) -> Measurement:
    pair_count = sum(calibration.confusion.values())
    agreement = compute_agreement(calibration.confusion) if pair_count else None
    kappa = compute_kappa(calibration.confusion) if pair_count else None
    measured: Json = {
        "value": None if kappa is None else float(kappa),
        "agreement": None if agreement is None else float(agreement),
        "pairs": pair_count,
        "threshold": settings.min_kappa,
        "minAgreement": settings.min_agreement,
        "judge": truncate_name(calibration.judge),
        "generator": truncate_name(calibration.generator),
    }
    if is_same_model(calibration.judge, calibration.generator):
        message = f"{truncate_name(calibration.judge)} judges its own answers; use another model as the judge"
        return Measurement.from_check(False, "not_independent", message, **measured)
    if pair_count < settings.min_pairs:
        message = (
            f"the judge is calibrated on {format_count(pair_count, 'pair')}, and minPairs is "
            f"{settings.min_pairs:,}; add {settings.min_pairs - pair_count:,} to evidence.judgePairs"
        )
        return Measurement.build_inconclusive("not_calibrated", message, **measured)
    if kappa is None or agreement is None:
        message = (
            "the judge and the expert use a single label for every pair, so kappa is undefined; "
            "add pairs with another expert label"
        )
        return Measurement.build_inconclusive("not_calibrated", message, **measured)
    passed = agreement >= to_fraction(settings.min_agreement) and kappa >= to_fraction(settings.min_kappa)
    message = (
        f"the judge agrees with the expert on {int(agreement * pair_count):,} of "
        f"{format_count(pair_count, 'pair')}: agreement is "
        f"{format_number(agreement, settings.min_agreement)} (minAgreement {settings.min_agreement}) "
        f"and kappa is {format_number(kappa, settings.min_kappa)} (minKappa {settings.min_kappa})"
    )
    return Measurement.from_check(passed, "low_agreement", message, **measured)
