"""Presets, bucket bounds and selectors that match nothing, on a real Prometheus."""

import asyncio

import pytest

from releasegate.controller.rollout.analysis import Analysis
from releasegate.controller.rollout.promql import find_selectors
from tests.support.prometheus import (
    CANARY_POD,
    ERRORS,
    STABLE_POD,
    build_counter,
    build_plan,
    run_backfilled_prometheus,
    run_poll,
    run_with_analysis,
)

pytestmark = pytest.mark.xdist_group("selectors")
MISSPELT = {"bad": {"metric": "http_requests_total", "labels": {"code": "5xx"}}}
PRESETS = {  # the check, and the series of its good and bad events
    "http-errors": ({}, "http_requests_total", {"code": "200"}, {"code": "503"}),
    "vllm-errors": ({}, "http_requests_total", {"status": "2xx"}, {"status": "5xx"}),
    "vllm-aborted": (
        {},
        "vllm:request_success_total",
        {"finished_reason": "stop"},
        {"finished_reason": "abort"},
    ),
    "vllm-truncated": (
        {},
        "vllm:request_success_total",
        {"finished_reason": "stop"},
        {"finished_reason": "length"},
    ),
}
HISTOGRAM_PRESETS = {  # the check, the histogram, its stored bound, and whether that bucket is bad
    "http-latency": ({"le": 0.5}, "http_request_duration_seconds", "0.5", False),
    "http-empty": ({"le": 0}, "http_response_size_bytes", "0.0", True),
    "vllm-empty": ({}, "vllm:request_generation_tokens", "1.0", True),
    "vllm-time-to-first-token": ({"le": 1}, "vllm:time_to_first_token_seconds", "1.0", False),
    "vllm-time-per-output-token": ({"le": 0.05}, "vllm:request_time_per_output_token_seconds", "0.05", False),
}
BOUNDS = ["1", "1.0", "10.0", "100", "0.25", "1e+06", "1e-05"]


def build_responses(canary, stable):
    """`canary` and `stable` are the increments by status code."""
    arms = ((CANARY_POD, canary), (STABLE_POD, stable))
    return [build_counter(pod, count, code=code) for pod, counts in arms for code, count in counts.items()]


def build_preset_series(preset, pod, total, bad):
    if preset in PRESETS:
        _, metric, good_labels, bad_labels = PRESETS[preset]
        series = [(metric, total - bad, good_labels), (metric, bad, bad_labels)]
    else:
        _, metric, bound, is_bad_bucket = HISTOGRAM_PRESETS[preset]
        series = [
            (f"{metric}_count", total, {}),
            (f"{metric}_bucket", total, {"le": "+Inf"}),
            (f"{metric}_bucket", bad if is_bad_bucket else total - bad, {"le": bound}),
        ]
    series.append(("observations_total", total, {}))
    return [build_counter(pod, count, metric=metric, **labels) for metric, count, labels in series]


