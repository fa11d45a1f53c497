from dataclasses import replace
from functools import reduce
from math import exp, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from benchmarks import canary as simulation
from benchmarks.canary import (
    Scenario,
    compute_rollback_rate,
    run_fixed_rule,
    run_sequential_rule,
    simulate_runs,
)
from benchmarks.canary_scrapes import FAULTY_SCENARIOS, HEALTHY_SCENARIOS, simulate_plan
from releasegate.stats.sequential import (
    BETTER_ALTERNATIVES,
    WORSE_ALTERNATIVES,
    BurstEstimator,
    EventCounts,
    compute_gains_against_ceiling,
    compute_gains_against_stable,
    compute_log_evidence,
    compute_share_gains,
)

rates = st.floats(0.001, 0.6)
sizes = st.integers(1, 12)


@given(rates, st.floats(0, 0.3), sizes, sizes, st.sampled_from([WORSE_ALTERNATIVES, BETTER_ALTERNATIVES]))
def test_expected_gain_is_at_most_one_at_the_margin(rate, margin, canary_total, stable_total, alternatives):
    mean = sum(
        binom.pmf(np.arange(canary_total + 1), canary_total, rate + margin)
        @ np.exp(
            [
                compute_gains_against_stable(
                    alternatives,
                    margin,
                    EventCounts(bad, canary_total),
                    EventCounts(stable_bad, stable_total),
                )
                for bad in range(canary_total + 1)
            ]
        )
        * probability
        for stable_bad, probability in enumerate(binom.pmf(np.arange(stable_total + 1), stable_total, rate))
    )
    assert max(mean) <= 1 + 1e-9


@given(rates, sizes, st.sampled_from([WORSE_ALTERNATIVES, BETTER_ALTERNATIVES]))
def test_expected_gain_is_one_at_the_ceiling(ceiling, total, alternatives):
    gains = [
        compute_gains_against_ceiling(alternatives, ceiling, EventCounts(bad, total))
        for bad in range(total + 1)
    ]
    assert binom.pmf(np.arange(total + 1), total, ceiling) @ np.exp(gains) == pytest.approx(
        [1] * len(alternatives)
    )


@given(st.floats(0.009, 0.9), st.integers(1, 400))
def test_expected_share_gain_is_at_most_one_despite_its_caps(share, total):
    gains = [compute_share_gains(share, count, total - count) for count in range(total + 1)]
    assert max(binom.pmf(np.arange(total + 1), total, share) @ np.exp(gains)) <= 1 + 1e-9


@pytest.mark.parametrize("alternatives", [WORSE_ALTERNATIVES, BETTER_ALTERNATIVES])
def test_the_evidence_starts_at_one_and_does_not_overflow(alternatives):
    assert exp(compute_log_evidence(alternatives, [0] * len(alternatives), 1)) == pytest.approx(1)
    assert compute_log_evidence(alternatives, [1e9, *[-1e9] * (len(alternatives) - 1)], 2) == pytest.approx(
        5e8 + log(alternatives[0][1])
    )


def test_a_window_with_one_arm_adds_no_evidence():
    assert not any(
        compute_gains_against_stable(WORSE_ALTERNATIVES, 0.01, EventCounts(50, 100), EventCounts(0, 0))
    )


def estimate_bursts(bad):
    return reduce(BurstEstimator.add_window, (EventCounts(count, 500) for count in bad), BurstEstimator())


@pytest.mark.parametrize("size", [1, 3, 5])
def test_the_size_of_bursts_is_recovered_under_a_drifting_rate(size):
    drift = 4 ** np.sin(np.arange(5000) / 20)
    estimator = estimate_bursts(size * np.random.default_rng(size).poisson(2.5 * drift / size))
    assert estimator.estimate_size_with_prior() == pytest.approx(size, rel=0.15)


def test_one_past_outage_has_a_bounded_effect_on_the_burst_estimate():
    bad = np.random.default_rng(0).poisson(2.5, 120)
    bad[60] = 500
    assert estimate_bursts(bad).estimate_size_with_prior() < 2.5


def test_bursts_are_assumed_until_there_is_a_history():
    assert (BurstEstimator().estimate_size(), BurstEstimator().estimate_size_with_prior()) == (1, 5)


@pytest.mark.parametrize(("rate", "factor"), [(0.05, 10), (0.02, 2)])
def test_a_worse_canary_fails_far_fewer_requests_than_under_the_fixed_rule(rate, factor):
    runs = simulate_runs(run_sequential_rule, Scenario(rate), 150)
    fixed = simulate_runs(lambda traffic: run_fixed_rule(traffic, 5), Scenario(rate), 150)
    assert compute_rollback_rate(runs) == 1
    assert factor * sum(run.failed_requests for run in runs) <= sum(run.failed_requests for run in fixed)


@pytest.mark.parametrize("scenario", [Scenario(drift=True), Scenario(burst_sizes=(5,))])
def test_an_equal_canary_is_released_despite_drift_and_bursts(scenario):
    assert compute_rollback_rate(simulate_runs(run_sequential_rule, scenario, 50)) <= 0.02


@pytest.mark.parametrize("name", HEALTHY_SCENARIOS)
def test_an_equal_canary_is_released_from_raw_samples(name):
    assert [simulate_plan(HEALTHY_SCENARIOS[name], seed)[0].reason for seed in range(3)] == ["met"] * 3


@pytest.mark.parametrize(
    ("name", "changes", "reason"),
    [
        ("20% fail after 120 s", {"min_duration": "0s"}, "check_failed"),
        ("30% hang uncounted", {"share_tolerance": 1}, "share_too_low"),
    ],
)
def test_a_slow_fault_is_caught_only_with_the_default_settings(name, changes, reason):
    scenario = replace(FAULTY_SCENARIOS[name], requests_per_second=1000)
    assert simulate_plan(scenario, 0)[0].reason == reason
    assert simulate_plan(replace(scenario, **changes), 0)[0].reason == "met"


def test_five_percent_errors_cost_at_most_fifteen_failed_requests():
    assert (
        np.mean([run.failed_requests for run in simulate_runs(run_sequential_rule, Scenario(0.05), 200)])
        <= 15
    )


def test_a_canary_that_is_worse_by_the_whole_tolerance_is_seldom_released():
    assert (
        compute_rollback_rate(simulate_runs(run_sequential_rule, Scenario(simulation.BASE_RATE + 0.01), 100))
        >= 0.95
    )
