"""Leader election on a Lease. Expiry is measured on the local clock, from the last observed change."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

from releasegate import clock
from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import LEASE

log = logging.getLogger(__name__)
LEASE_SECONDS, RENEW_DEADLINE_SECONDS, RENEW_INTERVAL_SECONDS = 15, 10, 3


class LeaderElector:
    def __init__(self, client: KubeClient, namespace: str, name: str, holder: str) -> None:
        self._client, self._namespace, self._name, self._holder = client, namespace, name, holder
        self._lease: Json | None = None

    async def run_as_leader(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run `work` while this replica is the leader, and cancel it before another replica can be."""
        while True:
            await self._acquire_lease()
            log.info("leading")
            try:
                async with asyncio.TaskGroup() as tasks:
                    task = tasks.create_task(work())
                    await self._renew_until_lost()
                    task.cancel()
            finally:
                await self._release_lease()
            log.warning("no longer leading")

    async def _acquire_lease(self) -> None:
        version, changed_at = None, time.monotonic()
        while True:
            try:
                lease = await self._client.get(LEASE, self._namespace, self._name)
                if lease and lease["metadata"]["resourceVersion"] != version:
                    version, changed_at = lease["metadata"]["resourceVersion"], time.monotonic()
                holder = lease["spec"].get("holderIdentity") if lease else None
                if holder in (None, "", self._holder) or time.monotonic() - changed_at > LEASE_SECONDS:
                    return await self._write_lease(lease, self._holder)
            except ApiError as error:
                log.log(logging.DEBUG if error.is_conflict else logging.WARNING, "Lease: %s", error)
            await asyncio.sleep(1)

    async def _renew_until_lost(self) -> None:
        renewed, delay = time.monotonic(), float(RENEW_INTERVAL_SECONDS)
        while True:
            await asyncio.sleep(delay)
            started = time.monotonic()
            try:
                async with asyncio.timeout(renewed + RENEW_DEADLINE_SECONDS - started):
                    await self._write_lease(self._lease, self._holder)
                renewed, delay = started, RENEW_INTERVAL_SECONDS
            except TimeoutError:
                return
            except ApiError as error:
                if error.status in (404, 409) or started > renewed + RENEW_DEADLINE_SECONDS:
                    return
                delay = 0.5

    async def _release_lease(self) -> None:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                await self._write_lease(self._lease, "")

    async def _write_lease(self, lease: Json | None, holder: str) -> None:
        renewed = clock.get_now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": renewed}
        if lease is None:
            metadata = {"name": self._name, "namespace": self._namespace}
            self._lease = await self._client.create(LEASE, {"metadata": metadata, "spec": spec})
        else:
            self._lease = await self._client.replace(LEASE, lease | {"spec": spec})
