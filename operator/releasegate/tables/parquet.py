"""Read the requested columns of a Parquet file."""

import io
import shutil
from collections.abc import Iterator, Sequence
from tempfile import NamedTemporaryFile
from typing import IO

import polars as pl

from releasegate.errors import InputError
from releasegate.tables import record_conversion, streams
from releasegate.tables.parquet_footer import read_uncompressed_sizes

_CELL_BYTES = 16
_FOOTER_ERRORS = (LookupError, TypeError, ValueError, OverflowError, RecursionError)


def read_parquet(
    file: IO[bytes], name: str, required: Sequence[str], optional: Sequence[str], all_columns: bool
) -> pl.DataFrame:
    if not file.seekable():
        with NamedTemporaryFile() as uncompressed:
            shutil.copyfileobj(file, uncompressed)
            uncompressed.flush()
            return read_parquet(uncompressed, name, required, optional, all_columns)
    try:
        scan = pl.scan_parquet(file.name, glob=False)
        record_conversion.check_row_count(row_count := scan.select(pl.len()).collect().item(), name)
        schema = scan.collect_schema()
        columns = {path: (expression, dtype) for path, expression, dtype in _iter_columns(schema)}
        sources = {
            column: source
            for column in (*required, *optional)
            if (source := record_conversion.find_column_name(column, columns))
        }
        record_conversion.require_columns(required, sources, schema, name)
        if all_columns:
            sources |= {
                column: column for column in record_conversion.list_other_columns(schema, sources.values())
            }
        _check_size(file, row_count, [*sources.values()], name)
        texts = {column: _to_text(*columns[source]) for column, source in sources.items()}
        return scan.select(**texts).with_row_index(record_conversion.ROW, 1).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, *_FOOTER_ERRORS):
        raise InputError(f"{name}: the Parquet file is cut short or corrupt; write it again") from None


def _check_size(file: IO[bytes], row_count: int, paths: Sequence[str], name: str) -> None:
    uncompressed = sum(
        size
        for leaf, size in read_uncompressed_sizes(file).items()
        if any(f"{leaf}.".startswith(f"{path}.") for path in paths)
    )
    # A run-length encoded column is small in the file at any row count, but each cell takes memory.
    max_bytes = streams.get_decompression_limit(file.seek(0, io.SEEK_END))
    if uncompressed > max_bytes or row_count > max_bytes // _CELL_BYTES:
        raise streams.build_ratio_error(name)


def _iter_columns(schema: pl.Schema) -> Iterator[tuple[str, pl.Expr, pl.DataType]]:
    """Yield each column, and each field of a struct under its dotted path."""
    pending = [(name, pl.nth(index), dtype) for index, (name, dtype) in enumerate(schema.items())]
    for path, column, dtype in pending:
        yield path, column, dtype
        if isinstance(dtype, pl.Struct):
            fields = pl.Schema(dtype.to_schema()).items()
            pending += [
                (f"{path}.{key}", column.struct.field(key), field_dtype) for key, field_dtype in fields
            ]


def _to_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_nested():
        as_json = pl.struct(v=column).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        return pl.when(column.is_not_null()).then(as_json)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else pl.when(text != "").then(text)
