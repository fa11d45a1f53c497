"""E-AGR: the adjusted Rand index against a second clustering algorithm."""

from releasegate.api.clustering import Crosscheck
from releasegate.api.gate import Measurement, Severity
from releasegate.evaluation.clustering.agreement import compute_adjusted_rand_index, rank_disputed_loops
from releasegate.evaluation.clustering.formatting import build_measurement, format_against_min
from releasegate.evaluation.clustering.inputs import ClusteringInputs

REMEDY = "pack with --crosscheck, or with a crosscheck column"


def evaluate_gate(inputs: ClusteringInputs, settings: Crosscheck) -> Measurement:
    partition, reference = inputs.partition, inputs.artifact.crosscheck
    if reference is None:
        return _evaluate_declared_agreement(settings, inputs.artifact.manifest.leiden_dsu_agreement)
    rand_index = compute_adjusted_rand_index(reference.codes, partition.codes)
    if rand_index is None:
        message = "the second algorithm yields one loop or only singletons, so the ARI is undefined"
        return Measurement.build_inconclusive("cannot_compute", message)
    return build_measurement(
        float(rand_index) >= settings.min,
        "algorithms_disagree",
        f"the ARI against the second algorithm is {format_against_min(float(rand_index), settings.min)}",
        "review those loops; `releasegate calibrate` shows what this corpus can reach",
        "disputed pairs by loop:",
        rank_disputed_loops(partition, partition.codes, reference.codes),
        value=float(rand_index),
        provenance="measured",
    )


def _evaluate_declared_agreement(settings: Crosscheck, declared: float | None) -> Measurement:
    if declared is None:
        return Measurement.build_skipped("no_crosscheck", f"no crosscheck partition; {REMEDY}")
    message = f"the declared agreement is {format_against_min(declared, settings.min)}"
    if declared >= settings.min and settings.severity is not Severity.SOFT:
        message = f"{message}, but a declared score satisfies no blocking gate; {REMEDY}"
        return Measurement.build_inconclusive("declared", message, value=declared, provenance="declared")
    return Measurement.from_check(
        declared >= settings.min, "algorithms_disagree", message, value=declared, provenance="declared"
    )
