"""The sampled holdout must give the verdict of the full search."""

import hashlib

import numpy as np
import pytest
from scipy.stats import hypergeom
from sklearn.neighbors import NearestNeighbors

from releasegate.evaluation.clustering import holdout_sampling, inputs
from releasegate.evaluation.clustering.calibration import calibrate_artifact
from releasegate.evaluation.clustering.holdout import find_majority_codes
from releasegate.evaluation.clustering.holdout_sampling import (
    compute_hypergeometric_tail,
    find_passing_sample,
)
from releasegate.evaluation.runner import evaluate_request
from releasegate.operations.replay import explain_semantics, replay_evaluation
from releasegate.storage.fetch import Fetcher
from tests.support.clustering import (
    NOW,
    build_ids,
    evaluate_artifact,
    generate_blobs,
    normalize_vectors,
    select_holdout,
)
from tests.support.release import build_inputs, build_policy

VECTORS, LABELS = generate_blobs(records=8000, dimensions=8, noise=0.8)
HOLDOUT = select_holdout(build_ids(8000))


@pytest.fixture(scope="module")
def exact_share():
    vectors = normalize_vectors(VECTORS)
    search = NearestNeighbors(n_neighbors=6, algorithm="brute").fit(vectors)
    neighbours = search.kneighbors(vectors[HOLDOUT], return_distance=False)[:, 1:]
    return (find_majority_codes(LABELS[neighbours]) == LABELS[HOLDOUT]).mean().item()


@pytest.fixture
def queried_rows(monkeypatch):
    rows, search = [], inputs.find_nearest_neighbours

    def record_search(vectors, queries, count):
        rows.extend(queries.tolist())
        return search(vectors, queries, count)

    monkeypatch.setattr(inputs, "find_nearest_neighbours", record_search)
    return rows


def sample_population(recovered_count, record_count, minimum, seed):
    digest = hashlib.sha256(str(seed).encode()).hexdigest()
    return find_passing_sample(record_count, minimum, digest, lambda rows: (rows < recovered_count).sum())


def test_hypergeometric_tail_matches_scipy():
    rng = np.random.default_rng(0)
    for _ in range(100):
        population = int(rng.integers(2, 20_000))
        successes, draws = (int(value) for value in rng.integers(0, population + 1, 2))
        distribution = hypergeom(population, successes, draws)
        observed = int(np.clip(draws * successes / population + rng.uniform(-1, 3) * draws**0.5, 0, draws))
        assert compute_hypergeometric_tail(observed, population, successes, draws) == pytest.approx(
            distribution.sf(observed - 1), rel=1e-7, abs=1e-300
        )


@pytest.mark.parametrize("minimum", [0.07, 0.55, 0.999, 1])
def test_no_sample_passes_one_record_under_the_minimum(minimum):
    recovered_count = round(minimum * 3000) - 1
    assert not any(sample_population(recovered_count, 3000, minimum, seed) for seed in range(100))


def test_first_sample_passes_exactly_at_the_false_pass_rate():
    critical_count = next(x for x in range(251) if hypergeom.sf(x - 1, 20_000, 10_999, 250) <= 1e-9 / 6)
    for first_count, is_passed in ((critical_count, True), (critical_count - 1, False)):
        counts = iter([first_count])
        sample = find_passing_sample(20_000, 0.55, "00", lambda _, counts=counts: next(counts, 0))
        assert bool(sample) == is_passed


def test_interval_covers_the_share_despite_early_stopping():
    samples = [sample_population(2040, 3000, 0.55, seed) for seed in range(200)]
    intervals = [sample.compute_interval() for sample in samples]
    assert len({sample.query_count for sample in samples}) > 1
    assert sum(lower <= 0.68 <= upper for lower, upper in intervals) >= 190
    assert all(lower > 0.55 for lower, _ in intervals)


def test_clear_pass_queries_a_reproducible_sample(factory, exact_share, queried_rows):
    gate = evaluate_artifact(factory.pack_artifact(LABELS, VECTORS)).holdout
    measured = gate.measured
    assert gate.passed and measured["records"] == 1200 > measured["queries"] == len(queried_rows)
    assert measured["lower"] < exact_share < measured["upper"] and set(queried_rows) < set(HOLDOUT)
    assert f"a sample of {measured['queries']:,}" in gate.message
    assert evaluate_artifact(factory.pack_artifact(LABELS, VECTORS)).holdout.measured == measured


@pytest.mark.parametrize("changed_input", ["labels", "vectors"])
def test_sample_depends_on_assignments_and_embeddings(factory, queried_rows, changed_input):
    arrays = {"labels": LABELS.copy(), "vectors": VECTORS.copy()}
    evaluate_artifact(factory.pack_artifact(**arrays))
    first_sample = set(queried_rows[:250])
    queried_rows.clear()
    arrays[changed_input][0] += 1
    evaluate_artifact(factory.pack_artifact(**arrays))
    assert len(first_sample & set(queried_rows[:250])) < 125


@pytest.mark.parametrize("offset", [-0.3, -0.1, -0.02, 0, 1e-9, 0.02])
def test_outcome_matches_the_full_search(factory, monkeypatch, exact_share, queried_rows, offset):
    artifact, gates = factory.pack_artifact(LABELS, VECTORS), {"holdout": {"min": exact_share + offset}}
    sampled = evaluate_artifact(artifact, gates=gates).holdout
    assert len(queried_rows) == len(set(queried_rows))
    monkeypatch.setattr(holdout_sampling, "SAMPLE_SIZES", ())
    full = evaluate_artifact(artifact, gates=gates).holdout
    assert sampled.passed == full.passed == (offset <= 0) and full.measured["value"] == exact_share
    assert sampled == full or (offset < 0 and "queries" in sampled.measured)


def test_calibrate_queries_the_whole_holdout(factory, exact_share):
    result = calibrate_artifact(str(factory.pack_artifact(LABELS, VECTORS)), None, 1, lambda _: None)
    assert result.proposals["holdout"].scores.partition == round(exact_share, 4)


def test_replay_explains_a_receipt_from_before_sampling(factory, monkeypatch):
    manifest = factory.pack_artifact(LABELS, VECTORS)
    evidence = {"artifact": {"uri": str(manifest)}}
    release_inputs = build_inputs(build_policy(suite="clustering", riskClass=None), evidence=evidence)

    def seal_evaluation():
        request = release_inputs.build_request(NOW)
        with Fetcher() as fetcher:
            findings = evaluate_request(request, fetcher)
        return release_inputs.build_record(request, findings, candidate="v1", submitter="ci", attempts=1)

    def list_differences(record):
        return {
            row["gate"]: row["differences"]
            for row in replay_evaluation(record, [], None)
            if row["differences"]
        }

    assert not list_differences(seal_evaluation())
    with monkeypatch.context() as patch:
        patch.setattr(holdout_sampling, "SAMPLE_SIZES", ())
        patch.setattr("releasegate.release.evaluation_inputs.SEMANTICS", 1)
        older_record = seal_evaluation()
    ((gate, differences),) = list_differences(older_record).items()
    assert gate == "holdout" and "measured.queries was None, is 250" in differences
    assert not any(difference.startswith("outcome") for difference in differences)
    assert "sealed under semantics 1" in explain_semantics(older_record)
