"""E-GOLD: the adjusted Rand index against the labels in `spec.golden`."""

from releasegate.api.clustering import Golden
from releasegate.api.gate import Measurement
from releasegate.artifact.partition import ABSENT
from releasegate.evaluation.clustering.agreement import compute_golden_indexes, rank_disputed_loops
from releasegate.evaluation.clustering.formatting import NO_GOLDEN, build_measurement, format_against_min
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Golden) -> Measurement:
    if inputs.golden is None:
        return NO_GOLDEN
    # An absent record counts as unassigned, so that omitting difficult records does not improve the score.
    codes = inputs.partition.get_codes(inputs.golden.ids)
    missing_count = int((codes == ABSENT).sum())
    counts = {"records": len(codes), "missing": missing_count}
    if missing_count == len(codes):
        message = "the artifact has none of the golden set's ids; train on those records too"
        return Measurement.build_inconclusive("unresolved", message, **counts)
    if (indexes := compute_golden_indexes(inputs.golden.codes, codes)) is None:
        message = "the golden set needs two non-noise labels, and two records that share one; add records"
        return Measurement.build_inconclusive("cannot_compute", message, **counts)
    rand_index = min(indexes)
    noise_count = int((inputs.golden.codes < 0).sum())
    noise_note = f" (the lower of those with and without its {noise_count:,} noise records)"
    return build_measurement(
        float(rand_index) >= settings.min,
        "golden_disagrees",
        f"the ARI against {len(codes):,} golden records{noise_note if noise_count else ''} is "
        f"{format_against_min(float(rand_index), settings.min)}",
        f"{missing_count:,} of them are not in the artifact: train on them too"
        if missing_count
        else "review those loops",
        "disputed pairs by loop:",
        rank_disputed_loops(inputs.partition, codes, inputs.golden.codes),
        value=float(rand_index),
        **counts,
    )
