"""Read an artifact, and recompute every stated value that can be recomputed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from releasegate.api.clustering import KEY_VARIABLE
from releasegate.api.evidence import FileRef
from releasegate.artifact import encryption, storage, tables
from releasegate.artifact.centroids import Centroids, accumulate_centroids
from releasegate.artifact.ledger import check_snapshot
from releasegate.artifact.manifest import (
    ASSIGNMENTS,
    EMBEDDINGS,
    LEDGER,
    MANIFEST,
    MAX_MANIFEST_BYTES,
    PROBES,
    FileEntry,
    Manifest,
    parse_manifest,
)
from releasegate.artifact.partition import LoopMembers, Partition, compute_ledger_digest
from releasegate.artifact.vectors import Layout, Vectors, read_blocks, read_layout
from releasegate.errors import InputError, UnavailableError
from releasegate.storage.fetch import Fetcher, get_sibling_uri
from releasegate.tables.record_conversion import ROW, require_columns
from releasegate.uris import redact_uri

MAX_TABLE_BYTES = 2 << 30
_STORED_LOOP = "stored_loop"


@dataclass(frozen=True)
class Artifact:
    """An artifact without its vectors, after every file is verified."""

    manifest: Manifest
    partition: Partition
    crosscheck: Partition | None
    probes: pl.DataFrame | None
    ledger_digest: str
    stored_bytes: int = 0

    def compute_hashes(self) -> dict[str, str]:
        return {
            "contentHash": self.manifest.compute_content_hash(),
            "determinismHash": self.manifest.compute_determinism_hash(self.ledger_digest),
        }


class ArtifactReader:
    """Fetches a file only when it is needed: an incumbent's embeddings seldom are."""

    def __init__(self, manifest: Manifest, uri: str, fetcher: Fetcher, key: bytes | None) -> None:
        self.manifest = manifest
        self._uri, self._fetcher, self._key = uri, fetcher, key
        self._stored_sizes: dict[str, int] = {}

    @cached_property
    def partition(self) -> Partition:
        return Partition.from_labels(self._assignments["id"], self._assignments["loop"])

    def read_artifact_and_vectors(self) -> tuple[Artifact, Vectors]:
        # Read the tables first, so that their temporary memory is freed before the vectors are allocated.
        tables_only = self._read_tables()
        vectors = self._read_vectors()
        return replace(tables_only, stored_bytes=self._verify_remaining_files()), vectors

    def read_artifact(self) -> Artifact:
        return replace(self._read_tables(), stored_bytes=self._verify_remaining_files())

    def compute_centroids(self) -> Centroids:
        """Compute the centroids block by block, without loading all the vectors."""
        with self._open_embeddings() as (layout, blocks):
            return accumulate_centroids(blocks, self.partition.codes, layout.dimensions)

    def _read_vectors(self) -> Vectors:
        with self._open_embeddings() as (layout, blocks):
            vectors = np.empty((layout.records, layout.dimensions), np.float32)
            for rows, block in blocks:
                vectors[rows] = block
        return vectors

    def _read_tables(self) -> Artifact:
        partition, ledger = self.partition, self._group_stored_members()
        crosscheck = probes = None
        if tables.CROSSCHECK in self._assignments:
            crosscheck = Partition.from_labels(partition.ids, self._assignments[tables.CROSSCHECK])
        if self.manifest.get_file(PROBES):
            rows = self._read_table(PROBES, tables.PROBE_COLUMNS)
            probes = tables.validate_probes(rows, partition.ids, self._get_location(PROBES))
        if self.manifest.get_file(LEDGER):
            check_snapshot(self._read_content(LEDGER), ledger, self._get_location(LEDGER))
        return Artifact(self.manifest, partition, crosscheck, probes, compute_ledger_digest(ledger))

    def _group_stored_members(self) -> LoopMembers:
        """Group by the stored loop ids, which can include noise labels that `partition` leaves unassigned."""
        return Partition.from_labels(self.partition.ids, self._assignments[_STORED_LOOP]).group_members()

    def _verify_remaining_files(self) -> int:
        """Verify each file that has not been read, and return the total stored size."""
        for file in self.manifest.files:
            if file.name not in self._stored_sizes:
                with self._open_file(file.name):
                    pass
        return sum(self._stored_sizes.values())

    @cached_property
    def _assignments(self) -> pl.DataFrame:
        rows = self._read_table(ASSIGNMENTS, tables.ASSIGNMENT_COLUMNS)
        assignments = tables.validate_assignments(rows, self._get_location(ASSIGNMENTS))
        return assignments.hstack(rows.select(tables.to_stored_loop_id("loop").alias(_STORED_LOOP)))

    @contextmanager
    def _open_embeddings(self) -> Iterator[tuple[Layout, Iterator[tuple[slice, Vectors]]]]:
        location, records = self._get_location(EMBEDDINGS), len(self.partition)
        with self._open_file(EMBEDDINGS) as stream:
            layout = read_layout(stream, self._get_entry(EMBEDDINGS).size, location)
            check_row_counts(layout.records, location, records, self._get_location(ASSIGNMENTS))
            yield layout, read_blocks(stream, layout, location)

    def _read_table(self, name: str, required: Sequence[str]) -> pl.DataFrame:
        location = self._get_location(name)
        try:
            table = pl.read_csv(self._read_content(name), infer_schema=False).with_row_index(ROW, 2)
        except pl.exceptions.PolarsError:
            raise InputError(f"{location}: not CSV in UTF-8; write it with `releasegate pack`") from None
        require_columns(required, table.schema, table.columns[1:], location)
        return table

    def _read_content(self, name: str) -> bytes:
        if (size := self._get_entry(name).size) > MAX_TABLE_BYTES:
            raise InputError(
                f"{self._get_location(name)}: larger than the limit of {MAX_TABLE_BYTES >> 30} GiB"
            )
        with self._open_file(name) as stream:
            return stream.read(size)

    def _open_file(self, name: str) -> AbstractContextManager[storage.Readable]:
        file, location = self._get_entry(name), self._get_location(name)
        uri = get_sibling_uri(self._uri, file.path)
        path = self._fetcher.fetch(FileRef(uri=uri))
        if not path.is_file() or self._fetcher.get_digest(uri) != file.stored_sha256:
            raise UnavailableError(
                f"{location}: changed since it was packed (its sha256 is not the manifest's); "
                "restore the file, or pack the artifact again"
            )
        self._stored_sizes[name] = path.stat().st_size
        return storage.open_plaintext(path, file, self._key, location)

    def _get_entry(self, name: str) -> FileEntry:
        file = self.manifest.get_file(name)
        assert file is not None
        return file

    def _get_location(self, name: str) -> str:
        return redact_uri(get_sibling_uri(self._uri, self._get_entry(name).path))


