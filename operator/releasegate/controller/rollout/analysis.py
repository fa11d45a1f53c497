"""Queries Prometheus for a step's checks. Any failure becomes a data error, which prevents a pass."""

import asyncio
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import ceil, isfinite

from releasegate.api.checks import Check, Counter
from releasegate.api.plan_state import CheckState, PlanState
from releasegate.api.plans import parse_duration
from releasegate.controller.rollout.check_evaluation import QueryResult, Window
from releasegate.controller.rollout.counter_deltas import (
    Arm,
    build_arm,
    compute_event_rates,
    compute_window,
    iterate_past_windows,
)
from releasegate.controller.rollout.feasibility import IncumbentTraffic
from releasegate.controller.rollout.prometheus import HISTORY_SECONDS, Prometheus, Series
from releasegate.controller.rollout.promql import build_selector, build_staleness_query
from releasegate.controller.rollout.stages import Stage
from releasegate.controller.rollout.state_machine import InitialPoll, PollResult
from releasegate.controller.rollout.unmatched_selector import find_excess_value
from releasegate.errors import UnavailableError
from releasegate.stats.sequential import BurstEstimator, EventCounts

_LAG_SECONDS = 1
"""A sample is timestamped at the start of its scrape, and stored only at the end."""
_MAX_REPLICA_TRIES = 6
"""The queries for a check's `bad` or `good` counter, until the replica that returned its total responds."""
_RECENT_SECONDS = 60


