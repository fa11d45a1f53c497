"""Fills the cache with the workloads of one profile. Unlike kopf's watches, it waits for a missing CRD."""

import asyncio
import json
import logging

import aiohttp

from releasegate.kube.cache import ObjectCache
from releasegate.kube.client import ApiError, KubeClient, add_type_meta
from releasegate.kube.kinds import Kind
from releasegate.names import EVAL_CONFIG_LABEL

log = logging.getLogger(__name__)
_RETRY_SECONDS = 5
_MAX_RESOURCE_VERSION = 2**63


async def watch_workloads(client: KubeClient, cache: ObjectCache, kind: Kind) -> None:
    """Run until cancelled. A failure affects only `kind`: its conversion webhook may be down."""
    while True:
        try:
            await _list_and_watch(client, cache, kind)
        except (ApiError, aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error, ApiError) and error.status == 404:  # the CRD is not installed
                cache.drop_unlisted(kind, set(), _MAX_RESOURCE_VERSION)
            else:
                log.warning("restarting the watch of %s: %s", kind.plural, error)
            await asyncio.sleep(_RETRY_SECONDS)


async def _list_and_watch(client: KubeClient, cache: ObjectCache, kind: Kind) -> None:
    path = kind.build_path()
    listing = json.loads(await client.request("GET", path, labelSelector=EVAL_CONFIG_LABEL))
    version = listing["metadata"]["resourceVersion"]
    uids = {cache.put(kind, add_type_meta(kind, item))["metadata"]["uid"] for item in listing["items"]}
    cache.drop_unlisted(kind, uids, int(version))
    del listing
    while True:
        events = client.stream_events(path, version, labelSelector=EVAL_CONFIG_LABEL, allowWatchBookmarks="1")
        async for event in events:
            resource = event["object"]
            version = resource["metadata"]["resourceVersion"]
            if event["type"] == "DELETED":  # it may only have lost its label
                cache.drop(kind, resource, is_deleted=False)
            elif event["type"] != "BOOKMARK":
                cache.put(kind, resource)
