"""The pure transitions of a plan from step to step.

A step is Starting until the new model has traffic, then Measuring until it is decided.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

from releasegate.api.gate import Outcome
from releasegate.api.plan_state import CheckState, PlanState, StepRecord
from releasegate.api.plans import parse_duration
from releasegate.controller.rollout.check_evaluation import (
    QueryResult,
    Window,
    add_window_counts,
    evaluate_rate_check,
    evaluate_share,
    evaluate_threshold_check,
    format_check,
    is_share_suspect,
)
from releasegate.controller.rollout.stages import Stage
from releasegate.stats.sequential import BurstEstimator, EventCounts

_HANDBACK_SECONDS = 180


@dataclass(frozen=True)
class PollResult:
    """The data of one poll of Prometheus. The mappings are keyed by check name."""

    requests: Window
    rates: Mapping[str, Window] = field(default_factory=dict)
    query_results: Mapping[str, QueryResult] = field(default_factory=dict)

    def add_data_error(self, error: str) -> PollResult:
        rates = {
            name: replace(window, data_error=window.data_error or error)
            for name, window in self.rates.items()
        }
        return PollResult(
            replace(self.requests, data_error=self.requests.data_error or error), rates, self.query_results
        )


@dataclass(frozen=True)
class TrafficState:
    """How much of the step's traffic is routed to the new model."""

    percent: float
    """The percentage that is configured for the new model."""
    pending_reason: str | None = None
    """What the step still waits for. The checks run meanwhile, but can only fail."""


@dataclass(frozen=True)
class InitialPoll:
    """The data that is read from Prometheus when a step first has traffic."""

    cursor: float
    bursts: Mapping[str, BurstEstimator] = field(default_factory=dict)
    """From the incumbent's recent past, for each rate check that is new in this step."""


def start_plan(request_id: str, plan_digest: str, stages: Sequence[Stage], now: float) -> PlanState:
    steps = [
        StepRecord(plan=stage.role, weight=stage.weight, min_observations=stage.min_observations)
        for stage in stages
    ]
    return _update_step(
        PlanState(request_id=request_id, trial=plan_digest, steps=steps), state="Starting", started_at=now
    )


def wait_or_time_out(state: PlanState, stage: Stage, detail: str, now: float) -> PlanState:
    """Record `detail` as the reason that the step has not passed, and end the plan after the timeout."""
    step = state.steps[state.step]
    if step.started_at is not None and now >= step.started_at + stage.timeout:
        detail = f"undecided after {stage.timeout}s: {detail}"
        return end_plan(state, stage, Outcome.INCONCLUSIVE, "timed_out", detail, now)
    return state.replace(message=f"{_format_heading(state, stage)}: {detail}")


def start_measuring(
    state: PlanState, stage: Stage, initial_poll: InitialPoll, traffic: TrafficState, now: float
) -> PlanState:
    """Reset the evidence of every check. The burst estimates carry over.

    So do the readings of a check that continues, so that it counts the events between the steps.
    """
    cursors = {"cursor": initial_poll.cursor, "since": initial_poll.cursor}
    checks = {
        key: CheckState(bursts=previous.bursts, own_bursts=previous.own_bursts)
        for key, previous in state.checks.items()
    }
    for check in stage.checks:
        key, bursts = stage.get_check_key(check), list(initial_poll.bursts.get(check.name, ()))
        previous = state.checks.get(key, CheckState())
        checks[key] = checks.get(key, CheckState(bursts=bursts)).replace(
            **cursors, readings=previous.readings, stable_readings=previous.stable_readings
        )
    state = state.replace(checks=checks, requests=CheckState().replace(**cursors), looked_at=now)
    state = _update_step(
        state, state="Measuring", placed_at=None if traffic.pending_reason else now, reached=traffic.percent
    )
    state = state.replace(serving_since=state.serving_since or now)
    return state.replace(message=f"{_format_heading(state, stage)}: 0/{stage.min_observations} requests")


