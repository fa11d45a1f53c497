"""The assignment of records to loops."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from releasegate.artifact.vectors import Indices

UNASSIGNED = -1
ABSENT = -2
"""The code of a record that a partition does not have."""

type LoopMembers = list[tuple[str, list[str]]]
"""Each loop's id and its members' ids, all sorted by code point."""


@dataclass(frozen=True)
class Partition:
    ids: pl.Series
    loops: list[str]
    """The loop ids, sorted. Every loop has a member."""
    codes: Indices
    """For each record, its loop's index in `loops`, or UNASSIGNED."""

    @classmethod
    def from_labels(cls, ids: pl.Series, labels: pl.Series) -> Self:
        codes = (labels.rank("dense").cast(pl.Int64) - 1).fill_null(UNASSIGNED).to_numpy()
        return cls(ids, labels.drop_nulls().unique().sort().to_list(), codes)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def sizes(self) -> Indices:
        return self.count(self.codes)

    def count(self, codes: Indices) -> Indices:
        """Count the `codes` of each loop."""
        return np.bincount(codes[codes >= 0], minlength=len(self.loops))

    def get_labels(self) -> pl.Series:
        return pl.Series("loop", [*self.loops, None], pl.String).gather(self.codes)

    def get_codes(self, ids: pl.Series) -> Indices:
        # A binary search, as a join's hash table would take a fifth of a kilobyte for each record.
        positions = self.ids.gather(self._rows_by_id).search_sorted(ids).to_numpy()
        rows = self._rows_by_id[np.minimum(positions, len(self) - 1)]
        return np.where((self.ids.gather(rows) == ids).to_numpy(), self.codes[rows], ABSENT)

    @cached_property
    def _rows_by_id(self) -> Indices:
        return self.ids.arg_sort().to_numpy()

    def group_members(self) -> LoopMembers:
        members = pl.DataFrame({"loop": self.get_labels(), "id": self.ids}).drop_nulls()
        return members.group_by("loop").agg(pl.col("id").sort()).sort("loop").rows()


def compute_ledger_digest(ledger: LoopMembers) -> str:
    # For arrays of strings this is the RFC 8785 form, and much faster than a general encoder.
    return hashlib.sha256(json.dumps(ledger, ensure_ascii=False, separators=(",", ":")).encode()).hexdigest()


def sample_by_hash(ids: pl.Series, count: int) -> Indices:
    """Select the rows with the lowest id hashes: independent of row order, stable as records are added."""
    hashes = b"".join([hashlib.sha256(record_id).digest()[:8] for record_id in ids.cast(pl.Binary)])
    return np.sort(np.argsort(np.frombuffer(hashes, ">u8"), kind="stable")[:count])


def count_overlaps(first: Indices, second: Indices) -> tuple[Indices, Indices, Indices]:
    """Return each pair of codes that share records, and the count. Unassigned records are excluded."""
    both = (first >= 0) & (second >= 0)
    width = int(second.max(initial=0)) + 1
    pairs, counts = np.unique(first[both] * width + second[both], return_counts=True)
    return pairs // width, pairs % width, counts
