"""The evidence that every clustering gate receives, with cached values that several gates use."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from releasegate.artifact.centroids import Centroids, Scores, compute_centroids, find_nearest_loops
from releasegate.artifact.manifest import Manifest
from releasegate.artifact.neighbours import find_nearest_neighbours
from releasegate.artifact.partition import Partition, sample_by_hash
from releasegate.artifact.reader import Artifact
from releasegate.artifact.vectors import Indices, Vectors

HOLDOUT_PERCENT = 15
MAX_HOLDOUT = 20_000
NEIGHBOUR_COUNT = 5


@dataclass(frozen=True)
class Corpus:
    """The records without their loop assignments, so that shuffled copies share its cached values."""

    ids: pl.Series
    vectors: Vectors

    @cached_property
    def holdout(self) -> Indices:
        return sample_by_hash(self.ids, min(len(self.ids) * HOLDOUT_PERCENT // 100, MAX_HOLDOUT))

    @cached_property
    def _neighbour_cache(self) -> Indices:
        """One row per held-out record, filled with -1 until that record is queried."""
        return np.full((len(self.holdout), NEIGHBOUR_COUNT), -1, np.intp)

    def find_neighbours(self, rows: Indices) -> Indices:
        """Return the nearest neighbours of `rows`, which are in `holdout`. Each row is queried only once."""
        cache, indices = self._neighbour_cache, np.searchsorted(self.holdout, rows)
        if (is_missing := cache[indices, 0] < 0).any():
            cache[indices[is_missing]] = find_nearest_neighbours(
                self.vectors, rows[is_missing], NEIGHBOUR_COUNT
            )
        return cache[indices]


class IncumbentArtifact(NamedTuple):
    manifest: Manifest
    partition: Partition
    centroids: Centroids | None = None
    """Set only if there is traffic to replay."""


class LiveCalls(NamedTuple):
    """The calls made to a preview's assign endpoint."""

    probes: pl.DataFrame
    """The id, probe and loop of each successful call."""
    latencies_ms: list[float]
    error_count: int


@dataclass(frozen=True)
class ClusteringInputs:
    artifact: Artifact
    corpus: Corpus
    as_of: datetime
    twin: Artifact | None = None
    incumbent: IncumbentArtifact | None = None
    golden: Partition | None = None
    pinned: pl.Series | None = None
    replay: Vectors | None = None
    """The traffic in the window, if there is any."""
    live: LiveCalls | None = None
    allow_sampling: bool = True
    """Whether the holdout gate may pass on a sample, and so report an estimate."""

    @property
    def partition(self) -> Partition:
        return self.artifact.partition

    @cached_property
    def centroids(self) -> Centroids:
        return compute_centroids(self.corpus.vectors, self.partition.codes)

    @cached_property
    def holdout_margins(self) -> tuple[Indices, Scores]:
        return find_nearest_loops(self.corpus.vectors, self.centroids, self.corpus.holdout)

    def shuffle_labels(self, seed: int = 0) -> Self:
        """Return a copy with the assigned records' loops permuted, which preserves the loop sizes."""
        codes = self.partition.codes.copy()
        # RandomState's stream is frozen across NumPy versions, and a Generator's is not.
        codes[codes >= 0] = np.random.RandomState(seed).permutation(codes[codes >= 0])
        return replace(self, artifact=replace(self.artifact, partition=replace(self.partition, codes=codes)))
