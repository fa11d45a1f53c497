"""Combine the files of one results entry, apply `results.where`, and require unique (id, run) keys."""

from collections.abc import Sequence

import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.labels import canonicalize_values, normalize_example_columns
from releasegate.evaluation.evidence.readers.base import CHOICE, PATH, FileRows, find_ambiguous_choices
from releasegate.json_types import Json
from releasegate.tables.columns import ColumnParser, build_file_column, normalize_label
from releasegate.tables.record_conversion import format_values, truncate_text

_MAX_CHUNKED_FILES = 100


def concat_tables(tables: Sequence[FileRows], first_file_index: int) -> pl.DataFrame:
    frames = [table.rows for table in tables]
    file_column = build_file_column([frame.height for frame in frames], first_file_index)
    # Each later operation has a cost for each chunk, and each file is at least one chunk.
    rows = pl.concat(frames, how="diagonal", rechunk=len(frames) > _MAX_CHUNKED_FILES)
    rows = normalize_example_columns(rows.with_columns(file_column))
    if "run" in rows:
        rows = rows.with_columns(canonicalize_values(rows["run"]))
    question = pl.col("question")  # keep nulls: a crashed run has no question, not a different one
    return (
        rows.with_columns(pl.when(question.is_not_null()).then(question.hash()))
        if "question" in rows
        else rows
    )


def filter_rows(rows: pl.DataFrame, spec: ResultsSpec, name: str) -> pl.DataFrame:
    """Keep the rows that match `results.where`."""
    if not rows.height:
        raise InputError(f"{name}: has no rows; check that the evaluation ran")
    for path, values in spec.get_where_values().items():
        column = CHOICE + path if CHOICE + path in rows.columns else PATH + path
        present = rows[column] if column in rows.columns else pl.Series(dtype=pl.String)
        accepted = pl.Series(values, dtype=pl.String)
        is_accepted = normalize_label(pl.lit(present)).is_in(normalize_label(pl.lit(accepted)).implode())
        mask = pl.select(is_accepted).to_series()
        if not mask.any():
            raise InputError(
                f"{name}: no row has {path} = {format_values(accepted)}, as results.where asks; "
                f"the values are {format_values(present.drop_nulls().unique().sort())}"
            )
        rows = rows.filter(mask)
    return rows


def validate_rows(parser: ColumnParser) -> pl.DataFrame:
    rows = parser.rows
    for role, values in find_ambiguous_choices(rows):
        row = rows.filter(pl.col(CHOICE + role) == values[1]).row(0, named=True)
        raise InputError(
            f"{parser.format_location(row)}: has several {role}s: {format_values(values)}; choose one in the "
            f"EvalConfig, as results.where: {{{role}: {truncate_text(values[0])!r}}}"
        )
    parser.reject_rows(pl.col("id").is_null(), lambda _: "has no id; give every row one")
    key = [column for column in ("id", "run") if column in rows.columns]
    hashes = rows["id"].hash() ^ rows["run"].hash(1) if "run" in key else rows["id"].hash()
    if hashes.n_unique() < rows.height:  # comparing hashes is much faster
        parser.reject_rows(~pl.struct(key).is_first_distinct(), _describe_duplicate)
    return rows.drop(f"^{CHOICE}.*$", strict=False)


def _describe_duplicate(row: Json) -> str:
    run = f" in run {truncate_text(row['run'])!r}" if row.get("run") else ""
    return (
        f"the id {truncate_text(row['id'])!r} is repeated{run}; number the repeats in a run column, or list "
        "each run as its own entry of the results"
    )
