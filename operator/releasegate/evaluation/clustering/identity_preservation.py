"""R-IDP: the share of the incumbent's loops in which most members keep their loop id."""

import numpy as np

from releasegate.api.clustering import IdentityPreservation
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


def evaluate_gate(inputs: ClusteringInputs, settings: IdentityPreservation) -> Measurement:
    if inputs.incumbent is None:
        return NO_MEMBERSHIP
    incumbent = inputs.incumbent.partition
    is_eligible = incumbent.sizes >= settings.min_cluster
    if not is_eligible.any():
        message = f"none of the incumbent's loops has {settings.min_cluster} members"
        return Measurement.build_skipped("no_loop_large_enough", message)

    def evaluate_partition(candidate: Partition) -> Measurement:
        retention = Retention.from_partitions(incumbent, candidate)
        retained_shares = retention.retained / retention.count_eligible(settings.shared_only)
        is_lost = is_eligible & (retained_shares <= 0.5)
        loop_count, preserved = int(np.sum(is_eligible)), int(np.sum(is_eligible & ~is_lost))
        return build_measurement(
            preserved / loop_count >= settings.min,
            "identity_lost",
            f"the share of the incumbent's {loop_count:,} loops that keep their id is "
            + format_against_min(preserved / loop_count, settings.min),
            retention.format_remedy(settings.shared_only),
            "share of members kept, by loop:",
            rank_loops(incumbent.loops, retained_shares, is_lost, ascending=True),
            value=preserved / loop_count,
            preserved=preserved,
            loops=loop_count,
        )

    return detect_renumbering(evaluate_partition, inputs.partition, incumbent)
