"""R-OUTΔ: the relative increase in abstentions on recent traffic."""

from releasegate.api.clustering import AbstentionDelta
from releasegate.api.gate import Measurement
from releasegate.artifact.centroids import find_nearest_loops
from releasegate.evaluation.clustering.formatting import (
    NO_MEMBERSHIP,
    UNDER_TWO_LOOPS,
    build_measurement,
    format_against_max,
    rank_loops,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: AbstentionDelta) -> Measurement:
    traffic, incumbent, manifest = inputs.replay, inputs.incumbent, inputs.artifact.manifest
    if incumbent is None:
        return NO_MEMBERSHIP
    if traffic is None or incumbent.centroids is None:
        message = f"no traffic of the last {settings.window_days} days; pin a table of it in spec.replay"
        return Measurement.build_skipped("no_traffic", message)
    if min(len(inputs.partition.loops), len(incumbent.partition.loops)) < 2:
        return UNDER_TWO_LOOPS
    dimensions = {
        vectors.shape[1] for vectors in (traffic, inputs.corpus.vectors, incumbent.centroids.directions)
    }
    models = {manifest.embedding.model, incumbent.manifest.embedding.model} - {None}
    if len(dimensions) > 1 or len(models) > 1:
        message = "the replay, the incumbent and the candidate must have one embedding model to be compared"
        return Measurement.build_inconclusive("other_embedding", message)
    incumbent_count = int(
        (find_nearest_loops(traffic, incumbent.centroids)[1] < incumbent.manifest.theta).sum()
    )
    nearest, margins = find_nearest_loops(traffic, inputs.centroids)
    counts_by_loop = inputs.partition.count(nearest[margins < manifest.theta])
    candidate_count = int(counts_by_loop.sum())
    rise, comparison = None, "any rise from 0 exceeds maxRise"
    if incumbent_count or not candidate_count:
        rise = (candidate_count - incumbent_count) / max(incumbent_count, 1)
        comparison = f"the relative rise is {format_against_max(rise, settings.max_rise)}"
    return build_measurement(
        rise is not None and rise <= settings.max_rise,
        "abstention_rose",
        f"abstentions on {len(traffic):,} replayed records go "
        f"from {incumbent_count:,} to {candidate_count:,}: {comparison}",
        "merge loops that lie close together, or check theta",
        "abstentions by nearest loop:",
        rank_loops(inputs.partition.loops, counts_by_loop, counts_by_loop > 0),
        value=rise,
        candidate=candidate_count / len(traffic),
        incumbent=incumbent_count / len(traffic),
        records=len(traffic),
    )
