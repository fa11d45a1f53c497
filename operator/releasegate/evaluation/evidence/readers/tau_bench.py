"""Read the results of tau-bench (a list of trials) and tau2-bench (an object with `simulations`)."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import (
    EvidenceSource,
    FileRows,
    ReadOptions,
    SourceRecord,
    ToolReport,
    build_file_rows,
    compute_fingerprint,
    get_known_cost,
    get_list,
)
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import get_by_path, to_text, truncate_text

_MODEL_GRADED_REWARD = "NL_ASSERTION"


def read_tau_bench(source: EvidenceSource, options: ReadOptions) -> Iterator[FileRows]:
    for path, name in source.list_files(lambda path: ".json" in path.name.lower(), ".json file"):
        parser = _ResultsParser(name)
        with streams.open_stream(path, name) as file:
            rows = build_file_rows(parser.parse_records(JsonStream(file, name)), name, options).rows
        grader = _MODEL_GRADED_REWARD if parser.is_model_graded and not options.recomputes_score else None
        report = ToolReport(planned_count=len(parser.questions) or None, grader=grader)
        yield FileRows(name, rows, parser.describe_missing_trials(), report=report)


class _ResultsParser:
    def __init__(self, name: str) -> None:
        self.questions: dict[str | None, str | None] = {}
        """The fingerprint of each planned task's scenario, by task id. Only tau2-bench lists its tasks."""
        self.is_model_graded = False
        self._name = name
        self._planned_trial_count: Any = None
        self._trial_counts: Counter[str | None] = Counter()

    def parse_records(self, stream: JsonStream) -> Iterator[SourceRecord]:
        while character := stream.peek():
            records = (
                (_build_trial_record(trial, self._name) for trial in stream.iter_items())
                if character == "["
                else self._parse_object(stream)
            )
            for record in records:
                self._trial_counts[to_text(record.roles["id"])] += 1
                yield record

    def describe_missing_trials(self) -> str | None:
        """Both tools rewrite the file after each trial, so an interrupted run leaves valid JSON."""
        expected = self._planned_trial_count
        expected = expected if isinstance(expected, int) else max(self._trial_counts.values())
        for task_id in [*self.questions, *self._trial_counts]:
            if (actual := self._trial_counts[task_id]) < expected:
                return (
                    f"{self._name}: the task {truncate_text(str(task_id))!r} has {actual:,} of {expected:,} "
                    "trials, so the run did not finish; resume it or run it again"
                )
        return None

    def _parse_object(self, stream: JsonStream) -> Iterator[SourceRecord]:
        """Yield the simulations of a tau2-bench object, or the object itself if it is a JSON Lines trial."""
        fields: Json = {}
        has_simulations = False
        for key in stream.iter_keys():
            if key == "simulations" and stream.peek() == "[":
                has_simulations = True
                yield from map(self._build_simulation_record, stream.iter_items())
            elif key == "tasks" and stream.peek() == "[":
                for task in stream.iter_items():
                    scenario = get_by_path(task, "user_scenario")
                    self.questions[to_text(get_by_path(task, "id"))] = (
                        compute_fingerprint(scenario) if scenario else None
                    )
            else:
                fields[key] = stream.read_value()
        if has_simulations:
            self._planned_trial_count = get_by_path(fields, "info.num_trials")
        else:
            yield _build_trial_record(fields, self._name)

    def _build_simulation_record(self, simulation: Any) -> SourceRecord:
        """There is no default latency: `duration` includes the simulated user's time."""
        _require_task_id(simulation, self._name)
        self.is_model_graded |= _MODEL_GRADED_REWARD in get_list(simulation, "reward_info.reward_basis")
        has_used_tokens = any(get_by_path(message, "usage") for message in get_list(simulation, "messages"))
        roles = {
            "id": simulation["task_id"],
            "run": simulation.get("trial"),
            "score": get_by_path(simulation, "reward_info.reward"),
            "error": simulation.get("termination_reason") == "infrastructure_error",
            "question": self.questions.get(to_text(simulation["task_id"])),
            "cost": get_known_cost(simulation.get("agent_cost"), has_used_tokens),
        }
        return SourceRecord(roles, simulation)


def _require_task_id(entry: Any, name: str) -> None:
    if not isinstance(entry, dict) or "task_id" not in entry:
        raise InputError(f"{name}: an entry has no task_id, so this is not tau-bench's; check results.format")


def _build_trial_record(trial: Any, name: str) -> SourceRecord:
    """There is no default cost: info.user_cost is the simulated user's, not the agent's."""
    _require_task_id(trial, name)
    roles = {
        "id": trial["task_id"],
        "run": trial.get("trial"),
        "score": trial.get("reward"),
        "error": get_by_path(trial, "info.error") is not None,
        "question": get_by_path(trial, "info.task.instruction"),
        "cost": None,
    }
    return SourceRecord(roles, trial)
