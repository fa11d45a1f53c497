import pytest

from releasegate.api.gate import Outcome
from releasegate.api.plan_state import PlanState
from releasegate.api.plans import Canary, Shadow
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.check_evaluation import QueryResult, Window
from releasegate.controller.rollout.stages import build_stages, find_share_check_error
from releasegate.controller.rollout.state_machine import InitialPoll, PollResult, TrafficState
from releasegate.digests import encode_canonical
from releasegate.stats.sequential import EventCounts

ERRORS = {"name": "errors", "bad": {"metric": "errors_total"}, "ceiling": 0.02}
HEALTHY, FAILING = EventCounts(0, 20_000), EventCounts(2000, 20_000)


def build_plan(weights=(10, 100), step=None, shadow=None, **canary):
    steps = [
        {"weight": weight, "minObservations": 100, "checks": ["errors"], **(step or {})} for weight in weights
    ]
    plan = {
        "split": "HTTPRoute",
        "minDuration": "0s",
        "checks": [ERRORS],
        "steps": steps,
        "rollback": {"timeout": "100s"},
        **canary,
    }
    return build_stages(shadow, Canary.parse(plan))


class PlanDriver:
    def __init__(self, plan):
        self.plan, self.state = plan, state_machine.start_plan("request", "trial", plan, 0)

    def poll(self, canary=HEALTHY, stable=HEALTHY, now=1, reached=None, pending=None, depth=None):
        stage = self.plan[self.state.step]
        if self.state.steps[self.state.step].state == "Starting":
            self.state = state_machine.start_measuring(
                self.state, stage, InitialPoll(0), TrafficState(stage.weight, pending), now
            )
        window = Window(now, canary, stable)
        poll_result = PollResult(
            window, {"errors": window}, {"errors": QueryResult(depth, "no series" if depth is None else None)}
        )
        state = state_machine.evaluate_poll(
            self.state, self.plan, poll_result, TrafficState(reached or stage.weight, pending), now
        )
        self.state = PlanState.model_validate_json(encode_canonical(state.to_json()))  # as after a restart
        assert self.state == state
        return [step.state for step in state.steps]


def test_the_shadow_comes_first_and_only_the_last_step_ends_the_plan():
    driver = PlanDriver(
        build_plan(
            shadow=Shadow.parse(
                {"mirrorFraction": 0.1, "retention": "1h", "compareMetric": ERRORS, "minDuration": "0s"}
            )
        )
    )
    assert driver.poll() == ["Passed", "Starting", "Pending"]
    assert driver.state.serving_since is None
    assert (driver.poll(), driver.state.outcome) == (["Passed", "Passed", "Starting"], None)
    assert (driver.poll(stable=EventCounts()), driver.state.outcome) == (["Passed"] * 3, Outcome.PASSED)


def test_evidence_from_one_step_does_not_pass_the_next():
    driver = PlanDriver(build_plan((10, 50, 100)))
    driver.poll()
    assert driver.poll(EventCounts(0, 100), EventCounts(0, 100)) == ["Passed", "Measuring", "Pending"]


@pytest.mark.parametrize("options", [{"step": {"minDuration": "1h"}}, {"step": {"minObservations": 10**9}}])
def test_a_failing_check_rolls_back_while_the_step_waits(options):
    driver = PlanDriver(build_plan(**options))
    assert driver.poll()[0] == "Measuring"
    assert driver.poll(FAILING)[0] == "Failed"
    assert driver.state.message.startswith("canary step 1/2 at 10% rolled back: errors 5.00% (2000 of 40000")


@pytest.mark.parametrize("options", [{"pending": "1 of 3 Pods are ready"}, {"reached": 20}])
def test_incomplete_routing_can_fail_a_step_but_not_pass_it(options):
    driver = PlanDriver(build_plan())
    assert driver.poll(**options)[0] == "Measuring"
    assert driver.state.steps[0].observations == 0
    assert PlanDriver(build_plan()).poll(FAILING, **options)[0] == "Failed"


