"""E-DEG: bounds on the largest loop's share, and on the loop count per record."""

import math
from fractions import Fraction

from releasegate.api.clustering import Degeneracy
from releasegate.api.gate import Measurement
from releasegate.evaluation.clustering.formatting import build_measurement, format_against_max, rank_loops
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Degeneracy) -> Measurement:
    partition, record_count = inputs.partition, len(inputs.partition)
    loop_count, shares = len(partition.loops), partition.sizes / record_count
    largest_share = float(shares.max(initial=0))
    min_loops = max(2, math.ceil(Fraction(str(settings.min_loop_ratio)) * record_count))
    max_loops = math.floor(Fraction(str(settings.max_loop_ratio)) * record_count)
    has_giant_loop = largest_share > settings.max_share
    reason = (
        "giant_loop" if has_giant_loop else "too_few_loops" if loop_count < min_loops else "too_many_loops"
    )
    return build_measurement(
        not has_giant_loop and min_loops <= loop_count <= max_loops,
        reason,
        f"the largest loop's share is {format_against_max(largest_share, settings.max_share)}; "
        f"the loop count is {loop_count:,}, "
        f"and {record_count:,} records allow {min_loops:,} to {max_loops:,}",
        "cluster more coarsely" if reason == "too_many_loops" else "cluster more finely",
        "too large:",
        rank_loops(partition.loops, shares, shares > settings.max_share),
        value=largest_share,
        loops=loop_count,
        minLoops=min_loops,
        maxLoops=max_loops,
    )
