"""Fills the cache from kopf's watches. This is the only module that depends on kopf's requests."""

import asyncio
import itertools
import json
import time
from typing import Any

import aiohttp
import kopf

from releasegate.controller.indexes import WATCHED_KINDS
from releasegate.json_types import Json
from releasegate.kube.cache import ObjectCache
from releasegate.kube.client import UNAUTHORIZED_MESSAGE, KubeClient, add_type_meta
from releasegate.kube.kinds import Kind
from releasegate.names import EVAL_CONFIG_LABEL, GROUP

_WATCH_SECONDS = 60


class _EmptyDiffBase(kopf.AnnotationsDiffBaseStorage):
    """Skips kopf's change detection, which copies each object twice per event and which no handler uses."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}


class Watches:
    def __init__(self, client: KubeClient, cache: ObjectCache) -> None:
        self._client, self._cache = client, cache
        self.synced = asyncio.Event()
        self._listed_uids: dict[Kind, set[str]] = {}
        self._opened_at = dict.fromkeys(WATCHED_KINDS, time.monotonic())

    def list_stalled_kinds(self) -> list[str]:
        """Return the kinds whose watch has not been renewed. The server ends each watch after a minute."""
        limit = time.monotonic() - 3 * _WATCH_SECONDS
        return [kind.plural for kind, opened_at in self._opened_at.items() if opened_at < limit]

    async def run(self) -> None:
        """Watch until kopf receives a signal or fails."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.persistence.finalizer = f"{GROUP}/unused"  # or kopf strips other operators' finalizers
        settings.persistence.diffbase_storage = _EmptyDiffBase()
        settings.watching.server_timeout = _WATCH_SECONDS
        settings.watching.client_timeout = _WATCH_SECONDS + 10
        settings.watching.chunk_size = 250
        settings.queueing.idle_timeout = 0.2
        settings.networking.error_backoffs = itertools.repeat(1)
        kopf.on.login(registry=registry)(self._create_session)
        for kind, label in WATCHED_KINDS.items():
            kopf.on.event(kind.api_version, kind.plural, param=kind, registry=registry)(self._handle_event)
            if label:
                settings.watching.label_selectors[kind.api_version, kind.plural] = label
        tasks = await kopf.spawn_tasks(
            registry=registry, settings=settings, clusterwide=True, standalone=True
        )
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)

    async def _create_session(self, **_: Any) -> kopf.AiohttpSession:
        session = self._client.create_session([self._intercept_request])
        return kopf.AiohttpSession(server=self._client.server, aiohttp_session=session)

    async def _handle_event(self, *, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        resource: Any = event["object"]
        if event["type"] == "DELETED":  # a workload may only have lost its label
            self._cache.drop(param, resource, is_deleted=WATCHED_KINDS[param] != EVAL_CONFIG_LABEL)
        elif event["type"] is not None:
            self._cache.put(param, resource)

    async def _intercept_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Track kopf's lists and watches. It reports neither a complete list nor the liveness of a watch."""
        response = await send(request)
        if response.status == 401:
            # On a 401 kopf closes every watch and logs in again, with no backoff and no error in the log.
            # It logs a connection error, and retries it with backoff.
            response.close()
            raise aiohttp.ClientConnectionError(UNAUTHORIZED_MESSAGE)
        kind = next((kind for kind in WATCHED_KINDS if kind.build_path() == request.url.path), None)
        if kind and response.ok and "watch" in request.url.query:
            self._opened_at[kind] = time.monotonic()
        elif kind and response.ok:
            self._load_page(kind, json.loads(await response.read()), "continue" not in request.url.query)
        return response

    def _load_page(self, kind: Kind, page: Json, is_first: bool) -> None:
        if is_first:
            self._listed_uids[kind] = set()
        for item in page["items"]:
            self._listed_uids[kind].add(self._cache.put(kind, add_type_meta(kind, item))["metadata"]["uid"])
        if not page["metadata"].get("continue"):
            self._cache.drop_unlisted(
                kind, self._listed_uids.pop(kind), int(page["metadata"]["resourceVersion"])
            )
            if self._cache.listed_kinds >= WATCHED_KINDS.keys():
                self.synced.set()
