"""Read promptfoo results: the JSON (formats 1 to 3) or JSON Lines that `promptfoo eval -o` writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import (
    CHOICE,
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    ToolReport,
    build_file_rows,
    compute_fingerprint,
    describe_limit,
    get_known_cost,
    get_list,
)
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import get_by_path, to_text, truncate_text

_ERROR_FAILURE_REASON = 2  # the `error` field is also set on assertion failures
_PROMPT = CHOICE + "prompt"
_MODEL_GRADED_TYPES = frozenset(
    {"agent-rubric", "answer-relevance", "context-faithfulness", "context-recall", "context-relevance"}
    | {"conversation-relevance", "factuality", "g-eval", "llm-rubric", "model-graded-closedqa", "pi"}
    | {"model-graded-factuality", "search-rubric", "select-best", "trajectory:goal-success"}
)


@dataclass
class _OutputState:
    """What is accumulated while an output file is streamed."""

    stated_counts: Counter[str] = field(default_factory=Counter)
    """The `successes`, `failures` and `errors` of the file's stats."""
    planned_count: int | None = None
    repeat_count: Any = None
    success_count: int = 0
    test_keys: set[str | None] = field(default_factory=set)
    run_counts: Counter[tuple[str | None, ...]] = field(default_factory=Counter)
    has_per_test_repeat: bool = False
    grader: str | None = None


