"""Limits running Jobs or previews. A free slot goes to the waiting namespace that has the fewest running."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from releasegate.kube.cache import ObjectCache
from releasegate.kube.kinds import Kind
from releasegate.kube.work_queue import WorkloadKey, WorkQueue

RUNNING = ("state", "running")


class ConcurrencyLimiter:
    def __init__(self, cache: ObjectCache, queue: WorkQueue, kind: Kind, limit: int) -> None:
        self._cache, self._queue, self._kind, self._limit = cache, queue, kind, limit
        self._starting: Counter[str] = Counter()
        self._refused: set[WorkloadKey] = set()
        self.waiting: dict[WorkloadKey, None] = {}
        """In the order of arrival."""

    def count_running(self) -> Counter[str]:
        """Return the number of slots in use, by namespace."""
        index_keys = self._cache.list_index_keys(self._kind)
        return (
            Counter(namespace for namespace, index_key in index_keys if index_key == RUNNING) + self._starting
        )

    @contextmanager
    def track_reconcile(self, key: WorkloadKey) -> Iterator[None]:
        """Wrap one reconcile. A key that is not refused a slot during it stops waiting for one."""
        self._refused.discard(key)
        try:
            yield
        finally:
            if key not in self._refused and key in self.waiting:
                del self.waiting[key]
                self.enqueue_next()

    @contextmanager
    def claim(self, key: WorkloadKey) -> Iterator[bool]:
        """Yield whether one more object may be created. The slot is reserved inside the block."""
        self.waiting.setdefault(key)
        if self._find_next_key() != key:
            self._refused.add(key)
            self.enqueue_next()
            yield False
            return
        del self.waiting[key]
        self._starting[key.namespace] += 1
        try:
            self.enqueue_next()
            yield True
        finally:
            self._starting -= Counter([key.namespace])
            self.enqueue_next()

    def enqueue_next(self) -> None:
        """Enqueue the next waiting key, if a slot is free."""
        if self.waiting and (key := self._find_next_key()):
            self._queue.add(key)

    def _find_next_key(self) -> WorkloadKey | None:
        running = self.count_running()
        if running.total() >= self._limit:
            return None
        return min(self.waiting, key=lambda key: running[key.namespace])
