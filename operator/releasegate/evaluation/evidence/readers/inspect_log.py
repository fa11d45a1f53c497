"""Read Inspect's .eval and .json logs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import polars as pl

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers import inspect_archive, inspect_sample
from releasegate.evaluation.evidence.readers.base import (
    CHOICE,
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    ToolReport,
    build_file_rows,
    describe_limit,
    get_list,
    get_object,
    get_only_option,
    to_figure,
)
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import ROW, check_row_count, get_by_path, to_text, truncate_text

_NON_LOG_FILES = ("logs.json", "listing.json", "eval-set.json")
_ZIP_MAGIC = b"PK"


@dataclass
class _LogState:
    """What is accumulated while a log is streamed."""

    header: Json = field(default_factory=dict)
    logged_keys: set[tuple[str | None, str | None]] = field(default_factory=set)
    absent_count: int = 0
    unscored_count: int = 0
    score_names: dict[str, None] = field(default_factory=dict)
    model_graded_scorers: set[str] = field(default_factory=set)


def read_inspect(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    files = source.list_files(_is_log, ".eval or .json log")
    if not source.path.is_dir():
        yield _read_log(*files[0], None, options)
        return
    evaluations = [_read_evaluation(path, name) for path, name in files]
    first_logs: dict[tuple[str, ...], tuple[str, str]] = {}
    for (path, name), evaluation, label in zip(files, evaluations, _label_tasks(evaluations), strict=True):
        file_rows = _read_log(path, name, label, options)
        if "question" in file_rows.rows and (questions := file_rows.rows["question"].drop_nulls()).len():
            key = (*_get_task_key(evaluation), str(questions.unique().hash().sum()))
            first_label, first_name = first_logs.setdefault(key, (label, name))
            if first_label != label:
                raise InputError(
                    f"{name}: has the same task and questions as {first_name}, with other task arguments; "
                    "list each log as its own entry of the results, so that they count as runs"
                )
        yield file_rows


def _read_evaluation(path: Path, name: str) -> Json:
    """Return the header's `eval` object without reading the samples."""
    with streams.open_stream(path, name) as file:
        if file.peek().startswith(_ZIP_MAGIC):
            return get_object(inspect_archive.read_header(path, name), "eval")
        stream = JsonStream(file, name)
        for key in stream.iter_keys():
            if key == "eval":
                return get_object({key: stream.read_value()}, key)
            stream.skip()
    return {}


def _get_task_key(evaluation: Json) -> tuple[str, str]:
    return str(evaluation.get("task", "")), str(evaluation.get("model"))


def _label_tasks(evaluations: Sequence[Json]) -> Iterator[str]:
    """Yield each log's task name, with the arguments that differ between the logs of that task and model."""
    arguments_by_task = defaultdict(list)
    for evaluation in evaluations:
        arguments_by_task[_get_task_key(evaluation)].append(get_object(evaluation, "task_args"))
    for evaluation in evaluations:
        task_key = _get_task_key(evaluation)
        differing = ",".join(
            f"{key}={to_text(value)}"
            for key, value in sorted(get_object(evaluation, "task_args").items())
            if any(other.get(key) != value for other in arguments_by_task[task_key])
        )
        yield f"{task_key[0]}({differing})" if differing else task_key[0]


def _read_log(path: Path, name: str, task: str | None, options: ReadOptions) -> FileRows:
    state = _LogState()
    with streams.translate_decode_errors(name):
        records = _build_records(_read_samples(path, name, state, options), name, task, state, options)
        rows = build_file_rows(records, name, options, f"{task}/" if task else "").rows
        if not options.recomputes_score and not rows["score"].count():
            raise InputError(f"{name}: none of its {rows.height:,} samples has a score; run `inspect score`")
        rows = rows.with_columns(
            pl.when(pl.col(ROW) <= rows.height - state.absent_count).then(ROW),
            pl.lit(to_text(get_by_path(state.header, "eval.model")), pl.String).alias(CHOICE + "model"),
        )
        return FileRows(name, rows, report=_build_report(state, name, options))


def _is_log(path: Path) -> bool:
    return bool({".eval", ".json"} & set(path.suffixes)) and path.name not in _NON_LOG_FILES


def _read_samples(path: Path, name: str, state: _LogState, options: ReadOptions) -> Iterator[Json]:
    """Yield every sample, then an errored one for each planned sample that is not logged."""
    with streams.open_stream(path, name) as file:
        samples = (
            inspect_archive.read_samples(path, name, state.header, options)
            if file.peek().startswith(_ZIP_MAGIC)
            else _read_json_samples(file, name, state.header)
        )
        for sample in samples:
            if not isinstance(sample, dict):
                raise InputError(f"{name}: a sample is not an object; check results.format")
            state.logged_keys.add((to_text(sample.get("id")), to_text(sample.get("epoch"))))
            yield sample
    _check_finished(state.header, name)
    for sample_id, epoch in _list_absent_keys(state, name):
        state.absent_count += 1
        yield {"id": sample_id, "epoch": epoch, "absent": True}


