"""E-SIL: the mean centroid silhouette of the assigned records."""

import numpy as np

from releasegate.api.clustering import Silhouette
from releasegate.api.gate import Measurement
from releasegate.artifact.centroids import compute_silhouettes
from releasegate.evaluation.clustering.formatting import (
    UNDER_TWO_LOOPS,
    build_measurement,
    format_against_min,
    rank_loops,
    round_score,
)
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Silhouette) -> Measurement:
    partition = inputs.partition
    if len(partition.loops) < 2:
        return UNDER_TWO_LOOPS
    scores = compute_silhouettes(inputs.corpus.vectors, partition.codes, inputs.centroids)
    is_assigned = partition.codes >= 0
    value = round_score(scores.centroid[is_assigned].mean())
    means_by_loop = np.bincount(partition.codes[is_assigned], scores.centroid[is_assigned]) / partition.sizes
    return build_measurement(
        value >= settings.min,
        "loops_overlap",
        f"the centroid silhouette is {format_against_min(value, settings.min)}",
        "check that the assignments are in the order of the embeddings, then merge or split those loops",
        "the worst loops are",
        rank_loops(partition.loops, means_by_loop, means_by_loop < settings.min, ascending=True),
        value=value,
        exact=round_score(scores.exact[is_assigned].mean()),
    )
