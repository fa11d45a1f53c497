"""Real text: Banking77's test split (PolyAI, CC BY 4.0), with published scores for three partitions."""

import numpy as np
import polars as pl
import pytest

from releasegate.artifact.neighbours import find_nearest_neighbours
from releasegate.artifact.vectors import normalize_rows
from releasegate.evaluation.clustering.holdout import find_majority_codes
from tests.support.clustering import build_ids, evaluate_artifact, select_holdout

# The centroid silhouette, the exact one, 5 nearest over all records, and ARI against gold.
EXPECTED_SCORES = {
    "gold": (0.3468, 0.1606, 0.8886, 1),
    "kmeans": (0.4263, 0.2177, 0.9120, 0.5045),
    "shuffled": (-0.1153, -0.0704, 0.0107, 0.0001),
}


@pytest.fixture(scope="module")
def banking(shared_data):
    directory = shared_data / "banking77"
    vectors = np.load(directory / "banking77-test.minilm.f16.npy")
    neighbours = find_nearest_neighbours(normalize_rows(vectors, "banking77"), np.arange(len(vectors)), 5)
    return vectors, pl.read_csv(directory / "banking77-test.assignments.csv"), neighbours


@pytest.mark.parametrize("column", EXPECTED_SCORES)
def test_published_scores_are_reproduced(factory, banking, column):
    vectors, table, neighbours = banking
    labels, ids = table[column].to_numpy(), build_ids(len(vectors))
    result = evaluate_artifact(
        factory.pack_artifact(labels, vectors), golden=factory.write_table(id=ids, label=table["gold"])
    )
    recovered = find_majority_codes(labels[neighbours]) == labels
    silhouette = result.silhouette.measured
    scores = (silhouette["value"], silhouette["exact"], recovered.mean(), result.golden.measured["value"])
    assert scores == pytest.approx(EXPECTED_SCORES[column], abs=5e-5)
    assert result.holdout.measured["value"] == recovered[select_holdout(ids)].mean()
    # k-means has the better geometry, and only the golden set shows that it is wrong.
    failed = {gate.name for gate in result.gates if gate.outcome == "Failed" and gate.severity == "Hard"}
    assert (
        failed
        == {"gold": set(), "kmeans": {"golden"}, "shuffled": {"silhouette", "holdout", "golden"}}[column]
    )


def test_one_giant_loop_and_all_singletons_fail(factory, banking):
    for labels in (np.zeros(3080, int), np.arange(3080)):
        assert evaluate_artifact(factory.pack_artifact(labels, banking[0])).verdict == "Failed"


def test_crosscheck_distinguishes_good_partitions_from_a_shuffled_one(factory, banking):
    vectors, table, _ = banking
    gold, kmeans, shuffled = (
        evaluate_artifact(factory.pack_artifact(table[column], vectors, crosscheck=True)).crosscheck.measured[
            "value"
        ]
        for column in EXPECTED_SCORES
    )
    assert gold > 0.5 and kmeans > 0.55 and abs(shuffled) < 0.005