def read_promptfoo(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    filters = options.spec.where or {}
    for path, name in source.list_files(lambda path: ".json" in path.name.lower(), ".json file"):
        state = _OutputState()
        with streams.open_stream(path, name) as file:
            results = _read_results(JsonStream(file, name), name, state)
            rows = build_file_rows(
                _build_records(results, name, "promptIdx" in filters, state), name, options
            ).rows
        has_repeats = state.repeat_count != 1 or state.has_per_test_repeat
        if not has_repeats and not options.spec.run and "run" in rows:
            # Without repeats, results that have the same id are different tests.
            if not options.spec.id:
                rows = rows.with_columns(
                    id=pl.when(pl.col("run") != "1").then(pl.format("{}#{}", "id", "run")).otherwise("id")
                )
            rows = rows.with_columns(run=pl.lit("1"))
        if not any(key.startswith("prompt") for key in filters):
            # With one prompt the id omits it, so that results for a new prompt pair with the baseline.
            if rows[_PROMPT].n_unique() > 1:
                prompts = {label: compute_fingerprint(label) for label in rows[_PROMPT].unique()}
                rows = rows.with_columns(id=pl.col("id") + "/" + pl.col(_PROMPT).replace(prompts))
            rows = rows.drop(_PROMPT)
        yield FileRows(
            name,
            rows,
            _describe_inconsistency(state, name, has_repeats),
            report=_build_report(state, name, options),
        )


def _describe_inconsistency(state: _OutputState, name: str, has_repeats: bool) -> str | None:
    if state.stated_counts and state.success_count > state.stated_counts["successes"]:
        return (
            f"{name} has {state.success_count:,} passing results, but its stats count "
            f"{state.stated_counts['successes']:,}; export it again"
        )
    run_counts = set(state.run_counts.values())
    if has_repeats and not state.has_per_test_repeat and len(run_counts) > 1:
        return (
            f"{name} has {min(run_counts):,} to {max(run_counts):,} results per test; finish the run, or "
            "give tests with the same vars and assertions different descriptions"
        )
    return None


def _build_report(state: _OutputState, name: str, options: ReadOptions) -> ToolReport:
    total = state.stated_counts.total()
    has_figure = total and options.matches_tool_figure() and not options.spec.score
    return ToolReport(
        figure=state.stated_counts["successes"] / total if has_figure else None,
        figure_name="pass rate",
        planned_count=state.planned_count,
        limited_reason=describe_limit(name, len(state.test_keys), state.planned_count),
        grader=None if options.recomputes_score else state.grader,
    )


def _read_results(stream: JsonStream, name: str, state: _OutputState) -> Iterator[Any]:
    while stream.peek():
        yield from stream.iter_items() if stream.peek() == "[" else _read_nested_results(stream, name, state)


def _count_configured_tests(stream: JsonStream) -> int | None:
    """Count `config.tests`, which the --filter options do not shorten. File references are not counted."""
    test_count = None
    for key in stream.iter_keys():
        if key == "tests" and stream.peek() == "[":
            test_count = sum(isinstance(test, dict) for test in stream.iter_items())
        else:
            stream.skip()
    return test_count or None


def _read_nested_results(stream: JsonStream, name: str, state: _OutputState) -> Iterator[Any]:
    """Yield the results nested in an object, or the object itself if it is a JSON Lines record."""
    other_fields: Json = {}
    result_count = 0
    for key in stream.iter_keys():
        if key == "results" and stream.peek() in "[{":
            for result in (
                stream.iter_items() if stream.peek() == "[" else _read_nested_results(stream, name, state)
            ):
                result_count += 1
                yield result
        elif key == "config" and stream.peek() == "{":
            state.planned_count = _count_configured_tests(stream)
        elif key == "table":  # it duplicates the results
            stream.skip()
        elif key == "runtimeOptions":
            state.repeat_count = get_by_path(stream.read_value(), "repeat")
        else:
            other_fields[key] = stream.read_value()
    if not result_count and "success" in other_fields:
        yield other_fields
    stated_counts = {
        kind: count
        for kind in ("successes", "failures", "errors")
        if isinstance(count := get_by_path(other_fields, f"stats.{kind}"), int)
    }
    state.stated_counts.update(stated_counts)
    if (total := sum(stated_counts.values())) > result_count:
        raise InputError(
            f"{name}: has {result_count:,} results, but its stats count {total:,}; export them all"
        )


def _build_records(
    results: Iterator[Any], name: str, is_prompt_index_selected: bool, state: _OutputState
) -> Iterator[SourceRecord]:
    ids_by_group: dict[str | None, str] = {}
    group_counts: Counter[str] = Counter()
    prompt_indexes: dict[tuple[str | None, ...], Any] = {}
    for number, result in enumerate(results, 1):
        if not isinstance(result, dict) or "success" not in result:
            raise InputError(f"{name}, row {number}: is not a promptfoo result; check results.format")
        provider = to_text(get_by_path(result, "provider.label") or get_by_path(result, "provider.id"))
        prompt = to_text(get_by_path(result, "prompt.label") or get_by_path(result, "prompt.display") or "")
        index = result.get("promptIdx")
        if prompt_indexes.setdefault((provider, prompt), index) != index and not is_prompt_index_selected:
            raise InputError(
                f"{name}, row {number}: two providers or prompts have the same name; give them labels, or "
                f"choose one as results.where: {{promptIdx: '{index}'}}"
            )
        variables = _get_variables(result)
        content_id, group = _build_test_id(result, variables), to_text(result.get("repeatGroupId"))
        if group and group not in ids_by_group:
            group_counts[content_id] += 1
            occurrence = group_counts[content_id]
            ids_by_group[group] = f"{content_id}#{occurrence}" if occurrence > 1 else content_id
        test_id = ids_by_group[group] if group else content_id
        state.run_counts[test_id, provider, prompt] += 1
        state.test_keys.add(group or to_text(result.get("testIdx", number)))
        state.success_count += result["success"] is True
        state.has_per_test_repeat |= get_by_path(result, "testCase.options.repeat") is not None
        state.grader = state.grader or _find_model_graded_type(result)
        token_count = get_by_path(result, "response.tokenUsage.total") or get_by_path(
            result, "tokenUsage.total"
        )
        roles = {
            "id": test_id,
            "run": state.run_counts[test_id, provider, prompt],
            "score": result["success"],
            "error": result.get("failureReason") == _ERROR_FAILURE_REASON
            or bool(get_by_path(result, "response.error")),
            "unchecked": get_by_path(result, "gradingResult.reason") == "No assertions",
            "cached": get_by_path(result, "response.cached"),
            "cost": get_known_cost(result.get("cost", get_by_path(result, "response.cost")), token_count),
            "latency_ms": result.get("latencyMs"),
            "question": compute_fingerprint(variables) if test_id.startswith(content_id) else None,
            "stop_reason": get_by_path(result, "response.finishReason"),
            "output": get_by_path(result, "response.output"),
            CHOICE + "provider": provider,
            _PROMPT: prompt,
        }
        yield SourceRecord(roles, result)


def _find_model_graded_type(result: Json) -> str | None:
    """Return the type of a model-graded assertion, searching nested assertion sets too."""
    components = get_list(result, "gradingResult.componentResults")
    assertions = [
        *get_list(result, "testCase.assert"),
        *(get_by_path(item, "assertion") for item in components),
    ]
    while assertions:
        assertion = assertions.pop()
        if (kind := str(get_by_path(assertion, "type")).removeprefix("not-")) in _MODEL_GRADED_TYPES:
            return kind
        assertions += get_list(assertion, "assert")
    return None


def _get_variables(result: Json) -> Json:
    variables = get_by_path(result, "testCase.vars") or result.get("vars")
    return (
        {key: value for key, value in variables.items() if not key.startswith("__")}
        if isinstance(variables, dict)
        else {}
    )


def _build_test_id(result: Json, variables: Json) -> str:
    """Derive the id from the content: testIdx changes with each repeat, and repeatGroupId with new tests."""
    description = get_by_path(result, "testCase.description")
    title = description or " ".join(f"{key}={to_text(variables[key])}" for key in sorted(variables))
    content = [description, variables, get_by_path(result, "testCase.assert") or None]
    return f"{truncate_text(str(title), 40)}#{compute_fingerprint(content)}"