def evaluate_poll(
    state: PlanState, stages: Sequence[Stage], poll: PollResult, traffic: TrafficState, now: float
) -> PlanState:
    stage = stages[state.step]
    step = state.steps[state.step]
    if traffic.pending_reason or traffic.percent != step.reached:
        poll = poll.add_data_error(traffic.pending_reason or "the weight has just changed")
    placed_at = now if step.placed_at is None and not traffic.pending_reason else step.placed_at
    # Capped, because no query was evaluated during a long gap, such as an operator outage.
    elapsed_seconds = min(
        now - (state.looked_at or 0),
        parse_duration(stage.plan.interval) + parse_duration(stage.plan.stale_after),
    )
    state = _update_step(_apply_poll(state, stage, poll), reached=traffic.percent, placed_at=placed_at)
    state = state.replace(looked_at=now)
    check_states = [(check, state.checks[stage.get_check_key(check)]) for check in stage.checks]
    if failures := [
        format_check(check, stage.criteria, check_state)
        for check, check_state in check_states
        if check_state.outcome == Outcome.FAILED
    ]:
        return end_plan(state, stage, Outcome.FAILED, "check_failed", "; ".join(failures), now)
    if state.requests.outcome == Outcome.FAILED:
        return end_plan(state, stage, Outcome.FAILED, "share_too_low", _format_share_failure(state), now)
    for window in poll.rates.values():
        if window.is_selector_wrong:
            return end_plan(
                state, stage, Outcome.INCONCLUSIVE, "selector_mismatch", window.data_error or "", now
            )

    details = [f"{state.requests.total:.0f}/{stage.min_observations} requests"]
    details += [format_check(check, stage.criteria, check_state) for check, check_state in check_states]
    data_errors = [state.requests.doubt, *(check_state.doubt for _, check_state in check_states)]
    state = state.replace(doubt=next(filter(None, data_errors), None))
    if state.doubt:
        return wait_or_time_out(state, stage, "; ".join([*details, state.doubt]), now)
    watched_seconds = step.watched_seconds + (0 if step.placed_at is None else elapsed_seconds)
    state = _update_step(state, watched_seconds=watched_seconds)
    if watched_seconds < stage.min_duration:
        return wait_or_time_out(
            state, stage, "; ".join([*details, f"waiting for minDuration {stage.min_duration}s"]), now
        )
    if is_share_suspect(state.requests):
        return wait_or_time_out(state, stage, "; ".join([*details, "its share of requests is low"]), now)
    has_min_observations = state.requests.total >= stage.min_observations
    if not has_min_observations or any(
        check_state.outcome != Outcome.PASSED for _, check_state in check_states
    ):
        return wait_or_time_out(state, stage, "; ".join(details), now)
    if state.step == len(stages) - 1:
        return end_plan(state, stage, Outcome.PASSED, "met", "; ".join(details), now)
    state = _update_step(state, state="Passed", ended_at=now)
    message = f"{_format_heading(state, stage)} passed; next is the {stages[state.step + 1].title}"
    state = state.replace(step=state.step + 1, message=message)
    if stages[state.step].role != stage.role:
        state = state.replace(serving_since=None)
    return _update_step(state, state="Starting", started_at=now)


def end_plan(
    state: PlanState, stage: Stage, outcome: Outcome, reason: str, detail: str, now: float
) -> PlanState:
    verb = "passed" if outcome == Outcome.PASSED else "rolled back"
    state = _update_step(state, state=outcome.value, ended_at=now)
    return state.replace(
        outcome=outcome, reason=reason, message=f"{_format_heading(state, stage)} {verb}: {detail}"
    )


def compute_retained_percent(state: PlanState, ready_replicas: int, now: float) -> int:
    """Return the percentage of traffic that a passed canary retains after the workload's rollout.

    An autoscaler shrinks a workload that has no traffic, and returning all of it at once would overload
    the remaining Pods.
    """
    assert state.handing_back_since is not None
    returned_share = max(
        ready_replicas / max(state.stable_replicas, 1), (now - state.handing_back_since) / _HANDBACK_SECONDS
    )
    return max(0, 100 - 10 * ceil(10 * returned_share))


def _apply_poll(state: PlanState, stage: Stage, poll: PollResult) -> PlanState:
    updated: dict[str, CheckState] = {}
    for check in stage.checks:
        name, previous = check.name, state.checks[stage.get_check_key(check)]
        if check.is_rate:
            updated[name] = evaluate_rate_check(check, stage.criteria, previous, poll.rates[name])
        else:
            updated[name] = evaluate_threshold_check(check, previous, poll.query_results[name])
    window, requests = poll.requests, state.requests
    if window.data_error:  # requests that cannot count toward a pass are not observations
        window = replace(window, canary=EventCounts(), stable=EventCounts())
    elif stage.min_share and window.cursor is not None:
        can_fail = _is_share_delay_over(state, stage, window)
        requests = evaluate_share(stage.min_share, requests, window, can_fail)
    requests = add_window_counts(requests, window)
    checks = state.checks | {stage.get_check_key(check): updated[check.name] for check in stage.checks}
    return _update_step(
        state.replace(requests=requests, checks=checks),
        observations=requests.total,
        stable_observations=requests.stable_total,
        values={name: check.value for name, check in updated.items() if check.value is not None},
        stable_values={
            name: check.stable_bad / check.stable_total
            for name, check in updated.items()
            if check.stable_total
        },
    )


def _is_share_delay_over(state: PlanState, stage: Stage, window: Window) -> bool:
    """Requests that were in flight at the change of weight complete on the incumbent."""
    placed_at = state.steps[state.step].placed_at
    window_start = (state.looked_at or 0) - window.lag_seconds
    return placed_at is not None and window_start >= placed_at + stage.share_delay


def _update_step(plan: PlanState, /, **changes: Any) -> PlanState:
    steps = list(plan.steps)
    steps[plan.step] = steps[plan.step].replace(**changes)
    return plan.replace(steps=steps)


def _format_share_failure(state: PlanState) -> str:
    canary_count, request_count = state.requests.total, state.requests.total + state.requests.stable_total
    return (
        f"it completed only {canary_count:.0f} of {request_count:.0f} requests "
        f"({canary_count / request_count:.1%}), so requests hang or fail at the gateway; if some bypass the "
        "HTTPRoute, raise share.tolerance, and if they take over a minute, share.delay"
    )


def _format_heading(state: PlanState, stage: Stage) -> str:
    reached = state.steps[state.step].reached
    suffix = "" if reached is None or abs(reached - stage.weight) < 0.5 else f" (really {reached:.0f}%)"
    return f"{stage.title} at {stage.weight:g}%{suffix}"
