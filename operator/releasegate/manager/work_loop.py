"""Maps each change in the cache to the workloads that it affects, and reconciles them on the leader."""

import asyncio

import aiohttp

from releasegate import clock
from releasegate.controller.concurrency_limiter import RUNNING, ConcurrencyLimiter
from releasegate.controller.context import KeySource, OperatorContext
from releasegate.controller.indexes import WATCHED_KINDS, iter_index_keys
from releasegate.controller.metrics import ObjectMetrics
from releasegate.controller.object_cache import OperatorCache
from releasegate.controller.reconcile_context import ReconcileContext, ReconcileMemory
from releasegate.controller.reconciler import Reconciler
from releasegate.controller.settings import Settings
from releasegate.kube.cache import IndexKey
from releasegate.kube.client import KubeClient
from releasegate.kube.kinds import CANDIDATE, EVAL_CONFIG, JOB, REPLICA_SET, Kind
from releasegate.kube.work_queue import WorkloadKey, WorkQueue
from releasegate.telemetry import LEADER
from releasegate.workload_keys import get_resource_key, get_spec_key
from releasegate.workloads.registry import list_adapters, load_profiles

_WORKER_COUNT = 8


class WorkLoop:
    def __init__(
        self, client: KubeClient, settings: Settings, keys: KeySource, http: aiohttp.ClientSession
    ) -> None:
        load_profiles(settings.workloads)
        self._queue, cache = WorkQueue(), OperatorCache(iter_index_keys, self._handle_change)
        # With a shared limit, previews could take every slot and then wait for their own Jobs.
        limits = {JOB: settings.max_running_jobs, REPLICA_SET: settings.max_running_previews}
        limiters = {
            kind: ConcurrencyLimiter(cache, self._queue, kind, limit) for kind, limit in limits.items()
        }
        self.context = OperatorContext(client, settings, keys, cache, limiters, http)
        self.metrics = ObjectMetrics(limiters.values())
        self._memories: dict[WorkloadKey, ReconcileMemory] = {}
        self._is_leading = False

    async def run(self) -> None:
        """Reconcile until cancelled. The cache must be synced, and this replica must hold the Lease."""
        self._is_leading = True
        LEADER.set(1)
        try:
            workload_kinds = [adapter.kind for adapter in list_adapters()]
            for kind in (*workload_kinds, *WATCHED_KINDS):  # workloads first, because they may need a hold
                for namespace, (index, name) in self.context.cache.list_index_keys(kind):
                    if index == "deployment":
                        self._queue.add(WorkloadKey(namespace, name))
            await asyncio.gather(*(self._queue.run_worker(self.reconcile) for _ in range(_WORKER_COUNT)))
        finally:
            self._is_leading = False
            LEADER.set(0)
            self.metrics.snapshots.clear()
            self._memories.clear()
            for limiter in self.context.limiters.values():
                limiter.waiting.clear()

    async def reconcile(self, key: WorkloadKey) -> float | None:
        memory, limiters = self._memories.setdefault(key, ReconcileMemory()), self.context.limiters
        reconciler = Reconciler(ReconcileContext(self.context, key, clock.get_now(), memory))
        with limiters[JOB].track_reconcile(key), limiters[REPLICA_SET].track_reconcile(key):
            requeue_after = await reconciler.run()
        self.metrics.snapshots[key] = reconciler.metrics
        if not reconciler.metrics.samples and requeue_after is None:
            del self.metrics.snapshots[key], self._memories[key]
        return requeue_after

    def _handle_change(self, kind: Kind, namespace: str, index_key: IndexKey) -> None:
        if not self._is_leading:
            return
        if index_key == RUNNING:  # deferred, because the cache is between removing and adding the object
            asyncio.get_running_loop().call_soon(self.context.limiters[kind].enqueue_next)
        elif index_key[0] == "deployment":
            self._queue.add(WorkloadKey(namespace, index_key[1]))
        elif kind is EVAL_CONFIG:
            for candidate in self.context.cache.find(CANDIDATE, namespace, index_key):
                self._queue.add(WorkloadKey(namespace, get_spec_key(candidate["spec"])))
            for adapter in list_adapters():
                for workload in self.context.cache.find(adapter.kind, namespace, index_key):
                    self._queue.add(WorkloadKey(namespace, get_resource_key(workload)))
