"""Detect the format of a results file, and the `spec.results` settings that read it."""

import re
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path

import msgspec
import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers import get_reader
from releasegate.evaluation.evidence.readers.base import (
    PATH,
    EvidenceSource,
    FileRows,
    ReadOptions,
    find_ambiguous_choices,
    walk_files,
)
from releasegate.evaluation.evidence.readers.table import read_table_files
from releasegate.json_types import Json
from releasegate.scaffold.column_detection import KNOWN_NAMES, detect_columns
from releasegate.scaffold.format_detection import detect_layout
from releasegate.scaffold.score_detection import detect_score_settings
from releasegate.scaffold.settings import NAMES_BY_ROLE, DetectedSettings, UnclearSettingError
from releasegate.storage.files import is_hidden
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.reader import read_table
from releasegate.tables.record_conversion import ROW, format_values

_SLICE_PREFIXES = {
    "table": ("", "metadata."),
    "lm-eval": ("doc.",),
    "inspect": ("metadata.",),
    "promptfoo": ("testCase.metadata.", "metadata.", "vars."),
}
_MAX_SLICES = 200
_SAMPLE_FILE_COUNT = 100


def detect_settings(path: Path, overrides: Json) -> DetectedSettings:
    files = _list_files(path)
    layout = detect_layout(files) if overrides.get("format", "table") == "table" else None
    settings = DetectedSettings(({"format": layout.results_format} if layout else {}) | overrides)
    results_format = settings.spec["format"]
    if layout and results_format == "table":
        detect_columns(_read_all_columns(files[0], layout.row_lists, settings), settings, str(files[0]))
    elif results_format == "lm-eval":
        _detect_lm_eval_settings(_select_sample_files(path, files, overrides), settings)
    elif results_format == "inspect" and "score" not in settings.spec:
        _detect_inspect_scorer(path, settings)
    slice_paths = _list_slice_paths(results_format)
    has_score = "prediction" not in settings.spec or "score" in settings.spec
    roles = [*(PATH + name for name in slice_paths), *(["score"] if has_score else [])]
    sample = _read_sample(files, settings.spec, roles) if results_format == "table" else None
    tables = sample or _read_roles(path, settings.spec, roles)
    rows = _concat_rows(tables)
    for role, values in find_ambiguous_choices(rows):
        # Only the user knows which provider or model is the candidate.
        if role not in settings.spec.get("where", {}):
            raise InputError(
                f"{path}: has several {role}s: {format_values(values)}; choose with --where {role}=NAME"
            )
    groups = (name for name in slice_paths if PATH + name in rows.columns)
    settings.choose("slice", [name for name in groups if _is_grouping(rows[PATH + name])])
    if has_score:
        reports = [table.report for table in tables]
        settings.spec |= detect_score_settings(settings.spec, rows["score"], reports, str(path))
    return settings


def list_task_metrics(path: Path, overrides: Json) -> dict[str, list[str]]:
    """Return each task's metrics, most likely first, if `path` is an lm-eval directory."""
    files = _select_sample_files(path, _list_files(path), overrides) if path.is_dir() else []
    if not files or (overrides.get("format") or detect_layout(files).results_format) != "lm-eval":
        return {}
    return {
        task: _sort_score_names(_list_metrics(_read_first_row(file)))
        for file in files
        if (task := _get_task(file))
    }


def _select_sample_files(path: Path, files: list[Path], overrides: Json) -> list[Path]:
    tasks = ResultsSpec.parse(overrides, "results").get_where_values().get("task")
    samples = [file for file in files if file == path or file.name.startswith("samples_")]
    return [file for file in samples if tasks and _get_task(file) in tasks] or samples


def _get_task(path: Path) -> str | None:
    match = re.fullmatch(r"samples_(.+)_\d{4}-[\dT.-]+\.jsonl.*", path.name)
    return match[1] if match else None


def _read_first_row(path: Path) -> Json:
    with streams.open_stream(path, str(path)) as file:
        return next(JsonStream(file, str(path), exact=False).iter_records(), {})


def _list_metrics(row: Json) -> list[str]:
    names = row.get("metrics") or [key for key in row if key not in ("doc_id", "target")]
    return [name for name in names if isinstance(row.get(name), int | float) and 0 <= row[name] <= 1]


