"""Build an artifact, from the command line or at the end of a training script."""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from releasegate.api.clustering import KEY_VARIABLE
from releasegate.artifact import ledger, storage, tables
from releasegate.artifact.align import align_loop_ids
from releasegate.artifact.encryption import generate_data_key
from releasegate.artifact.manifest import (
    ALIGNMENT,
    ASSIGNMENTS,
    DEFAULT_THETA,
    EMBEDDINGS,
    LEDGER,
    MANIFEST,
    MAX_FILE_BYTES,
    PROBES,
    Manifest,
    parse_manifest,
)
from releasegate.artifact.partition import Partition, compute_ledger_digest
from releasegate.artifact.reader import check_row_counts, open_artifact_path
from releasegate.artifact.reference_clustering import compute_reference_codes
from releasegate.artifact.vectors import (
    NPY_HEADER_ERRORS,
    Layout,
    encode_npy,
    normalize_rows,
    validate_layout,
)
from releasegate.errors import InputError
from releasegate.storage.fetch import Fetcher
from releasegate.tables.record_conversion import format_values
from releasegate.tables.streams import read_chunks

type PathLike = str | os.PathLike[str]
type Contents = dict[str, Iterable[bytes]]


class Packed(NamedTuple):
    manifest: Path
    sha256: str
    """The digest of manifest.json, for pinning."""
    content_hash: str
    determinism_hash: str
    records: int
    loops: int
    unassigned: int
    loop_ids: dict[str, str]
    """Maps each trained loop id to its packed id. They differ only with `align_to`."""


def pack(
    embeddings: PathLike | ArrayLike,
    assignments: tables.Table,
    out: PathLike,
    *,
    probes: tables.Table | None = None,
    theta: float = DEFAULT_THETA,
    files: Iterable[PathLike] = (),
    align_to: PathLike | None = None,
    crosscheck: bool = False,
    agreement: float | None = None,
    embedding_model: str | None = None,
    mock_embeddings: bool = False,
    config: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    compress: bool = True,
    encrypt: bool = False,
    key: str | None = None,
) -> Packed:
    """Write a wm@2 artifact into the directory `out`. Bad input raises InputError, and writes no file.

    A table is a path, or columns by name: `{"id": ids, "loop": labels}`, or a data frame.
    The options are those of `releasegate pack`. `key` defaults to RELEASEGATE_ARTIFACT_KEY.
    """
    key = key or os.environ.get(KEY_VARIABLE)
    data_key, encryption = generate_data_key(key) if encrypt else (None, None)
    header = {
        "run_id": run_id or str(uuid.uuid4()),
        "created_at": datetime.now(UTC).isoformat(),
        "theta": theta,
        "embedding": {"model": embedding_model, "mock": mock_embeddings},
        "config": dict(config or {}),
        "leiden_dsu_agreement": agreement,
        "encryption": encryption,
    }
    manifest = Manifest.parse(header, "")
    contents = _open_extra_files(files)

    matrix_name, table_name = (
        tables.get_source_name(embeddings, "embeddings"),
        tables.get_source_name(assignments, "assignments"),
    )
    matrix = _load_matrix(embeddings, matrix_name)
    layout = validate_layout(matrix.shape, matrix.dtype, matrix_name)
    _check_file_size(matrix.nbytes, matrix_name)
    table = tables.load_columns(assignments, table_name, tables.ASSIGNMENT_COLUMNS, [tables.CROSSCHECK])
    table = tables.validate_assignments(table, table_name)
    check_row_counts(layout.records, matrix_name, table.height, table_name)
    if crosscheck:
        table = _add_crosscheck_column(table, table_name, matrix, layout, matrix_name)
    frames = {ASSIGNMENTS: table}
    if probes is not None:
        name = tables.get_source_name(probes, "probes")
        rows = tables.load_columns(probes, name, tables.PROBE_COLUMNS, ())
        frames[PROBES] = tables.validate_probes(rows, table["id"], name)
    if align_to is not None:
        frames = _align_frames(frames, align_to, key)

    partition = Partition.from_labels(table["id"], frames[ASSIGNMENTS]["loop"])
    members = partition.group_members()
    if LEDGER in contents:
        contents[LEDGER] = [supplied_snapshot := b"".join(contents[LEDGER])]
        ledger.check_snapshot(supplied_snapshot, members, LEDGER)
    else:
        contents[LEDGER] = [ledger.encode_snapshot(members, manifest.run_id, manifest.created_at)]
    contents |= {name: [frame.write_csv().encode()] for name, frame in frames.items()}
    contents[EMBEDDINGS] = encode_npy(matrix, layout, matrix_name)
    try:
        hashes = _write_artifact(
            Path(out), manifest, contents, compute_ledger_digest(members), compress, data_key
        )
    except OSError as error:
        raise InputError(f"{error.filename or out}: {error.strerror}; nothing was packed") from None
    unassigned = len(partition) - int(partition.sizes.sum())
    loop_ids = (
        dict(frames[ALIGNMENT].rows()) if ALIGNMENT in frames else {loop: loop for loop in partition.loops}
    )
    return Packed(Path(out, MANIFEST), *hashes, len(partition), len(partition.loops), unassigned, loop_ids)