def test_min_duration_starts_when_routing_is_complete():
    driver = PlanDriver(build_plan(step={"minDuration": "30s"}))
    driver.poll(now=1, pending="waiting for Pods")
    assert [driver.poll(now=now)[0] for now in (20, 49, 50)] == ["Measuring", "Measuring", "Passed"]


@pytest.mark.parametrize(
    ("step", "canary", "expected"),
    [
        ({}, {"minDuration": None}, [300, 0, 0]),
        ({"minDuration": "1m"}, {"minDuration": None}, [180, 60, 60]),
        ({"minDuration": "2m"}, {"minDuration": None}, [120, 120, 120]),
        ({}, {"minDuration": "20s"}, [20, 0, 0]),
    ],
)
def test_the_first_step_takes_the_remainder_of_the_plans_min_duration(step, canary, expected):
    stages = build_plan((10, 50, 100), step, **canary)
    assert [stage.min_duration for stage in stages] == expected
    assert [stage.timeout for stage in stages] == [seconds + 100 for seconds in expected]


@pytest.mark.parametrize(
    ("canary", "expected_reason"),
    [({}, "share_too_low"), ({"share": {"tolerance": 0.4}}, None), ({"split": "Replicas"}, None)],
)
def test_a_routed_canary_fails_if_it_completes_too_few_requests(canary, expected_reason):
    driver = PlanDriver(build_plan(minDuration="5m", **canary))
    for now in range(5, 100, 5):
        if driver.state.outcome is None:
            driver.poll(EventCounts(0, 350), EventCounts(0, 4500), now)
    assert driver.state.reason == expected_reason
    assert expected_reason is None or "(7.2%), so requests hang" in driver.state.message


def test_a_low_share_prevents_a_pass_before_it_proves_a_failure():
    driver = PlanDriver(build_plan(share={"delay": "0s"}))
    assert driver.poll(EventCounts(0, 7000), EventCounts(0, 90_000))[0] == "Measuring"
    assert driver.poll(EventCounts(0, 10_000), EventCounts(0, 90_000))[0] == "Passed"


@pytest.mark.parametrize(("later_count", "expected_state"), [(25, "Failed"), (50, "Passed")])
def test_a_low_share_within_the_delay_prevents_a_pass_but_is_not_a_failure(later_count, expected_state):
    driver = PlanDriver(build_plan(checks=[ERRORS | {"tolerance": 0.1}], rollback={}))
    for now in range(5, 70, 5):
        assert driver.poll(EventCounts(0, 25), EventCounts(0, 450), now)[0] == "Measuring"
    assert "its share of requests is low" in driver.state.message
    # The first window after the delay is too small to be evidence on its own.
    assert driver.poll(EventCounts(0, 1), EventCounts(0, 9), 70)[0] == "Measuring"
    for now in range(75, 150, 5):
        if driver.state.steps[0].state == "Measuring":
            driver.poll(EventCounts(0, later_count), EventCounts(0, 450), now)
    assert driver.state.steps[0].state == expected_state


@pytest.mark.parametrize(
    ("weights", "canary", "is_refused"),
    [
        ((100,), {}, True),
        ((10, 100), {}, False),
        ((100,), {"share": {"tolerance": 1}}, False),
        ((100,), {"split": "Replicas"}, False),
    ],
)
def test_the_share_check_requires_a_step_below_100(weights, canary, is_refused):
    assert bool(find_share_check_error(build_plan(weights, **canary))) == is_refused


def test_a_step_that_times_out_is_inconclusive():
    driver = PlanDriver(build_plan())
    assert [driver.poll(EventCounts(), now=now)[0] for now in (99, 100)] == ["Measuring", "Inconclusive"]
    assert (driver.state.outcome, driver.state.reason) == (Outcome.INCONCLUSIVE, "timed_out")


def test_a_shadow_times_out_at_its_retention():
    driver = PlanDriver(
        build_stages(Shadow.parse({"mirrorFraction": 0.1, "retention": "1m", "compareMetric": ERRORS}), None)
    )
    assert [driver.poll(EventCounts(), now=now) for now in (59, 60)] == [["Measuring"], ["Inconclusive"]]


