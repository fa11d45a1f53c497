"""R-CHURN: the count of the incumbent's loops that lose more than `budget` of their members."""

from releasegate.api.clustering import Churn
from releasegate.api.gate import Measurement
from releasegate.artifact.partition import Partition
from releasegate.evaluation.clustering.formatting import (
    NO_MEMBERSHIP,
    build_measurement,
    format_against_max,
    rank_loops,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs
from releasegate.evaluation.clustering.retention import Retention, detect_renumbering


def evaluate_gate(inputs: ClusteringInputs, settings: Churn) -> Measurement:
    if inputs.incumbent is None or not inputs.incumbent.partition.loops:
        return NO_MEMBERSHIP
    incumbent = inputs.incumbent.partition

    def evaluate_partition(candidate: Partition) -> Measurement:
        retention = Retention.from_partitions(incumbent, candidate)
        lost = retention.count_lost(settings.shared_only) / retention.count_eligible(settings.shared_only)
        churned = rank_loops(incumbent.loops, lost, lost > settings.budget)
        return build_measurement(
            churned.total <= settings.max_loops,
            "too_much_churn",
            f"the number of loops that lose over {settings.budget:g} of their members is "
            + format_against_max(churned.total, settings.max_loops),
            retention.format_remedy(settings.shared_only),
            "share lost, by loop:",
            churned,
            value=churned.total,
            loops=len(incumbent.loops),
        )

    return detect_renumbering(evaluate_partition, inputs.partition, incumbent)
