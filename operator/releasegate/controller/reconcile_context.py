"""The context of one reconcile, with the API writes that keep the cache up to date."""

from dataclasses import dataclass, field
from datetime import datetime

from releasegate import clock
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.controller.context import OperatorContext
from releasegate.json_types import Json
from releasegate.kube.cache import ObjectCache
from releasegate.kube.client import KubeClient
from releasegate.kube.kinds import Kind
from releasegate.kube.work_queue import WorkloadKey
from releasegate.receipts.keys import Keyring
from releasegate.workload_keys import split_key
from releasegate.workloads.registry import find_adapter

type ReceiptCache = dict[tuple[Keyring, bytes], Sealed[Evaluation | HistoryEntry] | None]

UNWATCHED_RETRY_SECONDS = 10
"""The polling interval for ConfigMaps. Only the retained ones are watched."""


@dataclass
class RetentionMemory:
    """What spares `ConfigMapRetention` its reads while a workload is idle."""

    inputs: object = None
    """The values from which `needed_names` was computed."""
    needed_names: set[str] = field(default_factory=set)
    missing_since: dict[str, datetime] = field(default_factory=dict)
    """By name: when a needed ConfigMap was first found missing."""
    workload_version: str | None = None
    absent_since: datetime | None = None
    """When the workload was first found deleted or unlabelled."""


@dataclass
class ReconcileMemory:
    """The state of a workload that is kept between reconciles. Only `upstream_outages` affects a gate."""

    warnings: set[str] = field(default_factory=set)
    """The messages of the persistent warnings whose Events have been posted."""
    grace_started: dict[str, datetime] = field(default_factory=dict)
    """By the id of the held model: when its candidate grace period began."""
    retention: RetentionMemory = field(default_factory=RetentionMemory)
    has_ledger: bool = False
    """Whether an earlier reconcile used the ledger, so that its loss is not the start of a restore."""
    is_restoring: bool = False
    restored_until: str = ""
    """The creation timestamp of the last object of the restore that has finished."""
    jobs: dict[str, set[str]] = field(default_factory=dict)
    """By request: the names of the observed Jobs, so that a deletion can be reported as the cause."""
    started: dict[str, datetime] = field(default_factory=dict)
    """By request: when its evaluation was first observed."""
    unreadable_logs: dict[str, datetime] = field(default_factory=dict)
    """By the uid of a Pod that has finished: when its result first could not be read."""
    upstream_outages: dict[WorkloadKey, dict[int, datetime]] = field(default_factory=dict)
    """By upstream workload and sequence number of its ledger: when it last had no available Pod."""
    receipts: ReceiptCache = field(default_factory=dict)
    """The verified receipts of a workload that has too many for the shared cache."""


@dataclass(frozen=True)
class ReconcileContext:
    operator: OperatorContext
    key: WorkloadKey
    now: datetime
    memory: ReconcileMemory

    @property
    def client(self) -> KubeClient:
        return self.operator.client

    @property
    def cache(self) -> ObjectCache:
        return self.operator.cache

    @property
    def timestamp(self) -> str:
        return clock.format_timestamp(self.now)

    def find(self, kind: Kind) -> list[Json]:
        """Return the cached objects of `kind` that belong to this workload."""
        return self.cache.find(kind, self.key.namespace, ("deployment", self.key.deployment))

    def get_cached_workload(self) -> Json | None:
        """Return the workload if it has the label, and its kind is enabled."""
        adapter, (_, name) = find_adapter(self.key.deployment), split_key(self.key.deployment)
        return self.cache.get(adapter.kind, self.key.namespace, name) if adapter else None

    async def read_live_workload(self) -> Json | None:
        adapter, (_, name) = find_adapter(self.key.deployment), split_key(self.key.deployment)
        return await self.client.get(adapter.kind, self.key.namespace, name) if adapter else None

    async def create(self, kind: Kind, resource: Json) -> Json:
        return self.cache.put(kind, await self.client.create(kind, resource), skip_notification=True)

    async def patch(self, kind: Kind, resource: Json, changes: Json, **params: str) -> Json:
        return self.cache.put(kind, await self.client.patch(kind, resource, changes, **params))

    async def delete(self, kind: Kind, resource: Json) -> None:
        await self.client.delete(kind, resource)
        self.cache.drop(kind, resource, is_deleted=True)
