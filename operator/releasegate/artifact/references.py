"""The tables that an EvalConfig pins beside an artifact: golden labels, pinned ids and replayed traffic."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from releasegate.artifact.partition import Partition
from releasegate.artifact.tables import reject_rows, to_loop_id, validate_ids
from releasegate.artifact.vectors import Vectors, iter_slices, normalize_rows
from releasegate.errors import InputError
from releasegate.tables.columns import ColumnParser, normalize_names
from releasegate.tables.reader import read_table
from releasegate.tables.record_conversion import ROW


def read_golden(path: Path, location: str) -> Partition:
    """A record with a negative label, or a spelling of a missing value, is unassigned: it is in no group."""
    table = validate_ids(read_table(path, location, ["id", "label"]), location)
    table = table.with_columns(normalize_names(table["label"]))
    reject_rows(
        table, pl.col("label").is_null(), location, "id", "has no label; give it one, or remove the row"
    )
    table = table.with_columns(to_loop_id("label")).unique(["id", "label"], keep="first", maintain_order=True)
    reject_rows(table, ~pl.col("id").is_first_distinct(), location, "id", "has two labels; keep one")
    ColumnParser(table, [location]).reject_spelling_variants("label")
    return Partition.from_labels(table["id"], table["label"])


def read_pinned(path: Path, location: str) -> pl.Series:
    return validate_ids(read_table(path, location, ["id"]), location)["id"].unique(maintain_order=True)


def read_replay(path: Path, location: str, start: datetime, end: datetime) -> Vectors | None:
    """Return the vectors of the traffic from `start` to `end`, or None if there is none."""
    table = read_table(path, location, ["time", "embedding"])
    times = pl.Series([_parse_timestamp(text) for text in table["time"]], dtype=pl.Float64)
    reject_rows(table, pl.lit(times.is_null()), location, "time", "must be written as 2026-01-31T09:30:00Z")
    table = table.filter(times.is_between(start.timestamp(), end.timestamp()))
    if table.is_empty():
        return None
    width = (table["embedding"][0] or "").count(",") + 1
    return np.concatenate(
        [_parse_vectors(table[rows], width, location) for rows in iter_slices(table.height, 4096)]
    )


def _parse_timestamp(text: str | None) -> float | None:
    # Require the dash, or fromisoformat could parse a count of milliseconds as a date.
    if text and text[4:5] == "-":
        with suppress(ValueError):
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None


def _parse_vectors(table: pl.DataFrame, width: int, location: str) -> Vectors:
    number = pl.element().str.strip_chars().cast(pl.Float64, strict=False)
    values = table["embedding"].fill_null("").str.strip_chars("[] ").str.split(",").list.eval(number)
    length = values.list.eval(pl.element().pow(2)).list.sum()
    is_complete = (values.list.len() == width) & (values.list.drop_nulls().list.len() == width)
    if (invalid_rows := table.filter(~(is_complete & length.is_finite() & (length > 0)))).height:
        raise InputError(
            f"{location}, row {invalid_rows[ROW][0]}: the embedding must be a list such as [0.1, -0.2] of "
            "finite numbers, not all zero, and as long as the others"
        )
    return normalize_rows(values.list.to_array(width).to_numpy(), location)
