"""Load and validate an artifact's tables: assignments and probe rows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from releasegate.errors import InputError
from releasegate.tables.missing_values import replace_missing_with_null
from releasegate.tables.reader import read_table
from releasegate.tables.record_conversion import ROW, format_values, to_text

ASSIGNMENT_COLUMNS = ("id", "loop")
CROSSCHECK = "crosscheck"
PROBE_COLUMNS = ("id", "probe", "loop")
ORIGINAL = "original"
PROBE_KINDS = ("duplicate", "shuffled", "reformatted")
# Part of the wm@2 format: the ledger digest of a stored artifact depends on this list. Never change it.
_UNASSIGNED_LITERALS = ("", "-1", "nan", "NaN", "NA", "<NA>", "n/a", "N/A", "#N/A", "None", "null", "NULL")

type Table = Any
"""A path, or columns by name: a dict of sequences, or a pandas or Polars frame."""


def get_source_name(source: Any, default: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else default


def load_columns(
    table: Table, location: str, required: Sequence[str], optional: Sequence[str]
) -> pl.DataFrame:
    if isinstance(table, str | os.PathLike):
        return read_table(require_file(table), location, required, optional)
    if missing := [name for name in required if name not in table]:
        raise InputError(
            f"{location}: has no column {missing[0]!r}; give the columns {format_values(required)}"
        )
    columns = {name: _to_text_series(table[name]) for name in (*required, *optional) if name in table}
    if len({len(column) for column in columns.values()}) > 1:
        raise InputError(
            f"{location}: the columns {format_values(columns)} differ in length; give one value per record"
        )
    return pl.DataFrame(columns).with_row_index(ROW, 1)


def require_file(source: str | os.PathLike[str]) -> Path:
    if not (path := Path(source)).is_file():
        raise InputError(f"{path}: not found, or not a file; check the path")
    return path


def _to_text_series(column: Any) -> pl.Series:
    values = column.tolist() if hasattr(column, "tolist") else column
    scalars = (value if isinstance(value, str | int | float | None) else str(value) for value in values)
    return pl.Series([to_text(value) for value in scalars], dtype=pl.String)


def to_loop_id(column: str) -> pl.Expr:
    """Normalize loop ids. Null is unassigned: as a loop, noise and missing values would count as covered."""
    text = to_stored_loop_id(column).map_batches(replace_missing_with_null, pl.String)
    number = text.cast(pl.Float64, strict=False)
    return pl.when((number >= 0).fill_null(True)).then(text.replace("-0", "0")).alias(column)


def to_stored_loop_id(column: str) -> pl.Expr:
    """The loop ids of the ledger digest. pandas writes 3 as 3.0 next to nulls, and NumPy as 3.00e+00."""
    text = pl.col(column).str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "$1")
    number = text.str.extract(r"^(-?\d\.\d+[eE]\+\d+)$").cast(pl.Float64, strict=False)
    integer = pl.when((number % 1 == 0) & (number.abs() < 2**53)).then(number.cast(pl.Int64, strict=False))
    text = integer.cast(pl.String).fill_null(text)
    return pl.when(~text.is_in(_UNASSIGNED_LITERALS)).then(text).alias(column)


def validate_ids(table: pl.DataFrame, location: str) -> pl.DataFrame:
    if table.is_empty():
        raise InputError(f"{location}: has no rows under its header")
    table = table.with_columns(pl.col("id").str.strip_chars())
    reject_rows(table, pl.col("id").fill_null("") == "", location, "id", "is empty; give every row an id")
    return table


def reject_rows(table: pl.DataFrame, is_invalid: pl.Expr, location: str, column: str, problem: str) -> None:
    """Raise InputError for the first row where `is_invalid` is true."""
    if (invalid_rows := table.filter(is_invalid)).height:
        value = f" {format_values([invalid_rows[column][0]])}" if invalid_rows[column][0] else ""
        raise InputError(f"{location}, row {invalid_rows[ROW][0]}: the {column}{value} {problem}")


def validate_assignments(table: pl.DataFrame, location: str) -> pl.DataFrame:
    table = validate_ids(table, location)
    reject_rows(
        table, ~pl.col("id").is_first_distinct(), location, "id", "is there twice; give each record one row"
    )
    return table.select("id", *(to_loop_id(name) for name in ("loop", CROSSCHECK) if name in table))


def validate_probes(table: pl.DataFrame, ids: pl.Series, location: str) -> pl.DataFrame:
    table = validate_ids(table, location).with_columns(pl.col("probe").str.to_lowercase(), to_loop_id("loop"))
    kinds, is_original = (ORIGINAL, *PROBE_KINDS), pl.col("probe") == ORIGINAL
    reject_rows(
        table,
        ~pl.col("probe").fill_null("").is_in(kinds),
        location,
        "probe",
        f"must be one of {format_values(kinds)}",
    )
    reject_rows(
        table, ~pl.col("id").is_in(ids.implode()), location, "id", "is not in the assignments; fix the id"
    )
    is_duplicate = is_original & ~pl.struct("id", "probe").is_first_distinct()
    reject_rows(table, is_duplicate, location, "id", "has two original rows; keep one")
    return table.select(PROBE_COLUMNS)
