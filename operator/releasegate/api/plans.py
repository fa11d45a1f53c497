"""The shadow and canary plans that run after a model has passed its gates."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from releasegate.api.base import ApiModel
from releasegate.api.checks import Check, CheckName, Counter
from releasegate.json_types import Json

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
type _Violation = tuple[tuple[str | int, ...], str]


def parse_duration(duration: str) -> int:
    if not re.fullmatch(r"([0-9]{1,6}[dhms]){1,4}", duration):
        raise ValueError("must be a duration such as 30s, 10m, 1h30m or 7d")
    return sum(int(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(r"(\d+)(.)", duration))


def _build_duration_validator(minimum: str, maximum: str) -> AfterValidator:
    def validate_duration(duration: str) -> str:
        if not parse_duration(minimum) <= parse_duration(duration) <= parse_duration(maximum):
            raise ValueError(f"must be from {minimum} to {maximum}")
        return duration

    return AfterValidator(validate_duration)


class Plan(ApiModel):
    """The fields that a shadow and a canary share."""

    requests: Counter = Field(default_factory=lambda: Counter(metric="http_requests_total"))
    """The counter of the requests that each Pod serves (the observations), without health probes. Default:
    http_requests_total."""
    interval: Annotated[str, _build_duration_validator("1s", "5m")] = "5s"
    """How often to poll Prometheus. A shorter interval does not raise the false alarm rate."""
    stale_after: Annotated[str, _build_duration_validator("2s", "5m")] = "2m"
    """Samples older than this cannot pass a step. Keep it above twice the scrape interval."""
    drain: Annotated[str, _build_duration_validator("1s", "10m")] = "5s"
    """How long a Pod of the new model keeps running after its traffic is removed."""
    max_replicas: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """The maximum number of Pods to run beside the Deployment. Default: its replica count."""
    min_duration: Annotated[str, _build_duration_validator("0s", "30d")] | None = None
    """The minimum time under traffic, so that slow failures are counted. A canary's first step takes what the
    other steps' minDuration leaves. Default: 5m, or for a shadow at most half its retention."""

    @property
    def min_duration_seconds(self) -> int:
        return parse_duration(self.min_duration or "5m")


class Step(ApiModel):
    weight: Annotated[int, Field(ge=1, le=100)]
    """The percentage of traffic for the new model."""
    min_observations: Annotated[int, Field(ge=1, le=10**12)]
    """The requests that the new model must serve in this step."""
    checks: Annotated[list[CheckName], Field(min_length=1, max_length=8)]
    """The names of the plan's checks that must pass in this step."""
    min_duration: Annotated[str, _build_duration_validator("0s", "30d")] = "0s"
    """The minimum duration of the step. The checks continue meanwhile."""


class Rollback(ApiModel):
    timeout: Annotated[str, _build_duration_validator("1s", "30d")] = "30m"
    """A step that has not passed this long after its minDuration is Inconclusive, and is rolled back."""
    false_alarm_rate: Annotated[float, Field(gt=0, le=0.2)] = 0.01
    """The maximum probability that any rate check rolls back a model that is as good as the incumbent."""


