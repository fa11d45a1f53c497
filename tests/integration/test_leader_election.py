"""Leader election on a real Lease."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from dev.builders import build_manifest
from releasegate.kube import leader_election
from releasegate.kube.leader_election import LeaderElector
from tests.integration.support import open_client, wait_until_async


@pytest.fixture
def short_renew_interval(monkeypatch):
    monkeypatch.setattr(leader_election, "RENEW_INTERVAL_SECONDS", 0.02)


@asynccontextmanager
async def run_elector(namespace, holder, events):
    """Append to `events` when the work of `holder` starts and when it is cancelled."""

    async def record_leadership():
        events.append(f"{holder} started")
        try:
            await asyncio.Event().wait()
        finally:
            events.append(f"{holder} stopped")

    async with open_client(namespace.kubeconfig) as client:
        task = asyncio.create_task(
            LeaderElector(client, namespace.name, "lease", holder).run_as_leader(record_leadership)
        )
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])


def get_lease_spec(namespace):
    return namespace.get("Lease", "lease")["spec"]


async def wait_for_renewals(namespace, count):
    renew_times = set()
    await wait_until_async(
        lambda: renew_times.add(get_lease_spec(namespace)["renewTime"]) or len(renew_times) > count
    )


def test_second_replica_leads_only_after_the_first_stops(namespace, short_renew_interval):
    events = []

    async def run_replicas():
        async with AsyncExitStack() as first_replica:
            await first_replica.enter_async_context(run_elector(namespace, "a", events))
            await wait_until_async(lambda: events)
            async with run_elector(namespace, "b", events):
                await wait_for_renewals(namespace, 3)
                assert events == ["a started"]
                await first_replica.aclose()
                await wait_until_async(lambda: "b started" in events)

    asyncio.run(run_replicas())
    assert events == ["a started", "a stopped", "b started", "b stopped"]


def test_expired_lease_is_acquired_and_released_on_exit(namespace, monkeypatch):
    monkeypatch.setattr(leader_election, "LEASE_SECONDS", 1)
    namespace.create(
        build_manifest("coordination.k8s.io/v1", "Lease", "lease", spec={"holderIdentity": "crashed"})
    )
    events = []

    async def run_replica():
        async with run_elector(namespace, "a", events):
            await wait_until_async(lambda: events)
            assert get_lease_spec(namespace)["holderIdentity"] == "a"

    asyncio.run(run_replica())
    assert get_lease_spec(namespace)["holderIdentity"] == ""


def test_work_is_cancelled_when_another_replica_takes_the_lease(namespace, short_renew_interval):
    events = []

    async def run_replica():
        async with run_elector(namespace, "a", events):
            await wait_until_async(lambda: events)
            namespace.patch("Lease", "lease", {"spec": {"holderIdentity": "b"}})
            await wait_until_async(lambda: "a stopped" in events)

    asyncio.run(run_replica())
    assert (events, get_lease_spec(namespace)["holderIdentity"]) == (["a started", "a stopped"], "b")
