"""Columns of JSON Lines or of a JSON array.

Polars parses blocks of records. A block for which it could differ from JsonStream (a bare NaN, a duplicate
key, two spellings of a column, a nested value, a long decimal, a syntax error) is passed to JsonStream.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import polars as pl

from releasegate.tables import record_conversion, streams
from releasegate.tables.json_rows import iter_json_rows
from releasegate.tables.json_stream import NotJsonError
from releasegate.tables.record_conversion import get_by_path, normalize_name, resolve_paths

_LINE_BLOCK_BYTES = 4 << 20
_SAMPLE_BYTES = 16 << 10
_MAX_UNCHECKED_KEYS = 32  # with more keys, the null cells of short records could exhaust memory
_TO_ONE_ITEM_PER_LINE = bytes.maketrans(b"\r\n\0", b"  \n")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_FRACTION = b"." + b"0" * 21  # the shortest representation of a double has at most 20 decimals
_MIN_ROUNDED_LENGTH = 12  # a double with fewer than 10 decimals rounds to the same nano-unit as its literal
_KEY_SEPARATORS = (b": ", b":")

type _KeyTypes = defaultdict[str, set[type]]


def read_json(
    path: Path,
    name: str,
    sources: dict[str, str],
    first_record: dict[str, Any],
    exact: bool,
    rows_path: str | None,
) -> pl.DataFrame:
    """`sources` maps each column to its key or dotted path. `exact` disables the fast path."""
    if not (exact or rows_path or _has_nested_source(sources, first_record)):
        # After an error the whole file is parsed again below, so that the message has the right line number.
        with streams.open_stream(path, name) as file, suppress(msgspec.DecodeError, NotJsonError):
            is_array = streams.peek_head(file).startswith(b"[")
            blocks = (
                _split_array(file) if is_array else streams.read_line_blocks(file, name, _LINE_BLOCK_BYTES)
            )
            return record_conversion.concat_frames(_parse_blocks(blocks, sources, first_record, name), name)
    with streams.open_stream(path, name) as file:
        return record_conversion.concat_frames(_parse_records(file, sources, name, rows_path), name)


def _has_nested_source(sources: dict[str, str], keys: Iterable[str]) -> bool:
    """Whether some source is a dotted path into the value of one of `keys`."""
    prefixes = tuple(f"{key}." for key in keys)
    return any(source.startswith(prefixes) for source in sources.values())


def _split_array(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the array's items as blocks of JSON Lines. Raise DecodeError if a split is inside an item."""
    remainder = file.read(streams.BLOCK_BYTES)
    while array := remainder:
        if remainder := file.read(streams.BLOCK_BYTES):
            complete, _, partial = array.rpartition(b"},")
            array, remainder = complete + b"}]", b"".join([b"[", partial, remainder])
        items = msgspec.json.decode(array, type=list[msgspec.Raw])
        has_newlines = array.find(b"\n", 0, -1) >= 0
        # Valid JSON has no NUL byte.
        yield b"\0".join(items).translate(_TO_ONE_ITEM_PER_LINE) if has_newlines else b"\n".join(items)


def _parse_records(
    file: IO[bytes], sources: dict[str, str], name: str, rows_path: str | None = None
) -> Iterator[pl.DataFrame]:
    paths = tuple(sources.values())
    rows = (
        [get_by_path(record, path) for path in resolve_paths(tuple(record), paths)]
        for record in iter_json_rows(file, name, rows_path)
    )
    return record_conversion.build_frames(rows, list(sources), name)


def _parse_blocks(
    blocks: Iterable[bytes], sources: dict[str, str], first_record: dict[str, Any], name: str
) -> Iterator[pl.DataFrame]:
    key_types: _KeyTypes = defaultdict(set, {key: {type(value)} for key, value in first_record.items()})
    for block in blocks:
        if block.lstrip().startswith(b"["):
            raise NotJsonError("a row is an array")
        frame = None
        with suppress(ValueError, RecursionError):
            # Usually the block's first records have every key and type. If not, all of them are examined.
            for sample in (block[: block.find(b"\n", _SAMPLE_BYTES) + 1], block):
                records = msgspec.json.Decoder(dict[str, Any]).decode_lines(sample)
                for key, value_type in {(key, type(record[key])) for record in records for key in record}:
                    key_types[key].add(value_type)
                if (frame := _parse_block(block, key_types, sources)) is not None:
                    break
        yield from _parse_records(io.BytesIO(block), sources, name) if frame is None else [frame]


