"""Send each dataset example to an endpoint, and write one row per request."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import batched, product
from pathlib import Path
from typing import Any

from releasegate.api.collect import Endpoint
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.errors import InputError
from releasegate.evaluation.collector import live
from releasegate.evaluation.collector.cache_key import get_run_count
from releasegate.evaluation.collector.client import EndpointClient, HttpResult
from releasegate.evaluation.collector.dataset import Example
from releasegate.evaluation.collector.judge import JudgeScorer
from releasegate.evaluation.collector.pool import ProgressCallback, RequestCounts, run_requests
from releasegate.evaluation.collector.protocols import EndpointProtocol, build_endpoint_url, compute_cost
from releasegate.evaluation.evidence.scorers import ScorerSet
from releasegate.json_types import Json
lazy from releasegate.evaluation.collector.stop_monitor import POSITION_COLUMN, StopMonitor


class Collector:
    """The request loop. A subclass per suite defines the variants of an example and their result rows."""

    default_body: Any
    variants: Sequence[Any]

    def __init__(self, policy: EvalConfigSpec, base_url: str) -> None:
        assert policy.collect is not None
        self.settings = policy.collect
        endpoint = self.settings.endpoint or Endpoint()
        self.protocol = EndpointProtocol(endpoint, self.default_body)
        self.client = EndpointClient(build_endpoint_url(base_url, endpoint), endpoint)
        self.clients = [self.client]

    def validate_example(self, example: Example) -> None:
        raise NotImplementedError

    async def collect_row(self, variant: Any, example: Example) -> tuple[Json, HttpResult]:
        raise NotImplementedError

    def validate_examples(self, examples: Sequence[Example], dataset_name: str) -> None:
        """Validate all rows up front, so that an invalid last row costs no requests."""
        for example in examples:
            try:
                self.validate_example(example)
            except InputError as error:
                raise InputError(f"{dataset_name}, row {example.row_number}: {error}") from None

    async def collect_rows(
        self,
        examples: Sequence[Example],
        output_path: Path,
        wait_seconds: float,
        on_progress: ProgressCallback,
        monitor: StopMonitor | None = None,
    ) -> RequestCounts:
        counts = RequestCounts(total=len(examples) * len(self.variants))
        async with AsyncExitStack() as stack:
            for client in self.clients:
                await stack.enter_async_context(client)
            await self.client.wait_until_ready(wait_seconds)
            await self.protocol.discover_model(self.client)
            stack.callback(asyncio.create_task(_report_progress(on_progress, counts)).cancel)
            requests = self._iter_requests(examples, monitor)
            await run_requests(requests, self.settings.concurrency, output_path, counts)
        on_progress(counts)
        return counts

    def _iter_requests(
        self, examples: Sequence[Example], monitor: StopMonitor | None
    ) -> Iterator[Awaitable[tuple[Json, HttpResult]]]:
        """Iterate each batch by variant first, so that the repeats of one example are apart in time.

        A stop takes effect between batches, so every example has all of its variants or none.
        """
        batch_size = self.settings.concurrency if monitor else len(examples)
        for batch in batched(examples, batch_size, strict=False):
            if monitor and monitor.is_stopped:
                return
            for variant, example in product(self.variants, batch):
                yield self._collect_monitored_row(variant, example, monitor)

    async def _collect_monitored_row(
        self, variant: Any, example: Example, monitor: StopMonitor | None
    ) -> tuple[Json, HttpResult]:
        row, result = await self.collect_row(variant, example)
        if monitor:
            # An outage must fail the try, not the model, so it cannot cause a stop.
            position = monitor.add_outcome(example, row["passed"] or not result.reached_model)
            row = {POSITION_COLUMN: position} | row
        return row, result


class ResponsesCollector(Collector):
    """Requests each example once per run, and scores the output."""

    default_body = {"input": "{{input}}"}  # noqa: RUF012

    def __init__(self, policy: EvalConfigSpec, base_url: str) -> None:
        super().__init__(policy, base_url)
        self.variants = range(1, get_run_count(policy) + 1)
        self._id_column = policy.results.id or "id"
        self._scorers = ScorerSet(policy.results.scorers or ())
        self._has_scorers = bool(policy.results.scorers)
        self._judge = self.settings.judge and JudgeScorer(self.settings.judge)
        if self._judge:
            self.clients.append(self._judge.client)

    def validate_example(self, example: Example) -> None:
        fields = example.build_fields(run=1)
        self.protocol.build_request(fields)
        self._scorers.validate(fields)
        if self._judge:
            self._judge.build_request(fields, "")

    async def collect_row(self, run: int, example: Example) -> tuple[Json, HttpResult]:
        fields = example.build_fields(run=run)
        request = self.protocol.build_request(fields)
        response = await self.protocol.send_request(self.client, request)
        output = None if response.error else response.output
        passed = output is not None and self._scorers.is_passing(output, fields)
        row: Json = {self._id_column: example.id, "run": run, "passed": passed}
        row["latency_ms"] = response.http.latency_ms
        if self.settings.price:
            cost = compute_cost(response, self.settings.price)
            row["cost"] = None if cost is None else f"{cost // 10**9}.{cost % 10**9:09}"
        if self._judge:
            row |= {"deterministic": int(passed) if self._has_scorers else None, "judge": None}
            if output is not None:
                row["judge"] = await self._judge.score_output(fields, output)
            row["passed"] = passed and row["judge"] == 1
        row |= {"error": response.error, "finish_reason": response.finish_reason}
        return row | {"output": response.output, "reasoning": response.reasoning}, response.http


class ProbeCollector(Collector):
    """Requests each record once per invariance probe."""

    default_body = "{{record}}"
    variants = live.PROBES

    def validate_example(self, example: Example) -> None:
        self._build_request("original", example)

    async def collect_row(self, probe: str, example: Example) -> tuple[Json, HttpResult]:
        response = await self.protocol.send_request(self.client, self._build_request(probe, example))
        row = {"id": example.id, "probe": probe, "output": response.output}
        return row | {"latency_ms": response.http.latency_ms, "error": response.error}, response.http

    def _build_request(self, probe: str, example: Example) -> Json:
        if probe == "reformatted":
            example = replace(example, columns=live.reformat_strings(example.columns))
        request = self.protocol.build_request(example.build_fields(record=example.columns))
        return live.reverse_keys(request) if probe == "shuffled" else request


COLLECTORS_BY_SUITE: dict[str, type[Collector]] = {
    "responses": ResponsesCollector,
    "clustering": ProbeCollector,
}


async def _report_progress(on_progress: ProgressCallback, counts: RequestCounts) -> None:
    while True:
        on_progress(counts)
        await asyncio.sleep(1)
