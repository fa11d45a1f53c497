"""Split an lm-eval directory whose tasks have no metric in common into benchmarks."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from releasegate.api.benchmarks import UNNAMED, to_dns_label
from releasegate.api.evidence import MAX_BENCHMARKS
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.scaffold.results_detection import detect_settings, list_task_metrics
from releasegate.scaffold.settings import DetectedSettings, UnclearSettingError

_SCORE_SETTINGS = {"score", "higherIsBetter", "range", "label", "prediction"}
_MAX_NAME_LENGTH = 36  # leaves room for a numeric suffix


class DetectedBenchmarks(NamedTuple):
    settings: dict[str, DetectedSettings]
    """By benchmark name. Results that need no `benchmarks` have the single name UNNAMED."""
    warnings: list[str]


def detect_benchmarks(path: Path, overrides: Json) -> DetectedBenchmarks:
    """A setting in `overrides` that describes one score selects a policy without benchmarks."""
    metrics = {} if overrides.keys() & _SCORE_SETTINGS else list_task_metrics(path, overrides)
    if len(metrics) < 2 or set.intersection(*map(set, metrics.values())):
        return DetectedBenchmarks({UNNAMED: detect_settings(path, overrides)}, [])
    warnings = [
        f"the task {task} is not gated, because it has no metric from 0 to 1; add it to `benchmarks` manually"
        for task, names in metrics.items()
        if not names
    ]
    settings: dict[str, DetectedSettings] = {}
    for label, tasks in _group_tasks({task: names[0] for task, names in metrics.items() if names}):
        where = overrides.get("where", {}) | {"task": tasks if tasks[1:] else tasks[0]}
        with prefix_errors(f"the task {label}"):
            try:
                settings[_build_name(label, list(settings))] = detect_settings(
                    path, overrides | {"where": where}
                )
            except UnclearSettingError as error:
                warnings.append(
                    f"{', '.join(tasks)} is not gated, because results.{error.setting} cannot be detected; "
                    "add it to `benchmarks` manually"
                )
    if not settings:
        raise InputError(f"{path}: no task has a clear score; set --where task=NAME and --score")
    return DetectedBenchmarks(settings, warnings)


def _group_tasks(metrics: dict[str, str]) -> list[tuple[str, list[str]]]:
    """Return one group per task. Past the limit, group by name prefix, as in mmlu_*, and then by metric."""
    label_functions: list[Callable[[str], str]] = [
        str,
        lambda task: task.partition("_")[0],
        metrics.__getitem__,
    ]
    for get_label in label_functions:
        groups: dict[tuple[str, str], list[str]] = {}
        for task, metric in metrics.items():
            groups.setdefault((get_label(task), metric), []).append(task)
        if len(groups) <= MAX_BENCHMARKS:
            break
    return [(label if tasks[1:] else tasks[0], tasks) for (label, _), tasks in groups.items()]


def _build_name(label: str, used_names: list[str]) -> str:
    name = re.sub(r"[^a-z0-9_]+", "-", label.lower())
    name = (name if name[0].isalpha() else f"task-{name}")[:_MAX_NAME_LENGTH].rstrip("-_")
    names = [name, *(f"{name}-{number}" for number in range(2, len(used_names) + 2))]
    return next(name for name in names if to_dns_label(name) not in map(to_dns_label, used_names))
