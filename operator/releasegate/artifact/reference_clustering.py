"""Another algorithm's partition of the same vectors, for the crosscheck gate.

Single linkage joins two groups by one close pair, so real text chains into one cluster. Ward's
criterion compares whole groups, and limiting it to the neighbour graph keeps its memory linear.
"""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from sklearn.cluster import AgglomerativeClustering

from releasegate.artifact.centroids import compute_centroids, find_nearest_loops
from releasegate.artifact.neighbours import find_nearest_neighbours
from releasegate.artifact.partition import UNASSIGNED, Partition, sample_by_hash
from releasegate.artifact.vectors import Indices, Vectors

NEIGHBOURS = 10
MAX_SAMPLE = 20_000


def compute_reference_codes(vectors: Vectors, partition: Partition) -> Indices:
    """Cluster `vectors`, using from `partition` only the loop count and the set of assigned records."""
    assigned = np.flatnonzero(partition.codes >= 0)
    sample = assigned[sample_by_hash(partition.ids.gather(assigned), MAX_SAMPLE)]
    cluster_count = min(len(partition.loops), len(sample))
    if cluster_count < 2:
        return np.minimum(partition.codes, 0)
    sample_codes = _cluster_with_ward(vectors[sample], cluster_count)
    codes = np.full(len(partition), UNASSIGNED)
    if len(sample) < len(assigned):
        codes[assigned] = find_nearest_loops(
            vectors, compute_centroids(vectors[sample], sample_codes), assigned
        )[0]
    codes[sample] = sample_codes
    return codes


def _cluster_with_ward(vectors: Vectors, cluster_count: int) -> Indices:
    rows = np.arange(len(vectors))
    # An edge to the next row makes the graph connected. It allows a merge, and forces none.
    linked = np.column_stack([find_nearest_neighbours(vectors, rows, NEIGHBOURS), np.roll(rows, -1)])
    edges = np.array([np.repeat(rows, linked.shape[1]), linked.ravel()], np.int32)
    graph = csr_array((np.ones(linked.size), tuple(edges)), shape=(len(rows), len(rows)))
    labels = AgglomerativeClustering(cluster_count, linkage="ward", connectivity=graph).fit_predict(vectors)
    return np.asarray(labels, np.intp)
