"""The numerical kernels, against scikit-learn, SciPy and plain loops."""

import os
import threading
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score, silhouette_samples
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

from releasegate.artifact import neighbours, reference_clustering
from releasegate.artifact.align import align_loop_ids
from releasegate.artifact.centroids import compute_centroids, compute_silhouettes, find_nearest_loops
from releasegate.artifact.parallel import count_usable_cpus, map_blocks
from releasegate.artifact.partition import Partition, sample_by_hash
from releasegate.artifact.vectors import iter_slices
from releasegate.evaluation.clustering.agreement import compute_adjusted_rand_index
from releasegate.evaluation.clustering.holdout import find_majority_codes
from tests.support.clustering import build_ids, generate_blobs, normalize_vectors

LABEL_PAIRS = st.lists(st.tuples(st.integers(-1, 4), st.integers(-1, 4)), min_size=1, max_size=30)


def build_partition(codes):
    labels = pl.Series([None if code < 0 else str(code) for code in codes], dtype=pl.String)
    return Partition.from_labels(pl.Series(build_ids(len(codes))), labels)


@pytest.mark.parametrize("order", ["mixed", "by loop", "increasing cosine"])
def test_neighbours_match_scikit_learn_across_tiles_and_threads(order, monkeypatch):
    monkeypatch.setattr(neighbours, "QUERIES_PER_BLOCK", 40)
    vectors, labels = generate_blobs(4100, 7, noise=1)  # the last tile is smaller than the candidate count
    key = {
        "mixed": np.arange(4100),
        "by loop": labels,
        "increasing cosine": normalize_vectors(vectors) @ vectors[0],
    }[order]
    vectors = normalize_vectors(vectors[np.argsort(key)]).astype("f4")
    queries = np.arange(9, 4100, 10)
    search = NearestNeighbors(n_neighbors=6, metric="cosine").fit(vectors.astype("f8"))
    expected = search.kneighbors(vectors[queries].astype("f8"), return_distance=False)[:, 1:]
    assert (neighbours.find_nearest_neighbours(vectors, queries, 5) == expected).all()


def test_neighbour_ties_prefer_the_lowest_row_and_exclude_the_query():
    vectors = np.tile(np.float32([1, 0]), (5000, 1))
    assert neighbours.find_nearest_neighbours(vectors, np.array([2, 4999]), 5).tolist() == [
        [0, 1, 3, 4, 5],
        [0, 1, 2, 3, 4],
    ]


def test_corpus_of_three_records_has_two_neighbours():
    vectors = normalize_vectors([[1, 0], [0, 1], [1, 1]]).astype("f4")
    assert neighbours.find_nearest_neighbours(vectors, np.array([0]), 5).tolist() == [[2, 1]]


@pytest.mark.parametrize("seed", range(4))
def test_silhouettes_and_margins_match_their_definitions(seed):
    vectors, labels = generate_blobs(2500, 6, noise=1.5, seed=seed)
    vectors, labels[:40], labels[40] = normalize_vectors(vectors), -1, 6
    is_assigned, vectors_f32 = labels >= 0, vectors.astype("f4")
    centroids = compute_centroids(vectors_f32, labels)
    scores = compute_silhouettes(vectors_f32, labels, centroids)
    exact = silhouette_samples(vectors[is_assigned], labels[is_assigned], metric="cosine")
    assert scores.exact[is_assigned] == pytest.approx(exact, abs=1e-5)

    distances = 1 - vectors @ normalize_vectors([vectors[labels == loop].mean(axis=0) for loop in range(7)]).T
    for row in range(41, 2500, 50):
        own, other = distances[row, labels[row]], np.delete(distances[row], labels[row]).min()
        assert scores.centroid[row] == pytest.approx((other - own) / max(own, other), abs=1e-5)
    assert scores.centroid[40] == 0
    nearest, margins = find_nearest_loops(vectors_f32, centroids)
    assert (nearest == distances.argmin(axis=1)).all()
    assert margins == pytest.approx(np.diff(np.sort(distances)[:, :2]).ravel(), abs=1e-6)


