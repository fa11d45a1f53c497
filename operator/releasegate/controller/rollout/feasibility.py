"""Estimates from the incumbent's traffic whether the steps can pass before their timeouts. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf, log

from releasegate.api.checks import Check
from releasegate.controller.rollout.check_evaluation import FALSE_PASS_RATE, compute_pass_gains
from releasegate.controller.rollout.stages import Stage
from releasegate.stats.sequential import BETTER_ALTERNATIVES, EventCounts

_SUGGESTED_RATES = (0.02, 0.05, 0.1, 0.2)
_SUGGESTION_MARGIN = 2
"""The estimate is about the median, so a suggested setting allows this many times as long."""
_MAX_TIMEOUT_SECONDS = 30 * 86400


@dataclass(frozen=True)
class IncumbentTraffic:
    """The incumbent's recent traffic. A counter with no samples is absent, and is assumed to suffice."""

    replicas: int
    request_rates: Mapping[str, float]
    """Requests per second, by the role of the plan."""
    event_rates: Mapping[str, EventCounts]
    """Events per second, by check key."""
    burst_sizes: Mapping[str, float]
    """By check key."""


def find_feasibility_error(
    stages: Sequence[Stage], traffic: IncumbentTraffic, elapsed_seconds: float
) -> str | None:
    """Describe the first stage that an equal model is expected to time out in, and the remedies.

    `elapsed_seconds` of the first stage's timeout have been used.
    """
    for index, stage in enumerate(stages):
        seconds = estimate_stage_seconds(stage, traffic)
        available_seconds = stage.timeout - (0 if index else elapsed_seconds)
        if seconds <= max(available_seconds, 0):
            continue
        request_rate = traffic.request_rates.get(stage.role)
        if request_rate == 0:
            return "no traffic is moved, because the incumbent has served no request in the last 10m"
        same_role = [other for other in stages if other.role == stage.role]
        remedies = ", or ".join(_suggest_settings(same_role, traffic)) or "use more frequent events"
        rate_text = f"at {request_rate:.3g} requests/s " if request_rate else ""
        duration = f"about {ceil(seconds / 60)}m" if seconds <= _MAX_TIMEOUT_SECONDS else "more than 30d"
        return (
            f"no traffic is moved, because {rate_text}the {stage.title} needs {duration} and times out after "
            f"{ceil(stage.timeout / 60)}m; {remedies}"
        )
    return None


def estimate_stage_seconds(stage: Stage, traffic: IncumbentTraffic) -> float:
    """Return the seconds of traffic that the stage's checks and minObservations need."""
    share = stage.compute_expected_share(traffic.replicas)
    durations = [0.0]
    if (request_rate := traffic.request_rates.get(stage.role)) is not None:
        durations.append(stage.min_observations / (share * request_rate) if share * request_rate else inf)
    for check in stage.checks:
        if (key := stage.get_check_key(check)) in traffic.event_rates:
            seconds = _estimate_check_seconds(stage, check, share, traffic.event_rates[key])
            durations.append(seconds * traffic.burst_sizes.get(key, 1))
    return max(durations)


def _estimate_check_seconds(stage: Stage, check: Check, share: float, rates: EventCounts) -> float:
    # If the incumbent is over the ceiling, only a model that fixes it can pass. That one must be tried.
    is_over_ceiling = check.ceiling is not None and rates.bad >= check.ceiling * rates.total
    canary = EventCounts(0 if is_over_ceiling else rates.bad * share, rates.total * share)
    stable_share = 1 if stage.role == "shadow" else 1 - share
    stable = EventCounts(rates.bad * stable_share, rates.total * stable_share)
    return max(
        min(
            (
                -log(FALSE_PASS_RATE * weight) / gain
                for (_, weight), gain in zip(BETTER_ALTERNATIVES, gains_per_second, strict=True)
                if gain > 0
            ),
            default=inf,
        )
        for gains_per_second in compute_pass_gains(check, stage.criteria, canary, stable).values()
    )


def _suggest_settings(stages: Sequence[Stage], traffic: IncumbentTraffic) -> Iterator[str]:
    """Yield changes of which each one alone makes all of `stages` feasible."""

    def is_feasible(stage: Stage) -> bool:
        return _SUGGESTION_MARGIN * estimate_stage_seconds(stage, traffic) <= stage.timeout

    timeout = _SUGGESTION_MARGIN * max(estimate_stage_seconds(stage, traffic) for stage in stages)
    if timeout <= _MAX_TIMEOUT_SECONDS:
        field_name = "retention" if stages[0].role == "shadow" else "rollback.timeout"
        yield f"set {field_name} to {ceil(timeout / 60)}m"
    for field_names in (("tolerance",), ("ceiling",), ("tolerance", "ceiling")):
        rates = (
            rate
            for rate in _SUGGESTED_RATES
            if all(is_feasible(_raise_check_limits(stage, field_names, rate)) for stage in stages)
        )
        if rate := next(rates, None):
            yield f"raise each {' and '.join(field_names)} to {rate:g}"
            break
    for count in (1000, 100):
        if all(
            is_feasible(replace(stage, min_observations=min(stage.min_observations, count)))
            for stage in stages
        ):
            yield f"lower each minObservations to {count}"
            break
    for index, stage in enumerate(stages[1:-1], 1):
        if all(map(is_feasible, stages[index:])):
            yield f"remove the steps below weight {stage.weight:g}"
            break


def _raise_check_limits(stage: Stage, field_names: Sequence[str], rate: float) -> Stage:
    checks = (
        check.replace(**{name: max(limit, rate) for name in field_names if (limit := getattr(check, name))})
        for check in stage.checks
    )
    return replace(stage, checks=tuple(checks))
