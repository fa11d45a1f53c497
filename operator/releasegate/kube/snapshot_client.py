"""A client that reads any number of objects with a constant number of requests."""

import asyncio
import re
from typing import Any, override

from releasegate.json_types import Json
from releasegate.kube.client import KubeClient, ResourceList
from releasegate.kube.kinds import Kind
from releasegate.kube.objects import get_labels, get_name

_EQUALITY_SELECTOR = re.compile(r"[\w./-]+=[\w.-]*(,[\w./-]+=[\w.-]*)*")
type _Index = dict[str, dict[str, Json]]
"""Objects by namespace, then by name."""


class SnapshotClient(KubeClient):
    """Serves each `get` and `list` in a namespace from one cached, cluster-wide list of the kind."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._indexes: dict[object, asyncio.Task[_Index]] = {}

    @override
    async def request(self, method: str, path: str, body: Any = None, **params: str) -> bytes:
        return await self._client.request(method, path, body, **params)

    @override
    async def get(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        if not namespace:
            return await self._client.get(kind, None, name)
        return (await self._get_index(kind, {})).get(namespace, {}).get(name)

    @override
    async def list(self, kind: Kind, namespace: str | None, **params: str) -> ResourceList:
        labels = {}
        if _EQUALITY_SELECTOR.fullmatch(params.get("labelSelector", "")):  # it differs for each workload
            labels = dict(term.split("=") for term in params.pop("labelSelector").split(","))
        index = await self._get_index(kind, params)
        groups = [index.get(namespace, {})] if namespace else index.values()
        return [
            item for group in groups for item in group.values() if labels.items() <= get_labels(item).items()
        ]

    async def _get_index(self, kind: Kind, params: dict[str, str]) -> _Index:
        key = (kind, frozenset(item for item in params.items() if item[1]))
        if key not in self._indexes:
            self._indexes[key] = asyncio.create_task(self._read_index(kind, params))
        return await self._indexes[key]

    async def _read_index(self, kind: Kind, params: dict[str, str]) -> _Index:
        index: _Index = {}
        for item in await self._client.list(kind, None, **params):
            index.setdefault(item["metadata"]["namespace"], {})[get_name(item)] = item
        return index
