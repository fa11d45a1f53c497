"""Identify evidence files by content, because identical bytes are one measurement."""

import hashlib
import io
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from releasegate.tables.streams import read_chunks


@dataclass(frozen=True)
class EvidenceFile:
    path: str
    """Not a Path, whose construction would cost more than hashing a small file."""
    known_digest: str | None = None

    @cached_property
    def digest(self) -> str:
        if self.known_digest:
            return self.known_digest
        sha256 = hashlib.sha256()
        with io.FileIO(self.path) as file:
            for chunk in read_chunks(file):
                sha256.update(chunk)
        return sha256.hexdigest()


def find_copies(files: Sequence[EvidenceFile]) -> list[bool]:
    """Return whether each file has the bytes of an earlier one. Only files of equal size are hashed."""
    sizes = [os.stat(file.path).st_size for file in files]  # noqa: PTH116
    size_counts = Counter(sizes)
    first_indexes: dict[str, int] = {}
    return [
        size_counts[size] > 1 and first_indexes.setdefault(file.digest, index) < index
        for index, (file, size) in enumerate(zip(files, sizes, strict=True))
    ]
