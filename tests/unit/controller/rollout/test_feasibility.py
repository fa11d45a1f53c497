from dataclasses import replace
from statistics import median

import pytest

from benchmarks.canary_scrapes import ScrapeScenario, simulate_plan
from releasegate.controller.rollout.feasibility import (
    IncumbentTraffic,
    estimate_stage_seconds,
    find_feasibility_error,
)
from releasegate.stats.sequential import EventCounts

LOW_TRAFFIC = ScrapeScenario(requests_per_second=1, base_rate=0)


def build_traffic(scenario):
    rate = scenario.requests_per_second
    event_rates = {"canary/errors": EventCounts(rate * scenario.base_rate, rate)}
    return IncumbentTraffic(2, {"canary": rate}, event_rates, {})


def find_error(scenario, elapsed_seconds=0):
    return find_feasibility_error(scenario.build_stages(), build_traffic(scenario), elapsed_seconds)


def test_a_plan_that_would_time_out_is_refused_with_settings_that_work():
    assert simulate_plan(LOW_TRAFFIC, 0)[0].reason == "timed_out"
    assert find_error(LOW_TRAFFIC) == (
        "no traffic is moved, because at 1 requests/s the canary step 1/4 needs about 83m and times out "
        "after 35m; set rollback.timeout to 165m, or raise each tolerance to 0.05"
    )
    suggested = replace(LOW_TRAFFIC, tolerance=0.05)
    assert find_error(suggested) is None
    assert simulate_plan(suggested, 0)[0].reason == "met"


def test_removing_the_low_steps_is_suggested_where_it_suffices():
    assert find_error(replace(LOW_TRAFFIC, requests_per_second=2)).endswith(
        "remove the steps below weight 50"
    )


@pytest.mark.parametrize("base_rate", [0, 0.005])
def test_the_estimate_is_near_the_simulated_median(base_rate):
    scenario = ScrapeScenario(20, (10, 100), base_rate=base_rate, min_duration="0s")
    steps = [simulate_plan(scenario, seed)[0].steps[0] for seed in range(15)]
    estimate = estimate_stage_seconds(scenario.build_stages()[0], build_traffic(scenario))
    assert estimate == pytest.approx(median(step.ended_at - step.started_at for step in steps), rel=0.35)


def test_the_time_that_the_step_has_waited_is_not_available():
    assert find_error(ScrapeScenario()) is None
    assert "needs about" in find_error(ScrapeScenario(), elapsed_seconds=2090)


def test_a_fix_for_a_failing_incumbent_is_tried():
    assert find_error(ScrapeScenario(base_rate=0.3)) is None


def test_no_traffic_is_refused_and_unknown_traffic_is_not():
    assert "served no request" in find_error(ScrapeScenario(0))
    assert find_feasibility_error(LOW_TRAFFIC.build_stages(), IncumbentTraffic(2, {}, {}, {}), 0) is None
