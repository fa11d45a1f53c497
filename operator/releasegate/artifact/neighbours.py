"""Exact nearest neighbours of unit vectors, at little more than the cost of the matrix product."""

import numpy as np

from releasegate.artifact.parallel import map_blocks
from releasegate.artifact.vectors import Indices, Vectors, slices

QUERIES_A_BLOCK = 500
RECORDS_A_TILE = 2048
SPARE = 5
"""Kept beyond those asked for, so that double precision decides between near ties."""


def nearest(vectors: Vectors, queries: Indices, count: int) -> Indices:
    """For each row in `queries`, its nearest other rows, nearest first. Of equals, the earlier wins."""
    kept = min(count + SPARE, len(vectors) - 1)
    if not kept or not len(queries):
        return np.empty((len(queries), 0), np.intp)

    def search(block: slice) -> Indices:
        rows = queries[block]
        found = _shortlist(vectors, rows, kept)
        cosines = np.einsum("qd,qkd->qk", vectors[rows], vectors[found], dtype=np.float64)
        return np.take_along_axis(found, np.lexsort((found, -cosines))[:, :count], axis=1)

    return np.concatenate(map_blocks(search, slices(len(queries), QUERIES_A_BLOCK)))


def _shortlist(vectors: Vectors, rows: Indices, kept: int) -> Indices:
    """Few of a tile's cosines beat the best so far, so only those are ever sorted."""
    queries = vectors[rows]
    best = np.full((len(rows), kept), -np.inf, np.float32)
    found = np.zeros(best.shape, np.intp)
    buffer = np.empty(len(rows) * RECORDS_A_TILE, np.float32)
    for tile in slices(len(vectors), RECORDS_A_TILE):
        cosines = buffer[: len(rows) * (tile.stop - tile.start)].reshape(len(rows), -1)
        np.matmul(queries, vectors[tile].T, out=cosines)
        inside = np.flatnonzero((rows >= tile.start) & (rows < tile.stop))
        cosines[inside, rows[inside] - tile.start] = -np.inf
        improved = np.flatnonzero(cosines.max(axis=1) > best[:, -1])
        if not improved.size:
            continue
        owner, column = _contenders(cosines[improved], best[improved, -1], kept)
        values = np.concatenate([best[improved].ravel(), cosines[improved[owner], column]])
        records = np.concatenate([found[improved].ravel(), column + tile.start])
        owners = np.concatenate([np.repeat(np.arange(len(improved)), kept), owner])
        order = np.lexsort((-values, owners))
        winners = order[np.searchsorted(owners[order], np.arange(len(improved)))[:, None] + np.arange(kept)]
        best[improved], found[improved] = values[winners], records[winners]
    return found


def _contenders(cosines: Vectors, floors: Vectors, kept: int) -> tuple[Indices, Indices]:
    """The rows and columns of the cosines that could join each row's best."""
    above = cosines > floors[:, None]
    crowded = np.flatnonzero(above.sum(axis=1, dtype=np.uint16) > kept)
    if crowded.size:
        theirs = cosines[crowded]
        above[crowded] = theirs >= np.partition(theirs, -kept, axis=1)[:, -kept, None]
    rows, columns = np.divmod(np.flatnonzero(above), cosines.shape[1])
    return rows, columns