class ShareCheck(ApiModel):
    tolerance: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The fraction of its weight by which the new model's share of completed requests may be too low. Raise
    it by the fraction of requests that bypass the HTTPRoute. 1 disables the check."""
    delay: Annotated[str, _build_duration_validator("0s", "1h")] = "1m"
    """The time at the start of each step in which a low share prevents a pass, but cannot fail the step. Nine
    in ten requests must complete in it."""


class Canary(Plan):
    split: Literal["Replicas", "HTTPRoute"] = "Replicas"
    """Replicas adds Pods behind the Deployment's Services, and needs nothing installed. HTTPRoute sets
    weights on the Gateway API routes that lead to those Services."""
    checks: Annotated[list[Check], Field(min_length=1, max_length=8)]
    """The checks that the steps name."""
    steps: Annotated[list[Step], Field(min_length=1, max_length=20)]
    """Their weights rise strictly and end at 100."""
    rollback: Rollback
    """When to roll back; `{}` uses the defaults. A failed check always restores the traffic."""
    share: ShareCheck | None = None
    """With split HTTPRoute, fails a model that completes fewer requests than its weight sends to it. It runs
    by default."""

    @model_validator(mode="wrap")
    @classmethod
    def _report_all_errors(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        """Check the cross-field rules on the raw input, so that an invalid field does not hide them."""
        violations = list(_find_violations(value)) if isinstance(value, dict) else []
        if not violations:
            return validate(value)
        errors: list[InitErrorDetails] = []
        try:
            validate(value)
        except ValidationError as error:
            errors = [_build_error(detail["loc"], detail["msg"], detail["type"]) for detail in error.errors()]
        raise ValidationError.from_exception_data(
            cls.__name__, errors + [_build_error(*violation) for violation in violations]
        )


class Shadow(Plan):
    mirror_fraction: Annotated[float, Field(gt=0, le=0.5)]
    """The fraction of requests to mirror to the new model. Its responses are discarded."""
    retention: Annotated[str, _build_duration_validator("1s", "30d")]
    """The maximum duration of the shadow, after which it is Inconclusive. Its Pods, with what they logged
    or stored of real requests, are removed when it is decided or at this limit."""
    compare_metric: Check
    """The check that compares the shadow with the incumbent."""
    min_observations: Annotated[int, Field(ge=1, le=10**12)] = 100
    """The mirrored requests that the shadow must serve."""

    @model_validator(mode="after")
    def _validate_min_duration(self) -> Self:
        if self.min_duration_seconds >= parse_duration(self.retention):
            raise ValueError("minDuration must be less than retention, or the shadow can never pass")
        return self

    @property
    def min_duration_seconds(self) -> int:
        seconds = super().min_duration_seconds
        return seconds if self.min_duration else min(seconds, parse_duration(self.retention) // 2)


def _build_error(location: tuple[str | int, ...], message: str, error_type: str = "plan") -> InitErrorDetails:
    return {
        "type": PydanticCustomError(error_type, "{text}", {"text": message}),
        "loc": location,
        "input": None,
    }


def _find_violations(plan: Json) -> Iterator[_Violation]:
    steps, checks = _parse_entries(plan.get("steps")), _parse_entries(plan.get("checks"))
    yield from _find_weight_violations(steps)
    names = [check.get("name") for check in checks]
    names_by_step: list[list[Any]] = [
        step["checks"] if isinstance(step.get("checks"), list) else [] for step in steps
    ]
    for index, step_names in enumerate(names_by_step):
        for name_index, name in enumerate(step_names):
            if name not in names:
                yield ("steps", index, "checks", name_index), "is not the name of any of the plan's checks"
            elif name in step_names[:name_index]:
                yield ("steps", index, "checks", name_index), "is named twice in this step"
    for index, (name, check) in enumerate(zip(names, checks, strict=True)):
        is_rate = check.get("preset") or check.get("bad") or check.get("good")
        if name is None or not names_by_step:
            continue
        if name in names[:index]:
            yield ("checks", index, "name"), "is the name of an earlier check"
        elif not any(name in step_names for step_names in names_by_step):
            yield ("checks", index), "is in no step, so it would never run; name it in a step or remove it"
        elif (
            is_rate
            and check.get("ceiling") is None
            and name in names_by_step[-1]
            and steps[-1].get("weight") == 100
        ):
            yield (
                ("checks", index, "ceiling"),
                "is required, as the 100% step has no incumbent to compare with",
            )


def _find_weight_violations(steps: list[Json]) -> Iterator[_Violation]:
    weights = [
        (index, weight) for index, step in enumerate(steps) if (weight := _parse_weight(step)) is not None
    ]
    for (_, previous), (index, weight) in pairwise(weights):
        if weight <= previous:
            yield (
                ("steps", index, "weight"),
                f"weights must rise strictly, but {weight:g} follows {previous:g}",
            )
    if steps and (last := _parse_weight(steps[-1])) not in (100, None):
        yield ("steps", len(steps) - 1, "weight"), f"the last step must be 100, not {last:g}"


def _parse_weight(step: Json) -> float | None:
    try:
        return float(step["weight"])  # coerced as the field is: "50" is 50
    except KeyError, TypeError, ValueError, OverflowError:
        return None


def _parse_entries(value: Any) -> list[Json]:
    entries = value if isinstance(value, list | tuple) else []
    return [
        entry.to_json() if isinstance(entry, ApiModel) else entry if isinstance(entry, dict) else {}
        for entry in entries
    ]
