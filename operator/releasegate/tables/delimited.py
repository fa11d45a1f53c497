"""Read CSV and other delimited text, as written by spreadsheets and by hand."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, NamedTuple

import polars as pl

from releasegate.errors import InputError
from releasegate.tables import lost_rows, record_conversion, streams

SEPARATORS = ",\t;|"
_HEAD_BYTES = 1 << 20
_HEAD_LINES = 50
_MAX_COLUMNS = 20_000
_MAX_NAME_LENGTH = 1000
_LONG_CELL_BYTES = 50
_MAX_PADDING_CELLS = 10_000_000  # cells that pad a block's short rows; each takes memory
_BACKSLASH_REMEDY = (
    'the file escapes quotes with backslashes (\\"); write them as "" (in Spark, set the option escape to ")'
)


class _Header(NamedTuple):
    names: list[str]
    separator: str
    row: int
    end: int
    """The offset of the first byte after the header."""


def read_delimited(
    file: IO[bytes], name: str, required: Sequence[str], optional: Sequence[str], all_columns: bool
) -> pl.DataFrame:
    blocks = streams.read_line_blocks(file, name, streams.BLOCK_BYTES, quote=b'"')
    first_block = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    header = _find_header(first_block, [*required, *optional], name)
    sources = {
        column: source
        for column in (*required, *optional)
        if (source := record_conversion.find_column_name(column, header.names))
    }
    record_conversion.require_columns(required, sources, header.names, name)
    if all_columns:
        sources |= {
            column: column for column in record_conversion.list_other_columns(header.names, sources.values())
        }
    for source in sources.values():
        if header.names.count(source) > 1:
            raise InputError(f"{name}: two columns are named {source!r}; rename one")
    column_indices = {column: str(header.names.index(source)) for column, source in sources.items()}
    frames = _parse_blocks(chain([first_block[header.end :]], blocks), header, column_indices, name)
    table = record_conversion.concat_frames(frames, name).with_row_index(
        record_conversion.ROW, header.row + 1
    )
    return (
        table.filter(~table[record_conversion.BLANK]) if table[record_conversion.BLANK].any() else table
    ).drop(record_conversion.BLANK)


def _find_header(block: bytes, columns: Sequence[str], name: str) -> _Header:
    """Return the first line that names the most `columns`, so that a title above the header is skipped."""
    best: tuple[tuple[int, bool], _Header] | None = None
    expected_names, end = set(map(record_conversion.normalize_name, columns)), 0
    csv.field_size_limit(streams.MAX_RECORD_BYTES)
    for row, line in enumerate(block[:_HEAD_BYTES].splitlines(keepends=True)[:_HEAD_LINES], 1):
        end += len(line)
        text = codecs.utf_8_decode(line)[0]  # not final: the head may end inside a character
        if "\0" in text and row == 1:
            raise InputError(f"{name}: not a table of UTF-8 text; save it as CSV in UTF-8")
        for separator in (
            ([character for character in SEPARATORS if character in text] or ",") if text.strip() else ""
        ):
            names = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            header_names = {
                record_conversion.normalize_name(column)
                for column in names[:_MAX_COLUMNS]
                if len(column) < _MAX_NAME_LENGTH
            }
            score = (len(expected_names & header_names), len(names) > 1)
            if best is None or score > best[0]:
                best = score, _Header([column.strip() for column in names], separator, row, end)
    if best is None:
        raise InputError(f"{name}: is empty; it needs a header and rows")
    if len(best[1].names) > _MAX_COLUMNS:
        raise InputError(f"{name}: more than the limit of {_MAX_COLUMNS:,} columns")
    header = best[1]
    for row, line in enumerate(block[: header.end].splitlines()[:-1], 1):
        if not lost_rows.is_title(
            next(csv.reader([line.decode()], delimiter=header.separator)), header.names
        ):
            raise InputError(
                f"{name}, row {row}: a row or another header precedes the header in row {header.row}; "
                "start the file with its only header, or start a title with #"
            )
    return header


def _parse_blocks(
    blocks: Iterable[bytes], header: _Header, column_indices: dict[str, str], name: str
) -> Iterator[pl.DataFrame]:
    row = header.row
    for block in blocks:
        if (width := len(header.names)) > 8 and width * block.count(b"\n") > 2 * len(
            block
        ) + _MAX_PADDING_CELLS:
            raise InputError(
                f"{name}: past the limit of empty cells under its {width:,} columns; remove empty lines"
            )
        frame = _parse_with_polars(block, header)
        if frame is None:
            rows = _parse_with_csv(block, header, row, name)
            frame = pl.concat(record_conversion.build_frames(rows, _list_indices(header), name))
        key_index = int(next(iter(column_indices.values()), 0))
        lost_rows.reject_repeated_header(frame, header.names, key_index, row + 1, name)
        # In rows this long, searching the columns for line breaks is faster than counting them in `block`.
        has_long_rows = len(block) > _LONG_CELL_BYTES * frame.height * width
        if b'"' in block and (
            has_long_rows or block.count(b"\n") > frame.height - (not block.endswith(b"\n"))
        ):
            lost_rows.reject_quoted_rows(frame, header.separator, row + 1, name)
        row += frame.height
        has_spaces = b" " in block or (header.separator != "\t" and b"\t" in block) or not block.isascii()
        selected = [
            record_conversion.replace_empty_with_null(
                frame[index].str.strip_chars() if has_spaces else frame[index]
            ).alias(column)
            for column, index in column_indices.items()
        ]
        blank = pl.repeat(False, frame.height)
        if all(column.has_nulls() for column in selected):
            blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        yield frame.select(*selected, blank.alias(record_conversion.BLANK))


def _list_indices(header: _Header) -> list[str]:
    return [str(index) for index in range(len(header.names))]


def _parse_with_polars(block: bytes, header: _Header) -> pl.DataFrame | None:
    """Return None for an irregular block. All columns are parsed, or Polars would not detect a ragged row."""
    separator = header.separator.encode()
    last_line = block[block.rfind(b"\n") + 1 :]
    is_truncated = last_line and last_line.count(separator) < len(header.names) - 1
    has_irregular_quotes = b'"' in block and separator + b' "' in block
    if is_truncated or b"\n" not in block or has_irregular_quotes:
        return None
    try:
        header_line = header.separator.join(_list_indices(header)).encode() + b"\n"
        return pl.read_csv(header_line + block, separator=header.separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None


def _parse_with_csv(block: bytes, header: _Header, row: int, name: str) -> Iterator[list[str]]:
    width = len(header.names)
    text = io.StringIO(block.decode(), newline="")
    values: list[str] = []
    remedy = _BACKSLASH_REMEDY if b'\\"' in block else None
    try:
        for values in csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True):
            row += 1
            if any(value.strip() for value in values[width:]):
                raise InputError(
                    f"{name}, row {row}: {len(values)} values under {width} columns; "
                    + (remedy or f"put quotes round a value that holds {header.separator!r}")
                )
            yield values[:width] + [""] * (width - len(values))
    except csv.Error as error:
        raise InputError(
            f"{name}, row {row + 1}: a quote is out of place ({error}); "
            + (remedy or "the file may be cut short")
        ) from None
    if "".join(values).strip() and len(values) < width and not block.endswith((b"\n", b"\r")):
        raise InputError(f"{name}, row {row}: ends in mid-row; the file may be cut short")
