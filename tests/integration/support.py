"""Runs parts of the operator in the test process."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import load_kube_config

from dev.waiting import PATIENCE
from releasegate.controller.watches import Watches
from releasegate.kube.client import Cluster


async def wait_until(predicate):
    async with asyncio.timeout(PATIENCE):
        while not predicate():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@asynccontextmanager
async def run_watches(api_server, directory, **kubeconfig_options):
    """Yields a Cluster, constructed as the operator constructs it, and its running Watches."""
    configuration = Configuration()
    kubeconfig = api_server.write_kubeconfig(directory / "kubeconfig", **kubeconfig_options)
    await load_kube_config(str(kubeconfig), client_configuration=configuration, persist_config=False)
    cluster = Cluster(configuration)
    watches = Watches(cluster, SimpleNamespace(max_running_jobs=1, max_running_previews=1))
    existing_tasks = asyncio.all_tasks()
    task = asyncio.create_task(watches.run())
    try:
        yield cluster, watches
    finally:
        # kopf's tasks are not children of `task`.
        tasks = {task, *asyncio.all_tasks()} - existing_tasks
        for each in tasks:
            each.cancel()
        await asyncio.wait(tasks)
        await cluster.close()