def _load_matrix(embeddings: Any, location: str) -> NDArray[Any]:
    try:
        if isinstance(embeddings, str | os.PathLike):
            return np.lib.format.open_memmap(tables.require_file(embeddings), mode="r")
        return np.asarray(embeddings)
    except (*NPY_HEADER_ERRORS, OSError):
        raise InputError(
            f"{location}: not a whole matrix of numbers; save one with numpy.save, one row per record"
        ) from None


def _open_extra_files(files: Iterable[PathLike]) -> Contents:
    contents: Contents = {}
    for path in map(tables.require_file, files):
        if not re.fullmatch(r"[A-Za-z0-9_][-.\w]{0,199}", path.name, re.ASCII):
            raise InputError(f"{path}: rename it with letters, digits, '-', '_' and '.', as in a ConfigMap")
        if path.name in (*contents, MANIFEST, EMBEDDINGS, ASSIGNMENTS, PROBES, ALIGNMENT):
            raise InputError(f"{path}: the artifact has a file of that name already; rename it")
        _check_file_size(path.stat().st_size, str(path))
        contents[path.name] = _read_chunks(path)
    return contents


def _check_file_size(size: int, location: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{location}: larger than the limit of {MAX_FILE_BYTES >> 30} GiB for an artifact's file"
        )


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from read_chunks(file)


def _add_crosscheck_column(
    table: pl.DataFrame, table_name: str, matrix: NDArray[Any], layout: Layout, matrix_name: str
) -> pl.DataFrame:
    if tables.CROSSCHECK in table:
        raise InputError(f"{table_name}: has a crosscheck column already; drop it, or --crosscheck")
    vectors = np.empty(matrix.shape, np.float32)
    for rows in layout.iter_blocks():
        vectors[rows] = normalize_rows(matrix[rows], matrix_name, rows.start)
    codes = compute_reference_codes(vectors, Partition.from_labels(table["id"], table["loop"]))
    table = table.with_columns(pl.Series(tables.CROSSCHECK, codes).cast(pl.String))
    return table.with_columns(tables.to_loop_id(tables.CROSSCHECK))


def _align_frames(
    frames: dict[str, pl.DataFrame], source: PathLike, key: str | None
) -> dict[str, pl.DataFrame]:
    with Fetcher() as fetcher:
        incumbent = open_artifact_path(source, fetcher, key).partition
    table = frames[ASSIGNMENTS]
    if not table["id"].is_in(incumbent.ids.implode()).any():
        raise InputError("--align-to: that artifact has none of these records' ids; name the incumbent")
    mapping = align_loop_ids(Partition.from_labels(table["id"], table["loop"]), incumbent)
    if PROBES in frames and (unknown := set(frames[PROBES]["loop"].drop_nulls()) - set(mapping)):
        raise InputError(f"the probe rows name loops that have no members: {format_values(sorted(unknown))}")
    pairs = pl.DataFrame(list(mapping.items()), {"trained": pl.String, "loop": pl.String}, orient="row")
    renamed = pl.col("loop").replace(pairs["trained"], pairs["loop"])
    return {name: frame.with_columns(renamed) for name, frame in frames.items()} | {ALIGNMENT: pairs}


def _write_artifact(
    out: Path, header: Manifest, contents: Contents, members_digest: str, compress: bool, key: bytes | None
) -> tuple[str, str, str]:
    """Return the manifest's digest, the content hash and the determinism hash."""
    out.mkdir(parents=True, exist_ok=True)
    _reject_existing_files(out, [MANIFEST])
    with TemporaryDirectory(dir=out, prefix=".pack-") as temporary_path:
        staging_directory = Path(temporary_path)
        files = [
            storage.write_file(staging_directory, name, contents[name], compress, key)
            for name in sorted(contents)
        ]
        manifest = header.replace(files=files)
        content, determinism = (
            manifest.compute_content_hash(),
            manifest.compute_determinism_hash(members_digest),
        )
        document = {**manifest.to_json(), "content_hash": content, "determinism_hash": determinism}
        text = json.dumps(document, indent=2).encode() + b"\n"
        parse_manifest(text, MANIFEST)  # check the reader's limits
        manifest_entry = storage.write_file(staging_directory, MANIFEST, [text], compress=False, key=None)
        paths = [file.path for file in (*files, manifest_entry)]
        _reject_existing_files(out, paths)
        for path in paths:  # the manifest is last, so that it never exists without its files
            (staging_directory / path).rename(out / path)
    return manifest_entry.sha256, content, determinism


def _reject_existing_files(out: Path, names: Iterable[str]) -> None:
    # A receipt may pin the existing artifact, and the next retrain is compared with it.
    if existing_names := [name for name in names if (out / name).exists()]:
        raise InputError(
            f"{out}: holds {format_values(existing_names)} already; give each train its own directory"
        )
