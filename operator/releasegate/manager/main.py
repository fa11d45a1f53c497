"""The operator's process. Every replica watches and serves admission; the Lease holder reconciles."""

import asyncio
import logging
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import aiohttp
import kopf
from aiohttp import web
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import load_incluster_config
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest

from releasegate.controller.settings import Settings
from releasegate.kube.client import KubeClient
from releasegate.kube.leader_election import LeaderElector
from releasegate.manager.certificates import CertificateRotator
from releasegate.manager.signing_keys import SigningKeys
from releasegate.manager.watches import Watches
from releasegate.manager.work_loop import WorkLoop
from releasegate.manager.workload_watches import watch_workloads
from releasegate.names import OPERATOR
from releasegate.webhooks.server import create_admission_app
from releasegate.workloads.registry import list_retain_adapters

ADMISSION_PORT, HEALTH_PORT = 9443, 8080


class Operator:
    def __init__(self, settings: Settings) -> None:
        configuration = Configuration()
        load_incluster_config(configuration)
        client, namespace = KubeClient(configuration), settings.namespace
        self._keys = SigningKeys(client, namespace)
        self._certificates = CertificateRotator(
            client, namespace, timedelta(seconds=settings.certificate_seconds)
        )
        self._elector = LeaderElector(client, namespace, OPERATOR, socket.gethostname())
        self._work_loop = WorkLoop(client, settings, self._keys, aiohttp.ClientSession())
        self._watches = Watches(client, self._work_loop.context.cache)
        self._scrape_executor = ThreadPoolExecutor(1)  # every thread that has scraped retains its memory
        self._is_admitting = False

    async def run(self) -> None:
        """Run until kopf, which handles the signals, stops, or until any other task fails."""
        context, health = self._work_loop.context, web.Application()
        REGISTRY.register(self._work_loop.metrics)
        health.router.add_get("/metrics", self._serve_metrics)
        health.router.add_get("/healthz", self._serve_liveness)
        health.router.add_get("/readyz", self._serve_readiness)
        health_runner = web.AppRunner(health, access_log=None)
        admission_runner = web.AppRunner(create_admission_app(context), access_log=None)
        await health_runner.setup()
        await admission_runner.setup()
        await web.TCPSite(health_runner, port=HEALTH_PORT).start()
        try:
            async with asyncio.TaskGroup() as group:
                coroutines = [
                    self._keys.run(),
                    self._certificates.run(),
                    self._admit_and_lead(admission_runner),
                    *(
                        watch_workloads(context.client, context.cache, item.kind)
                        for item in list_retain_adapters()
                    ),
                ]
                tasks = [group.create_task(coroutine) for coroutine in coroutines]
                await self._watches.run()
                for task in tasks:
                    task.cancel()
        finally:
            await admission_runner.cleanup()
            await asyncio.gather(context.http.close(), context.client.close())

    async def _admit_and_lead(self, admission: web.AppRunner) -> None:
        await self._keys.loaded.wait()
        await self._certificates.trusted.wait()
        await web.TCPSite(admission, port=ADMISSION_PORT, ssl_context=self._certificates.ssl_context).start()
        self._is_admitting = True
        await self._watches.synced.wait()
        await self._elector.run_as_leader(self._work_loop.run)

    async def _serve_metrics(self, _: web.Request) -> web.Response:
        body = await asyncio.get_running_loop().run_in_executor(self._scrape_executor, generate_latest)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _serve_liveness(self, _: web.Request) -> web.Response:
        if stalled := self._watches.list_stalled_kinds():
            return web.Response(status=500, text=f"no watch on {', '.join(stalled)}")
        return web.Response(text="ok")

    async def _serve_readiness(self, _: web.Request) -> web.Response:
        if not self._is_admitting:
            return web.Response(status=503, text="no key or certificate yet")
        return web.Response(text="ok")


def run_operator(settings: Settings) -> None:
    # Without POD_ID, kopf looks up the user name, which fails for a uid with no passwd entry.
    os.environ.setdefault("POD_ID", socket.gethostname())
    kopf.configure(log_format=kopf.LogFormat.JSON)
    logging.getLogger().setLevel(settings.log_level.upper())
    logging.getLogger("kopf").setLevel(logging.WARNING)  # at INFO it logs every event

    async def start_operator() -> None:  # the HTTP sessions must be created inside the event loop
        await Operator(settings).run()

    asyncio.run(start_operator())
