"""Simulates a canary from its requests to the raw samples that Prometheus returns.

The samples go through the operator's own windows, so latency, scrape offsets, replicas and remote write
affect the result as they do in a cluster. Each arm has one Pod, which is scraped every 15 s.
"""

from dataclasses import dataclass

import numpy as np

from releasegate.api.plan_state import CheckState, PlanState
from releasegate.api.plans import Canary
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.check_evaluation import Window
from releasegate.controller.rollout.counter_deltas import Arm, build_arm, compute_window
from releasegate.controller.rollout.prometheus import HISTORY_SECONDS, Series
from releasegate.controller.rollout.stages import Stage, build_stages
from releasegate.stats.sequential import BurstEstimator, EventCounts

_POLL_SECONDS = 5
_SCRAPE_SECONDS = 15
_MAX_AGE_SECONDS = 120
_MAX_LATENCY_SECONDS = 300
_MAX_SECONDS = 10_000
_CANARY, _STABLE = range(2)
_PODS = ("canary", "stable")


@dataclass(frozen=True)
class ScrapeScenario:
    requests_per_second: float = 100
    weights: tuple[int, ...] = (10, 25, 50, 100)
    tolerance: float = 0.01
    ceiling: float = 0.03
    base_rate: float = 0.005
    canary_rate: float | None = None
    """None for a canary that is equal to the incumbent."""
    failure_delay: int = 0
    """The seconds after which a bad request of the canary is counted."""
    hung_fraction: float = 0
    """The fraction of the canary's requests that are never counted."""
    median_latency: float = 0
    """The median of a log-normal latency in seconds, whose 90th percentile is 2.8 times as long."""
    has_load_steps: bool = False
    """Whether the load changes between a tenth and all of `requests_per_second` every 100 s."""
    replica_count: int = 1
    is_deduplicated: bool = True
    """If true, a random replica responds to each query. If false, a response has every replica's series."""
    max_write_delay: int = 0
    """Each series of a scrape is stored after its own delay, from half of this to all of it."""
    min_duration: str | None = None
    share_tolerance: float = 0.1

    def build_stages(self) -> list[Stage]:
        check = {"name": "errors", "good": {"metric": "good_total"}}
        plan = {
            "split": "HTTPRoute",
            "minDuration": self.min_duration,
            "share": {"tolerance": self.share_tolerance},
            "checks": [check | {"tolerance": self.tolerance, "ceiling": self.ceiling}],
            "steps": [
                {"weight": weight, "minObservations": 100, "checks": ["errors"]} for weight in self.weights
            ],
            "rollback": {},
        }
        return build_stages(None, Canary.parse(plan))


