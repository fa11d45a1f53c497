"""R-GOLDΔ: the drop in the golden set's adjusted Rand index from the incumbent's."""

from releasegate.api.clustering import GoldenDelta
from releasegate.api.gate import Measurement
from releasegate.artifact.partition import ABSENT
from releasegate.evaluation.clustering.agreement import compute_golden_indexes, rank_disputed_loops
from releasegate.evaluation.clustering.formatting import (
    NO_GOLDEN,
    NO_MEMBERSHIP,
    build_measurement,
    format_against_max,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: GoldenDelta) -> Measurement:
    if inputs.golden is None:
        return NO_GOLDEN
    if inputs.incumbent is None:
        return NO_MEMBERSHIP
    # Records that are newer than the incumbent would lower its score, and so hide a drop.
    old_codes = inputs.incumbent.partition.get_codes(inputs.golden.ids)
    is_shared = old_codes != ABSENT
    golden_codes, new_codes = (
        inputs.golden.codes[is_shared],
        inputs.partition.get_codes(inputs.golden.ids)[is_shared],
    )
    incumbent_indexes, candidate_indexes = (
        compute_golden_indexes(golden_codes, old_codes[is_shared]),
        compute_golden_indexes(golden_codes, new_codes),
    )
    if incumbent_indexes is None or candidate_indexes is None:
        message = "the incumbent has too few of the golden records to compare on; add some that it has"
        return Measurement.build_inconclusive("cannot_compute", message, records=len(golden_codes))
    incumbent_index, candidate_index = max(
        zip(incumbent_indexes, candidate_indexes, strict=True), key=lambda pair: pair[0] - pair[1]
    )
    drop = float(incumbent_index - candidate_index)
    return build_measurement(
        drop <= settings.max_drop,
        "golden_dropped",
        f"the golden ARI goes from {float(incumbent_index):.4f} to {float(candidate_index):.4f}: "
        f"the drop is {format_against_max(max(drop, 0), settings.max_drop)}",
        "review those loops",
        "disputed pairs by loop:",
        rank_disputed_loops(inputs.partition, new_codes, golden_codes),
        value=drop,
        candidate=float(candidate_index),
        incumbent=float(incumbent_index),
        records=len(golden_codes),
    )
