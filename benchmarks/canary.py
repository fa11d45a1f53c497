"""Compares the plan's sequential test with the usual fixed rule, by seeded simulation.

The scenario has 100 requests per second, steps of 10, 25, 50 and 100%, a base error rate of 0.5%, and a
poll every 5 s of data that is 5 s old. The fixed rule checks once per minute, advances if the canary had
99% success, and rolls back at its fifth failed check (or, in its one-check variant, at its first).
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import fmean, median

import numpy as np

from benchmarks.canary_scrapes import FAULTY_SCENARIOS, HEALTHY_SCENARIOS, ScrapeScenario, simulate_plan
from releasegate.api.gate import Outcome
from releasegate.api.plans import Canary
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.check_evaluation import Window
from releasegate.controller.rollout.prometheus import HISTORY_SECONDS
from releasegate.controller.rollout.stages import build_stages
from releasegate.stats.sequential import BurstEstimator, EventCounts

REQUESTS_PER_SECOND = 100
POLL_SECONDS = 5
BASE_RATE = 0.005
WEIGHTS = (10, 25, 50, 100)
PLAN = {
    "split": "HTTPRoute",
    "checks": [{"name": "errors", "bad": {"metric": "errors_total"}, "ceiling": 0.03}],
    "steps": [{"weight": weight, "minObservations": 100, "checks": ["errors"]} for weight in WEIGHTS],
    "rollback": {},
}
STAGES = build_stages(None, Canary.parse(PLAN))


@dataclass(frozen=True)
class Scenario:
    canary_rate: float | None = None
    """None for a canary that is equal to the incumbent."""
    burst_sizes: tuple[int, ...] = (1,)
    drift: bool = False
    history: bool = True
    """Whether Prometheus has the incumbent's recent samples."""


@dataclass(frozen=True)
class SimulationResult:
    released: bool
    failed_requests: float
    seconds: float


class SimulatedTraffic:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self.random = np.random.default_rng(seed)
        self.phase = self.random.uniform(0, 2 * math.pi)

    def serve_requests(self, start: float, seconds: int, weight: float) -> tuple[EventCounts, EventCounts]:
        """Return the counts of the canary and of the incumbent."""
        base = BASE_RATE
        if self.scenario.drift:  # between 0.125% and 2%, and back, every four minutes
            base *= 4 ** math.sin(self.phase + 2 * math.pi * start / 240)
        requests = self.random.poisson(REQUESTS_PER_SECOND * seconds)
        to_canary = self.random.binomial(requests, weight / 100)
        return self._draw_counts(to_canary, self.scenario.canary_rate or base), self._draw_counts(
            requests - to_canary, base
        )

    def _draw_counts(self, requests: int, rate: float) -> EventCounts:
        sizes = self.scenario.burst_sizes
        bad = sum(size * self.random.binomial(requests, rate / sum(sizes)) for size in sizes)
        return EventCounts(min(bad, requests), requests)


def run_sequential_rule(traffic: SimulatedTraffic) -> SimulationResult:
    bursts = BurstEstimator()
    for start in range(-HISTORY_SECONDS if traffic.scenario.history else 0, 0, POLL_SECONDS):
        bursts = bursts.add_window(traffic.serve_requests(start, POLL_SECONDS, 0)[1])
    now, failed_requests, window = 0.0, 0.0, Window()
    state = state_machine.start_plan("simulated", "simulated", STAGES, now)
    while state.outcome is None:
        stage = STAGES[state.step]
        traffic_state = state_machine.TrafficState(stage.weight)
        if state.steps[state.step].state == "Starting":
            state = state_machine.start_measuring(
                state, stage, state_machine.InitialPoll(now, {"errors": bursts}), traffic_state, now
            )
            window = Window()
        visible_window, window = window, Window(now, *traffic.serve_requests(now, POLL_SECONDS, stage.weight))
        now += POLL_SECONDS
        failed_requests += window.canary.bad
        state = state_machine.evaluate_poll(
            state,
            STAGES,
            state_machine.PollResult(visible_window, {"errors": visible_window}),
            traffic_state,
            now,
        )
    return SimulationResult(state.outcome == Outcome.PASSED, failed_requests, now)


def run_fixed_rule(traffic: SimulatedTraffic, failure_limit: int) -> SimulationResult:
    now, failed_requests, step = 0.0, 0.0, 0
    while failure_limit and WEIGHTS[step] < 100:
        canary, _ = traffic.serve_requests(now, 60, WEIGHTS[step])
        now += 60
        failed_requests += canary.bad
        if canary.bad > 0.01 * canary.total:
            failure_limit -= 1
        else:
            step += 1
    return SimulationResult(bool(failure_limit), failed_requests, now)


RULES: tuple[Callable[[SimulatedTraffic], SimulationResult], ...] = (
    run_sequential_rule,
    partial(run_fixed_rule, failure_limit=5),
    partial(run_fixed_rule, failure_limit=1),
)