@given(LABEL_PAIRS)
def test_adjusted_rand_index_matches_scikit_learn_with_unassigned_records_as_singletons(pairs):
    first, second = np.array(pairs).T
    singleton_codes = [np.where(codes < 0, 100 + np.arange(len(codes)), codes) for codes in (first, second)]
    if len(set(singleton_codes[0])) in (1, len(first)):
        assert compute_adjusted_rand_index(first, second) is None
    else:
        assert float(compute_adjusted_rand_index(first, second)) == pytest.approx(
            adjusted_rand_score(*singleton_codes)
        )


@given(st.lists(st.integers(-1, 3), min_size=5, max_size=5))
def test_vote_selects_the_most_common_loop_and_breaks_ties_by_distance(neighbour_codes):
    assert (
        find_majority_codes(np.array([neighbour_codes]))[0] == Counter(neighbour_codes).most_common(1)[0][0]
    )


@given(LABEL_PAIRS)
def test_alignment_is_one_to_one_and_independent_of_the_candidate_loop_ids(pairs):
    new, old = np.array(pairs).T
    mapping = align_loop_ids(build_partition(new), build_partition(old))
    assert len(set(mapping.values())) == len(mapping) == len(set(new) - {-1})
    reversed_ids = align_loop_ids(build_partition(np.where(new < 0, -1, 4 - new)), build_partition(old))
    assert {str(4 - int(loop)): aligned for loop, aligned in reversed_ids.items()} == mapping


@pytest.mark.parametrize("seed", range(5))
def test_alignment_of_a_noisy_retrain_matches_the_hungarian_method(seed):
    random = np.random.default_rng(seed)
    old = random.integers(12, size=600)
    new = np.where(random.random(600) < 0.4, random.integers(12, size=600), random.permutation(12)[old])
    overlap_counts = [[((new == i) & (old == j)).sum() for j in range(12)] for i in range(12)]
    best = zip(*linear_sum_assignment(overlap_counts, maximize=True), strict=True)
    assert align_loop_ids(build_partition(new), build_partition(old)) == {str(i): str(j) for i, j in best}


@given(st.lists(st.text(max_size=14), min_size=1, unique=True), st.lists(st.text(max_size=2)))
def test_code_lookup_by_id_matches_a_dict(ids, others):
    partition = Partition(pl.Series(ids), ids, np.arange(len(ids)))
    codes, queried_ids = {record_id: row for row, record_id in enumerate(ids)}, others + ids[::-2]
    assert partition.get_codes(pl.Series(queried_ids)).tolist() == [
        codes.get(record_id, -2) for record_id in queried_ids
    ]


def test_holdout_does_not_depend_on_row_order():
    ids = pl.Series(build_ids(500))
    assert set(ids.gather(sample_by_hash(ids, 75))) == set(
        ids.reverse().gather(sample_by_hash(ids.reverse(), 75))
    )


def test_sampled_reference_clustering_covers_every_assigned_record(monkeypatch):
    monkeypatch.setattr(reference_clustering, "MAX_SAMPLE", 300)
    vectors, labels = generate_blobs(1500, 8)
    labels[:10] = -1
    codes = reference_clustering.compute_reference_codes(
        normalize_vectors(vectors).astype("f4"), build_partition(labels)
    )
    assert (codes[:10] == -1).all() and adjusted_rand_score(labels[10:], codes[10:]) == 1


def test_reference_clustering_does_not_chain_loops_through_intermediate_records():
    angles = np.r_[np.linspace(0, 0.1, 50), np.linspace(0.11, 0.99, 45), np.linspace(1, 1.1, 50), 1.2]
    vectors, truth = np.c_[np.cos(angles), np.sin(angles)].astype("f4"), (angles > 0.55).astype(int)
    chained = AgglomerativeClustering(2, linkage="single").fit_predict(vectors)
    codes = reference_clustering.compute_reference_codes(vectors, build_partition(truth))
    assert adjusted_rand_score(truth, chained) < 0.05 and adjusted_rand_score(truth, codes) > 0.6


def test_map_blocks_respects_the_cpu_affinity():
    def get_thread_usage(_):
        blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return threading.get_ident(), max(blas)

    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    count_usable_cpus.cache_clear()
    try:
        threads, blas_threads = zip(*map_blocks(get_thread_usage, iter_slices(10, 1)), strict=True)
    finally:
        os.sched_setaffinity(0, original_affinity)
        count_usable_cpus.cache_clear()
    assert len(set(threads)) == 1 and set(blas_threads) == {1}
