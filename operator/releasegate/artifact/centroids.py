"""Loop centroids, and the distances of records to them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from releasegate.artifact.parallel import map_blocks
from releasegate.artifact.vectors import Indices, Vectors, iter_slices

Scores = NDArray[np.float64]

_BLOCK_COSINES = 1 << 20
_MIN_DISTANCE = 1e-5
"""A smaller distance is rounding error, which would give identical vectors random scores."""


class Centroids(NamedTuple):
    directions: Vectors
    """Each loop's vector sum, scaled to unit length."""
    lengths: Vectors
    """The length of each sum."""
    sizes: Indices

    def iter_blocks(self, record_count: int) -> Iterator[slice]:
        return iter_slices(record_count, min(max(_BLOCK_COSINES // len(self.sizes), 32), 4096))


class Silhouettes(NamedTuple):
    """One value per record. As in Rousseeuw's definition, a loop's only member scores 0."""

    centroid: Scores
    exact: Scores


def compute_centroids(vectors: Vectors, codes: Indices) -> Centroids:
    # Sorted by loop, the rows of a block update few sums.
    order = np.argsort(codes, kind="stable")
    blocks = ((order[block], vectors[order[block]]) for block in iter_slices(len(order), 2048))
    return accumulate_centroids(blocks, codes, vectors.shape[1])


def accumulate_centroids(
    blocks: Iterable[tuple[slice | Indices, Vectors]], codes: Indices, dimensions: int
) -> Centroids:
    sizes = np.bincount(codes[codes >= 0])
    sums = np.zeros((len(sizes), dimensions), np.float32)
    for rows, vectors in blocks:
        loops = codes[rows]
        order = np.argsort(loops, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(loops[order])) + 1):
            if (loop := loops[members[0]]) >= 0:
                sums[loop] += vectors[members].sum(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", sums, sums))
    sums /= np.where(lengths > 0, lengths, 1)[:, None]
    return Centroids(sums, lengths, sizes)


def compute_silhouettes(vectors: Vectors, codes: Indices, centroids: Centroids) -> Silhouettes:
    """Compute both silhouettes from one product of records and centroids. Requires at least two loops.

    The mean cosine from x to a loop's members is x · (their sum) / size, so no pairwise distance is needed.
    """
    rows = np.flatnonzero((codes >= 0) & (centroids.sizes[codes] > 1))
    mean_lengths = (centroids.lengths / centroids.sizes).astype(np.float32)
    scores = Silhouettes(np.zeros(len(codes)), np.zeros(len(codes)))

    def score_block(block: slice) -> None:
        records = rows[block]
        loops, indices = codes[records], np.arange(len(records))
        cosines = vectors[records] @ centroids.directions.T
        own = cosines[indices, loops].astype(np.float64)
        cosines[indices, loops] = -1
        scores.centroid[records] = _compute_silhouette(1 - own, 1 - cosines.max(axis=1).astype(np.float64))
        cosines *= mean_lengths
        cosines[indices, loops] = -1
        sizes = centroids.sizes[loops]
        within = (sizes - own * centroids.lengths[loops]) / (sizes - 1)
        scores.exact[records] = _compute_silhouette(within, 1 - cosines.max(axis=1).astype(np.float64))

    map_blocks(score_block, centroids.iter_blocks(len(rows)))
    return scores


def _compute_silhouette(own: Scores, other: Scores) -> Scores:
    own, other = np.maximum(own, _MIN_DISTANCE), np.maximum(other, _MIN_DISTANCE)
    return (other - own) / np.maximum(own, other)


def find_nearest_loops(
    vectors: Vectors, centroids: Centroids, rows: Indices | None = None
) -> tuple[Indices, Scores]:
    """Return each vector's nearest loop and its cosine margin over the next. Requires two or more loops."""
    rows = np.arange(len(vectors)) if rows is None else rows

    def rank_block(block: slice) -> tuple[Indices, Scores]:
        block_vectors = vectors[rows[block]]
        cosines = block_vectors @ centroids.directions.T
        first = cosines.argmax(axis=1)
        cosines[np.arange(len(first)), first] = -np.inf
        # Recompute in double precision, so that the margin does not depend on the CPU's BLAS kernel.
        difference = (
            centroids.directions[first].astype(np.float64) - centroids.directions[cosines.argmax(axis=1)]
        )
        return first, np.abs(np.einsum("ij,ij->i", block_vectors, difference))

    loops, margins = zip(*map_blocks(rank_block, centroids.iter_blocks(len(rows))), strict=True)
    return np.concatenate(loops), np.concatenate(margins)
