"""Run requests with bounded concurrency, and stream each result row to a file."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from releasegate.errors import InputError, UnavailableError
from releasegate.evaluation.collector.client import HttpResult
from releasegate.json_types import Json

MAX_CONSECUTIVE_UNREACHED = 32
"""After this many consecutive requests miss the model, it counts as unavailable instead of as failing."""

type ProgressCallback = Callable[[RequestCounts], None]


@dataclass
class RequestCounts:
    total: int = 0
    completed: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    consecutive_unreached: int = 0
    stopped_after: int | None = None
    """The number of examples after which the collection stopped early."""

    def add_result(self, result: HttpResult) -> None:
        self.completed += 1
        if result.error:
            self.errors[result.error] += 1
        self.consecutive_unreached = 0 if result.reached_model else self.consecutive_unreached + 1
        if self.consecutive_unreached >= min(MAX_CONSECUTIVE_UNREACHED, self.total):
            raise UnavailableError(
                f"{self.consecutive_unreached} consecutive requests did not reach the model "
                f"({result.error}); check the endpoint's path, port, API key and timeoutSeconds"
            )


async def run_requests(
    requests: Iterator[Awaitable[tuple[Json, HttpResult]]],
    concurrency: int,
    output_path: Path,
    counts: RequestCounts,
) -> None:
    encoder = msgspec.json.Encoder()
    # Uncompressed: repetitive model output would trip the decompression bomb limit, and get no verdict.
    with output_path.open("wb") as file:

        async def run_worker() -> None:
            for request in requests:
                row, result = await request
                file.write(encoder.encode(row) + b"\n")
                counts.add_result(result)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(concurrency):
                    workers.create_task(run_worker())
        except* InputError as group:
            raise group.exceptions[0] from None
