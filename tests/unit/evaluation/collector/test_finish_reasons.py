"""Truncation, as llama.cpp reports it for a real model."""

from collections import Counter

from releasegate.evaluation.collector.cache_key import check_baseline_errors
from tests.support.llama_server import run_llama_server

pytest_plugins = ["tests.support.collector"]

QUESTION = "What is the capital of France? Answer in one short sentence."


def test_truncated_answers_of_a_real_model_are_errors_with_their_cause(policy_factory, row_collector):
    examples = [
        {"id": "complete", "input": QUESTION, "max_tokens": 64, "ignore_eos": False},
        {"id": "limit", "input": QUESTION, "max_tokens": 4, "ignore_eos": False},
        {"id": "context", "input": "word " * 200 + QUESTION, "max_tokens": 999, "ignore_eos": True},
    ]
    policy = policy_factory(
        examples,
        {"results": {"scorers": [{"type": "contains", "value": "capital"}]}},
        endpoint={"body": {"max_tokens": "{{max_tokens}}", "ignore_eos": "{{ignore_eos}}", "temperature": 0}},
        concurrency=1,
    )
    with run_llama_server(context_length=256) as url:
        rows = {row["id"]: row for row in row_collector(policy, url, wait_seconds=120)}
    assert "Paris" in rows["complete"]["output"]
    assert "capital" in rows["limit"]["output"]
    assert {name: (row["passed"], row["finish_reason"]) for name, row in rows.items()} == {
        "complete": (True, "stop"),
        "limit": (False, "length"),
        "context": (False, "length"),
    }
    assert "at max_tokens" in rows["limit"]["error"]
    assert "context length" in rows["context"]["error"]
    errors = Counter(row["error"] for row in rows.values() if row["error"])
    assert "2 of 3 requests failed (truncation" in check_baseline_errors({"requests": 3, "errors": errors})
