from uuid import uuid4

import pytest
from aiohttp import web

from releasegate.api.collect import Endpoint
from releasegate.errors import InputError
from releasegate.evaluation.collector.protocols import build_endpoint_url
from tests.support.model_server import double_prompt, get_prompt

pytest_plugins = ["tests.support.collector"]


def test_chat_request_has_the_discovered_model_and_rendered_templates_but_not_the_expected_output(
    server_factory, policy_factory, row_collector
):
    server = server_factory(lambda _: "x")
    endpoint = {"system": "Topic: {{meta.topic}}", "prompt": "Q: {{ input }}", "body": {"seed": "{{run}}"}}
    example = {"id": "a", "input": 'say "{{expected}}"\n', "expected": "secret", "meta": {"topic": "tax"}}
    row_collector(policy_factory([example], endpoint=endpoint), server.url)
    messages = [
        {"role": "system", "content": "Topic: tax"},
        {"role": "user", "content": 'Q: say "{{expected}}"\n'},
    ]
    assert server.bodies == [{"model": "tiny", "messages": messages, "seed": 1}]
    assert server.requests[0].path == "/v1/chat/completions"


def test_prompt_column_may_contain_a_message_list(server_factory, policy_factory, row_collector):
    server = server_factory(lambda _: "x")
    conversation = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    row_collector(policy_factory([{"id": 1, "input": conversation, "expected": "x"}]), server.url)
    assert server.bodies[0]["messages"] == conversation


def test_completions_request_has_a_prompt(server_factory, policy_factory, row_collector):
    server = server_factory(lambda body: {"choices": [{"text": f" {2 * int(body['prompt'])}\n"}]})
    assert all(
        row["passed"] for row in row_collector(policy_factory(endpoint={"api": "completions"}), server.url)
    )
    assert server.requests[0].path == "/v1/completions"


def test_json_api_preserves_types_and_reads_the_output_path(server_factory, policy_factory, row_collector):
    server = server_factory(lambda body: {"predictions": [sum(body["instances"][0])]})
    endpoint = {
        "api": "json",
        "path": "/m:predict",
        "body": {"instances": ["{{x}}"]},
        "output": "predictions.0",
    }
    (row,) = row_collector(
        policy_factory([{"id": 1, "x": [1, 2], "expected": 3}], endpoint=endpoint), server.url
    )
    assert (row["output"], row["passed"], server.requests[0].path) == ("3", True, "/m:predict")


def test_server_with_several_models_requires_endpoint_model(server_factory, policy_factory, row_collector):
    server = server_factory(double_prompt, models=("base", "adapter"))
    with pytest.raises(InputError, match=r"set collect\.endpoint\.model to one of base, adapter"):
        row_collector(policy_factory(), server.url)
    row_collector(policy_factory(1, endpoint={"model": "adapter"}), server.url)
    assert [body["model"] for body in server.bodies] == ["adapter"]


def build_completion(finish_reason, token_count=3, **message):
    usage = {"prompt_tokens": 7, "completion_tokens": token_count}
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


@pytest.mark.parametrize(
    ("finish_reason", "body", "error"),
    [
        ("stop", {}, None),
        ("length", {"max_tokens": 3}, "truncation at max_tokens; raise it in body"),
        ("length", {"max_completion_tokens": 3}, "truncation at max_completion_tokens; raise it in body"),
        (
            "length",
            {"max_tokens": 9},
            "truncation at the server's context length; raise it, or shorten the prompt",
        ),
        ("length", {}, "truncation at the server's default limit; set max_tokens in body"),
        ("abort", {}, "finish_reason abort"),
        ("preempted", {}, "an unknown finish_reason"),
    ],
)
def test_incomplete_answer_is_an_error(
    server_factory, policy_factory, row_collector, finish_reason, body, error
):
    server = server_factory(lambda _: build_completion(finish_reason, content="0"))
    (row,) = row_collector(policy_factory(1, endpoint={"body": body}, price={"outputToken": 1}), server.url)
    assert (row["passed"], row["error"], row["finish_reason"]) == (error is None, error, finish_reason)
    assert (row["output"], row["cost"]) == ("0", "0.000000003")


@pytest.mark.parametrize(
    "message",
    [
        {"content": "0", "reasoning": "maybe 1"},
        {"content": "0", "reasoning_content": "maybe 1"},
        {"content": [{"type": "thinking", "thinking": "maybe 1"}, {"type": "text", "text": "0"}]},
    ],
)
def test_reasoning_is_stored_apart_from_the_output(server_factory, policy_factory, row_collector, message):
    (row,) = row_collector(
        policy_factory(1), server_factory(lambda _: build_completion("stop", **message)).url
    )
    assert (row["passed"], row["output"]) == (True, "0")
    assert "maybe 1" in row["reasoning"]


@pytest.mark.parametrize("content", [None, "One moment."])
def test_tool_calls_are_stored_without_ids(server_factory, policy_factory, row_collector, content):
    call = {"type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    server = server_factory(
        lambda _: build_completion("tool_calls", content=content, tool_calls=[{"id": uuid4().hex, **call}])
    )
    rows = row_collector(policy_factory([{"id": 1, "input": "x", "expected": [call]}], runs=2), server.url)
    assert [row["passed"] for row in rows] == [True, True]
    assert rows[0]["output"] == rows[1]["output"]
    assert rows[0]["output"].startswith(content or "[")


def test_cost_is_exact_and_is_null_without_usage(server_factory, policy_factory, row_collector):
    responses = {"0": "0", "1": {"choices": [{"message": {"content": "2"}}]}, "2": web.Response(status=500)}
    price = {"inputToken": 150, "outputToken": 600, "request": 1_000_000_000}
    rows = row_collector(
        policy_factory(3, price=price), server_factory(lambda body: responses[get_prompt(body)]).url
    )
    assert [row["cost"] for row in rows] == ["1.000002850", None, "1.000000000"]  # 7 * 150 + 3 * 600


@pytest.mark.parametrize(
    ("base_url", "endpoint", "url"),
    [
        ("http://h:1", {}, "http://h:1/v1/chat/completions"),
        ("http://h:1/v1/", {}, "http://h:1/v1/chat/completions"),
        ("http://h/bot/v1", {"api": "completions"}, "http://h/bot/v1/completions"),
        ("http://h/v1/chat/completions?v=2", {}, "http://h/v1/chat/completions?v=2"),
        ("http://h/predict", {"api": "json"}, "http://h/predict"),
        ("http://h", {"api": "json", "path": "/predict?top=1"}, "http://h/predict?top=1"),
    ],
)
def test_endpoint_url_is_built_from_each_base_url_form(base_url, endpoint, url):
    assert build_endpoint_url(base_url, Endpoint.parse(endpoint)) == url