class _SimulatedCluster:
    def __init__(self, scenario: ScrapeScenario, seed: int) -> None:
        self._scenario, self._random = scenario, np.random.default_rng(seed)
        self._completions = np.zeros((2, 2, _MAX_SECONDS), int)
        """By arm, counter (total, good) and second."""
        self._offsets = self._random.integers(_SCRAPE_SECONDS, size=2)
        self._load_offset = self._random.integers(200)
        self._write_delays = scenario.max_write_delay * self._random.uniform(0.5, 1, (2, 2, _MAX_SECONDS))
        self.now = 0
        self.failed_requests = 0

    def serve_requests(self, seconds: int, weight: float) -> None:
        scenario, random = self._scenario, self._random
        times = np.arange(self.now, self.now + seconds)
        is_low_load = scenario.has_load_steps * ((times + self._load_offset) // 100 % 2)
        arrivals = np.repeat(times, random.poisson(scenario.requests_per_second * (1 - 0.9 * is_low_load)))
        count = len(arrivals)
        is_canary = random.random(count) < weight / 100
        is_hung = is_canary & (random.random(count) < scenario.hung_fraction)
        bad_rates = np.where(is_canary, scenario.canary_rate or scenario.base_rate, scenario.base_rate)
        is_bad = random.random(count) < bad_rates
        latency = np.minimum(scenario.median_latency * random.lognormal(0, 0.8, count), _MAX_LATENCY_SECONDS)
        ends = arrivals + latency.astype(int) + scenario.failure_delay * (is_canary & is_bad)
        arms = np.where(is_canary, _CANARY, _STABLE)
        for counter, is_counted in enumerate((~is_hung, ~is_hung & ~is_bad)):
            np.add.at(self._completions, (arms[is_counted], counter, ends[is_counted]), 1)
        self.failed_requests += int((is_canary & (is_bad | is_hung)).sum())
        self.now += seconds

    def query_window(self, state: CheckState, *, has_subset: bool) -> Window:
        assert state.cursor is not None
        start = int(max(state.cursor, self.now - HISTORY_SECONDS)) - _MAX_AGE_SECONDS
        canary, stable = (self._query_arm(arm, start, has_subset) for arm in (_CANARY, _STABLE))
        return compute_window(canary, stable, [_PODS[_CANARY]], state, self.now, _MAX_AGE_SECONDS)

    def estimate_bursts(self) -> BurstEstimator:
        windows = self._completions[_STABLE, :, : self.now].reshape(2, -1, _SCRAPE_SECONDS).sum(axis=2)
        bursts = BurstEstimator()
        for total, good in windows.T.tolist():
            bursts = bursts.add_window(EventCounts(total - good, total))
        return bursts

    def _query_arm(self, arm: int, start: int, has_subset: bool) -> Arm:
        count = self._scenario.replica_count
        replicas = [int(self._random.integers(count))] if self._scenario.is_deduplicated else range(count)
        total, good = (
            [self._read_series(arm, counter, replica, start) for replica in replicas] if is_read else []
            for counter, is_read in enumerate((True, has_subset))
        )
        return build_arm(total, good, subset_is_good=has_subset, max_age=_MAX_AGE_SECONDS)

    def _read_series(self, arm: int, counter: int, replica: int, start: int) -> Series:
        offset = self._offsets[arm] + replica * (4 + 5 * arm)
        times = np.arange(start + (offset - start) % _SCRAPE_SECONDS, self.now, _SCRAPE_SECONDS)
        times = times[np.maximum.accumulate(times + self._write_delays[arm, counter, times]) <= self.now]
        values = self._completions[arm, counter, : self.now].cumsum()[times]
        labels = {"pod": _PODS[arm], "prometheus_replica": str(replica)}
        return Series(labels, list(zip(times.tolist(), values.tolist(), strict=True)))


def simulate_plan(scenario: ScrapeScenario, seed: int) -> tuple[PlanState, int, int]:
    """Return the final state, the canary's bad and hung requests, and the seconds under traffic."""
    cluster, stages = _SimulatedCluster(scenario, seed), scenario.build_stages()
    cluster.serve_requests(HISTORY_SECONDS, 0)
    bursts = {"errors": cluster.estimate_bursts()}
    state = state_machine.start_plan("simulated", "simulated", stages, cluster.now)
    while state.outcome is None:
        stage = stages[state.step]
        traffic = state_machine.TrafficState(stage.weight)
        if state.steps[state.step].state == "Starting":
            initial_poll = state_machine.InitialPoll(cluster.now, bursts)
            state = state_machine.start_measuring(state, stage, initial_poll, traffic, cluster.now)
        cluster.serve_requests(_POLL_SECONDS, stage.weight)
        poll = state_machine.PollResult(
            cluster.query_window(state.requests, has_subset=False),
            {"errors": cluster.query_window(state.checks["canary/errors"], has_subset=True)},
        )
        state = state_machine.evaluate_poll(state, stages, poll, traffic, cluster.now)
    return state, cluster.failed_requests, cluster.now - HISTORY_SECONDS


HEALTHY_SCENARIOS = {
    "one Prometheus": ScrapeScenario(),
    "two replicas, one address": ScrapeScenario(replica_count=2),
    "two replicas, undeduplicated": ScrapeScenario(replica_count=2, is_deduplicated=False),
    "remote write, 20 to 40 s": ScrapeScenario(max_write_delay=40),
    "median latency of 20 s": ScrapeScenario(median_latency=20),
    "that latency, remote write": ScrapeScenario(
        requests_per_second=1000, median_latency=20, max_write_delay=40
    ),
    "tenfold load steps": ScrapeScenario(requests_per_second=1000, has_load_steps=True),
    "1 request/s, tolerance 0.05": ScrapeScenario(1, (50, 100), tolerance=0.05, ceiling=0.05),
}
FAULTY_SCENARIOS = {
    "5% errors": ScrapeScenario(canary_rate=0.05),
    "5% errors, two replicas": ScrapeScenario(canary_rate=0.05, replica_count=2),
    "5% errors, remote write": ScrapeScenario(canary_rate=0.05, max_write_delay=40),
    "20% fail after 120 s": ScrapeScenario(canary_rate=0.2, failure_delay=120),
    "30% hang uncounted": ScrapeScenario(hung_fraction=0.3),
    "all responses empty": ScrapeScenario(base_rate=0, canary_rate=1),
}