def check_row_counts(vector_count: int, matrix_name: str, record_count: int, table_name: str) -> None:
    if vector_count != record_count:
        raise InputError(
            f"{matrix_name} has {vector_count:,} rows and {table_name} has {record_count:,}; "
            "give each vector one assignment, in the same order"
        )


def open_artifact(manifest_ref: FileRef, fetcher: Fetcher, key: str | None = None) -> ArtifactReader | None:
    """Return None for a wm@1 manifest. `key` defaults to RELEASEGATE_ARTIFACT_KEY."""
    location, path = redact_uri(manifest_ref.uri), fetcher.fetch(manifest_ref)
    if path.is_dir():
        raise InputError(f"{location}: a directory; name the {MANIFEST} in it")
    with path.open("rb") as file:
        manifest = parse_manifest(file.read(MAX_MANIFEST_BYTES + 1), location)
    if manifest is None:
        return None
    for entry in manifest.files:  # reject a path outside the directory before any file is read
        get_sibling_uri(manifest_ref.uri, entry.path)
    data_key = None
    if manifest.encryption:
        data_key = encryption.unwrap_data_key(
            manifest.encryption, key or os.environ.get(KEY_VARIABLE), location
        )
    return ArtifactReader(manifest, manifest_ref.uri, fetcher, data_key)


def open_artifact_path(
    source: str | os.PathLike[str], fetcher: Fetcher, key: str | None = None
) -> ArtifactReader:
    """Open an artifact by the path or URI of its manifest or of its directory."""
    uri = os.fspath(source)
    if not uri or uri.endswith("/") or Path(uri).is_dir():
        uri = f"{uri.rstrip('/') or '.'}/{MANIFEST}"
    if (reader := open_artifact(FileRef(uri=uri), fetcher, key)) is None:
        raise InputError(f"{redact_uri(uri)}: a wm@1 manifest has no files to read; pack that train again")
    return reader