def _list_absent_keys(state: _LogState, name: str) -> list[tuple[str | None, str]]:
    """`sample_ids` identifies the absent samples only if it lists every logged id; else compare counts."""
    planned_ids = dict.fromkeys(map(to_text, get_list(state.header, "eval.dataset.sample_ids")))
    epochs = get_by_path(state.header, "eval.config.epochs")
    epoch_count = max(epochs, 1) if isinstance(epochs, int) else 1
    check_row_count(planned_total := len(planned_ids) * epoch_count, name)
    absent_keys = []
    if state.logged_keys and all(sample_id in planned_ids for sample_id, _ in state.logged_keys):
        planned_keys = (
            (sample_id, str(index + 1)) for sample_id in planned_ids for index in range(epoch_count)
        )
        absent_keys = [key for key in planned_keys if key not in state.logged_keys]
    stated_total = get_by_path(state.header, "results.total_samples")
    total = max(planned_total, stated_total if isinstance(stated_total, int) else 0)
    if total > len(state.logged_keys) + len(absent_keys):
        raise InputError(
            f"{name}: has {len(state.logged_keys):,} of its {total:,} samples; run it with --log-samples"
        )
    return absent_keys


def _read_json_samples(file: IO[bytes], name: str, header: Json) -> Iterator[Any]:
    stream = JsonStream(file, name)
    for key in stream.iter_keys():
        if key == "samples" and stream.peek() == "[":
            yield from stream.iter_items()
        elif key == "reductions":
            stream.skip()
        else:
            header[key] = stream.read_value()
    stream.expect_end()


def _check_finished(header: Json, name: str) -> None:
    if "eval" not in header:
        raise InputError(f"{name}: is not an Inspect log; check results.format")
    status = "invalidated" if header.get("invalidated") else header.get("status")
    if status != "success":
        raise InputError(
            f"{name}: the evaluation's status is {truncate_text(str(status))!r}, so its samples "
            "are incomplete; finish it with `inspect eval-retry`"
        )


def _build_records(
    samples: Iterator[Json], name: str, task: str | None, state: _LogState, options: ReadOptions
) -> Iterator[SourceRecord]:
    for number, sample in enumerate(samples, 1):
        scores = dict(inspect_sample.normalize_scores(sample))
        state.score_names |= dict.fromkeys(scores)
        events = inspect_sample.split_events(sample)
        state.model_graded_scorers |= events.model_graded_scorers
        score = scores.get(_get_score_name(state, f"{name}, row {number}", options))
        roles = inspect_sample.build_roles(sample, events) | {"slice": task, "score": score}
        state.unscored_count += (
            bool(roles["error"]) or score is None or isinstance(score, float)
        )  # a float is NaN
        yield SourceRecord(roles, scores | sample)


def _get_score_name(state: _LogState, location: str, options: ReadOptions) -> str:
    """Return the selected score as `scorer` or `scorer.key`; an empty string if the tool's is not used."""
    if path := options.spec.score:
        return path.removeprefix("scores.").replace(".value", "", 1) if path.startswith("scores.") else path
    return (
        "" if options.recomputes_score else get_only_option([*state.score_names], "scorers", location) or ""
    )


def _build_report(state: _LogState, name: str, options: ReadOptions) -> ToolReport:
    score_name = _get_score_name(state, name, options)
    scorer = score_name.partition(".")[0]
    figure_name, figure, reducer = _find_figure(state.header, score_name)
    causes = []
    if reducer:
        causes.append(
            f"Inspect combines epochs with {reducer}, and releasegate averages them; add mean to "
            "the task's --epochs-reducer, and limit flaky samples with the consistency gate"
        )
    if state.unscored_count:
        causes.append(
            f"the samples that are errored, unscored or absent ({state.unscored_count:,}) do not pass here"
        )
    planned_count = get_by_path(state.header, "eval.dataset.samples")
    selected_count = len(get_list(state.header, "eval.dataset.sample_ids")) or len(
        {sample_id for sample_id, _ in state.logged_keys}
    )
    is_model_graded = scorer.startswith("model_graded_") or (scorer and scorer in state.model_graded_scorers)
    return ToolReport(
        figure=figure if options.matches_tool_figure("model") else None,
        figure_name=figure_name,
        difference_causes=tuple(causes),
        reducer=reducer,
        planned_count=planned_count if isinstance(planned_count, int) else None,
        limited_reason=describe_limit(name, selected_count, planned_count),
        grader=truncate_text(scorer) if is_model_graded else None,
    )


def _find_figure(header: Json, score_name: str) -> tuple[str | None, float | None, str | None]:
    """Return the name, value and reducer of the score's accuracy or mean, preferring the mean reducer."""
    figures = []
    for entry in get_list(header, "results.scores"):
        scorer, key = get_by_path(entry, "scorer"), get_by_path(entry, "name")
        if score_name != f"{scorer}.{key}" and not score_name == scorer == key:
            continue
        reducer = truncate_text(str(entry.get("reducer") or "mean"))
        for metric in ("accuracy", "mean"):
            if (value := to_figure(get_by_path(entry, f"metrics.{metric}.value"))) is not None:
                figures.append((f"{score_name}/{metric}", value, None if reducer == "mean" else reducer))
    return min(figures, key=lambda figure: figure[2] is not None) if figures else (None, None, None)
