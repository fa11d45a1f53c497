"""Derive the roles of one Inspect sample, from its transcript or its summary."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from string import ascii_uppercase
from typing import Any, NamedTuple

from releasegate.evaluation.evidence.readers.base import (
    compute_fingerprint,
    get_known_cost,
    get_list,
    get_object,
)
from releasegate.json_types import Json
from releasegate.tables.record_conversion import get_by_path, to_text

_GRADES = {"C": 1, "P": Decimal("0.5"), "I": 0, "N": 0}
_CHOICE_INDEXES = {letter: index for index, letter in enumerate(ascii_uppercase)}
_SUMMARY_TEXT_LENGTH = 5000  # a summary keeps at least this much of each text


class SampleEvents(NamedTuple):
    """A transcript's events, split at the start of scoring. Empty for a summary."""

    solver_calls: list[Json]
    model_graded_scorers: set[str]
    scoring_timestamp: Any


def split_events(sample: Json) -> SampleEvents:
    all_scorers = [*get_object(sample, "scores")]
    solver_calls, model_graded_scorers = [], set[str]()
    scoring_start: Json = {}
    active_scorers = all_scorers or [""]  # a call outside a named scorer's span counts for every scorer
    for event in get_list(sample, "events"):
        kind = get_by_path(event, "event")
        if kind == "model" and scoring_start:
            model_graded_scorers.update(active_scorers)
        elif kind == "model":
            solver_calls.append(event)
        elif kind in ("span_begin", "step") and event.get("type") in ("scorers", "scorer"):
            scoring_start = scoring_start or event
            if event.get("name") in all_scorers:
                active_scorers = [event["name"]]
    return SampleEvents(solver_calls, model_graded_scorers, scoring_start.get("timestamp"))


def build_roles(sample: Json, events: SampleEvents) -> Json:
    """Return every role except score and slice. Cost, latency and cache status exclude the scorers."""
    usages = (
        [get_by_path(call, "output.usage") for call in events.solver_calls if not call.get("error")]
        if events.model_graded_scorers
        else get_object(sample, "model_usage").values()
    )
    stop_reason = get_by_path(sample, "output.choices.0.stop_reason")
    return {
        "id": sample.get("id"),
        "run": sample.get("epoch"),
        "error": sample.get("error") is not None or "absent" in sample,
        "cached": "absent" in sample or get_by_path(events.solver_calls, "0.cache") == "read",
        "cost": _sum_costs(usages),
        "latency_ms": _compute_latency_ms(sample, events),
        "question": _fingerprint_question(sample),
        "output": get_by_path(sample, "output.completion")
        or get_by_path(sample, "output.choices.0.message.content"),
        "stop_reason": None if stop_reason == "unknown" else stop_reason,  # the provider reported none
    }


def normalize_scores(sample: Json) -> Iterator[tuple[str, Any]]:
    """Yield the scores by scorer, or by scorer.key for a dict. Also converts the grades in `sample`."""

    def convert_grade(value: Any) -> Any:
        return _GRADES.get(value, value) if isinstance(value, str) else value

    scores = sample.get("scores")
    for scorer, score in scores.items() if isinstance(scores, dict) else ():
        if isinstance(value := get_by_path(score, "value"), dict):
            score["value"] = {key: convert_grade(item) for key, item in value.items()}
            yield from ((f"{scorer}.{key}", item) for key, item in score["value"].items())
        elif value is not None:
            score["value"] = convert_grade(value)
            yield scorer, score["value"]


def list_target_indexes(sample: Json) -> list[int]:
    """Return the choice index of each target, or an empty list unless every target is a capital letter."""
    targets = [str(target) for target in get_list(sample, "target") or [sample.get("target")]]
    return [_CHOICE_INDEXES[target] for target in targets] if set(targets) <= _CHOICE_INDEXES.keys() else []


def _fingerprint_question(sample: Json) -> str | None:
    """A target letter is replaced by its choice's text, which does not change if the choices are shuffled."""
    if not {"input", "target"} <= sample.keys():
        return None
    target, choices = sample["target"], get_list(sample, "choices")
    if choices and (indexes := list_target_indexes(sample)) and max(indexes) < len(choices):
        target = sorted(to_text(choices[index]) or "" for index in indexes)
    return compute_fingerprint(_normalize_input([sample["input"], target]))


def _sum_costs(usages: Iterable[Any]) -> Decimal | None:
    costs = [
        get_known_cost(get_by_path(usage, "total_cost"), get_by_path(usage, "total_tokens"))
        for usage in usages
    ]
    return sum(costs, Decimal()) if costs and all(isinstance(cost, int | Decimal) for cost in costs) else None


def _compute_latency_ms(sample: Json, events: SampleEvents) -> Decimal | int | None:
    seconds = sample.get("total_time")
    if not isinstance(seconds, int | Decimal):
        return None
    if events.scoring_timestamp:
        with suppress(TypeError, ValueError):  # without valid timestamps, total_time is the upper bound
            start = datetime.fromisoformat(
                sample.get("started_at") or get_by_path(sample, "events.0.timestamp")
            )
            elapsed = Decimal(str((datetime.fromisoformat(events.scoring_timestamp) - start).total_seconds()))
            if 0 <= elapsed < seconds:  # `inspect score` can add the events long after total_time ended
                return elapsed * 1000
    return seconds * 1000


def _normalize_input(value: Any) -> Any:
    """Drop message ids, which differ between runs, and truncate text as a summary does."""
    if isinstance(value, list):
        return [_normalize_input(item) for item in value]
    if isinstance(value, dict):
        return _normalize_input(
            value.get("content", value.get("text", f"({str(value.get('type')).capitalize()})"))
        )
    return value[:_SUMMARY_TEXT_LENGTH] if isinstance(value, str) else value
