"""Read lm-evaluation-harness results: the samples_TASK_TIME.jsonl files that --log_samples writes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import (
    CHOICE,
    PATH,
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    ToolReport,
    build_file_rows,
    compute_fingerprint,
    describe_limit,
    get_list,
    get_object,
    get_only_option,
    to_figure,
)
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import format_values, get_by_path, to_text, truncate_text

_SAMPLES_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz|\.zst)?")
_NON_METRIC_KEYS = re.compile(r"doc|doc_id|target|arguments|(filtered_)?resps|filter|metrics|\w+_hash")
_JUDGE_METRIC = re.compile(r"(?<![a-z])judge(?![a-z])", re.IGNORECASE)
_FILTER = CHOICE + "filter"


class _Summary(NamedTuple):
    """A results_TIME.json file."""

    name: str
    content: Any

    def get_task_field(self, section: str, task: str | None, key: str) -> Any:
        return get_by_path(get_object(self.content, section).get(task or ""), key)


class _Samples(NamedTuple):
    """The rows of one samples file that have the selected filter."""

    file_rows: FileRows
    filter_name: str
    metric: str
    has_list_scores: bool
    min_planned_count: int
    """doc_id counts from 0, so the highest one is a lower bound of the dataset's size."""


def read_lm_eval(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    if source.path.is_dir():
        yield from _read_directory(source, options)
        return
    match = _SAMPLES_FILE_NAME.fullmatch(source.path.name)
    task = match["task"] if match else None
    samples = _read_samples(source.path, source.name, None, task, options)
    path = source.fetch_sibling(f"results_{match['time']}.json") if match else None
    summary = _read_summary(path, f"{path.name} beside {source.name}") if path else _Summary("", {})
    # The summary is not pinned, so a mismatch marks the rows incomplete instead of raising an error.
    yield samples.file_rows._replace(
        incomplete_reason=_describe_count_mismatch(
            source.path.name, samples.file_rows.rows.height, summary, task
        ),
        report=_build_report(samples, summary, task, options),
    )


def _read_directory(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    files = source.list_files(
        lambda path: path.name.startswith("samples_"), "samples_*.jsonl (use --log_samples)"
    )
    summaries = {
        path: _read_summary(path, f"{source.name}/{path.name}")
        for path in sorted(source.path.rglob("results_*.json"))
    }
    selected = _select_tasks(options, summaries.values())
    document_counts: Counter[tuple[Path, str]] = Counter()
    for path, name in files:
        if not (match := _SAMPLES_FILE_NAME.fullmatch(path.name)):
            raise InputError(f"{name}: its name gives no task; keep the name samples_TASK_TIME.jsonl")
        if selected and match["task"] not in selected:
            continue
        samples = _read_samples(
            path, name, match["task"], selected.get(match["task"], match["task"]), options
        )
        summary_path = path.with_name(f"results_{match['time']}.json")
        document_counts[summary_path, match["task"]] = samples.file_rows.rows.height
        summary = summaries.get(summary_path, _Summary("", {}))
        yield samples.file_rows._replace(report=_build_report(samples, summary, match["task"], options))
    if missing := set(selected.values()) - {selected.get(task) for _, task in document_counts}:
        tasks = [match["task"] for path, _ in files if (match := _SAMPLES_FILE_NAME.fullmatch(path.name))]
        raise InputError(
            f"{source.name}: has no samples of the task {format_values(sorted(missing))}, only of "
            f"{format_values(tasks)}; run that task too, or correct results.where.task"
        )
    for path, summary in summaries.items():
        for task in get_object(summary.content, "n-samples"):
            if selected and task not in selected:
                continue
            if mismatch := _describe_count_mismatch(
                f"{source.name}: {task}", document_counts[path, task], summary, task
            ):
                raise InputError(mismatch)


def _select_tasks(options: ReadOptions, summaries: Iterable[_Summary]) -> dict[str, str]:
    """Return, by task, the value of `results.where.task` that selects it: its own name, or a group's."""
    groups = [get_object(summary.content, "group_subtasks") for summary in summaries]
    selected: dict[str, str] = {}
    pending = [(value, value) for value in options.spec.get_where_values().get("task", ())]
    while pending:
        task, value = pending.pop()
        if task not in selected:
            selected[task] = value
            members = (group[task] for group in groups if isinstance(group.get(task), list))
            pending += [(str(member), value) for items in members for member in items]
    return selected


def _read_samples(
    path: Path, name: str, task: str | None, where_task: str | None, options: ReadOptions
) -> _Samples:
    """Ids get the prefix `task`, because doc_id restarts in each task. The path `task` reads `where_task`."""
    documents: Counter[str] = Counter()
    metric, has_list_scores, min_planned_count = "", False, 0

    def build_records(stream: JsonStream) -> Iterator[SourceRecord]:
        nonlocal metric, has_list_scores, min_planned_count
        for number, row in enumerate(stream.iter_records(), 1):
            if row.get("doc_id") is None:
                raise InputError(
                    f"{name}, row {number}: has no doc_id; name a samples_*.jsonl, or its directory"
                )
            if isinstance(row["doc_id"], int):
                min_planned_count = max(min_planned_count, row["doc_id"] + 1)
            metric = _get_metric_name(row, f"{name}, row {number}", options)
            if isinstance(score := row.get(metric), list) and all(isinstance(item, bool) for item in score):
                row[metric], has_list_scores = all(score) if score else None, True
            roles = {
                "id": row["doc_id"],
                "score": row.get(metric),
                "slice": task,
                "question": compute_fingerprint(row["doc"]) if "doc" in row else None,
                "output": get_by_path(row, "filtered_resps.0"),
                _FILTER: to_text(row.get("filter")) or "none",
            }
            documents[roles[_FILTER]] += 1
            yield SourceRecord(roles, {"task": where_task} | row)

    with streams.open_stream(path, name) as file:
        rows = build_file_rows(
            build_records(JsonStream(file, name)), name, options, f"{task}/" if task else ""
        ).rows
    requested_filters = options.spec.get_where_values().get("filter")
    filters = [value for value in documents if not requested_filters or value in requested_filters]
    if len(filters) != 1:
        raise InputError(
            f"{name}: has the filters {format_values(documents)}; choose one of them in the EvalConfig, as "
            f"results.where: {{filter: {next(iter(documents))}}}, with a list where the tasks' filters differ"
        )
    # Filter each file separately, because tasks may have different filters.
    rows = rows.filter(pl.col(_FILTER) == filters[0]).drop(f"{PATH}filter", strict=False)
    file_rows = FileRows(
        name, rows.rename({_FILTER: f"{PATH}filter"}), filtered_count=documents.total() - rows.height
    )
    return _Samples(file_rows, filters[0], metric, has_list_scores, min_planned_count)


def _get_metric_name(row: Json, location: str, options: ReadOptions) -> str:
    """Return an empty string if the tool's score is not used."""
    if options.spec.score or options.recomputes_score:
        return options.spec.score or ""
    names = row.get("metrics")
    if not isinstance(names, list):  # older versions do not list them
        names = [key for key in row if not _NON_METRIC_KEYS.fullmatch(key)]
    return get_only_option([str(name) for name in names], "metrics", location) or ""


def _read_summary(path: Path, name: str) -> _Summary:
    with streams.open_stream(path, name) as file:
        return _Summary(path.name, JsonStream(file, name).read_value())


def _build_report(samples: _Samples, summary: _Summary, task: str | None, options: ReadOptions) -> ToolReport:
    figure_name = f"{samples.metric},{samples.filter_name}"
    metric_configs = get_list(get_object(summary.content, "configs").get(task or ""), "metric_list")
    config: Json = next(
        (item for item in metric_configs if get_by_path(item, "metric") == samples.metric), {}
    )
    aggregation = truncate_text(
        str(config.get("aggregation") or "mean").partition("(")[0].removeprefix("def ")
    )
    direction = summary.get_task_field("higher_is_better", task, samples.metric)
    direction = config.get("higher_is_better") if direction is None else direction
    planned_count = summary.get_task_field("n-samples", task, "original")
    planned_count = planned_count if isinstance(planned_count, int) else None
    causes = []
    if samples.has_list_scores:
        causes.append(
            "lm-eval counts each item of a row's list, and here a row passes only if every item is true"
        )
    elif aggregation != "mean":
        causes.append(f"lm-eval aggregates the rows with {aggregation!r}, and releasegate averages them")
    figure = to_figure(summary.get_task_field("results", task, figure_name))
    return ToolReport(
        figure=figure if options.matches_tool_figure("filter", "task") else None,
        figure_name=figure_name,
        difference_causes=tuple(causes),
        higher_is_better=direction if isinstance(direction, bool) else None,
        planned_count=planned_count,
        limited_reason=describe_limit(
            samples.file_rows.name, samples.file_rows.rows.height, planned_count or samples.min_planned_count
        ),
        grader=samples.metric if _JUDGE_METRIC.search(samples.metric) else None,
    )


def _describe_count_mismatch(name: str, actual: int, summary: _Summary, task: str | None) -> str | None:
    expected = summary.get_task_field("n-samples", task, "effective")
    if not isinstance(expected, int) or actual == expected:
        return None
    remedy = f"supply the other {expected - actual:,}" if actual < expected else "supply that run's own"
    return f"{name} has {actual:,} documents, but {summary.name} says {expected:,}; {remedy}"
