"""E-COV: the share of records in loops of at least `minCluster` members."""

from releasegate.api.clustering import Coverage
from releasegate.api.gate import Measurement
from releasegate.evaluation.clustering.formatting import build_measurement, format_against_min, rank_loops
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Coverage) -> Measurement:
    sizes, record_count = inputs.partition.sizes, len(inputs.partition)
    is_small = sizes < settings.min_cluster
    covered, unassigned = int(sizes[~is_small].sum()), record_count - int(sizes.sum())
    share = covered / record_count
    return build_measurement(
        share >= settings.min,
        "too_few_covered",
        f"the share of records in loops of {settings.min_cluster} or more is "
        f"{format_against_min(share, settings.min)}",
        f"{unassigned:,} records have no loop and {sizes[is_small].sum():,} a small one: "
        "cluster more coarsely",
        "the smallest loops are",
        rank_loops(inputs.partition.loops, sizes, is_small, ascending=True),
        value=share,
        covered=covered,
        unassigned=unassigned,
        records=record_count,
    )
