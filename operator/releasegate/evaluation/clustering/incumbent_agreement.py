"""R-REG: the share of pinned records that keep the loop that the incumbent assigned."""

from releasegate.api.clustering import IncumbentAgreement
from releasegate.api.gate import Measurement
from releasegate.artifact.partition import Partition
from releasegate.evaluation.clustering.formatting import (
    NO_MEMBERSHIP,
    build_measurement,
    format_against_min,
    rank_loops,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs
from releasegate.evaluation.clustering.retention import Retention, detect_renumbering


def evaluate_gate(inputs: ClusteringInputs, settings: IncumbentAgreement) -> Measurement:
    if (pinned := inputs.pinned) is None:
        return Measurement.build_skipped("no_pinned_set", "no pinned set; pin a table of ids in spec.pinned")
    if inputs.incumbent is None:
        return NO_MEMBERSHIP
    incumbent = inputs.incumbent.partition
    # The denominator depends only on the incumbent, so that dropping records does not improve the score.
    resolved_count = int((incumbent.get_codes(pinned) >= 0).sum())
    if not resolved_count:
        return Measurement.build_skipped(
            "unresolved", "no id in spec.pinned is in one of the incumbent's loops"
        )

    def evaluate_partition(candidate: Partition) -> Measurement:
        retention = Retention.from_partitions(incumbent, candidate, pinned)
        agreed, absent, lost = (
            int(retention.retained.sum()),
            int(retention.absent.sum()),
            retention.count_lost(),
        )
        return build_measurement(
            agreed / resolved_count >= settings.min,
            "pinned_moved",
            f"the share of {resolved_count:,} pinned records that stay in their loop is "
            + format_against_min(agreed / resolved_count, settings.min),
            f"{absent:,} are not in the artifact: train on them too" if absent else "review those loops",
            "moves by loop:",
            rank_loops(incumbent.loops, lost, lost > 0),
            value=agreed / resolved_count,
            agreed=agreed,
            records=resolved_count,
            unresolved=len(pinned) - resolved_count,
        )

    return detect_renumbering(evaluate_partition, inputs.partition, incumbent)
