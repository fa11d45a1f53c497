"""Find the rows of a JSON file: at the top level or at a path, as objects or as `columns` and `data`."""

from collections.abc import Iterator
from typing import IO, Any

from releasegate.errors import InputError
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import format_values, get_by_path


def iter_json_rows(
    file: IO[bytes], name: str, rows_path: str | None = None, exact: bool = True
) -> Iterator[dict[str, Any]]:
    """`rows_path` is the dotted path of the rows in each of the file's documents."""
    stream = JsonStream(file, name, exact=exact, strict=True)
    if rows_path:
        while stream.peek():
            yield from _iter_rows_at(stream, rows_path, f"{name}, at results.rows {rows_path!r}")
        return
    for record in stream.iter_records():
        if is_split_table(record):
            yield from _iter_split_rows(record, name)
        else:
            yield record


def is_split_table(value: dict[str, Any]) -> bool:
    """Whether `value` has pandas's `split` orientation, in which MLflow writes its tables."""
    return (
        isinstance(value.get("columns"), list)
        and isinstance(value.get("data"), list)
        and value.keys() <= {"columns", "data", "index"}
    )


def _iter_split_rows(table: dict[str, Any], name: str) -> Iterator[dict[str, Any]]:
    columns = [str(column) for column in table["columns"]]
    if len(set(columns)) < len(columns):
        raise InputError(f"{name}: two of the columns {format_values(columns)} have one name; rename one")
    for row, values in enumerate(table["data"], 1):
        if not isinstance(values, list) or len(values) != len(columns):
            raise InputError(f"{name}, row {row}: is not a list of {len(columns)} values, one per column")
        yield dict(zip(columns, values, strict=True))


def _iter_rows_at(stream: JsonStream, path: str, location: str) -> Iterator[dict[str, Any]]:
    """Yield the rows at `path` in the stream's next value. Only one row is in memory at a time."""
    if not path and stream.peek() == "[":
        yield from _validate_rows(stream.iter_items(), location)
    elif path and stream.peek() == "{":
        keys, match_count = [], 0
        for key in stream.iter_keys():
            keys.append(key)
            if f"{path}.".startswith(f"{key}."):
                match_count += 1
                yield from _iter_rows_at(stream, path[len(key) + 1 :], location)
            else:
                stream.skip()
        if match_count != 1:
            raise InputError(f"{location}: {match_count} of the keys {format_values(keys)} match {path!r}")
    else:
        rows = get_by_path(stream.read_value(), path) if path else stream.read_value()
        if isinstance(rows, dict) and is_split_table(rows):
            yield from _iter_split_rows(rows, location)
        elif isinstance(rows, list):
            yield from _validate_rows(iter(rows), location)
        else:
            raise InputError(f"{location}: the value is not a list of rows; correct the path")


def _validate_rows(items: Iterator[Any], location: str) -> Iterator[dict[str, Any]]:
    for row, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InputError(f"{location}, row {row}: each row must be an object")
        yield item
