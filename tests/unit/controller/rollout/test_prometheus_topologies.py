"""Replicas, remote write, Thanos and authentication, with real Prometheus servers behind a proxy."""

import asyncio
import itertools
import json
import random
import ssl

import aiohttp
import pytest
import yaml
from aiohttp import web

from dev.certificates import CertificateAuthority
from dev.process import run_command
from dev.release import CHART
from dev.tools import get_program
from releasegate.api.plan_state import PlanState
from releasegate.controller.rollout import state_machine
from releasegate.controller.rollout.prometheus import Prometheus
from releasegate.controller.settings import PrometheusAccess, Settings
from releasegate.errors import UnavailableError
from tests.support.prometheus import (
    CANARY_POD,
    ERRORS,
    NOW,
    STABLE_POD,
    build_counter,
    build_plan,
    forward_query,
    poll_step,
    run_backfilled_prometheus,
    run_poll,
    run_proxy,
    run_with_analysis,
)

pytestmark = pytest.mark.xdist_group("topologies")
GOOD = {"good": {"metric": "seconds_bucket", "labels": {"le": "1"}}}
TOKEN = "s3cr3t.t0ken"
LONG_STEP = {
    "start": -120,
    "polls": range(-115, 1, 5),
    "min_observations": 10**9,
    "split": "HTTPRoute",
    "share": {"delay": "0s"},
}


def build_replica_series(offset, **labels):
    """Return one replica's scrapes. Each second the canary serves 100 requests, of which 1 is bad."""
    series = [
        ("http_requests_total", 99, {"code": "200"}),
        ("http_requests_total", 1, {"code": "500"}),
        ("seconds_bucket", 99, {"le": "1.0"}),
    ]
    return [
        build_counter(
            pod,
            10 * rate * scale,
            metric=metric,
            since=pod_offset - 600,
            start=pod_offset * rate * scale,
            **series_labels,
            **labels,
        )
        for pod, scale, pod_offset in ((CANARY_POD, 1, offset), (STABLE_POD, 9, (3 * offset + 1) % 10))
        for metric, rate, series_labels in series
    ]


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    first = {
        "shop": build_replica_series(2),
        "federated": build_replica_series(2, prometheus_replica="a")
        + build_replica_series(7, prometheus_replica="b"),
        "workers": build_replica_series(2, replica="a") + build_replica_series(2, replica="b"),
    }
    with (
        run_backfilled_prometheus(tmp_path_factory.mktemp("first"), first) as first_url,
        run_backfilled_prometheus(
            tmp_path_factory.mktemp("second"), {"shop": build_replica_series(7)}
        ) as second_url,
    ):
        yield first_url, second_url


def poll_through_proxy(build_payload, check, **options):
    async def handle_request(request):
        return web.json_response(await build_payload(request))

    async def run_step():
        async with run_proxy(handle_request) as proxy_url:
            return await poll_step(proxy_url, "shop", check, **options)

    return asyncio.run(run_step())


def assert_counted_once(state, start_times, worker_count=1):
    """The counts must be exactly the canary's events from the step's baseline to the last reading."""
    check_state = state.checks["canary/check"]
    ((end_time, _, _),) = check_state.readings.values()
    assert state.outcome is None, state.message
    assert end_time > NOW - 60
    assert check_state.total in [100 * worker_count * (end_time - NOW - start) for start in start_times]
    assert check_state.bad == check_state.total / 100


@pytest.mark.parametrize("check", [GOOD, ERRORS], ids=["good", "bad"])
@pytest.mark.parametrize("seed", [None, 1, 2], ids=["round-robin", "random-1", "random-2"])
def test_two_replicas_behind_one_address_count_each_event_once(urls, check, seed):
    targets = itertools.cycle(urls if seed is None else random.Random(seed).choices(urls, k=1000))
    state = poll_through_proxy(lambda request: forward_query(request, next(targets)), check, **LONG_STEP)
    assert_counted_once(state, start_times=(-128, -123))
    assert state.steps[0].observations > 9000