def _list_files(path: Path) -> list[Path]:
    entries = sorted(walk_files(path), key=itemgetter(1)) if path.is_dir() else []
    files = [
        file
        for file, name in entries
        if file.name[0] != "_" and not (name.endswith(".md") or is_hidden(name))
    ]
    if path.is_dir() and not files:
        raise InputError(f"{path}: the directory is empty")
    return files or [path]


def _read_all_columns(
    path: Path, row_lists: dict[str, list[str]], settings: DetectedSettings
) -> pl.DataFrame:
    """Set `rows` if the file is a JSON document with `row_lists`."""
    if len(row_lists) > 1 and "rows" not in settings.spec:
        raise UnclearSettingError(
            "rows", f"{path}: has the lists {format_values(row_lists)}; name the list of rows with --rows"
        )
    settings.choose("rows", list(row_lists))
    rows_path = settings.spec.get("rows")
    table = read_table(path, str(path), [], KNOWN_NAMES, all_columns=True, rows_path=rows_path).drop(ROW)
    if not table.height:
        raise InputError(f"{path}: has no rows; check that the evaluation ran")
    return table


def _detect_lm_eval_settings(files: list[Path], settings: DetectedSettings) -> None:
    first_rows = [_read_first_row(path) for path in files]
    common_metrics = [
        name
        for row in first_rows[:1]
        for name in _list_metrics(row)
        if all(name in _list_metrics(other) for other in first_rows)
    ]
    settings.choose("score", _sort_score_names(common_metrics))
    filters = [*dict.fromkeys(str(row.get("filter") or "none") for row in first_rows)]
    if set(filters) - {"none"}:
        where = {"filter": filters if filters[1:] else filters[0]}
        settings.spec["where"] = where | settings.spec.get("where", {})


def _detect_inspect_scorer(path: Path, settings: DetectedSettings) -> None:
    # Only the rows list Inspect's scorers, but its reader requires `score`; the id is a placeholder.
    rows = _concat_rows(_read_roles(path, settings.spec | {"score": "id"}, ["score", f"{PATH}scores"]))
    if (scores := rows[f"{PATH}scores"].drop_nulls()).len():
        settings.choose("score", _sort_score_names(_list_scorers(msgspec.json.decode(scores[0]))))


def _read_sample(files: list[Path], spec: Json, roles: Sequence[str]) -> list[FileRows] | None:
    """Read evenly spaced files. Return None if there are few files, or the sample leaves a slice unclear."""
    if (step := len(files) // _SAMPLE_FILE_COUNT) < 2:
        return None
    tables = list(
        read_table_files([(file, str(file)) for file in files[::step]], _build_options(spec, roles))
    )
    slice_columns = _concat_rows(tables).select(f"^{PATH}.*$")
    return tables if all(map(_is_grouping, slice_columns)) else None


def _build_options(spec: Json, roles: Sequence[str]) -> ReadOptions:
    return ReadOptions(ResultsSpec.parse(spec, "results"), frozenset({"id", "error", *roles}))


def _read_roles(path: Path, spec: Json, roles: Sequence[str]) -> list[FileRows]:
    options = _build_options(spec, roles)

    def find_sibling(name: str) -> Path | None:
        return sibling if (sibling := path.parent / name).is_file() else None

    return list(get_reader(spec["format"])(EvidenceSource(path, str(path), find_sibling), options))


def _concat_rows(tables: Iterable[FileRows]) -> pl.DataFrame:
    return pl.concat((table.rows for table in tables), how="diagonal")


def _list_scorers(scores: Json) -> Iterable[str]:
    for name, score in scores.items():
        value = score.get("value") if isinstance(score, dict) else None
        yield from (f"{name}.{key}" for key in value) if isinstance(value, dict) else [name]


def _sort_score_names(names: Iterable[str]) -> list[str]:
    order = NAMES_BY_ROLE["score"]
    return sorted(
        names, key=lambda name: order.index(name) if name in order else len(order) + ("acc" not in name)
    )


def _list_slice_paths(results_format: str) -> list[str]:
    return [
        prefix + name for name in NAMES_BY_ROLE["slice"] for prefix in _SLICE_PREFIXES.get(results_format, ())
    ]


def _is_grouping(values: pl.Series) -> bool:
    return 2 <= values.drop_nulls().n_unique() <= min(_MAX_SLICES, max(2, len(values) // 2))
