"""A work queue that deduplicates keys, gives each to one worker at a time, and backs off on errors."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from releasegate.kube.client import ApiError
from releasegate.telemetry import RECONCILE_ERRORS, RECONCILE_SECONDS

log = logging.getLogger(__name__)


class WorkloadKey(NamedTuple):
    namespace: str
    deployment: str


class WorkQueue:
    def __init__(self) -> None:
        self._queue: asyncio.Queue[WorkloadKey] = asyncio.Queue()
        self._dirty: set[WorkloadKey] = set()
        self._processing: set[WorkloadKey] = set()
        self._timers: dict[WorkloadKey, asyncio.TimerHandle] = {}
        self._failures: Counter[WorkloadKey] = Counter()

    def add(self, key: WorkloadKey) -> None:
        if key not in self._dirty and key not in self._processing:
            self._queue.put_nowait(key)
        self._dirty.add(key)

    async def run_worker(self, reconcile: Callable[[WorkloadKey], Awaitable[float | None]]) -> None:
        """Process keys until cancelled. `reconcile` returns the seconds after which to requeue its key."""
        while True:
            key = await self._queue.get()
            self._dirty.discard(key)
            self._processing.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                if (delay := await self._process_key(reconcile, key)) is not None:
                    self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
            finally:
                self._processing.discard(key)
                if key in self._dirty:
                    self._queue.put_nowait(key)
            await asyncio.sleep(0)  # a reconcile with nothing to write never yields, and admission must run

    async def _process_key(
        self, reconcile: Callable[[WorkloadKey], Awaitable[float | None]], key: WorkloadKey
    ) -> float | None:
        try:
            with RECONCILE_SECONDS.time():
                delay = await reconcile(key)
        except Exception as error:
            self._failures[key] += 1
            # A stale cache entry is replaced by the watch, so it is an error only if it persists.
            if not (isinstance(error, ApiError) and error.is_stale) or self._failures[key] > 10:
                RECONCILE_ERRORS.inc()
                log.error(
                    "reconcile failed: %s",
                    error,
                    exc_info=not isinstance(error, ApiError),
                    extra=key._asdict(),
                )
            return min(0.1 * 2.0 ** min(self._failures[key], 10), 30)
        self._failures.pop(key, None)
        return delay