PROBES = [
    {"path": "/healthz"},
    {"handler": "/metrics"},
    {"route": "/v2/health/ready"},
    {"uri": "/actuator/health/liveness"},
    {"exported_endpoint": "/ping"},
]
NAMESPACES = {
    "probed": [
        *(
            build_counter(pod, 1000, code="200", **labels)
            for pod in (CANARY_POD, STABLE_POD)
            for labels in PROBES
        ),
        build_counter(CANARY_POD, 75, code="200", path="/v1/models/health", endpoint="metrics"),
        build_counter(CANARY_POD, 25, code="500", path="/"),
        build_counter(STABLE_POD, 900, code="200", path="/"),
    ],
    "failing": build_responses({"200": 750, "500": 250}, {"200": 8955, "500": 45}),
    "first-errors": build_responses({"200": 750, "500": 250}, {"200": 9000}),
    "few-requests": [
        build_counter(CANARY_POD, 15, code="200", since=-32),
        build_counter(CANARY_POD, 5, code="500", since=-32),
        build_counter(STABLE_POD, 9000, code="200"),
    ],
    "no-errors": build_responses({"200": 1000}, {"200": 9000}),
    "not-found": build_responses({"200": 950, "404": 50}, {"200": 8550, "404": 450}),
    **{
        f"bound-{bound}": [
            *build_responses({"200": 1000}, {"200": 9000}),
            build_counter(CANARY_POD, 1000, metric="seconds_bucket", le=bound),
            build_counter(STABLE_POD, 9000, metric="seconds_bucket", le=bound),
        ]
        for bound in BOUNDS
    },
    **{
        f"{preset}-{bad}": [
            *build_preset_series(preset, CANARY_POD, 1000, bad),
            *build_preset_series(preset, STABLE_POD, 9000, 9),
        ]
        for preset in PRESETS | HISTOGRAM_PRESETS
        for bad in (1, 250)
    },
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with run_backfilled_prometheus(tmp_path_factory.mktemp("prometheus"), NAMESPACES) as address:
        yield address


@pytest.mark.parametrize("namespace", ["failing", "first-errors"])
def test_a_selector_that_misses_the_errors_ends_the_plan(url, namespace):
    state = run_poll(url, namespace, MISSPELT)
    assert (state.outcome, state.reason) == ("Inconclusive", "selector_mismatch")
    assert "code='5xx' matches no series, but '500' has 25.0% of the new model's events" in state.message


def test_a_few_unmatched_errors_prevent_a_pass(url):
    state = run_poll(url, "few-requests", MISSPELT | {"tolerance": 0.1}, min_observations=10)
    assert state.steps[0].state == "Measuring"
    assert "matches no series" in state.message


@pytest.mark.parametrize("namespace", ["no-errors", "not-found"])
def test_a_service_that_has_never_had_an_error_passes(url, namespace):
    assert run_poll(url, namespace, ERRORS).steps[0].state == "Passed"


@pytest.mark.parametrize(("bad", "expected_state"), [(1, "Passed"), (250, "Failed")])
@pytest.mark.parametrize("preset", PRESETS | HISTOGRAM_PRESETS)
def test_a_preset_counts_its_bad_events(url, preset, bad, expected_state):
    check = {"preset": preset, **(PRESETS | HISTOGRAM_PRESETS)[preset][0]}
    state = run_poll(url, f"{preset}-{bad}", check, requests={"metric": "observations_total"})
    assert (state.steps[0].state, state.steps[0].values) == (expected_state, {"check": bad / 1000})


def test_the_status_label_of_http_errors_can_be_set(url):
    state = run_poll(url, "vllm-errors-250", {"preset": "http-errors", "statusLabel": "status"})
    assert state.steps[0].values == {"check": 0.25}


def test_probes_count_neither_in_a_preset_nor_as_observations(url):
    (step, _) = run_poll(url, "probed", {"preset": "http-errors"}).steps
    assert (step.state, step.values, step.observations) == ("Failed", {"check": 0.25}, 300)


@pytest.mark.parametrize(
    ("check", "expected_total"),
    [({"preset": "http-errors", "labels": {"path": "/.*"}}, 1100), (ERRORS, 5100)],
)
def test_probes_count_if_the_check_selects_them(url, check, expected_total):
    assert run_poll(url, "probed", check).steps[0].values == {"check": 25 / expected_total}


def test_a_presets_labels_restrict_both_counters():
    (check,) = build_plan({"preset": "http-latency", "le": 1, "labels": {"path": "/v1/.*"}})[0].checks
    assert (check.good.labels, check.total.labels) == ({"path": "/v1/.*", "le": "1.0"}, {"path": "/v1/.*"})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("1", ["1", "1.0"]),
        ("1.0", ["1", "1.0"]),
        ("10", ["10.0"]),
        ("100.0", ["100"]),
        ("0.250", ["0.25"]),
        ("1000000", ["1e+06"]),
        ("0.00001", ["1e-05"]),
        ("1|100", ["1", "100"]),
    ],
)
def test_a_bucket_bound_matches_every_spelling_of_its_number(url, pattern, expected):
    stages = build_plan({"good": {"metric": "seconds_bucket", "labels": {"le": pattern}}})
    errors = {
        bound: asyncio.run(run_with_analysis(url, f"bound-{bound}", stages, Analysis.find_preflight_error))
        for bound in BOUNDS
    }
    assert [bound for bound, error in errors.items() if error is None] == expected
    assert set(errors.values()) == {None, f"the incumbent's seconds_bucket has no bucket le={pattern}"}


def test_a_bad_bucket_that_does_not_exist_never_passes(url):
    state = run_poll(url, "bound-1", {"bad": {"metric": "seconds_bucket", "labels": {"le": "2"}}})
    assert state.steps[0].state == "Measuring"
    assert "no series of seconds_bucket with le" in state.message


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("1e3 + time() - Inf", []),
        ('sum by (job) (rate(a:b{c="}#"}[5m])) / ON (job) group_left (x) d # e{f="g"}', ['a:b{c="}#"}', "d"]),
        ("sum(order) without (pod) > bool 0 or vector(0)", ["order"]),
        ('label_replace({__name__="a"}, "b", "c", "d", "e")', ['{__name__="a"}']),
        ("a offset 1h + rate(b[5m] offset 1d) + c @ 100 + max_over_time(d[5m:1m])", ["d"]),
    ],
)
def test_the_selectors_of_a_query_are_found(query, expected):
    assert find_selectors(query) == expected
