"""Reject delimited text in which rows would be lost or misread: as a title, a header or a quoted value."""

import re
from collections.abc import Sequence

import polars as pl

from releasegate.errors import InputError
from releasegate.tables.record_conversion import normalize_name, truncate_text

_MAX_PATTERN_FIELDS = 20  # bounds the size of the compiled pattern
_BOOLEAN = re.compile(r"true|false|yes|no|pass(ed)?|fail(ed)?", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[\w/.:-]*\d[\w/.:-]*")


def is_title(values: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a line above the header `names` is a title, a comment or a `key: value` note, and not a row."""
    filled = [value for value in values if value.strip()]
    if len(filled) < 2 or filled[0].startswith("#") or filled[0].endswith(":"):
        return True
    if normalize_name(filled[0]) in map(normalize_name, names):
        return False
    if any(_classify_value(value.strip()) in (_BOOLEAN, _NUMBER) for value in filled[1:]):
        return len(values) < len(names) and " " in filled[0]
    is_prose = " " in "".join(map(str.strip, filled)) and all(value.startswith(" ") for value in filled[1:])
    return is_prose or len(values) < len(names)


def reject_repeated_header(
    frame: pl.DataFrame, names: Sequence[str], key_index: int, first_row: int, name: str
) -> None:
    """Reject a row of column names. `key_index` is the column that is searched for candidates."""
    spellings = {spell(column) for column in names for spell in (str, str.lower, str.upper, str.title)} - {""}
    is_candidate = frame.to_series(key_index).is_in(
        [form for text in spellings for form in (text, f"\ufeff{text}", f'\ufeff"{text}"')]
    )
    if not is_candidate.any():
        return
    is_name = pl.all().str.strip_chars('\ufeff" ').is_in(spellings)
    is_header = frame.select(pl.sum_horizontal(is_name) > len(names) / 2).to_series() & is_candidate
    if is_header.any():
        raise InputError(
            f"{name}, row {first_row + is_header.arg_true()[0]}: a second header; keep only the first, or "
            "store the tables as separate files in a directory"
        )


def reject_quoted_rows(frame: pl.DataFrame, separator: str, first_row: int, name: str) -> None:
    """Reject a multiline value that starts with the end of one row and ends with the start of another.

    Two unescaped quotes in one column make the rows between them one valid CSV value.
    """
    for index, column in enumerate(frame.iter_columns()):
        tail_count = frame.width - 1 - index
        if not column.str.contains("\n", literal=True).any():
            continue
        field = rf"[^\n{separator}]*[{separator}]"
        tail_fields, head_fields = (min(count, _MAX_PATTERN_FIELDS) for count in (tail_count, index))
        is_candidate = column.str.contains(
            rf"(?s)\A(?:{field}){{{tail_fields}}}.*\n(?:{field}){{{head_fields}}}[^\n]*\z"
        )
        candidates = frame.filter(is_candidate).fill_null("").iter_rows()
        for offset, values in zip(is_candidate.arg_true(), candidates, strict=True):
            first_line, *_, last_line = values[index].split("\n")
            head = last_line.split(separator)[:index]
            tail = first_line.rstrip("\r").rsplit(separator, tail_count)[1:]
            is_complete = len(tail) == tail_count and last_line.count(separator) >= index
            if is_complete and _has_same_types([*values[:index], *values[index + 1 :]], [*head, *tail]):
                raise InputError(
                    f"{name}, row {first_row + offset}: the quoted value {truncate_text(values[index])!r} "
                    'contains other rows; write each quote in a value as "", or use JSON Lines'
                )


def _has_same_types(values: Sequence[str], others: Sequence[str]) -> bool:
    """Compare only the values that are not free text; there must be at least one."""
    matches = [
        _classify_value(other) is value_type
        for value, other in zip(values, others, strict=True)
        if other and (value_type := _classify_value(value))
    ]
    return bool(matches) and all(matches)


def _classify_value(value: str) -> re.Pattern[str] | None:
    return next((pattern for pattern in (_BOOLEAN, _NUMBER, _IDENTIFIER) if pattern.fullmatch(value)), None)
