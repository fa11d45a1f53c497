"""E-ABST: the share of held-out records whose margin is under theta."""

from releasegate.api.clustering import Abstention
from releasegate.api.gate import Measurement
from releasegate.evaluation.clustering.formatting import (
    EMPTY_HOLDOUT,
    UNDER_TWO_LOOPS,
    build_measurement,
    format_against_max,
    rank_loops,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Abstention) -> Measurement:
    if skipped := check_margins_exist(inputs):
        return skipped
    (nearest, margins), theta = inputs.holdout_margins, inputs.artifact.manifest.theta
    counts_by_loop = inputs.partition.count(nearest[margins < theta])
    abstained_count = int(counts_by_loop.sum())
    share = abstained_count / len(margins)
    return build_measurement(
        share <= settings.max,
        "abstains_too_often",
        f"the share of the holdout with a margin under theta ({theta:g}) is "
        f"{format_against_max(share, settings.max)}",
        "merge loops that lie close together",
        "abstentions by nearest loop:",
        rank_loops(inputs.partition.loops, counts_by_loop, counts_by_loop > 0),
        value=share,
        abstained=abstained_count,
        records=len(margins),
        theta=theta,
    )


def check_margins_exist(inputs: ClusteringInputs) -> Measurement | None:
    """Return a Skipped measurement if the holdout margins are undefined."""
    if not len(inputs.corpus.holdout):
        return EMPTY_HOLDOUT
    return UNDER_TWO_LOOPS if len(inputs.partition.loops) < 2 else None