@pytest.mark.parametrize("check", [GOOD, ERRORS], ids=["good", "bad"])
def test_undeduplicated_replicas_count_each_event_once(urls, check):
    assert_counted_once(run_poll(urls[0], "federated", check, **LONG_STEP), start_times=(-128, -123))


def test_an_applications_own_replica_label_is_not_deduplicated(urls):
    assert_counted_once(run_poll(urls[0], "workers", GOOD, **LONG_STEP), start_times=(-128,), worker_count=2)


@pytest.mark.parametrize("check", [GOOD, ERRORS], ids=["good", "bad"])
def test_remote_write_delay_loses_no_event(urls, check):
    async def delay_samples(request):
        """Each series has its own delay, as it has its own shard."""
        payload, form = await forward_query(request, urls[0]), await request.post()
        for series in payload["data"]["result"] if payload["data"]["resultType"] == "matrix" else ():
            delay = 22 if series["metric"].get("code") == "200" else 38
            series["values"] = [
                sample for sample in series["values"] if sample[0] <= float(form["time"]) - delay
            ]
        return payload

    state = poll_through_proxy(delay_samples, check, **LONG_STEP)
    assert_counted_once(state, start_times=(-128,))
    assert state.doubt is None


def test_a_replica_with_no_samples_does_not_make_every_request_bad(urls):
    async def omit_buckets(request):
        payload, form = await forward_query(request, urls[0]), await request.post()
        if "seconds_bucket" in form["query"] and NOW - 80 < float(form["time"]) < NOW - 50:
            payload["data"]["result"] = []
        return payload

    assert_counted_once(poll_through_proxy(omit_buckets, GOOD, **LONG_STEP), start_times=(-128,))


def test_no_query_reads_more_than_the_recent_samples(urls):
    async def limit_range(request):
        if "d]" in (await request.post())["query"]:
            return {"status": "error", "error": "the query time range exceeds the limit"}
        return await forward_query(request, urls[0])

    check = {"bad": {"metric": "http_requests_total", "labels": {"code": "200"}}}
    state = poll_through_proxy(limit_range, check, start=-601, polls=[-570])  # the Pod is new in this step
    assert state.checks["canary/check"].total == 2200


@pytest.mark.parametrize(
    ("warnings", "expected_state"),
    [
        (["PromQL info: metric might not be a counter"], "Passed"),
        (["PromQL info: metric might not be a counter", "receive series from store: EOF"], "Measuring"),
    ],
)
def test_only_informational_warnings_are_ignored(urls, warnings, expected_state):
    async def add_warnings(request):
        return await forward_query(request, urls[0]) | {"warnings": warnings}

    assert poll_through_proxy(add_warnings, GOOD | {"tolerance": 0.05}).steps[0].state == expected_state


def test_events_between_two_steps_are_counted_but_cannot_pass_the_second(urls):
    state = run_poll(urls[0], "shop", ERRORS | {"tolerance": 0.05}, start=-91, polls=[-60])
    stages, traffic = build_plan(ERRORS | {"tolerance": 0.05}), state_machine.TrafficState(100)
    state = state_machine.start_measuring(state, stages[1], state_machine.InitialPoll(NOW - 31), traffic, 0)
    poll = asyncio.run(
        run_with_analysis(
            urls[0], "shop", stages[1:], lambda analysis: analysis.query_metrics(state, [CANARY_POD])
        )
    )
    updated = state_machine.evaluate_poll(state, stages, poll, traffic, 30)
    assert (updated.checks["canary/check"].total, updated.steps[1].state) == (6000, "Measuring")
    assert "has samples from before this step" in updated.message


def test_a_step_that_the_first_release_started_continues_from_its_cursor(urls):
    check_state = {"cursor": NOW - 31, "bad": 5, "total": 500, "stableBad": 45, "stableTotal": 4500}
    step = {"plan": "canary", "weight": 10, "minObservations": 100}
    stored = {
        "requestId": "r",
        "steps": [step | {"state": "Measuring", "reached": 10, "placedAt": 0}, step | {"weight": 100}],
        "requests": check_state,
        "checks": {"canary/check": check_state},
    }
    state, stages = PlanState.parse(stored), build_plan(ERRORS, minDuration=None)
    poll = asyncio.run(
        run_with_analysis(
            urls[0], "shop", stages, lambda analysis: analysis.query_metrics(state, [CANARY_POD])
        )
    )
    updated = state_machine.evaluate_poll(state, stages, poll, state_machine.TrafficState(10), 30)
    assert (updated.checks["canary/check"].bad, updated.checks["canary/check"].total) == (35, 3500)
    assert updated.message.endswith("waiting for minDuration 300s")


