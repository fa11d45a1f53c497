"""Pure functions that update the state of a check with the data of one poll of Prometheus."""

from dataclasses import dataclass
from math import log

from releasegate.api.checks import Check
from releasegate.api.gate import Outcome
from releasegate.api.plan_state import CheckState
from releasegate.stats.sequential import (
    BETTER_ALTERNATIVES,
    LOWER_SHARE_ALTERNATIVES,
    WORSE_ALTERNATIVES,
    BurstEstimator,
    EventCounts,
    compute_gains_against_ceiling,
    compute_gains_against_stable,
    compute_log_evidence,
    compute_share_gains,
)

NEGLIGIBLE_MARGIN = 0.0025
"""A rate less than this far above the incumbent's is never a reason to roll back."""
FALSE_PASS_RATE = 0.05
_LATE_ALARM_SHARE = 0.05
"""The share of the false alarm rate for the test that detects a regression late in a step."""
_SHARE_FAILURE_EVIDENCE = log(1000)
MAX_SAFE_INTEGER = float(2**53 - 1)
"""The API server returns a whole float as an integer, and a larger one has no canonical form to sign."""


@dataclass(frozen=True)
class Window:
    """The events since the previous poll."""

    cursor: float | None = None
    """None if no new data could be read. The next poll then starts from the same cursor."""
    canary: EventCounts = EventCounts()  # noqa: RUF009
    stable: EventCounts = EventCounts()  # noqa: RUF009
    data_error: str | None = None
    """Why this window cannot count toward a pass. It can still fail a step."""
    is_selector_wrong: bool = False
    """Whether `data_error` shows that the check cannot see the new model's bad events."""
    exposure_ratio: float = 1
    """The seconds that the canary's counts cover, divided by those of the incumbent's."""
    lag_seconds: float = 0
    """The age of the newest sample, which includes any remote-write delay."""
    readings: dict[str, list[float]] | None = None
    stable_readings: dict[str, list[float]] | None = None


@dataclass(frozen=True)
class QueryResult:
    """The value of a threshold check's query, or why it has none."""

    value: float | None = None
    data_error: str | None = None


@dataclass(frozen=True)
class RateCriteria:
    """How the rate checks of one step are evaluated."""

    compares_incumbent: bool
    """Whether the incumbent has traffic to compare with."""
    applies_ceiling: bool
    false_alarm_rate: float
    """The share of the plan's rate for each test of this step."""
    max_polls: float
    """The number of polls before the step times out."""


def add_window_counts(check_state: CheckState, window: Window) -> CheckState:
    if window.cursor is None:
        return check_state.replace(doubt=window.data_error or check_state.doubt)
    total = check_state.total + window.canary.total
    bad = check_state.bad + window.canary.bad
    return check_state.replace(
        cursor=window.cursor,
        readings=window.readings,
        stable_readings=window.stable_readings,
        bad=bad,
        total=total,
        stable_bad=check_state.stable_bad + window.stable.bad,
        stable_total=check_state.stable_total + window.stable.total,
        value=bad / total if total else None,
        doubt=window.data_error,
    )


def compute_pass_gains(
    check: Check, criteria: RateCriteria, canary: EventCounts, stable: EventCounts
) -> dict[str, list[float]]:
    """Return the log gains of each test that `check` must pass, by the name of its score."""
    gains = {}
    if criteria.compares_incumbent:
        gains["noWorse"] = compute_gains_against_stable(BETTER_ALTERNATIVES, check.tolerance, canary, stable)
    if criteria.applies_ceiling:
        assert check.ceiling is not None
        gains["under"] = compute_gains_against_ceiling(BETTER_ALTERNATIVES, check.ceiling, canary)
    return gains


