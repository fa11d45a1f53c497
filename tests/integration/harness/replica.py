"""One operator replica without its watches, Lease and work queue. It lives on a background event loop."""

import asyncio
import ssl
import threading
from collections import defaultdict
from contextlib import AsyncExitStack

import aiohttp
from aiohttp import web

from dev.polling import DEFAULT_TIMEOUT_SECONDS
from releasegate.controller.indexes import WATCHED_KINDS
from releasegate.kube.kinds import CONFIG_MAP
from releasegate.kube.work_queue import WorkloadKey
from releasegate.manager.signing_keys import SigningKeys
from releasegate.manager.work_loop import WorkLoop
from releasegate.names import EVAL_CONFIG_LABEL, PUBLIC_KEYS
from releasegate.webhooks.server import create_admission_app
from releasegate.workloads.registry import list_retain_adapters
from tests.integration.harness.chart import NAMESPACE, SERVICE_DNS_NAME
from tests.integration.support import open_client


class _CurrentContext:
    """Delegates to the current WorkLoop's context, so that a restart keeps the webhooks' connections."""

    def __init__(self, replica):
        self._replica = replica

    def __getattr__(self, name):
        return getattr(self._replica.work_loop.context, name)


class Replica:
    def __init__(self, server):
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        pem_path = server.directory / "webhook.pem"
        pem_path.write_text("".join(server.authority.issue_certificate("CN=releasegate", [SERVICE_DNS_NAME])))
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(pem_path)
        self.is_running = True

    def run(self, coroutine):
        """Run `coroutine` on the replica's event loop, and return its result."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(DEFAULT_TIMEOUT_SECONDS)

    def close(self):
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def serve_app(self, app, *, use_tls=True):
        """Serve `app` on loopback until `close`, and return its port."""
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=self._tls if use_tls else None).start()
        return runner.addresses[0][1]

    async def start(self, kubeconfig, settings):
        """Create the signing key, publish its public key, and return the port of the webhooks."""
        self.client = await self._stack.enter_async_context(open_client(kubeconfig))
        self._http = await self._stack.enter_async_context(aiohttp.ClientSession())
        self.keys = SigningKeys(self.client, NAMESPACE)
        self._stack.callback(asyncio.create_task(self.keys.run()).cancel)
        await self.keys.loaded.wait()
        while not await self.client.get(CONFIG_MAP, NAMESPACE, PUBLIC_KEYS):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        self.restart(settings)
        app = create_admission_app(_CurrentContext(self))
        app.middlewares.append(self._drop_connection_if_stopped)
        return await self.serve_app(app)

    def restart(self, settings):
        self.work_loop = WorkLoop(self.client, settings, self.keys, self._http)
        self._listed_uids = defaultdict(dict)
        self._workload_keys = set()

    async def refresh_cache(self, namespace, objects):
        """Replace the cached objects of `namespace`, filtered by label as the watches filter them."""
        cache = self.work_loop.context.cache
        workload_kinds = [adapter.kind for adapter in list_retain_adapters() if adapter.kind.name in objects]
        for kind, label in (WATCHED_KINDS | dict.fromkeys(workload_kinds, EVAL_CONFIG_LABEL)).items():
            items = [
                item
                for item in objects[kind.name]
                if not label or label in item["metadata"].get("labels", {})
            ]
            self._listed_uids[kind][namespace] = {cache.put(kind, item)["metadata"]["uid"] for item in items}
            cache.drop_unlisted(kind, set().union(*self._listed_uids[kind].values()), 2**63)
            for item_namespace, (index, name) in cache.list_index_keys(kind):
                if index == "deployment":
                    self._workload_keys.add(WorkloadKey(item_namespace, name))

    async def reconcile_namespace(self, namespace):
        """Reconcile each workload that the cache has had in `namespace`. Return requeue delays by name."""
        keys = sorted(key for key in self._workload_keys if key.namespace == namespace)
        return {key.deployment: await self.work_loop.reconcile(key) for key in keys}

    @web.middleware
    async def _drop_connection_if_stopped(self, request, handler):
        if self.is_running:
            return await handler(request)
        request.transport.abort()
        return web.Response(status=503)
