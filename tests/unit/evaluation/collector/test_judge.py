import pytest
from aiohttp import web

from releasegate.errors import UnavailableError
from releasegate.evaluation.collector.judge import parse_score
from tests.support.model_server import get_prompt

pytest_plugins = ["tests.support.collector"]


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("PASS", 1),
        ("It is right.\n\n**Pass**\n", 1),
        ("It might PASS at first sight. Verdict: FAIL.", 0),
        ("This does not pass.", None),
        ("NOT PASS", None),
        ("PASS/FAIL", None),
        ("PASS, I suppose", None),
        ("not" + " " * 300 + "pass", None),
        ("", None),
    ],
)
def test_score_requires_a_standalone_verdict_at_the_end(text, score):
    assert parse_score(text) == score


def test_row_passes_only_if_the_scorers_and_the_judge_pass(server_factory, policy_factory, row_collector):
    outputs = {
        "0": "0",
        "1": "2",
        "2": "wrong",
        "3": "<think>7?</think>6",
        "4": "<think>8",
        "5": web.Response(status=500),
    }
    verdicts = {
        "0=0": "PASS",
        "1=2": "FAIL",
        "2=wrong": "PASS",
        "3=6": "<think>FAIL?</think>PASS",
    }
    model = server_factory(lambda body: outputs[body["messages"][0]["content"]])
    judge = server_factory(lambda body: verdicts[body["messages"][0]["content"]])
    policy = policy_factory(
        6,
        {"results": {"scorers": [{"type": "exact"}], "scoredBy": "judge"}},
        judge={"url": f"{judge.url}/v1/chat/completions", "model": "big", "prompt": "{{input}}={{output}}"},
    )
    assert [(row["passed"], row["judge"], row["error"]) for row in row_collector(policy, model.url)] == [
        (True, 1, None),
        (False, 0, None),
        (False, 1, None),
        (True, 1, None),
        (False, 0, None),
        (False, None, "HTTP 500"),
    ]
    assert {(body["model"], body["temperature"]) for body in judge.bodies} == {("big", 0)}


@pytest.fixture
def collect_judged_rows(doubling_server, policy_factory, row_collector):
    def collect_rows(judge, **settings):
        settings |= {"url": f"{judge.url}/v1/chat/completions", "model": "big", "prompt": "{{output}}"}
        policy = policy_factory(4, {"results": {"scoredBy": "judge"}}, judge=settings)
        return row_collector(policy, doubling_server.url)

    return collect_rows


def build_error_response(status):
    return web.Response(status=status, headers={"Retry-After": "0"})


def reject_temperature(body):
    error = {"message": "Unsupported value", "param": "temperature", "code": "unsupported_value"}
    return web.json_response({"error": error}, status=400) if "temperature" in body else "PASS"


def test_rejected_default_temperature_is_dropped(server_factory, collect_judged_rows):
    assert [row["passed"] for row in collect_judged_rows(server_factory(reject_temperature))] == [True] * 4


def test_configured_temperature_is_never_dropped(server_factory, collect_judged_rows):
    with pytest.raises(UnavailableError, match="HTTP 400"):
        collect_judged_rows(server_factory(reject_temperature), body={"temperature": 0.2})


@pytest.mark.parametrize("failure", [408, 500, 502, 529, "Hmm"])
def test_transient_judge_failure_is_retried(server_factory, collect_judged_rows, failure):
    def respond(body):
        if judge.bodies.count(body) > 1:
            return "PASS"
        return build_error_response(failure) if isinstance(failure, int) else failure

    judge = server_factory(respond)
    assert [row["passed"] for row in collect_judged_rows(judge)] == [True] * 4
    assert len(judge.bodies) == 8


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (400, "HTTP 400"),
        (529, "HTTP 529"),
        ("Hmm", "does not end in PASS or FAIL"),
        ({"choices": [{"message": {"content": "PASS"}, "finish_reason": "length"}]}, "truncation"),
    ],
)
def test_persistent_judge_failure_aborts_the_collection(
    server_factory, collect_judged_rows, failure, message
):
    def respond(body):
        if get_prompt(body) != "6":
            return "PASS"
        return build_error_response(failure) if isinstance(failure, int) else failure

    with pytest.raises(UnavailableError, match=f"no verdict on the example '3' .*{message}"):
        collect_judged_rows(server_factory(respond))