def test_an_outage_of_both_arms_fails_only_the_ceiling_check():
    assert PlanDriver(build_plan()).poll(FAILING, FAILING)[0] != "Failed"
    assert PlanDriver(build_plan((100,))).poll(FAILING, EventCounts()) == ["Failed"]


def test_split_by_replicas_the_last_step_still_compares_with_the_incumbent():
    under_the_ceiling = EventCounts(300, 20_000)
    assert PlanDriver(build_plan((100,))).poll(under_the_ceiling) == ["Passed"]
    assert PlanDriver(build_plan((100,), split="Replicas")).poll(under_the_ceiling) == ["Failed"]


def test_a_counter_with_a_high_base_rate_can_pass():
    assert (
        PlanDriver(build_plan((50, 100))).poll(EventCounts(30_000, 10**5), EventCounts(30_000, 10**5))[0]
        == "Passed"
    )


def test_breaches_accumulate_within_a_step():
    check = {"name": "errors", "query": "depth", "max": 1, "allowedBreaches": 1}
    driver = PlanDriver(build_plan(checks=[check], step={"minDuration": "1m"}))
    assert [driver.poll(depth=depth)[0] for depth in (2, 0, 2)] == ["Measuring", "Measuring", "Failed"]


@pytest.mark.parametrize(
    ("canary", "current", "peak", "replicas"),
    [
        ({"split": "Replicas"}, 9, 9, [1, 9, 9]),
        ({"split": "Replicas"}, 1, 9, [1, 1, 1]),
        ({"split": "Replicas"}, 0, 9, [0, 0, 0]),
        ({"split": "Replicas", "maxReplicas": 6}, 2, 2, [1, 2, 6]),
        ({}, 1, 9, [1, 5, 9]),
        ({"maxReplicas": 4}, 9, 9, [1, 4, 4]),
    ],
)
def test_the_canary_is_sized_for_its_share_of_the_load(canary, current, peak, replicas):
    assert [
        stage.compute_replicas(current, peak) for stage in build_plan((10, 50, 100), **canary)
    ] == replicas


def test_a_huge_value_is_evaluated_exactly_and_stored_in_signable_form():
    driver = PlanDriver(build_plan(checks=[{"name": "errors", "query": "bytes", "max": 1e17}]))
    assert driver.poll(depth=2e17)[0] == "Failed"
    assert encode_canonical(int(driver.state.steps[0].values["errors"]))


@pytest.mark.parametrize(
    ("ready", "now", "expected"), [(10, 0, 0), (12, 0, 0), (2, 0, 80), (2, 90, 50), (7, 90, 30), (0, 180, 0)]
)
def test_traffic_returns_gradually_to_a_scaled_down_deployment(ready, now, expected):
    state = PlanState(request_id="request", stable_replicas=10, handing_back_since=0)
    assert state_machine.compute_retained_percent(state, ready, now) == expected


@pytest.mark.parametrize(("weight", "stable"), [(50, EventCounts(1, 250)), (100, EventCounts())])
def test_a_long_healthy_period_does_not_mask_a_late_regression(weight, stable):
    driver = PlanDriver(build_plan(sorted({weight, 100}), step={"minDuration": "1h"}))
    for now in range(5, 3595, 5):
        driver.poll(EventCounts(1, 250), stable, now)
    assert driver.poll(EventCounts(60, 250), stable, 3595)[0] == "Failed"


def test_a_late_regression_prevents_a_pass_before_it_proves_a_failure():
    driver = PlanDriver(build_plan(step={"minDuration": "2s"}))
    driver.poll(now=1)
    assert driver.poll(EventCounts(4, 50), EventCounts(0, 450), now=3)[0] == "Measuring"
    assert driver.poll(now=4)[0] == "Passed"


def test_time_without_data_does_not_count_toward_min_duration():
    driver = PlanDriver(
        build_plan(checks=[{"name": "errors", "query": "depth", "max": 1}], step={"minDuration": "30s"})
    )
    polls = [(1, None), (40, None), (41, 0), (69, 0), (70, 0)]
    assert [driver.poll(now=now, depth=depth)[0] for now, depth in polls] == ["Measuring"] * 4 + ["Passed"]
