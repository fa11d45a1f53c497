"""Read CSV, TSV, JSON, JSON Lines or Parquet, plain or compressed with gzip or zstd, as columns of text."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from releasegate.errors import InputError
from releasegate.tables import record_conversion, streams
from releasegate.tables.delimited import read_delimited
from releasegate.tables.json_rows import iter_json_rows
from releasegate.tables.json_table import read_json
from releasegate.tables.record_conversion import ROW
lazy from releasegate.tables.parquet import read_parquet

__all__ = ["ROW", "iter_records", "read_records", "read_table"]


def read_table(
    path: Path,
    name: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    all_columns: bool = False,
    exact: bool = False,
    rows_path: str | None = None,
) -> pl.DataFrame:
    """Return the `required` and `optional` columns under those names, and ROW. An empty cell is null.

    `name` identifies the file in error messages. A column name is case-insensitive, and may be a dotted
    path. A missing optional column is omitted. `all_columns` adds all the other columns.
    `exact` keeps all digits of a JSON number; by default a fraction may be rounded to double precision.
    `rows_path` is the dotted path of the rows in a JSON document.
    """
    try:
        return _read_utf8_table(path, name, required, optional, all_columns, exact, rows_path)
    except streams.NotUtf8Error:
        with _transcode(path, name) as copy:
            table = _read_utf8_table(copy, name, required, optional, all_columns, exact, rows_path)
    for column in required:
        _reject_mixed_encodings(table[column], name)
    return table


def _reject_mixed_encodings(texts: pl.Series, name: str) -> None:
    """UTF-8 decoded as Windows-1252 would give one id a second spelling, and hide its repetition."""
    for text in texts.filter(texts.str.len_bytes() > texts.str.len_chars()).unique(maintain_order=True):
        with suppress(UnicodeError):
            decoded = record_conversion.truncate_text(text.encode("cp1252").decode())
            raise InputError(
                f"{name}: the {texts.name} {decoded!r} "
                "is in UTF-8, but other values are not; save the whole file as UTF-8"
            )


def _read_utf8_table(
    path: Path,
    name: str,
    required: Sequence[str],
    optional: Sequence[str],
    all_columns: bool,
    exact: bool,
    rows_path: str | None,
) -> pl.DataFrame:
    with streams.open_stream(path, name) as file:
        head = streams.peek_head(file)
        is_json = bool(rows_path) or _is_json(head, path)
        if head.startswith(b"PAR1") and not rows_path:
            return read_parquet(file, name, required, optional, all_columns)
        if head.startswith(b"PK\x03\x04"):
            raise InputError(f"{name}: a workbook or a zip, not a table; save it as CSV")
        if not is_json:
            return read_delimited(file, name, required, optional, all_columns)
        first_record = next(iter_json_rows(file, name, rows_path), None)
    if first_record is None:
        raise InputError(f"{name}: has no rows")
    sources = {
        column: record_conversion.find_column_name(column, first_record) or column
        for column in (*required, *optional)
    }
    if all_columns:
        with streams.open_stream(path, name) as file:
            keys = dict.fromkeys(key for record in iter_json_rows(file, name, rows_path) for key in record)
        # Each column costs a lookup in every record, so omit those that no record can have.
        columns = [
            column for column in optional if "." in column or record_conversion.find_column_name(column, keys)
        ]
        columns += record_conversion.list_other_columns(keys, sources.values())
        return read_table(path, name, required, columns or optional, exact=True, rows_path=rows_path)
    table = read_json(path, name, sources, first_record, exact, rows_path).with_row_index(ROW, 1)
    present = {
        column: key
        for column, key in sources.items()
        if key in first_record or (column in table and (table[column] != "").any())
    }
    record_conversion.require_columns(required, present, first_record, name)
    return table.select(
        ROW, *(record_conversion.replace_empty_with_null(table[column]) for column in present)
    )


def iter_records(
    path: Path, name: str, required: Sequence[str], optional: Sequence[str] = (), rows_path: str | None = None
) -> Iterator[dict[str, Any]]:
    """Yield each full record with its JSON types and nesting, and ROW. The requested columns are text."""
    try:
        yield from _iter_utf8_records(path, name, required, optional, rows_path)
    except streams.NotUtf8Error:  # UTF-16 fails at its first byte, so no record is yielded twice
        with _transcode(path, name) as copy:
            yield from _iter_utf8_records(copy, name, required, optional, rows_path)


def _iter_utf8_records(
    path: Path, name: str, required: Sequence[str], optional: Sequence[str], rows_path: str | None
) -> Iterator[dict[str, Any]]:
    with streams.open_stream(path, name) as file:
        if not rows_path and not _is_json(streams.peek_head(file), path):
            yield from read_table(path, name, required, optional, all_columns=True).iter_rows(named=True)
            return
        columns = (*required, *optional)
        for row, record in enumerate(iter_json_rows(file, name, rows_path, exact=False), 1):
            sources = zip(columns, record_conversion.resolve_paths(tuple(record), columns), strict=True)
            values = {column: record_conversion.get_by_path(record, source) for column, source in sources}
            texts = {
                column: record_conversion.to_text(value) or None
                for column, value in values.items()
                if value is not None
            }
            if row == 1:
                record_conversion.require_columns(required, record | texts, record, name)
            record_conversion.check_row_count(row, name)
            yield dict.fromkeys(required) | record | texts | {ROW: row}


def read_records(
    path: Path, name: str, required: Sequence[str], optional: Sequence[str] = ()
) -> list[dict[str, Any]]:
    return list(iter_records(path, name, required, optional))


def _transcode(path: Path, name: str) -> AbstractContextManager[Path]:
    """With one 8-bit encoding, equal bytes give equal ids in all files, and distinct bytes distinct ids."""
    with streams.open_stream(path, name) as file:
        is_json = _is_json(streams.peek_head(file), path)
    return streams.transcode_to_utf8(path, name, ["utf_16"] if is_json else ["utf_16", "cp1252"])


def _is_json(head: bytes, path: Path) -> bool:
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return True
    return head.startswith((b"{", b"[")) and path.suffix.lower() not in (".csv", ".tsv")
