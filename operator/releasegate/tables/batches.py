"""Concatenate small files that have the same columns, because each Polars call has a fixed cost.

A file is batched only if it is so regular that its rows cannot depend on the files around it.
"""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from releasegate.tables.delimited import SEPARATORS
from releasegate.tables.record_conversion import normalize_name

MAX_FILE_BYTES = 64 << 10
MAX_BATCH_BYTES = 2 << 20
_DELIMITED_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_JSON_DECODER = msgspec.json.Decoder(dict[str, Any])


class _Layout(NamedTuple):
    """What the files of a batch have in common."""

    suffix: str
    names: tuple[str, ...]
    header: bytes = b""


class _Content(NamedTuple):
    layout: _Layout
    body: bytes
    row_count: int


class FileBatch(NamedTuple):
    files: list[tuple[Path, str]]
    """Each file's path and display name."""
    contents: list[_Content]
    """Empty if the batch is one file that cannot be concatenated."""

    @property
    def row_counts(self) -> list[int]:
        return [content.row_count for content in self.contents]

    @property
    def is_json(self) -> bool:
        return not self.contents[0].layout.header

    def write_table(self, directory: Path) -> Path:
        layout = self.contents[0].layout
        (path := directory / f"batch{layout.suffix}").write_bytes(layout.header + self._join_bodies())
        return path

    def has_ambiguous_header(self, columns: Iterable[str]) -> bool:
        """Whether a row may name more of `columns` than the first line, and so be its file's header."""
        if self.is_json:
            return False
        names = set(map(normalize_name, columns))
        header_score = len(names.intersection(map(normalize_name, self.contents[0].layout.names)))
        lines = pl.Series(self._join_bodies().decode().casefold().split("\n"))
        pattern = rf"\b{{start-half}}(?:{'|'.join(map(pl.escape_regex, names))})\b{{end-half}}"
        scores = lines.str.replace_all(r"[\s_()\-&&[^\t]]", "").str.count_matches(pattern)
        return (scores > header_score).any()

    def _join_bodies(self) -> bytes:
        return b"".join(content.body for content in self.contents)


def group_files(files: Sequence[tuple[Path, str]]) -> Iterator[FileBatch]:
    """Yield all of `files` in order, with consecutive files of the same layout in one batch."""
    batch, batch_bytes = FileBatch([], []), 0
    for file in files:
        content = _read_content(file[0]) if len(files) > 1 else None
        is_compatible = content and batch.contents and content.layout == batch.contents[0].layout
        if batch.files and (not is_compatible or batch_bytes > MAX_BATCH_BYTES):
            yield batch
            batch, batch_bytes = FileBatch([], []), 0
        batch.files.append(file)
        if content:
            batch.contents.append(content)
            batch_bytes += len(content.body)
    if batch.files:
        yield batch


def _read_content(path: Path) -> _Content | None:
    """Return None for a file that is large, compressed, not UTF-8 or irregular."""
    if (suffix := path.suffix.lower()) not in (*_DELIMITED_SUFFIXES, *_JSON_SUFFIXES):
        return None
    if path.stat().st_size <= MAX_FILE_BYTES:
        data = path.read_bytes()
        with suppress(ValueError, RecursionError, csv.Error):
            parse_content = _parse_delimited if suffix in _DELIMITED_SUFFIXES else _parse_json_lines
            return parse_content(data if data.endswith(b"\n") else data + b"\n", suffix)
    return None


def _parse_json_lines(data: bytes, suffix: str) -> _Content | None:
    """Require the same keys in every record, because a file's keys determine which columns it has."""
    records = _JSON_DECODER.decode_lines(data)
    if not records or "columns" in records[0]:  # a split table has several rows in one record
        return None
    keys = records[0].keys()
    is_uniform = all(record.keys() == keys for record in records)
    return _Content(_Layout(suffix, tuple(keys)), data, len(records)) if is_uniform else None


def _parse_delimited(data: bytes, suffix: str) -> _Content | None:
    header, _, body = data.removeprefix(codecs.BOM_UTF8).partition(b"\n")
    layout, pattern = _parse_header(header + b"\n", suffix)
    return _Content(layout, body, body.count(b"\n")) if pattern.fullmatch(body.decode()) else None


@lru_cache(maxsize=16)
def _parse_header(header: bytes, suffix: str) -> tuple[_Layout, re.Pattern[str]]:
    """Also return the pattern of RFC 4180 rows with one line each, all fields and no control characters.

    Raise ValueError unless `header` is such a row, with one kind of separator.
    """
    text = header.decode()
    (separator,) = (character for character in SEPARATORS if character in text)
    names = tuple(next(csv.reader([text], delimiter=separator)))
    field = rf'(?:"(?:[^"\x00-\x1f]++|"")*+"|[^"\x00-\x1f{separator}]*+)'
    pattern = re.compile(rf"(?:(?:{field}[{separator}]){{{len(names) - 1}}}{field}\r?\n)++")
    if len(names) < 2 or not pattern.fullmatch(text):
        raise ValueError("irregular header")
    return _Layout(suffix, names, header), pattern