def simulate_runs(
    rule: Callable[[SimulatedTraffic], SimulationResult], scenario: Scenario, run_count: int
) -> list[SimulationResult]:
    return [rule(SimulatedTraffic(scenario, seed)) for seed in range(run_count)]


def compute_rollback_rate(runs: list[SimulationResult]) -> float:
    return fmean(not run.released for run in runs)


def simulate_scraped_runs(scenario: ScrapeScenario, run_count: int) -> list[SimulationResult]:
    runs = (simulate_plan(scenario, seed) for seed in range(run_count))
    return [SimulationResult(state.outcome == Outcome.PASSED, *costs) for state, *costs in runs]


def _format_target_status(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def report_worse_canaries(run_count: int) -> None:
    print(f"Failed requests that a worse canary serves (mean of {run_count} runs)")
    print(f"{'errors':>7} {'seq.':>6} {'fixed':>6}  ratio  1-check  ratio {'passed':>7}  target")
    for rate, target in ((0.02, 2), (0.05, 10), (0.2, None)):
        results = [simulate_runs(rule, Scenario(rate), run_count) for rule in RULES]
        sequential, five_check, one_check = (
            fmean(run.failed_requests for run in rule_runs) for rule_runs in results
        )
        target_text = (
            f"{target}x fixed: {_format_target_status(five_check / sequential >= target)}" if target else ""
        )
        if rate == 0.05:
            target_text += f"; at most 15: {_format_target_status(sequential <= 15)}"
        columns = (
            f"{sequential:6.1f} {five_check:6.1f} {five_check / sequential:5.1f}x"
            f" {one_check:8.1f} {one_check / sequential:5.1f}x"
        )
        print(f"{rate:7.0%} {columns} {1 - compute_rollback_rate(results[0]):7.2%}  {target_text}")


def report_equal_canaries(run_count: int) -> None:
    print(f"\nRollback rate of an equal canary, timeouts included ({run_count} runs)")
    print(f"{'errors':<30} {'seq.':>6} {'fixed':>7} {'1-check':>8} {'median':>7}  target")
    for name, scenario in (
        ("steady", Scenario()),
        ("drifting", Scenario(drift=True)),
        ("bursts of 2", Scenario(burst_sizes=(2,))),
        ("bursts of 3", Scenario(burst_sizes=(3,))),
        ("bursts of 5", Scenario(burst_sizes=(5,))),
        ("bursts of 1 to 5, drifting", Scenario(burst_sizes=(1, 2, 3, 4, 5), drift=True)),
        ("bursts of 5, no history", Scenario(burst_sizes=(5,), history=False)),
    ):
        results = [simulate_runs(rule, scenario, run_count) for rule in RULES]
        sequential, five_check, one_check = map(compute_rollback_rate, results)
        median_seconds = median(run.seconds for run in results[0])
        target_text = f"1%: {_format_target_status(sequential <= 0.01)}"
        columns = f"{sequential:6.2%} {five_check:7.2%} {one_check:8.2%} {median_seconds:6.0f}s"
        print(f"{name:<30} {columns}  {target_text}")


def report_borderline_canaries(run_count: int) -> None:
    print(f"\nRelease rate of a canary that is worse by the whole tolerance, 1.5% errors ({run_count} runs)")
    print(f"{'errors':<30} {'seq.':>6} {'fixed':>7} {'1-check':>8}")
    for name, sizes in (("steady", (1,)), ("bursts of 5", (5,))):
        sequential, five_check, one_check = (
            1 - compute_rollback_rate(simulate_runs(rule, Scenario(0.015, sizes), run_count))
            for rule in RULES
        )
        print(f"{name:<30} {sequential:6.2%} {five_check:7.2%} {one_check:8.2%}")


def report_scraped_canaries(run_count: int) -> None:
    print(f"\nEqual canaries, from raw samples that are scraped every 15 s ({run_count} runs)")
    print(f"{'scenario':<30} {'rolled back':>11} {'median':>7}  target")
    for name, scenario in HEALTHY_SCENARIOS.items():
        runs = simulate_scraped_runs(scenario, run_count)
        rate, seconds = compute_rollback_rate(runs), median(run.seconds for run in runs)
        print(f"{name:<30} {rate:11.2%} {seconds:6.0f}s  1%: {_format_target_status(rate <= 0.01)}")
    print(f"\nFaulty canaries, likewise\n{'scenario':<30} {'rolled back':>11} {'median':>7}  failed requests")
    for name, scenario in FAULTY_SCENARIOS.items():
        runs = simulate_scraped_runs(scenario, run_count)
        seconds, failed_requests = (
            median(run.seconds for run in runs),
            fmean(run.failed_requests for run in runs),
        )
        print(f"{name:<30} {compute_rollback_rate(runs):11.2%} {seconds:6.0f}s  {failed_requests:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="ten times the runs")
    scale = 10 if parser.parse_args().full else 1
    report_worse_canaries(1000 * scale)
    report_equal_canaries(400 * scale)
    report_borderline_canaries(200 * scale)
    report_scraped_canaries(200 * scale)
