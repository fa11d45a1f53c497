"""E-HOLD: the share of held-out records whose nearest neighbours predict their loop."""

import numpy as np

from releasegate.api.clustering import Holdout
from releasegate.api.gate import Measurement
from releasegate.artifact.vectors import Indices
from releasegate.evaluation.clustering.formatting import (
    EMPTY_HOLDOUT,
    build_measurement,
    format_against_min,
    rank_loops,
)
from releasegate.evaluation.clustering.holdout_sampling import find_passing_sample
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: Holdout) -> Measurement:
    partition, holdout = inputs.partition, inputs.corpus.holdout
    if not len(holdout):
        return EMPTY_HOLDOUT
    rows = holdout[partition.codes[holdout] >= 0]
    if not len(rows):
        return Measurement.build_inconclusive(
            "cannot_compute", "no held-out record is in a loop; assign more records"
        )
    if inputs.allow_sampling and (measurement := _evaluate_sample(inputs, rows, settings.min)):
        return measurement
    expected, predicted = partition.codes[rows], _predict_codes(inputs, rows)
    recovered, missed = int((predicted == expected).sum()), partition.count(expected[predicted != expected])
    share = recovered / len(expected)
    return build_measurement(
        share >= settings.min,
        "neighbours_disagree",
        f"the share of {len(expected):,} held-out records whose neighbours vote for their loop is "
        + format_against_min(share, settings.min),
        "check that the assignments are in the order of the embeddings, then review those loops",
        "misses by loop:",
        rank_loops(partition.loops, missed, missed > 0),
        value=share,
        recovered=recovered,
        records=len(expected),
    )


def _evaluate_sample(inputs: ClusteringInputs, rows: Indices, minimum: float) -> Measurement | None:
    """Return a passed measurement, or None if all of `rows` must be queried."""

    def count_recovered(indices: Indices) -> int:
        return int((_predict_codes(inputs, rows[indices]) == inputs.partition.codes[rows[indices]]).sum())

    # The seed covers the embeddings and the assignments, so neither can be fitted to a known sample.
    digest = inputs.artifact.compute_hashes()["determinismHash"]
    if not (sample := find_passing_sample(len(rows), minimum, digest, count_recovered)):
        return None
    interval = sample.compute_interval()
    return Measurement.from_check(
        True,
        "neighbours_disagree",
        f"in a sample of {sample.query_count:,} of {len(rows):,} held-out records, the share whose "
        f"neighbours vote for their loop is {format_against_min(sample.share, minimum)} "
        f"(95% interval {interval.lower:.3f} to {interval.upper:.3f})",
        value=sample.share,
        recovered=sample.recovered_count,
        records=len(rows),
        queries=sample.query_count,
        **interval._asdict(),
    )


def _predict_codes(inputs: ClusteringInputs, rows: Indices) -> Indices:
    return find_majority_codes(inputs.partition.codes[inputs.corpus.find_neighbours(rows)])


def find_majority_codes(neighbour_codes: Indices) -> Indices:
    """Return each row's most frequent code. Rows are sorted by distance, so the nearest breaks a tie."""
    support = (neighbour_codes[:, :, None] == neighbour_codes[:, None, :]).sum(axis=2)
    winners: Indices = neighbour_codes[np.arange(len(neighbour_codes)), support.argmax(axis=1)]
    return winners
