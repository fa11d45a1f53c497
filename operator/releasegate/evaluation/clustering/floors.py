"""Checks that keep a loosened threshold from passing a degenerate partition."""

from datetime import timedelta

from pydantic.alias_generators import to_camel

from releasegate.api.clustering import Calibration, find_degenerate_settings
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import GateSettings, Measurement, Outcome
from releasegate.evaluation.clustering.inputs import ClusteringInputs
from releasegate.evaluation.gate import Gate

MAX_CALIBRATION_AGE = timedelta(days=90)
CLOCK_SKEW = timedelta(days=1)
SHUFFLE_DETECTING_GATES = ("silhouette", "holdout")


def get_default_floor(settings_class: type[GateSettings]) -> float:
    return float(settings_class.model_fields["min"].default)


def check_shuffled_copy(
    name: str, gate: Gate, settings: GateSettings, measurement: Measurement, inputs: ClusteringInputs
) -> Measurement:
    """Return Inconclusive if a shuffled copy also meets a loosened floor. Its score depends on the corpus."""
    if measurement.outcome is not Outcome.PASSED or name not in SHUFFLE_DETECTING_GATES:
        return measurement
    if settings.to_json()["min"] >= get_default_floor(type(settings)):
        return measurement
    shuffled = gate.evaluate(inputs.shuffle_labels(), settings)
    measured = {**measurement.measured, "shuffled": shuffled.measured["value"]}
    if shuffled.outcome is not Outcome.PASSED:
        return measurement.replace(measured=measured)
    message = (
        f"{measurement.message}, but with its labels shuffled it passes too ({measured['shuffled']:.4g}); "
        "raise the threshold, as `releasegate calibrate` proposes"
    )
    return Measurement.build_inconclusive("floor_too_low", message, **measured)


def check_calibration(
    name: str, policy: EvalConfigSpec, measurement: Measurement, inputs: ClusteringInputs
) -> Measurement:
    """Return Inconclusive if the gate passed with a degenerate threshold and `spec.calibration` is stale."""
    degenerate = [
        setting for setting in find_degenerate_settings(policy.gates) if to_camel(setting.gate) == name
    ]
    if measurement.outcome is not Outcome.PASSED or not degenerate:
        return measurement
    if not (cause := _explain_staleness(policy.calibration, inputs)):
        return measurement
    message = (
        f"{degenerate[0]} needs a fresh spec.calibration, and {cause}; run `releasegate calibrate` again"
    )
    return Measurement.build_inconclusive("stale_calibration", message, **measurement.measured)


def _explain_staleness(record: Calibration | None, inputs: ClusteringInputs) -> str | None:
    if record is None:
        return "there is none"
    if not -CLOCK_SKEW <= inputs.as_of - record.measured_at <= MAX_CALIBRATION_AGE:
        return f"its measuredAt is not within the last {MAX_CALIBRATION_AGE.days} days"
    embedding = (inputs.corpus.vectors.shape[1], inputs.artifact.manifest.embedding.model)
    if (record.dimensions, record.embedding_model) != embedding:
        return "its embeddingModel or dimensions differ from the artifact's"
    if not record.records / 2 <= len(inputs.partition) <= record.records * 2:
        return f"it was measured on {record.records:,} records, not {len(inputs.partition):,}"
    return None
