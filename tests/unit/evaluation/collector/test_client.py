import asyncio
import socket
import time
from collections import Counter

import pytest
from aiohttp import web

from releasegate.errors import UnavailableError
from releasegate.evaluation.collector import client
from tests.support.model_server import double_prompt, get_prompt

pytest_plugins = ["tests.support.collector"]


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (lambda: web.Response(status=500, text="out of memory"), "HTTP 500: out of memory"),
        (lambda: web.Response(status=307, headers={"Location": "/v1/chat/completions"}), "HTTP 307"),
        (lambda: web.Response(text="<html>"), "the answer is not JSON"),
        (lambda: web.Response(text="[" * 100_000), "the answer is not JSON"),
        (lambda: {"choices": []}, "the answer has no choices.0.message"),
        (lambda: {"choices": [{"message": "2"}]}, "the answer has no choices.0.message"),
        (lambda: "2" + " " * (17 << 20), "the answer is larger than 16 MiB"),
        (lambda: asyncio.sleep(60), "no answer in 2 s"),
    ],
)
def test_failed_request_produces_an_error_row_and_is_not_retried(
    server_factory, policy_factory, row_collector, failure, error
):
    server = server_factory(lambda body: failure() if get_prompt(body) == "1" else double_prompt(body))
    rows = row_collector(
        policy_factory(3, endpoint={"timeoutSeconds": 2 if "no answer" in error else 60}), server.url
    )
    assert [(row["passed"], row["error"]) for row in rows] == [(True, None), (False, error), (True, None)]
    assert len(server.bodies) == 3


def test_aborted_connection_produces_an_error_row(server_factory, policy_factory, row_collector):
    def respond(body):
        if get_prompt(body) == "1":
            server.requests[-1].transport.abort()
        return double_prompt(body)

    server = server_factory(respond)
    rows = row_collector(policy_factory(3, concurrency=1), server.url)
    assert [row["error"] for row in rows] == [None, "the connection broke", None]


def test_retry_after_pauses_all_requests_and_is_excluded_from_latency(
    server_factory, policy_factory, row_collector
):
    times = []

    async def respond(body):
        times.append(time.monotonic())
        if len(times) == 1:
            return web.Response(status=429, headers={"Retry-After": "1"})
        await asyncio.sleep(0.2 if len(times) == 2 else 0)
        return double_prompt(body)

    rows = row_collector(policy_factory(6, concurrency=2), server_factory(respond).url)
    assert all(row["passed"] for row in rows)
    assert len(times) == 7
    assert min(times[2:]) - times[0] >= 1
    assert rows[0]["latency_ms"] <= 1000 * (time.monotonic() - times[2])


def test_server_with_concurrency_one_causes_no_error_rows(server_factory, policy_factory, row_collector):
    async def respond(body):
        if server.in_flight > 1:
            return web.Response(status=429, headers={"Retry-After": "0.02"})
        await asyncio.sleep(0.002)
        return double_prompt(body)

    server = server_factory(respond)
    assert all(row["passed"] for row in row_collector(policy_factory(30, concurrency=10), server.url))
    assert len(server.bodies) > 30


@pytest.mark.parametrize(("retry_after", "requests"), [("0", 3), ("86400", 1)])
def test_exhausted_retries_produce_an_error_row(
    server_factory, policy_factory, row_collector, retry_after, requests
):
    def build_rejection():
        return web.Response(status=429, headers={"Retry-After": retry_after})

    server = server_factory(
        lambda body: build_rejection() if get_prompt(body) == "1" else double_prompt(body)
    )
    rows = row_collector(policy_factory(2, concurrency=1, endpoint={"retries": 2}), server.url)
    assert [row["error"] for row in rows] == [None, "HTTP 429"]
    assert Counter(map(get_prompt, server.bodies))["1"] == requests


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("1.5", 1.5),
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("soon", None),
        ("", None),
        ("-1", None),
    ],
)
def test_retry_after_is_parsed_as_seconds_or_a_date(header, seconds):
    assert client.parse_retry_after(header, now=100) == seconds


def test_closed_port_raises_unavailable_error(policy_factory, row_collector):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match=r"does not respond \(cannot connect\)"):
            row_collector(policy_factory(), f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_collector_waits_for_a_loading_model(doubling_server, policy_factory, row_collector):
    doubling_server.startup_failure_count = 2
    rows = row_collector(policy_factory(endpoint={"retries": 0}), doubling_server.url, wait_seconds=60)
    assert all(row["passed"] for row in rows)


def test_api_key_is_sent_and_redacted_from_rows(server_factory, policy_factory, row_collector, monkeypatch):
    def respond(body):
        echo = server.requests[-1].headers["Authorization"]
        return {"0": web.Response(status=400, text=echo), "1": web.Response(status=401, text=echo[:-2])}[
            get_prompt(body)
        ]

    server = server_factory(respond)
    policy = policy_factory(2, concurrency=1, endpoint={"apiKeyEnv": "BOT_KEY"})
    with pytest.raises(UnavailableError, match="BOT_KEY, which is not set"):
        row_collector(policy, server.url)
    monkeypatch.setenv("BOT_KEY", "sk-for-this-test\n")
    assert [row["error"] for row in row_collector(policy, server.url)] == ["HTTP 400: Bearer ***", "HTTP 401"]
    assert server.requests[0].headers["Authorization"] == "Bearer sk-for-this-test"


def test_repeatedly_rejected_request_pauses_other_requests_only_once(
    server_factory, policy_factory, row_collector
):
    async def respond(body):
        if get_prompt(body) == "0":
            return web.Response(status=429, headers={"Retry-After": "0.01"})
        await asyncio.sleep(0.001)
        return double_prompt(body)

    resume_times = []

    class RecordingClient(client.EndpointClient):
        def __setattr__(self, name, value):
            resume_times.extend([value] if name == "_resume_at" and value else [])
            super().__setattr__(name, value)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("releasegate.evaluation.collector.collector.EndpointClient", RecordingClient)
        rows = row_collector(
            policy_factory(60, concurrency=2, endpoint={"retries": 2}), server_factory(respond).url
        )
    assert [row["error"] for row in rows] == ["HTTP 429"] + [None] * 59
    assert len(resume_times) == 1
