import asyncio
import tracemalloc

import pytest
from aiohttp import web

from releasegate.errors import UnavailableError
from releasegate.evaluation.collector.shard_runner import collect_shard
from releasegate.storage.fetch import Fetcher
from tests.support.model_server import double_prompt

pytest_plugins = ["tests.support.collector"]


def test_concurrency_limit_is_reached_and_not_exceeded(server_factory, policy_factory, row_collector):
    limit_reached = asyncio.Event()

    async def respond(body):
        if server.in_flight == 5:
            limit_reached.set()
        await limit_reached.wait()
        await asyncio.sleep(0.005)
        return double_prompt(body)

    server = server_factory(respond)
    rows = row_collector(policy_factory(40, concurrency=5), server.url)
    assert server.max_in_flight == 5
    assert min(row["latency_ms"] for row in rows) >= 4


@pytest.mark.parametrize("status", [401, 404, 502])
def test_unreachable_model_aborts_the_collection_early(server_factory, policy_factory, row_collector, status):
    server = server_factory(lambda _: web.Response(status=status))
    with pytest.raises(UnavailableError, match=f"HTTP {status}"):
        row_collector(policy_factory(500), server.url)
    assert len(server.bodies) < 50


def test_memory_does_not_grow_with_output_size(server_factory, policy_factory, tmp_path):
    policy, server = policy_factory(200, concurrency=2), server_factory(lambda _: "word " * 50_000)
    tracemalloc.start()
    try:
        with Fetcher() as fetcher:
            assert collect_shard(policy, server.url, fetcher, tmp_path).completed == 200
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12_000_000  # of 50 MB of outputs