@pytest.fixture
def query_secured_proxy(urls, tmp_path):
    """Return a function that queries through TLS with a private CA, and returns the result or the error."""
    authority = CertificateAuthority()
    (tmp_path / "server.pem").write_text("".join(authority.issue_certificate("CN=prometheus")))
    (tmp_path / "ca.crt").write_text(authority.pem)
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(tmp_path / "server.pem")
    access = PrometheusAccess(
        token_file=str(tmp_path / "token"),
        ca_file=str(tmp_path / "ca.crt"),
        headers={"X-Scope-OrgID": "shop"},
    )

    async def handle_request(request):
        authorization = request.headers.get("Authorization")
        error = {"status": "error", "error": f"{'x' * 185} {authorization}"}
        if authorization != f"Bearer {TOKEN}":
            return web.json_response(error, status=401)
        if request.headers.get("X-Scope-OrgID") != "shop":
            return web.json_response(error, status=400)
        return web.json_response(await forward_query(request, urls[0]))

    async def send_query(changes):
        async with run_proxy(handle_request, ssl_context) as url, aiohttp.ClientSession() as session:
            try:
                response = await Prometheus(session, url, "shop", access.replace(**changes)).query("7")
            except UnavailableError as error:
                return str(error)
            return response.series[0].samples[0][1]

    return lambda **changes: asyncio.run(send_query(changes))


def test_a_query_has_the_token_the_ca_and_the_tenant(query_secured_proxy, tmp_path):
    assert query_secured_proxy() == 7
    assert "ClientConnectorCertificateError" in query_secured_proxy(ca_file=None)
    assert "names no PEM certificate" in query_secured_proxy(ca_file=str(tmp_path / "token"))
    assert "has no valid token" in query_secured_proxy(token_file=str(tmp_path / "missing"))


@pytest.mark.parametrize(
    ("token", "changes", "expected"),
    [
        (TOKEN, {"headers": {}}, "refused a query (400)"),
        (f"{TOKEN}-rotated", {}, "refused the credentials (401)"),
        (f"{TOKEN}\nsecond line", {}, "has no valid token"),
    ],
)
def test_no_error_contains_the_token(query_secured_proxy, tmp_path, token, changes, expected):
    (tmp_path / "token").write_text(token)
    message = query_secured_proxy(**changes)
    assert expected in message
    assert TOKEN[:4] not in message


def render_operator_pod(**prometheus):
    values = json.dumps({"image": {"repository": "r", "tag": "t"}, "prometheus": prometheus})
    text = run_command(get_program("helm"), "template", CHART, "--values=-", input=values)
    (deployment,) = (item for item in yaml.safe_load_all(text) if item and item["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize("ca_kind", ["secret", "configMap"])
def test_the_chart_mounts_the_files_that_the_settings_name(ca_kind):
    pod = render_operator_pod(
        bearerToken={"secretName": "login"}, ca={f"{ca_kind}Name": "trust"}, tenant={"id": "shop"}
    )
    (container,) = pod["containers"]
    access = Settings.model_validate_json(container["env"][0]["value"]).prometheus_access
    mount, volume = container["volumeMounts"][-1], pod["volumes"][-1]
    files = {
        f"{mount['mountPath']}/{item['path']}": (kind, source["name"], item["key"], source["optional"])
        for projection in volume["projected"]["sources"]
        for kind, source in projection.items()
        for item in source["items"]
    }
    assert mount["name"] == volume["name"]
    assert files == {
        access.token_file: ("secret", "login", "token", True),
        access.ca_file: (ca_kind, "trust", "ca.crt", True),
    }
    assert access.headers == {"X-Scope-OrgID": "shop"}