@dataclass(frozen=True)
class Analysis:
    prometheus: Prometheus
    stage: Stage
    canary_matchers: str
    """Label matchers for the new model's Pods."""
    stable_matchers: str
    """Label matchers for the incumbent's Pods."""

    async def find_preflight_error(self) -> str | None:
        """Return why the step cannot be evaluated, if that is known before the new model gets traffic."""
        checks = [
            check for check in self.stage.checks if check.is_rate and self.stage.criteria.compares_incumbent
        ]
        try:
            now = await self.prometheus.read_time()
            for check in checks:
                total, subset = self.stage.get_total_counter(check), _get_subset_counter(check)
                if not await self._has_series(total, self.stable_matchers, now):
                    return f"Prometheus has no {total.metric} with the incumbent's namespace and pod labels"
                if "le" in subset.labels and not await self._has_series(subset, self.stable_matchers, now):
                    return f"the incumbent's {subset.metric} has no bucket le={subset.labels['le']}"
        except UnavailableError as error:
            return str(error)
        return None

    async def query_incumbent_traffic(self, stages: Sequence[Stage], replicas: int) -> IncumbentTraffic:
        now = await self.prometheus.read_time()
        request_rates: dict[str, float] = {}
        event_rates, burst_sizes = {}, {}
        for role, stage in {stage.role: stage for stage in stages}.items():
            if rates := _compute_peak_rates(await replace(self, stage=stage)._query_history(None, now)):
                request_rates[role] = rates.total
        checks = {stage.get_check_key(check): (stage, check) for stage in stages for check in stage.checks}
        for key, (stage, check) in checks.items():
            arm = await replace(self, stage=stage)._query_history(check, now) if check.is_rate else {}
            if rates := _compute_peak_rates(arm):
                event_rates[key], burst_sizes[key] = rates, _estimate_bursts(arm, stage).estimate_size()
        return IncumbentTraffic(replicas, request_rates, event_rates, burst_sizes)

    async def query_initial_state(self, state: PlanState) -> InitialPoll:
        now = await self.prometheus.read_time()
        new_checks = [
            check
            for check in self.stage.checks
            if check.is_rate and self.stage.get_check_key(check) not in state.checks
        ]
        return InitialPoll(
            now,
            {
                check.name: _estimate_bursts(await self._query_history(check, now), self.stage)
                for check in new_checks
            },
        )

    async def query_metrics(self, state: PlanState, ready_pods: Collection[str]) -> PollResult:
        rate_checks = [check for check in self.stage.checks if check.is_rate]
        threshold_checks = [check for check in self.stage.checks if not check.is_rate]
        try:
            now = await self.prometheus.read_time()
        except UnavailableError as error:
            empty_window, empty_result = Window(data_error=str(error)), QueryResult(data_error=str(error))
            return PollResult(
                empty_window,
                {check.name: empty_window for check in rate_checks},
                {check.name: empty_result for check in threshold_checks},
            )
        until = round(now - _LAG_SECONDS, 3)
        check_states = {check.name: state.checks[self.stage.get_check_key(check)] for check in rate_checks}
        query_window = partial(self._query_window, ready_pods=ready_pods, until=until)
        requests, windows, results = await asyncio.gather(
            query_window(None, state.requests),
            asyncio.gather(*(query_window(check, check_states[check.name]) for check in rate_checks)),
            asyncio.gather(*(self._query_value(check, now) for check in threshold_checks)),
        )
        return PollResult(
            requests,
            {check.name: window for check, window in zip(rate_checks, windows, strict=True)},
            {check.name: result for check, result in zip(threshold_checks, results, strict=True)},
        )

    @property
    def _max_age(self) -> int:
        return parse_duration(self.stage.plan.stale_after)

    async def _query_window(
        self, check: Check | None, check_state: CheckState, ready_pods: Collection[str], until: float
    ) -> Window:
        """Return the window of a rate check or, if `check` is None, of the request counter."""
        total = self.stage.get_total_counter(check) if check else self.stage.plan.requests
        cursor = max(check_state.cursor or until, until - HISTORY_SECONDS)
        span = max(until - cursor, 0) + self._max_age
        try:
            canary, stable = await asyncio.gather(
                self._query_arm(check, self.canary_matchers, span, until),
                self._query_arm(check, self.stable_matchers, span, until),
            )
            if check is None and self.stage.min_share and stable and not canary:
                canary = await self._query_idle_canary(span, until)
            window = compute_window(canary, stable, ready_pods, check_state, until, self._max_age)
        except UnavailableError as error:
            return Window(data_error=str(error))
        if window.data_error:
            return replace(window, data_error=f"{total.metric}: {window.data_error}")
        if check and self.stage.criteria.compares_incumbent and not stable:
            return replace(window, data_error=f"{total.metric}: the incumbent has no series")
        if check is None or self._has_fresh_subset(canary, until):
            return window
        try:
            return await self._validate_empty_selector(check, window, until)
        except UnavailableError as error:
            return replace(window, data_error=str(error))

    def _has_fresh_subset(self, arm: Arm, until: float) -> bool:
        return any(
            until - series.samples[-1][0] <= self._max_age for pod in arm.values() for series in pod.subset
        )

    async def _validate_empty_selector(self, check: Check, window: Window, until: float) -> Window:
        """Distinguish "no bad event yet" from a misspelt metric, label or value, which would always pass."""
        counter = _get_subset_counter(check)
        any_value = counter.replace(labels=dict.fromkeys(counter.labels, ".+"))
        # A histogram exports all of its buckets from the start.
        if (
            check.good
            or "le" in counter.labels
            or not await self._has_series(any_value, self.canary_matchers, until)
        ):
            labels = f" with {' and '.join(counter.labels)}" if counter.labels else ""
            error = (
                f"{check.name}: no series of {counter.metric}{labels}; check the names, and export it from 0"
            )
            return replace(window, data_error=error)
        for label, pattern in counter.labels.items():
            one_label = counter.replace(labels={label: pattern})
            if any(
                await asyncio.gather(
                    self._has_series(one_label, self.canary_matchers, until),
                    self._has_series(one_label, self.stable_matchers, until),
                )
            ):
                continue
            canary_counts, stable_counts = await asyncio.gather(
                self._count_by_label(any_value, label, self.canary_matchers, until),
                self._count_by_label(any_value, label, self.stable_matchers, until),
            )
            if excess := find_excess_value(canary_counts, stable_counts, check.tolerance):
                error = (
                    f"{check.name}: {label}={pattern[:100]!r} matches no series, but {excess.value[:100]!r} "
                    f"has {excess.canary_share:.1%} of the new model's events and {excess.stable_share:.1%} "
                    "of the incumbent's; correct the pattern, or export its series from 0"
                )
                return replace(window, data_error=error, is_selector_wrong=excess.is_conclusive)
        return window

    async def _count_by_label(
        self, counter: Counter, label: str, pod_matchers: str, at: float
    ) -> dict[str, float]:
        """Return the recent events by the value of `label` or, if there are none, all events."""
        samples = f"{build_selector(counter, pod_matchers)}[{self._max_age}s]"
        latest, earlier = f"last_over_time({samples})", f"last_over_time({samples} offset {HISTORY_SECONDS}s)"
        for expression in (f"{latest} - {earlier} >= 0 or {latest}", latest):
            response = await self.prometheus.query(f"sum by ({label}) ({expression}) > 0 < Inf", at)
            if response.series:
                break
        return {series.labels.get(label, ""): series.samples[0][1] for series in response.series}

    async def _query_arm(self, check: Check | None, pod_matchers: str, span: float, until: float) -> Arm:
        # Total first, so that a scrape between the queries cannot add requests without their errors.
        total_counter = self.stage.get_total_counter(check) if check else self.stage.request_counter
        total = await self._query_samples(total_counter, pod_matchers, span, until)
        if check is None:
            return build_arm(total, (), subset_is_good=False, max_age=self._max_age)
        # No single query returns the raw samples of two selectors. The difference between the counters of two
        # replicas is the traffic between their scrapes, which would be counted as bad events.
        for _ in range(_MAX_REPLICA_TRIES):
            subset = await self._query_samples(_get_subset_counter(check), pod_matchers, span, until)
            arm = build_arm(total, subset, subset_is_good=check.bad is None, max_age=self._max_age)
            is_mixed = any(pod.is_from_two_replicas for pod in arm.values())
            if not is_mixed and (check.bad or all(pod.subset for pod in arm.values())):
                break
        if is_mixed:
            raise UnavailableError(
                f"{check.name}: the samples of its two counters come from different scrapes"
            )
        return arm

    async def _query_idle_canary(self, span: float, until: float) -> Arm:
        """Return a count of 0 for each successful scrape: a Pod has no counter if all requests hang."""
        zero_series = [
            Series(labels, zeros)
            for labels, samples in await self._query_samples(
                Counter(metric="up"), self.canary_matchers, span, until
            )
            if (zeros := [(time, 0.0) for time, is_up in samples if is_up])
        ]
        return build_arm(zero_series, (), subset_is_good=False, max_age=self._max_age)

    async def _query_history(self, check: Check | None, now: float) -> Arm:
        """Return the incumbent's recent samples. Without them, a test assumes bursts and enough traffic."""
        try:
            return await self._query_arm(check, self.stable_matchers, HISTORY_SECONDS, now)
        except UnavailableError:
            return {}

    async def _query_value(self, check: Check, now: float) -> QueryResult:
        matchers = dict.fromkeys(("canary", "shadow"), self.canary_matchers) | {
            "stable": self.stable_matchers
        }
        promql = re.sub(r"\$(canary|shadow|stable)\b", lambda match: matchers[match[1]], check.query or "")
        try:
            result_type, series = await self.prometheus.query(promql, now)
            if result_type == "matrix":
                return QueryResult(data_error=f"{check.name}: the query returns a range, not one number")
            if len(series) != 1:
                return QueryResult(
                    data_error=f"{check.name}: the query returns {len(series)} series, not one"
                )
            value = series[0].samples[0][1]
            if not isfinite(value):
                return QueryResult(data_error=f"{check.name}: the query returns {value}")
            staleness_query = build_staleness_query(promql, now, self._max_age)
            if staleness_query and (await self.prometheus.query(staleness_query, now)).series:
                return QueryResult(data_error=f"{check.name}: the query's sample is stale")
        except UnavailableError as error:
            return QueryResult(data_error=f"{check.name}: {error}")
        return QueryResult(value)

    async def _query_samples(
        self, counter: Counter, pod_matchers: str, span: float, until: float
    ) -> list[Series]:
        return (
            await self.prometheus.query(f"{build_selector(counter, pod_matchers)}[{ceil(span)}s]", until)
        ).series

    async def _has_series(self, counter: Counter, pod_matchers: str, at: float) -> bool:
        promql = f"count(last_over_time({build_selector(counter, pod_matchers)}[{self._max_age}s]))"
        return bool((await self.prometheus.query(promql, at)).series)


def _get_subset_counter(check: Check) -> Counter:
    counter = check.bad or check.good
    assert counter is not None
    return counter


def _estimate_bursts(arm: Arm, stage: Stage) -> BurstEstimator:
    windows = iterate_past_windows(arm, parse_duration(stage.plan.interval))
    return reduce(BurstEstimator.add_window, windows, BurstEstimator())


def _compute_peak_rates(arm: Arm) -> EventCounts | None:
    """Return the rates of the whole history, scaled up to the last minute's load if that is higher."""
    rates, recent = compute_event_rates(arm, HISTORY_SECONDS), compute_event_rates(arm, _RECENT_SECONDS)
    if rates and recent and recent.total > rates.total:
        return EventCounts(rates.bad * recent.total / rates.total, recent.total)
    return rates
