"""Reference scikit-learn script for the clustering suite. It prints the gate values as JSON."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches


def compute_digests(directory: Path) -> list[str]:
    digests = []
    for name in ("embeddings.npy", "assignments.csv"):
        with (directory / name).open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def compute_gate_values(directory: Path) -> dict[str, float]:
    table = pl.read_csv(directory / "assignments.csv")
    labels, record_count = table["loop"].to_numpy(), table.height
    vectors = normalize(np.load(directory / "embeddings.npy"), copy=False)
    sizes = np.bincount(labels)
    sums = csr_array((np.ones(record_count, np.float32), (labels, np.arange(record_count)))) @ vectors
    centroids, lengths = normalize(sums), np.linalg.norm(sums, axis=1)

    centroid, exact = np.empty(record_count), np.empty(record_count)
    for batch in gen_batches(record_count, 4096):
        cosines, loops = vectors[batch] @ centroids.T, labels[batch]
        own_loop_index = np.arange(len(loops)), loops
        means, own_cosines = cosines * (lengths / sizes).astype(np.float32), cosines[own_loop_index]
        within = (sizes[loops] - own_cosines * lengths[loops]) / (sizes[loops] - 1)
        cosines[own_loop_index] = means[own_loop_index] = -np.inf
        for scores, a, b in (
            (centroid, 1 - own_cosines, 1 - cosines.max(1)),
            (exact, within, 1 - means.max(1)),
        ):
            scores[batch] = (b - a) / np.maximum(a, b)

    hashes = np.array([hashlib.sha256(record_id.encode()).digest()[:8] for record_id in table["id"]])
    holdout = np.argsort(hashes)[: min(record_count * 15 // 100, 20_000)]
    # On unit vectors the Euclidean order is the cosine order, and this is scikit-learn's fastest search.
    search = NearestNeighbors(n_neighbors=6, algorithm="brute").fit(vectors)
    neighbour_labels = labels[search.kneighbors(vectors[holdout], return_distance=False)[:, 1:]]
    vote_counts = (neighbour_labels[:, :, None] == neighbour_labels[:, None, :]).sum(axis=2)
    majority_labels = neighbour_labels[np.arange(len(neighbour_labels)), vote_counts.argmax(axis=1)]
    margins = np.diff(np.partition(vectors[holdout] @ centroids.T, -2)[:, -2:]).ravel()

    joined = table.join(pl.read_csv(directory / "incumbent.csv"), on="id", suffix="_before")
    is_same_loop = pl.col("loop") == pl.col("loop_before")
    retention = joined.group_by("loop_before").agg(kept=is_same_loop.mean(), size=pl.len())
    golden = joined.join(pl.read_csv(directory / "golden.csv"), on="id")
    candidate_ari, incumbent_ari = (
        adjusted_rand_score(golden["label"], golden[name]) for name in ("loop", "loop_before")
    )
    return {
        "determinism": compute_digests(directory) == compute_digests(directory / "twin-inputs"),
        "coverage": sizes[sizes >= 3].sum() / record_count,
        "silhouette": centroid.mean(),
        "exact": exact.mean(),
        "degeneracy": sizes.max() / record_count,
        "crosscheck": adjusted_rand_score(labels, table["crosscheck"]),
        "holdout": (majority_labels == labels[holdout]).mean(),
        "golden": candidate_ari,
        "abstention": (margins < 0.02).mean(),
        "margin": np.median(margins[margins >= 0.02]),
        "identityPreservation": retention.filter(pl.col("size") >= 3)
        .select((pl.col("kept") > 0.5).mean())
        .item(),
        "churn": (retention["kept"] < 0.75).sum(),
        "incumbentAgreement": golden.select(is_same_loop.mean()).item(),
        "goldenDelta": incumbent_ari - candidate_ari,
    }


if __name__ == "__main__":
    print(json.dumps({name: float(value) for name, value in compute_gate_values(Path(sys.argv[1])).items()}))
