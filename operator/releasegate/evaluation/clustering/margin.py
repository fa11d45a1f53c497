"""E-MARG: the median margin of the held-out records on which the model does not abstain."""

import numpy as np

from releasegate.api.clustering import Margin
from releasegate.api.gate import Measurement
from releasegate.evaluation.clustering.abstention import check_margins_exist
from releasegate.evaluation.clustering.formatting import (
    build_measurement,
    format_against_min,
    rank_loops,
    round_score,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Margin) -> Measurement:
    if skipped := check_margins_exist(inputs):
        return skipped
    nearest, margins = inputs.holdout_margins
    is_answered = margins >= inputs.artifact.manifest.theta
    if not is_answered.any():
        return Measurement.build_skipped("all_abstained", "every held-out record's margin is under theta")
    value = round_score(np.median(margins[is_answered]))
    narrow_counts = inputs.partition.count(nearest[is_answered & (margins < settings.min)])
    return build_measurement(
        value >= settings.min,
        "margin_too_narrow",
        f"the median margin is {format_against_min(value, settings.min)}",
        "merge loops that lie close together",
        "narrow margins by loop:",
        rank_loops(inputs.partition.loops, narrow_counts, narrow_counts > 0),
        value=value,
        records=int(is_answered.sum()),
    )
