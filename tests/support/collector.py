"""Fixtures for the collector. A test module loads them with `pytest_plugins`."""

import asyncio
import json
import threading

import pytest
from aiohttp import web

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.evaluation.collector.shard_runner import collect_shard
from releasegate.storage.fetch import Fetcher
from tests.support.model_server import ModelServer, double_prompt


@pytest.fixture
def server_factory():
    """Starts a ModelServer on a loopback port."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    runners = []

    async def start_server(server):
        runners.append(web.ServerRunner(web.Server(server.handle_request, handler_cancellation=True)))
        await runners[-1].setup()
        await web.TCPSite(runners[-1], "127.0.0.1", 0).start()
        server.url = f"http://127.0.0.1:{runners[-1].addresses[0][1]}"
        return server

    yield lambda respond, models=("tiny",): asyncio.run_coroutine_threadsafe(
        start_server(ModelServer(respond, models)), loop
    ).result()
    for runner in runners:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def doubling_server(server_factory):
    """A model that returns twice the number in its prompt."""
    return server_factory(double_prompt)


@pytest.fixture
def policy_factory(tmp_path):
    """`examples` is a list of records, the text of a CSV file, or a count of numbers to double."""

    def build_policy(examples=4, spec=None, **collect):
        if isinstance(examples, int):
            examples = [{"id": n, "input": str(n), "expected": 2 * n} for n in range(examples)]
        is_csv = isinstance(examples, str)
        dataset = tmp_path / ("dataset.csv" if is_csv else "dataset.jsonl")
        dataset.write_text(examples if is_csv else "".join(json.dumps(row) + "\n" for row in examples))
        fields = {
            "riskClass": "C0",
            "target": {"modelFields": ["image"]},
            "dataset": {"uri": str(dataset)},
            "results": {"scorers": [{"type": "exact"}]},
            "collect": {"storage": "pvc://evidence", **collect},
            **(spec or {}),
        }
        return EvalConfigSpec.parse({name: value for name, value in fields.items() if value is not None})

    return build_policy


@pytest.fixture
def row_collector(tmp_path_factory):
    """Runs the collector, and returns the rows sorted by id and run."""

    def collect_rows(policy, url, **options):
        output_directory = tmp_path_factory.mktemp("collected")
        with Fetcher() as fetcher:
            collect_shard(policy, url, fetcher, output_directory, **options)
        rows = []
        for part in output_directory.iterdir():
            rows += map(json.loads, part.read_bytes().splitlines())
        return sorted(rows, key=lambda row: (len(row["id"]), row["id"], row.get("run")))

    return collect_rows
