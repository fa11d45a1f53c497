"""Early stopping, through the collector, a model server and the gates."""

import json
import random
from contextlib import nullcontext

import pytest
from aiohttp import web

from releasegate.api.evidence import Evidence, FileRef
from releasegate.api.gate import Outcome
from releasegate.errors import UnavailableError
from releasegate.evaluation.collector.dataset import Example
from releasegate.evaluation.collector.shard_runner import collect_shard
from releasegate.evaluation.collector.stop_monitor import StopMonitor, shuffle_examples
from releasegate.evaluation.collector.stop_rule import StopRule
from releasegate.evaluation.protocol import EarlyStop
from releasegate.evaluation.runner import evaluate_request
from releasegate.operations.local_collection import LocalCollector
from releasegate.release.evaluation_inputs import build_gate_results
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import EvaluationRequest
from releasegate.release.verdict import compute_verdict
from releasegate.storage.fetch import Fetcher
from tests.support.model_server import double_prompt, get_prompt

pytest_plugins = ["tests.support.collector"]

EARLY_STOP = EarlyStop(seed="seed")


@pytest.fixture
def wrong_server_factory(server_factory):
    """Starts a model that gives a wrong answer for each of `numbers`."""
    return lambda numbers: server_factory(
        lambda body: "wrong" if int(get_prompt(body)) in numbers else double_prompt(body)
    )


@pytest.fixture
def request_collector(tmp_path_factory):
    def collect_request(policy, url, baseline_url=None):
        collector = LocalCollector(
            url, baseline_url, tmp_path_factory.mktemp("kept"), lambda *_: nullcontext(lambda _: None)
        )
        request = EvaluationRequest(policy=build_effective_policy(policy), evidence=Evidence(), as_of="")
        with Fetcher() as fetcher:
            return collector.collect_evidence(request, fetcher, attempt=1)

    return collect_request


def evaluate_gates(request):
    with Fetcher() as fetcher:
        return build_gate_results(request, evaluate_request(request, fetcher), [])


def test_a_stop_changes_no_verdict_to_a_pass(policy_factory, wrong_server_factory, request_collector):
    generator, outcomes = random.Random(0), set()
    for wrong_count in (4, 12, 25, 40, 150):
        url, baseline_url = (
            wrong_server_factory(set(generator.sample(range(200), count))).url for count in (wrong_count, 6)
        )
        gates = {"regression": {"severity": generator.choice(["Soft", "Required"])}}
        (request, details), (complete_request, complete_details) = (
            request_collector(policy_factory(200, {"gates": gates}, stopEarly=stop_early), url, baseline_url)
            for stop_early in (True, False)
        )
        verdict, expected = (compute_verdict(evaluate_gates(item)) for item in (request, complete_request))
        is_stopped = "stopped" in details["collected"]
        assert verdict is (Outcome.FAILED if is_stopped else expected)
        assert complete_details["collected"]["requests"] == 200
        outcomes.add((is_stopped, expected is Outcome.PASSED))
    assert {(True, False), (False, True)} <= outcomes and (True, True) not in outcomes


def test_stopped_rows_cannot_pass_a_policy_that_they_would_meet(
    policy_factory, wrong_server_factory, request_collector
):
    request, _ = request_collector(policy_factory(200), wrong_server_factory(range(100)).url)
    lenient = build_effective_policy(policy_factory(200, {"gates": {"passRate": {"min": 0}}}))
    (gate,) = evaluate_gates(request.replace(policy=lenient))
    assert (gate.outcome, gate.reason) == (Outcome.INCONCLUSIVE, "stopped_early")


def test_failures_at_the_start_of_the_dataset_do_not_stop_a_passing_model(
    policy_factory, wrong_server_factory, request_collector
):
    _, details = request_collector(policy_factory(400), wrong_server_factory(range(40)).url)
    assert details["collected"] == {"requests": 400, "errors": {}}


def test_errors_that_finish_first_do_not_stop_a_passing_model(policy_factory):
    examples = [Example(str(number), number, {}) for number in range(400)]
    rule = StopRule(build_effective_policy(policy_factory()), len(examples), {})
    monitor = StopMonitor(rule, shuffle_examples(examples, "seed"), run_count=2)
    for example in examples:
        for _ in range(2):
            monitor.add_outcome(example, passed=example.row_number >= 40)
    assert (monitor.is_stopped, monitor.tested_count) == (False, 400)


def test_an_unreachable_model_fails_the_collection_instead_of_a_gate(
    policy_factory, server_factory, request_collector
):
    with pytest.raises(UnavailableError, match="did not reach the model"):
        request_collector(policy_factory(200), server_factory(lambda _: web.Response(status=404)).url)


def test_a_stopped_collection_is_continued_by_all_shards_without_repeating_a_request(
    policy_factory, wrong_server_factory, tmp_path_factory
):
    policy, server = build_effective_policy(policy_factory(300, runs=2)), wrong_server_factory(range(200))
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    with Fetcher() as fetcher:
        counts = collect_shard(policy, server.url, fetcher, first, shard_count=3, early_stop=EARLY_STOP)
        assert 2 * counts.stopped_after <= counts.completed < 200
        options = {"shard_count": 3, "stopped_results": FileRef(uri=str(first / "stopped.jsonl"))}
        for index in range(3):
            collect_shard(policy, server.url, fetcher, second, shard_index=index, **options)
    rows = [json.loads(line) for path in second.iterdir() for line in path.read_text().splitlines()]
    expected = [(number, run) for number in range(300) for run in (1, 2)]
    assert sorted((int(row["id"]), row["run"]) for row in rows) == expected
    assert len(server.bodies) == 600


@pytest.mark.parametrize("shard_count", [3, 9])
def test_shuffled_shards_partition_the_dataset(doubling_server, policy_factory, row_collector, shard_count):
    policy, options = build_effective_policy(policy_factory(7)), {"early_stop": EARLY_STOP}
    shards = [
        row_collector(policy, doubling_server.url, shard_index=index, shard_count=shard_count, **options)
        for index in range(shard_count)
    ]
    assert shards[0] and sorted(row["id"] for rows in shards for row in rows) == list("0123456")