def evaluate_rate_check(
    check: Check, criteria: RateCriteria, check_state: CheckState, window: Window
) -> CheckState:
    canary, stable = window.canary, window.stable
    failure_gains: dict[str, list[float]] = {}
    pass_gains = compute_pass_gains(check, criteria, canary, stable)
    if criteria.compares_incumbent:
        failure_gains["worse"] = compute_gains_against_stable(
            WORSE_ALTERNATIVES, min(NEGLIGIBLE_MARGIN, check.tolerance / 4), canary, stable
        )
    if criteria.applies_ceiling:
        assert check.ceiling is not None
        failure_gains["over"] = compute_gains_against_ceiling(WORSE_ALTERNATIVES, check.ceiling, canary)
    if window.data_error:
        pass_gains = {name: [min(gain, 0) for gain in gains] for name, gains in pass_gains.items()}
    scores = {
        name: _add_gains(check_state.scores.get(name), gains)
        for name, gains in (failure_gains | pass_gains).items()
    }
    # These sums restart at 0 when negative, so that a long healthy period cannot mask a late regression.
    recent_gains = {f"{name}Lately": gains for name, gains in failure_gains.items()}
    for name, gains in recent_gains.items():
        scores[name] = _add_gains([max(score, 0) for score in check_state.scores.get(name, ())], gains)
    bursts, own_bursts = (
        BurstEstimator(*check_state.bursts).add_window(stable),
        BurstEstimator(*check_state.own_bursts).add_window(canary),
    )
    # The new model's own bursts weaken the evidence for a pass, but not the evidence for a failure.
    failure_evidence = max(
        compute_log_evidence(WORSE_ALTERNATIVES, scores[name], bursts.estimate_size_with_prior())
        for name in failure_gains
    )
    late_failure_evidence = max(
        compute_log_evidence(WORSE_ALTERNATIVES, scores[name], bursts.estimate_size_with_prior())
        for name in recent_gains
    )
    recent_failure_evidence = max(
        compute_log_evidence(WORSE_ALTERNATIVES, scores[name], bursts.estimate_size())
        for name in recent_gains
    )
    pass_evidence = min(
        compute_log_evidence(
            BETTER_ALTERNATIVES, scores[name], max(bursts.estimate_size(), own_bursts.estimate_size())
        )
        for name in pass_gains
    )
    check_state = add_window_counts(check_state, window)
    outcome = Outcome.INCONCLUSIVE
    late_alarm_rate = criteria.false_alarm_rate * _LATE_ALARM_SHARE
    # The recent sums can restart at any poll, and each restart has its own false alarm probability.
    if failure_evidence >= -log(criteria.false_alarm_rate - late_alarm_rate) or late_failure_evidence >= log(
        criteria.max_polls / late_alarm_rate
    ):
        outcome = Outcome.FAILED
    elif pass_evidence >= -log(FALSE_PASS_RATE) > recent_failure_evidence and not check_state.doubt:
        outcome = Outcome.PASSED
    return check_state.replace(
        scores=scores, bursts=list(bursts), own_bursts=list(own_bursts), outcome=outcome
    )


def evaluate_share(min_share: float, requests: CheckState, window: Window, can_fail: bool) -> CheckState:
    """Test whether the new model completes at least `min_share` of the requests. Hung ones are uncounted.

    Every window can prevent a pass, but only those with `can_fail` are evidence for a failure.
    """
    canary_exposure = min_share * window.exposure_ratio
    gains = compute_share_gains(
        canary_exposure / (canary_exposure + 1 - min_share), window.canary.total, window.stable.total
    )
    # The upper bound limits how long a low share at the start of a step delays a healthy model.
    step_scores = [
        max(-_SHARE_FAILURE_EVIDENCE, min(score, _SHARE_FAILURE_EVIDENCE))
        for score in _add_gains(requests.scores.get("stepShare"), gains)
    ]
    requests = requests.replace(scores=requests.scores | {"stepShare": step_scores})
    if not can_fail:
        return requests
    # The lower bound keeps a long healthy period from masking a late regression.
    scores = [
        max(score, -_SHARE_FAILURE_EVIDENCE) for score in _add_gains(requests.scores.get("share"), gains)
    ]
    evidence = compute_log_evidence(LOWER_SHARE_ALTERNATIVES, scores, 1)
    outcome = Outcome.FAILED if evidence >= _SHARE_FAILURE_EVIDENCE else Outcome.INCONCLUSIVE
    return requests.replace(scores=requests.scores | {"share": scores}, outcome=outcome)


def is_share_suspect(requests: CheckState) -> bool:
    """Return whether the share test has enough evidence to prevent a pass, if not to fail the step."""
    return any(
        compute_log_evidence(LOWER_SHARE_ALTERNATIVES, scores, 1) > log(2)
        for scores in requests.scores.values()
    )


def _add_gains(sums: list[float] | None, gains: list[float]) -> list[float]:
    return [score + gain for score, gain in zip(sums or [0] * len(gains), gains, strict=True)]


def evaluate_threshold_check(check: Check, check_state: CheckState, result: QueryResult) -> CheckState:
    value = result.value
    if value is None:
        return check_state.replace(value=None, doubt=result.data_error, outcome=Outcome.INCONCLUSIVE)
    is_within_bounds = (check.min is None or value >= check.min) and (check.max is None or value <= check.max)
    breaches = check_state.breaches + (not is_within_bounds)
    outcome = Outcome.PASSED if is_within_bounds else Outcome.INCONCLUSIVE
    if breaches > check.allowed_breaches:
        outcome = Outcome.FAILED
    clamped_value = max(-MAX_SAFE_INTEGER, min(value, MAX_SAFE_INTEGER))
    return check_state.replace(value=clamped_value, doubt=None, breaches=breaches, outcome=outcome)


def format_check(check: Check, criteria: RateCriteria, check_state: CheckState) -> str:
    """Return the check's value with its bounds or reference rates."""
    if check_state.value is None:
        return f"{check.name} has no value yet"
    if not check.is_rate:
        bounds = [
            f"{field_name} {bound:g}"
            for field_name, bound in (("min", check.min), ("max", check.max))
            if bound is not None
        ]
        return f"{check.name} {check_state.value:.4g} ({', '.join(bounds)})"
    references = [f"ceiling {check.ceiling:.2%}"] if criteria.applies_ceiling else []
    if criteria.compares_incumbent and check_state.stable_total:
        references.insert(0, f"incumbent {check_state.stable_bad / check_state.stable_total:.2%}")
    counts = f"{check_state.bad:.0f} of {check_state.total:.0f}"
    return f"{check.name} {check_state.value:.2%} ({', '.join([counts, *references])})"
