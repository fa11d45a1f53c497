"""A JSON API client. The kubernetes package supplies only credentials, as its typed models are too slow."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import ConfigException

from releasegate import __version__
from releasegate.errors import UnavailableError
from releasegate.json_types import Json
from releasegate.kube.credentials import CredentialLoader
from releasegate.kube.kinds import Kind
from releasegate.kube.objects import get_name

log = logging.getLogger(__name__)
type ResourceList = list[Json]  # within KubeClient, `list` is the method
_WATCH_TIMEOUT_SECONDS = 60
UNAUTHORIZED_MESSAGE = (
    "the API server rejected the credentials (401 Unauthorized); "
    "log in again, or check the kubeconfig's user or the Pod's service account"
)


class ApiError(UnavailableError):
    """The API server rejected a request, or is unreachable (`status` 0)."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_conflict(self) -> bool:
        return self.status == 409

    @property
    def is_stale(self) -> bool:
        """Whether the object or its namespace was modified or deleted after it was read."""
        return self.status in (404, 409) or "because it is being terminated" in str(self)


class KubeClient:
    def __init__(
        self,
        configuration: Configuration,
        headers: Sequence[tuple[str, str]] = (),
        *,
        loader: CredentialLoader | None = None,
        retry_unauthorized: bool = True,
    ) -> None:
        """`loader` reloads the credentials of `configuration` when they expire, and after a 401.

        If `retry_unauthorized` is true, `watch_object` logs a persistent 401 as an error and retries, so
        that the operator's webhooks keep serving. If it is false, `watch_object` raises.
        """
        self._configuration, self._headers, self._loader = configuration, headers, loader
        self._fatal_statuses = (403, 404) if retry_unauthorized else (401, 403, 404)
        self._reload_task: asyncio.Task[None] | None = None
        self._credential_version = 0
        self._ssl_context = RESTClientObject(configuration).ssl_context
        # Like kubectl, accept a CA without key identifiers or key usage. Chain and hostname are verified.
        self._ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.server: str = configuration.host
        self._session = self.create_session()

    def create_session(
        self, middlewares: Sequence[aiohttp.ClientMiddlewareType] = ()
    ) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._ssl_context, limit=0),
            headers=[("User-Agent", f"releasegate/{__version__}"), *self._headers],
            timeout=aiohttp.ClientTimeout(total=30),
            middlewares=(*middlewares, self._authenticate_request),
            proxy=self._configuration.proxy,
            read_bufsize=2**21,  # a watch event is one line, of up to an object's size
        )

    async def _authenticate_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Retry once after a 401. That is safe for a write, as authentication precedes its handler."""
        if self._loader and self._loader.is_expired:
            await self._refresh_credentials(self._loader)
        version = self._credential_version
        response = await self._send_with_credentials(request, send)
        if response.status != 401 or not self._loader:
            return response
        response.close()
        if version == self._credential_version:
            await self._refresh_credentials(self._loader)
        return await self._send_with_credentials(request, send)

    async def _refresh_credentials(self, loader: CredentialLoader) -> None:
        """Concurrent requests share one run of the plugin, and a request's timeout does not cancel it."""
        if self._reload_task is None or self._reload_task.done():
            self._reload_task = asyncio.create_task(self._reload_credentials(loader))
        await asyncio.shield(self._reload_task)

    async def _reload_credentials(self, loader: CredentialLoader) -> None:
        try:
            await loader.load_and_set(self._configuration)
            if loader.has_plugin_certificate:
                self._ssl_context.load_cert_chain(self._configuration.cert_file, self._configuration.key_file)
        except (ConfigException, OSError) as error:
            raise ApiError(401, f"the kubeconfig's credentials cannot be refreshed: {error}") from None
        self._credential_version += 1

    async def _send_with_credentials(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Read the token for every request, since tokens rotate."""
        if self._loader and self._loader.has_plugin_certificate:
            request.headers["Connection"] = "close"  # a pooled connection would keep an expired certificate
        for setting in (await self._configuration.auth_settings()).values():
            request.headers[setting["key"]] = setting["value"]
        request.server_hostname = self._configuration.tls_server_name
        return await send(request)

    async def close(self) -> None:
        await self._session.close()

    async def request(self, method: str, path: str, body: Any = None, **params: str) -> bytes:
        patch_type = "json-patch" if isinstance(body, list) else "merge-patch"
        headers = {"Content-Type": f"application/{patch_type}+json"} if method == "PATCH" else None
        try:
            async with self._session.request(
                method, self.server + path, json=body, params=params, headers=headers
            ) as response:
                await _raise_for_status(response)
                return await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the API server cannot be reached: {error or 'it timed out'}") from None

    async def _write_resource(self, kind: Kind, method: str, path: str, body: Json, **params: str) -> Json:
        return add_type_meta(kind, json.loads(await self.request(method, path, body, **params)))

    async def get(self, kind: Kind, namespace: str | None, name: str) -> Json | None:
        try:
            return add_type_meta(
                kind, json.loads(await self.request("GET", kind.build_path(namespace, name)))
            )
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def list(self, kind: Kind, namespace: str | None, **params: str) -> ResourceList:
        listing = json.loads(await self.request("GET", kind.build_path(namespace), None, **params))
        return [add_type_meta(kind, resource) for resource in listing["items"]]

    async def create(self, kind: Kind, resource: Json) -> Json:
        return await self._write_resource(
            kind,
            "POST",
            kind.build_path(resource["metadata"].get("namespace")),
            add_type_meta(kind, resource),
        )

    async def replace(self, kind: Kind, resource: Json, subresource: str = "") -> Json:
        """Raise a 409 ApiError unless the resourceVersion of `resource` is current."""
        path = f"{_build_resource_path(kind, resource)}/{subresource}".rstrip("/")
        return await self._write_resource(kind, "PUT", path, add_type_meta(kind, resource))

    async def patch(self, kind: Kind, resource: Json, changes: Json, **params: str) -> Json:
        """Apply `changes` as a JSON merge patch. A resourceVersion in `changes` makes it conditional."""
        return await self._write_resource(
            kind, "PATCH", _build_resource_path(kind, resource), changes, **params
        )

    async def delete(self, kind: Kind, resource: Json, *, if_unchanged: bool = False) -> None:
        precondition_keys = ("uid", "resourceVersion") if if_unchanged else ("uid",)
        options = {
            "propagationPolicy": "Background",
            "preconditions": {key: resource["metadata"][key] for key in precondition_keys},
        }
        try:
            await self.request("DELETE", _build_resource_path(kind, resource), options)
        except ApiError as error:
            if error.status != 404:
                raise

    async def watch_object(self, kind: Kind, namespace: str | None, name: str) -> AsyncIterator[Json | None]:
        """Yield the object, or None if absent, initially and after each change. Reconnect after errors."""
        selector = f"metadata.name={name}"
        while True:
            try:
                listing = json.loads(
                    await self.request("GET", kind.build_path(namespace), fieldSelector=selector)
                )
                yield next((add_type_meta(kind, resource) for resource in listing["items"]), None)
                resource_version = listing["metadata"]["resourceVersion"]
                async for event in self.stream_events(
                    kind.build_path(namespace), resource_version, fieldSelector=selector
                ):
                    yield None if event["type"] == "DELETED" else event["object"]
            except (ApiError, aiohttp.ClientError, TimeoutError) as error:
                if isinstance(error, ApiError) and error.status in self._fatal_statuses:
                    raise
                level = logging.ERROR if isinstance(error, ApiError) and error.status == 401 else logging.INFO
                log.log(level, "restarting the watch of %s %s: %s", kind.name, name, error)
                await asyncio.sleep(1)

    async def stream_events(self, path: str, resource_version: str, **params: str) -> AsyncIterator[Json]:
        """Yield the events after `resource_version`, until the server ends the watch."""
        params |= {"watch": "1", "resourceVersion": resource_version}
        params["timeoutSeconds"] = str(_WATCH_TIMEOUT_SECONDS)
        timeout = aiohttp.ClientTimeout(total=_WATCH_TIMEOUT_SECONDS + 10)
        async with self._session.get(self.server + path, params=params, timeout=timeout) as response:
            await _raise_for_status(response)
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(0, event["object"].get("message", "the watch failed"))
                yield event


def add_type_meta(kind: Kind, resource: Json) -> Json:
    """Add `apiVersion` and `kind`, which the items of a list response omit."""
    return {"apiVersion": kind.api_version, "kind": kind.name, **resource}


def _build_resource_path(kind: Kind, resource: Json) -> str:
    return kind.build_path(resource["metadata"].get("namespace"), get_name(resource))


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status == 401:
        raise ApiError(401, UNAUTHORIZED_MESSAGE)
    if not response.ok:
        is_json = response.content_type == "application/json"
        message = (await response.json()).get("message") if is_json else await response.text()
        raise ApiError(response.status, (message or f"HTTP {response.status}").strip())