def _parse_block(block: bytes, key_types: _KeyTypes, sources: dict[str, str]) -> pl.DataFrame | None:
    """Return None unless `key_types` describes every member. Raise ValueError if JsonStream is needed."""
    matches = [
        (column, key)
        for column, source in sources.items()
        for key in key_types
        if normalize_name(key) == normalize_name(source)
    ]
    keys = dict(matches)
    is_sparse = len(key_types) > _MAX_UNCHECKED_KEYS and len(key_types) * block.count(b"\n") > len(block)
    if not keys or len(keys) < len(matches) or is_sparse:
        raise ValueError("no column, two spellings of a column, or too many keys")
    if _has_nested_source(sources, key_types):
        raise ValueError("a column is nested")
    if "columns" in key_types and "data" in key_types:
        raise ValueError("a record may be a split table")
    schema = {key: _select_dtype(types, key in keys.values()) for key, types in key_types.items()}
    has_nulls = any(type(None) in types for types in key_types.values())
    try:
        frame = pl.read_ndjson(_replace_nulls(block) if has_nulls else block, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    if not _has_all_members(frame, block):
        return None
    texts = (frame[key] for key in keys.values() if schema[key] is pl.String)
    if any(_has_altered_values(column, key_types[column.name], block) for column in texts):
        raise ValueError("Polars altered a value")
    return pl.DataFrame({column: frame[key].cast(pl.String) for column, key in keys.items()})


def _select_dtype(types: set[type], is_requested: bool) -> type[pl.DataType]:
    """String accepts every value, but the other types are faster to parse."""
    if types == {bool}:
        return pl.Boolean
    if not is_requested and types <= {int, float}:
        return pl.Float64
    return pl.Int64 if types == {int} else pl.String


def _replace_nulls(block: bytes) -> bytes:
    """Replace null members by empty strings, which Polars can distinguish from absent members."""
    for separator in _KEY_SEPARATORS:
        null, empty = b'"' + separator + b"null", b'"' + separator + b'""'
        if (replaced := block.replace(null, empty)) is not block:
            # After an escaped quote the match was inside a string.
            block = replaced.replace(b"\\" + empty, b"\\" + null) if b"\\" in block else replaced
    return block


def _has_all_members(frame: pl.DataFrame, block: bytes) -> bool:
    """Polars silently drops an unknown or duplicate key. The block then has more colons than the frame."""
    colon_count = block.count(b":") - sum(
        column.count() * (1 + column.name.count(":")) for column in frame.iter_columns()
    )
    if colon_count > 0:
        in_values = pl.col(pl.String).str.count_matches(":", literal=True).sum()
        colon_count -= sum(column.item() for column in frame.select(in_values))
    has_escaped_colon = b"\\" in block and b"\\u003" in block and b"\\u003a" in block.lower()
    return colon_count == 0 and not has_escaped_colon


def _has_altered_values(column: pl.Series, types: set[type], block: bytes) -> bool:
    """Polars rounds long decimals, decodes an unpaired surrogate as NUL, and reformats nested values."""
    may_be_rounded = types != {str} and (column.str.len_bytes() >= _MIN_ROUNDED_LENGTH).any()
    if may_be_rounded and _LONG_FRACTION in block.translate(_DIGITS_TO_ZERO):
        return True
    if b"\\" in block and column.str.contains("\0", literal=True).any():
        return True
    key = msgspec.json.encode(column.name)
    return bool(types & {list, dict}) or any(
        key + separator + bracket in block
        for bracket in (b"[", b"{")
        if bracket in block and column.str.starts_with(bracket.decode()).any()
        for separator in _KEY_SEPARATORS
    )
