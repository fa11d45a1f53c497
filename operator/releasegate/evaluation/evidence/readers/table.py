"""Read the native table: one column per role, named after the role unless the EvalConfig overrides it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import (
    REQUIRED_IF_CONFIGURED,
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    build_file_rows,
)
from releasegate.tables import record_conversion
from releasegate.tables.batches import FileBatch, group_files
from releasegate.tables.columns import FILE, ColumnParser, build_file_column
from releasegate.tables.reader import ROW, iter_records, read_table

_MAX_EXACT_FLOAT_COST = 1e6  # with nine decimals
_RESIDUAL_TOLERANCE = 1e-6  # relative; allows for single precision


def read_native_table(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    return read_table_files(source.list_files(_is_table, "table"), options)


def read_table_files(files: Sequence[tuple[Path, str]], options: ReadOptions) -> Iterator[FileRows]:
    """`files` has each file's path and display name."""
    if options.rescore or options.spec.rows:
        yield from (_read_file(path, name, options) for path, name in files)
        return
    for batch in group_files(files):
        yield from _read_batch(batch, options) or (_read_file(*file, options) for file in batch.files)


def _read_file(path: Path, name: str, options: ReadOptions) -> FileRows:
    try:
        file_rows = (
            _read_rescored_rows(path, name, options)
            if options.rescore
            else FileRows(name, _clear_residuals(_read_rows(path, name, options), options))
        )
    except record_conversion.NoColumnError as error:
        raise InputError(
            f"{error}. Name the right one under the EvalConfig's results, set results.rows if the rows "
            "are nested in a JSON document, or set results.format if this is a tool's own output"
        ) from None
    ColumnParser(file_rows.rows, [name]).reject_footer()
    return file_rows


def _read_batch(batch: FileBatch, options: ReadOptions) -> list[FileRows] | None:
    """Return None if the files must be read separately, as after an error, which must name its file."""
    columns = _get_source_columns(options).values()
    if len(batch.files) < 2 or batch.has_ambiguous_header(columns):
        return None
    if batch.is_json and any("." in column for column in columns):  # equal keys do not imply equal paths
        return None
    names, row_counts = [name for _, name in batch.files], batch.row_counts
    with suppress(InputError), TemporaryDirectory() as directory:
        rows = _read_rows(batch.write_table(Path(directory)), names[0], options)
        if rows.height != sum(row_counts):  # a blank row was dropped
            return None
        rows = rows.with_columns(build_file_column(row_counts))
        rows = rows.with_columns(pl.col(ROW) - pl.first(ROW).over(FILE) + pl.first(ROW))
        ColumnParser(rows, names).reject_footer()
        rows = _clear_residuals(rows, options).drop(FILE).rechunk()
        return [
            FileRows(name, rows.slice(end - row_count, row_count))
            for name, row_count, end in zip(names, row_counts, accumulate(row_counts), strict=True)
        ]
    return None


def _is_table(path: Path) -> bool:
    """Accept every file except notes and markers such as _SUCCESS: a skipped shard would drop evidence."""
    return not path.name.startswith("_") and path.suffix.lower() != ".md"


def _read_rescored_rows(path: Path, name: str, options: ReadOptions) -> FileRows:
    """Score row by row, so that the outputs are never all in memory."""
    configured = options.get_configured_paths()
    roles = [*sorted(options.roles - configured.keys()), "output"]
    required = [configured.get("id", "id"), *([] if options.spec.output else ["output"])]
    optional = [*roles, *configured.values(), *filter(None, [options.spec.output])]
    optional += options.list_stop_reason_paths()
    rows = iter_records(path, name, required, optional, options.spec.rows)
    return build_file_rows(
        (SourceRecord({role: row.get(role) for role in roles}, row, row[ROW]) for row in rows), name, options
    )


def _get_source_columns(options: ReadOptions) -> dict[str, str]:
    """Return the column or path of each role."""
    configured = options.get_configured_paths()
    sources = {role: role for role in sorted(options.roles)} | configured
    if "score" in sources and "score" not in configured:
        sources["passed"] = "passed"
    return sources


def _read_rows(path: Path, name: str, options: ReadOptions) -> pl.DataFrame:
    configured, sources = options.get_configured_paths(), _get_source_columns(options)
    required = [sources["id"], *(configured[role] for role in REQUIRED_IF_CONFIGURED if role in configured)]
    optional = [*dict.fromkeys(sources.values())]
    read_columns = partial(read_table, path, name, required, rows_path=options.spec.rows)
    table = read_columns(optional)
    if sources.get("cost") in table.columns:
        costs = table[sources["cost"]].cast(pl.Float64, strict=False)
        if (costs >= _MAX_EXACT_FLOAT_COST).any():
            table = read_columns(optional, exact=True)
    rows = table.select(
        ROW, **{role: pl.col(column) for role, column in sources.items() if column in table.columns}
    )
    if "passed" in rows.columns:
        # A setting such as passAt applies to the score, so a `passed` column must not override it.
        use_score = "score" in rows.columns and options.spec.describes_score
        if not use_score and options.spec.higher_is_better is False:
            raise InputError(
                f"{name}: results.higherIsBetter: false would invert the column passed; name the score's "
                "column in results.score"
            )
        rows = (rows if use_score else rows.with_columns(score="passed")).drop("passed")
    if "score" in sources and "score" not in rows.columns and "prediction" not in rows.columns:
        names = read_columns(all_columns=True).drop(ROW).columns
        raise InputError(
            f"{name}: needs a column passed or score, or label and prediction; its columns are "
            f"{record_conversion.format_values(names)}. Name one in the EvalConfig's results.score"
        )
    return rows


def _clear_residuals(rows: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    """Clear a file's default `error` column if all its numbers are signed, absolute or squared residuals."""
    if "error" in options.get_configured_paths() or not {"error", "label", "prediction"} <= set(rows.columns):
        return rows
    error, label, prediction = (
        pl.col(role).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)
        for role in ("error", "label", "prediction")
    )
    if rows.select(error.count() == 0).item():
        return rows
    residual = (label - prediction).abs()
    decimal_count = pl.col("error").str.extract(r"[.,](\d+)$").str.len_bytes().cast(pl.Int64).fill_null(9)
    tolerance = 10.0**-decimal_count + _RESIDUAL_TOLERANCE * (label.abs() + error.abs())
    deviation = pl.min_horizontal((error.abs() - residual).abs(), (error - residual**2).abs())
    is_residual = deviation <= tolerance
    are_all_residuals = is_residual.all().over(FILE) if FILE in rows else is_residual.all()
    return rows.with_columns(
        pl.when((are_all_residuals & is_residual).fill_null(False).not_()).then("error").alias("error")
    )
