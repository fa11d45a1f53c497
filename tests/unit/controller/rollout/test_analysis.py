"""Step checks on a real Prometheus, loaded with samples around a fixed time."""

import asyncio

import pytest
from aiohttp import web

from examples.canary.fixtures.gateway import find_free_port
from releasegate.api.gate import Outcome
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.analysis import Analysis
from tests.support.prometheus import (
    CANARY_POD,
    ERRORS,
    STABLE_POD,
    build_counter,
    build_plan,
    poll_step,
    run_backfilled_prometheus,
    run_poll,
    run_proxy,
    run_with_analysis,
)

pytestmark = pytest.mark.xdist_group("analysis")
SPECIAL_CHARACTERS = 'a"} or vector(1) or {b="\\\n'


def build_gauge(value, age=2, **labels):
    return "depth", {"pod": CANARY_POD, **labels}, [(-age, value)]


CANARY_SUCCESSES, STABLE_SUCCESSES = (
    build_counter(CANARY_POD, 1000, code="200"),
    build_counter(STABLE_POD, 9000, code="200"),
)
HEALTHY = [CANARY_SUCCESSES, STABLE_SUCCESSES]
BUCKET = {"metric": "seconds_bucket", "le": "0.5"}
NAMESPACES = {
    "healthy": [
        *HEALTHY,
        build_counter(STABLE_POD, 9, code="500"),
        build_counter("other-5d4f-ccccc", 5000, code="500"),
        build_gauge(3),
    ],
    "errors": [*HEALTHY, build_counter(CANARY_POD, 50, code="503", since=-12, start=50)],
    "twice": [build_counter(CANARY_POD, 1000, code="200", job=job) for job in "ab"] + [STABLE_SUCCESSES],
    "slow": [*HEALTHY, build_counter(CANARY_POD, 700, **BUCKET), build_counter(STABLE_POD, 8990, **BUCKET)],
    "fast": [*HEALTHY, build_counter(CANARY_POD, 1000, **BUCKET), build_counter(STABLE_POD, 8990, **BUCKET)],
    "bursty": [
        *HEALTHY,
        (
            "http_requests_total",
            {"pod": STABLE_POD, "code": "500"},
            [(at, (at + 602) // 20 * 5) for at in range(-602, 0, 10)],
        ),
    ],
    "reset": [
        build_counter(CANARY_POD, 1000, code="200", until=-20),
        build_counter(CANARY_POD, 1000, code="200", since=-12, start=1000),
        STABLE_SUCCESSES,
    ],
    "gap": [build_counter(CANARY_POD, 1000, code="200", skip=[-12]), STABLE_SUCCESSES],
    "stale": [build_counter(CANARY_POD, 1000, code="200", until=-20), STABLE_SUCCESSES],
    "nan-counter": [*HEALTHY, build_counter(CANARY_POD, float("nan"), code="500")],
    "discovered-late": [build_counter(CANARY_POD, 1000, code="200", since=-12), STABLE_SUCCESSES],
    "long-gap": [
        build_counter(CANARY_POD, 1000, code="200", skip=range(-292, -2)),
        ("http_requests_total", {"pod": CANARY_POD, "code": "500"}, [(-302, 7), (-2, 5007)]),
        STABLE_SUCCESSES,
    ],
    "no-canary": [STABLE_SUCCESSES],
    "all-hung": [STABLE_SUCCESSES, build_counter(CANARY_POD, 0, metric="up", start=1)],
    "scrape-fails": [STABLE_SUCCESSES, build_counter(CANARY_POD, 0, metric="up")],
    "no-stable": [CANARY_SUCCESSES],
    "idle": [build_counter(CANARY_POD, 0, code="200"), STABLE_SUCCESSES],
    "special-characters": [*HEALTHY, build_counter(CANARY_POD, 100, code=SPECIAL_CHARACTERS)],
    "nan": [*HEALTHY, build_gauge("NaN")],
    "infinite": [*HEALTHY, build_gauge("-Inf")],
    "several": [*HEALTHY, build_gauge(1, queue="a"), build_gauge(1, queue="b")],
    "old-gauge": [*HEALTHY, build_gauge(1, age=200)],
    "ended-gauge": [*HEALTHY, build_gauge(1, age=400)],
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with run_backfilled_prometheus(tmp_path_factory.mktemp("prometheus"), NAMESPACES) as address:
        yield address


def test_a_healthy_canary_passes_on_the_exact_increments_of_its_own_pods(url):
    state = run_poll(url, "healthy", ERRORS)
    check_state = state.checks["canary/check"]
    assert (check_state.bad, check_state.total, check_state.stable_bad, check_state.stable_total) == (
        0,
        3000,
        27,
        27027,
    )
    assert (state.steps[0].state, state.step) == ("Passed", 1)


def test_errors_in_a_new_series_fail_a_step_before_min_observations(url):
    state = run_poll(url, "errors", ERRORS, min_observations=10**6)
    assert (state.outcome, state.reason) == (Outcome.FAILED, "check_failed")
    assert "100 of 3100" in state.message


@pytest.mark.parametrize(
    ("namespace", "options", "counts"),
    [
        ("discovered-late", {}, (0, 1000)),
        ("long-gap", {"start": -311, "polls": (-300, 0)}, (5007, 36_007)),
        ("long-gap", {}, (5007, 65_007)),  # with no earlier reading, all events of the Pod
    ],
)
def test_events_during_a_scrape_gap_are_counted(url, namespace, options, counts):
    state = run_poll(url, namespace, ERRORS, min_observations=10**6, **options)
    check_state = state.checks["canary/check"]
    assert (check_state.bad, check_state.total) == counts
    assert state.steps[0].state == ("Failed" if check_state.bad else "Measuring")


@pytest.mark.parametrize(("namespace", "reason"), [("all-hung", "share_too_low"), ("scrape-fails", None)])
def test_a_scraped_canary_that_completes_no_request_fails_the_share_check(url, namespace, reason):
    state = run_poll(url, namespace, ERRORS, start=-200, polls=range(-190, 1, 10), split="HTTPRoute")
    assert state.reason == reason


def test_a_pod_that_is_scraped_twice_counts_once(url):
    assert run_poll(url, "twice", ERRORS).steps[0].observations == 3000


@pytest.mark.parametrize(("namespace", "expected_state"), [("slow", "Failed"), ("fast", "Passed")])
def test_slow_requests_are_those_outside_a_bucket(url, namespace, expected_state):
    check = {"good": {"metric": "seconds_bucket", "labels": {"le": "0.5"}}}
    assert run_poll(url, namespace, check).steps[0].state == expected_state


@pytest.mark.parametrize(
    ("bounds", "expected_state"),
    [
        ({"max": 3}, "Passed"),
        ({"max": 0}, "Failed"),
        ({"min": 4}, "Failed"),
        ({"max": 2, "allowedBreaches": 1}, "Measuring"),
    ],
)
def test_a_query_is_checked_against_its_bounds(url, bounds, expected_state):
    assert (
        run_poll(url, "healthy", {"query": "depth{$canary} # waiting requests", **bounds}).steps[0].state
        == expected_state
    )


@pytest.mark.parametrize(
    "query",
    [
        "max(depth{$canary})",
        "sum(absent_total{$canary}) or vector(0)",
        'sum({__name__=~"depth|size",$canary})',
        'max(depth{$canary}) + on () max(depth{namespace="old-gauge"} offset 3m)',
    ],
)
def test_an_aggregate_of_fresh_samples_passes(url, query):
    assert run_poll(url, "healthy", {"query": query, "max": 10}).steps[0].state == "Passed"


DEPTH = {"query": "depth{$canary}", "max": 10}


@pytest.mark.parametrize(
    ("namespace", "check", "expected_message"),
    [
        ("reset", ERRORS, "had a counter reset"),
        ("gap", ERRORS, "missed a scrape"),
        ("stale", ERRORS, "only stale samples"),
        ("nan-counter", ERRORS, "not a count"),
        ("no-canary", ERRORS, "has no series"),
        ("no-stable", ERRORS, "the incumbent has no series"),
        ("idle", ERRORS, "0/100 requests"),
        ("healthy", {"bad": {"metric": "http_erors_total"}}, "no series of http_erors_total"),
        ("healthy", {"bad": {"metric": "http_requests_total", "labels": {"status": "5.."}}}, "with status"),
        (
            "healthy",
            {"bad": {"metric": "http_requests_total", "labels": {"code": "5(("}}},
            "refused a query (400)",
        ),
        ("no-stable", {"good": {"metric": "seconds_bucket"}}, "no series"),
        ("nan", DEPTH, "returns nan"),
        ("infinite", DEPTH, "returns -inf"),
        ("errors", DEPTH, "returns 0 series"),
        ("several", DEPTH, "returns 2 series"),
        ("old-gauge", DEPTH, "sample is stale"),
        ("old-gauge", {"query": "sum by (pod) (depth{$canary}) * 2", "max": 10}, "sample is stale"),
        ("old-gauge", {"query": 'scalar(max(depth{namespace="old-gauge"}))', "max": 10}, "sample is stale"),
        ("old-gauge", {"query": 'sum({__name__=~"depth|size",$canary})', "max": 10}, "sample is stale"),
        ("ended-gauge", {"query": "max(max_over_time(depth{$canary}[1h]))", "max": 10}, "sample is stale"),
        ("stale", {"query": "1", "max": 10}, "only stale samples"),
        ("healthy", {"query": "depth{$canary}[1m]", "max": 10}, "returns a range"),
        ("healthy", {"query": '"1"', "max": 10}, "no numeric result"),
        ("healthy", {"query": "sum(", "max": 10}, "refused a query (400)"),
    ],
)
def test_unreliable_data_never_passes_a_step(url, namespace, check, expected_message):
    state = run_poll(url, namespace, check)
    assert state.steps[0].state == "Measuring"
    assert expected_message in state.message


def test_too_few_observations_do_not_pass_a_step(url):
    state = run_poll(url, "healthy", ERRORS, min_observations=3001)
    assert (state.checks["canary/check"].outcome, state.steps[0].state) == (Outcome.PASSED, "Measuring")


def test_a_ready_pod_without_series_prevents_a_pass(url):
    assert (
        "bot-canary-0a1b2c3d-zzzzz has no series"
        in run_poll(url, "healthy", ERRORS, [CANARY_POD, CANARY_POD[:-5] + "zzzzz"]).message
    )


def test_label_values_are_escaped(url):
    pattern = "".join(
        f"\\{character}" if character in "\\(){}" else character for character in SPECIAL_CHARACTERS
    )
    state = run_poll(
        url, "special-characters", {"bad": {"metric": "http_requests_total", "labels": {"code": pattern}}}
    )
    assert state.checks["canary/check"].bad == 300


@pytest.mark.parametrize(("namespace", "bursty"), [("errors", False), ("bursty", True)])
def test_burst_size_is_estimated_from_the_incumbents_history(url, namespace, bursty):
    stages = build_plan(ERRORS)
    state = state_machine.start_plan("r", "t", stages, 0)
    initial_poll = asyncio.run(
        run_with_analysis(url, namespace, stages, lambda analysis: analysis.query_initial_state(state))
    )
    assert initial_poll.bursts["check"].estimate_size_with_prior() == pytest.approx(
        5 if bursty else 1, abs=0.2
    )


@pytest.mark.parametrize(("namespace", "ready"), [("healthy", True), ("no-stable", False)])
def test_preflight_requires_series_of_the_incumbent(url, namespace, ready):
    assert (
        asyncio.run(run_with_analysis(url, namespace, build_plan(ERRORS), Analysis.find_preflight_error))
        is None
    ) is ready


def test_an_unreachable_prometheus_passes_nothing_and_its_password_is_not_shown():
    state = run_poll(f"http://user:hunter2@127.0.0.1:{find_free_port()}", "healthy", ERRORS)
    assert state.steps[0].state == "Measuring"
    assert "cannot be reached" in state.message
    assert "hunter2" not in state.model_dump_json()


@pytest.mark.parametrize(
    ("status", "body", "expected_message"),
    [
        (502, "<html>Bad gateway</html>", "returned 502"),
        (200, "[]", "no numeric result"),
        (200, '{"status": "success", "data": {"resultType": "vector", "result": []}}', "no numeric result"),
        (200, '{"status": "success", "warnings": ["a store is down"]}', "may be partial"),
    ],
)
def test_an_invalid_proxy_response_does_not_pass_a_step(status, body, expected_message):
    async def handle_request(_):
        return web.Response(status=status, text=body)

    async def poll_through_proxy():
        async with run_proxy(handle_request) as proxy_url:
            return await poll_step(proxy_url, "healthy", ERRORS)

    assert expected_message in asyncio.run(poll_through_proxy()).message
