"""The work queue, and the work loop that fills it from changes in the cache."""

import asyncio
from collections import Counter

import pytest

from dev.builders import build_eval_config
from dev.polling import wait_until
from releasegate.kube.client import ApiError
from releasegate.kube.work_queue import WorkloadKey, WorkQueue
from tests.integration.scenarios import V1, get_status
from tests.integration.support import wait_until_async

FIRST, SECOND = WorkloadKey("team", "first"), WorkloadKey("team", "second")


def run_workers(queue, reconcile, is_finished):
    async def run_until_finished():
        async with asyncio.TaskGroup() as group:
            workers = [group.create_task(queue.run_worker(reconcile)) for _ in range(3)]
            await wait_until_async(is_finished)
            for worker in workers:
                worker.cancel()

    asyncio.run(run_until_finished())


def test_duplicate_keys_are_reconciled_once():
    queue, calls = WorkQueue(), []

    async def reconcile(key):
        calls.append(key)

    for key in (FIRST, FIRST, FIRST, SECOND):
        queue.add(key)
    run_workers(queue, reconcile, lambda: SECOND in calls)
    assert calls == [FIRST, SECOND]


def test_key_added_during_its_reconcile_runs_again_afterwards():
    queue, events = WorkQueue(), []

    async def reconcile(key):
        events.append("start")
        if len(events) == 1:
            queue.add(key)
            queue.add(key)
        for _ in range(5):  # lets an idle worker take the key, if it was enqueued
            await asyncio.sleep(0)
        events.append("end")

    queue.add(FIRST)
    run_workers(queue, reconcile, lambda: len(events) >= 4)
    assert events == ["start", "end", "start", "end"]


@pytest.mark.parametrize(
    ("first_result", "is_logged"),
    [
        (0.01, False),
        (ApiError(409, "conflict"), False),
        (ApiError(500, "internal"), True),
        (KeyError("spec"), True),
    ],
    ids=["requeue-delay", "conflict", "server-error", "bug"],
)
def test_key_is_requeued_after_a_delay_or_an_error(caplog, first_result, is_logged):
    queue, call_counts = WorkQueue(), Counter()

    async def reconcile(key):
        call_counts[key] += 1
        if call_counts[key] > 1:
            return None
        if isinstance(first_result, Exception):
            raise first_result
        return first_result

    queue.add(FIRST)
    run_workers(queue, reconcile, lambda: call_counts[FIRST] == 2)
    assert ("reconcile failed" in caplog.text) == is_logged


def test_work_loop_reconciles_cached_workloads_and_reacts_to_their_eval_config(operator, ns):
    async def start_work_loop():
        return asyncio.create_task(operator.replica.work_loop.run())

    async def cancel_task(task):
        task.cancel()
        await asyncio.wait([task])

    ns.submit("v1", V1)
    operator.refresh_cache(ns)
    task = operator.replica.run(start_work_loop())
    try:
        wait_until(lambda: "waiting for the EvalConfig" in get_status(ns, "v1").get("message", ""))
        ns.apply(build_eval_config())
        operator.refresh_cache(ns)
        wait_until(lambda: ns.list("Job"), "the gate Job to be created")
    finally:
        operator.replica.run(cancel_task(task))
