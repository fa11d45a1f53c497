"""Noise labels and missing values are never a loop."""

import os

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from releasegate.artifact.reader import open_artifact_path
from releasegate.errors import InputError
from releasegate.evaluation.clustering.agreement import compute_golden_indexes
from releasegate.storage.fetch import Fetcher
from tests.support.clustering import IDS, LABELS, VECTORS, evaluate_artifact, reassign_labels

NOISE_LABELS = ["-1", "-2", "-3.0", "-1e0", "NA", "NAN", "Null", "#N/A", "#VALUE!", "\\N", "None", "NaT"]
NOISE_ROWS = range(140, 200)
# 32 and 8 records in two groups, and 160 noise records.
IMBALANCED = np.repeat([0, 1, -1], [32, 8, 160])


@pytest.mark.parametrize("label", NOISE_LABELS)
def test_noise_is_unassigned_in_assignments_crosscheck_and_probes(factory, label):
    labels = reassign_labels(NOISE_ROWS, label)
    probes = {"id": IDS[-1:], "probe": ["duplicate"], "loop": [label]}
    with Fetcher() as fetcher:
        manifest = factory.pack_artifact(labels, second=labels, probes=probes)
        artifact = open_artifact_path(manifest, fetcher).read_artifact()
    assert artifact.partition.loops == artifact.crosscheck.loops == list("0123456789")
    assert artifact.probes["loop"].to_list() == [None]


def test_golden_set_equal_to_the_partition_scores_one_in_any_spelling(factory):
    labels = [f"{label}.0" if index % 3 else str(label) for index, label in enumerate(LABELS[:140])]
    golden = factory.write_table(id=IDS, label=labels + NOISE_LABELS * 5)
    result = evaluate_artifact(factory.pack_artifact(reassign_labels(NOISE_ROWS, -1)), golden=golden)
    assert result.golden.measured["value"] == 1


def test_agreement_on_noise_does_not_hide_merged_groups(factory):
    golden = factory.write_table(id=IDS, label=IMBALANCED)
    merged, incumbent = factory.pack_artifact(np.minimum(IMBALANCED, 0)), factory.pack_artifact(IMBALANCED)
    result = evaluate_artifact(merged, baseline=incumbent, golden=golden)
    assert (result.golden.passed, result.golden.measured["value"]) == (False, 0)
    assert result.goldenDelta.measured["value"] == 1


def test_grouping_or_omitting_golden_noise_fails(factory):
    golden = factory.write_table(id=IDS, label=IMBALANCED)
    for manifest in (
        factory.pack_artifact(IMBALANCED + 1),
        factory.pack_artifact(IMBALANCED[:40], VECTORS[:40]),
    ):
        assert evaluate_artifact(manifest, golden=golden).golden.outcome == "Failed"


def test_golden_set_of_one_label_and_noise_is_inconclusive(factory):
    labels = np.minimum(IMBALANCED, 0)
    result = evaluate_artifact(
        factory.pack_artifact(labels), golden=factory.write_table(id=IDS, label=labels)
    )
    assert result.golden.reason == "cannot_compute"


@pytest.mark.parametrize("seed", range(10))
def test_golden_indexes_match_scikit_learn(seed):
    golden, codes = np.random.default_rng(seed).integers(-1, 4, (2, 60))
    first, second = (np.where(labels < 0, 100 + np.arange(60), labels) for labels in (golden, codes))
    expected = [adjusted_rand_score(first[rows], second[rows]) for rows in (slice(None), golden >= 0)]
    assert [*map(float, compute_golden_indexes(golden, codes))] == pytest.approx(expected)


def test_pack_rejects_an_oversized_file_before_reading_it(factory):
    os.truncate(path := factory.write_file("", ".bin"), 65 << 30)
    with pytest.raises(InputError, match="larger than the limit of 60 GiB"):
        factory.pack_artifact(files=[path])
