"""A minimal Kubernetes client for tests and demos. It uses plain dicts and none of the operator's code."""

import json
import ssl
import tempfile
from base64 import b64decode
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3
import yaml

type Json = dict[str, Any]

_DISCOVERY_MEDIA_TYPE = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Api:
    def __init__(self, kubeconfig: Path, user: str | None = None) -> None:
        self._config = yaml.safe_load(kubeconfig.read_text())
        self._server = self._config["clusters"][0]["cluster"]
        self._credentials = self._config["users"][0]["user"]
        self._headers = {"Impersonate-User": user} if user else {}
        if "token" in self._credentials:
            self._headers["Authorization"] = f"Bearer {self._credentials['token']}"
        self._kinds: dict[str, tuple[str, str, bool]] = {}
        self.warnings: list[str] = []
        """The Warning headers of the most recent write."""

    def send(self, method: str, path: str, body: Any = None, **query: object) -> Any:
        """A PATCH is a JSON patch if `body` is a list, an apply with `force`, otherwise a merge patch."""
        media_type = "application/json"
        if method == "PATCH":
            patch_type = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
            media_type = f"application/{'apply-patch+yaml' if 'force' in query else patch_type}"
        content = None if body is None else json.dumps(body).encode()
        response = self.open(method, path, query, {"Content-Type": media_type}, body=content)
        if method != "GET":
            warnings = response.headers.getlist("Warning")
            self.warnings = [line.partition('"')[2][:-1].replace('\\"', '"') for line in warnings]
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        payload: Any = response.json() if is_json else response.data.decode()
        if response.status >= 400:
            raise ApiError(response.status, payload.get("message", "") if is_json else payload)
        return payload

    def open(
        self, method: str, path: str, query: Json, headers: dict[str, str] | None = None, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        parameters = urlencode({name: value for name, value in query.items() if value is not None})
        url = f"{self._server['server']}{path}?{parameters}"
        return self._pool.request(method, url, headers=self._headers | (headers or {}), **options)

    def build_path(self, kind: str, namespace: str | None = None, name: str | None = None) -> str:
        if kind not in self._kinds:
            self._discover_kinds()
        if kind not in self._kinds:
            raise ApiError(404, f"the cluster has no kind {kind}")
        prefix, plural, namespaced = self._kinds[kind]
        scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
        return f"{prefix}{scope}/{plural}" + (f"/{name}" if name else "")

    def _discover_kinds(self) -> None:
        for root in ("/apis", "/api"):  # Core is last, so that Event is the kind that kubectl shows.
            response = self.open("GET", root, {}, {"Accept": _DISCOVERY_MEDIA_TYPE})
            if response.status >= 400:
                raise ApiError(response.status, response.data.decode())
            for group in response.json()["items"]:
                for version in reversed(group["versions"]):
                    prefix = "/".join(filter(None, [root, group["metadata"].get("name"), version["version"]]))
                    for resource in version.get("resources", []):
                        resource_info = (prefix, resource["resource"], resource["scope"] == "Namespaced")
                        self._kinds[resource["responseKind"]["kind"]] = resource_info

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        context = ssl.create_default_context(
            cadata=b64decode(self._server["certificate-authority-data"]).decode()
        )
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if "client-key-data" in self._credentials:
            with tempfile.NamedTemporaryFile(buffering=0) as pem_file:
                for part in ("client-certificate-data", "client-key-data"):
                    pem_file.write(b64decode(self._credentials[part]))
                context.load_cert_chain(pem_file.name)
        # One retry covers a pooled connection that an API server restart has closed.
        return urllib3.PoolManager(ssl_context=context, maxsize=32, timeout=60, retries=urllib3.Retry(1))
