"""Convert records of any shape to columns of text, the common form in which all formats are validated."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from releasegate.errors import InputError
from releasegate.tables.streams import translate_decode_errors

ROW = "#row"
"""The column of each row's number in its file, for error messages."""
BLANK = "#blank"
MAX_ROWS = 20_000_000
_IGNORED_IN_NAMES = r"[\s_()-]"
"""The characters that are ignored when column names are compared."""
_BATCH_ROWS = 20_000
_NUMBER_TYPES = (int, Decimal, float)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class NoColumnError(InputError):
    """A required column is missing. The caller can add which setting selects another column."""


def find_column_name(requested: str, names: Iterable[str]) -> str | None:
    """Return the name equal to `requested`, or else the first that differs only in case and spacing."""
    names = list(names)
    if requested in names:
        return requested
    return next((name for name in names if normalize_name(name) == normalize_name(requested)), None)


@lru_cache(maxsize=256)
def resolve_paths(keys: tuple[str, ...], requested: tuple[str, ...]) -> list[str]:
    """Return each column's path in a record with these `keys`. Records can spell a key differently."""
    return [find_column_name(column, keys) or column for column in requested]


def list_other_columns(names: Iterable[str], selected: Iterable[str]) -> list[str]:
    """Return the `names` that are not in `selected`, except the reserved and empty names."""
    excluded = {ROW, BLANK, "", *selected}
    return [name for name in dict.fromkeys(names) if name not in excluded]


def get_by_path(value: Any, path: str) -> Any:
    """Return the value at a dotted path, or None. A key may contain dots; a number indexes a list."""
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        item = value[int(head)] if head.isdecimal() and int(head) < len(value) else None
        return get_by_path(item, rest) if rest else item
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    dot = -1
    while (dot := path.find(".", dot + 1)) >= 0:
        if (nested := get_by_path(value.get(path[:dot]), path[dot + 1 :])) is not None:
            return nested
    return None


def to_text(value: Any) -> str | None:
    """Convert 7, 7.0 and "7" to the same text, and lists and objects to JSON."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, _NUMBER_TYPES):
        text = str(value)
        return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text.lower() else text
    return _ENCODER.encode(value).decode()


def build_frames(rows: Iterable[Sequence[Any]], columns: Sequence[str], name: str) -> Iterator[pl.DataFrame]:
    """Yield `rows` as at least one frame, in batches, to limit the number of live Python objects."""
    schema = dict.fromkeys(columns, pl.String)
    yield pl.DataFrame(schema=schema)
    with translate_decode_errors(name):
        remaining = iter(rows)
        while batch := list(islice(remaining, _BATCH_ROWS)):
            yield pl.DataFrame([_to_text_series(column) for column in zip(*batch, strict=True)], schema)


def _to_text_series(values: Sequence[Any]) -> pl.Series:
    is_text = set(map(type, values)) <= {str, NoneType}
    return pl.Series(values if is_text else [*map(to_text, values)], dtype=pl.String)


def concat_frames(frames: Iterable[pl.DataFrame], name: str) -> pl.DataFrame:
    collected, row_count = [], 0
    for frame in frames:
        row_count += frame.height
        check_row_count(row_count, name)
        collected.append(frame)
    return pl.concat(collected, how="diagonal")


def replace_empty_with_null(texts: pl.Series) -> pl.Series:
    return texts.replace("", None) if (texts == "").any() else texts


def check_row_count(row_count: int, name: str) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"{name}: more than the limit of {MAX_ROWS:,} rows; evaluate on a sample")


def require_columns(
    columns: Iterable[str], present: Mapping[str, Any], names: Iterable[str], name: str
) -> None:
    for column in columns:
        if column not in present:
            raise NoColumnError(f"{name}: has no column {column!r}; its columns are {format_values(names)}")


def format_values(values: Iterable[object], max_count: int = 12) -> str:
    """Quote user-supplied values for a message, and limit their count and length."""
    all_values = list(values)
    text = ", ".join(repr(truncate_text(str(value))) for value in all_values[:max_count]) or "none"
    return f"{text} and {len(all_values) - max_count:,} more" if len(all_values) > max_count else text


def truncate_text(text: str, max_length: int = 80) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    return re.sub(_IGNORED_IN_NAMES, "", name.casefold())
