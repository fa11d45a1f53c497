"""One user's access to one namespace, through the API and the command-line clients."""

import copy
import json
import os
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import yaml

from dev import SetupError
from dev.api import Api, ApiError, Json
from dev.builders import build_manifest
from dev.polling import wait_until
from dev.tools import get_program

_RBAC_GROUP = "rbac.authorization.k8s.io"
type Objects = list[Json]


class Client:
    """Kinds are passed by name, as in `get("Deployment", "bot")`. An error response raises ApiError."""

    def __init__(self, kubeconfig: Path, namespace: str) -> None:
        self.name = namespace
        self.user: str | None = None
        self.api = Api(kubeconfig)
        self._admin_kubeconfig = kubeconfig

    def apply(self, *objects: Json, manager: str = "tests") -> Json:
        """Applies `objects` server-side, in order. Returns the last one as stored."""
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        stored: Objects = [
            self.api.send("PATCH", self._build_path(body["kind"], body["metadata"]["name"]), body, **query)
            for body in objects
        ]
        return stored[-1]

    def create(self, body: Json, **query: str) -> Any:
        return self.api.send("POST", self._build_path(body["kind"]), body, fieldValidation="Strict", **query)

    def replace(self, body: Json) -> Any:
        return self.api.send("PUT", self._build_path(body["kind"], body["metadata"]["name"]), body)

    def patch(self, kind: str, name: str, patch: Json | Objects, subresource: str = "") -> Any:
        """Sends a merge patch, or a JSON patch if `patch` is a list."""
        return self.api.send("PATCH", self._build_path(kind, f"{name}/{subresource}".rstrip("/")), patch)

    def get(self, kind: str, name: str) -> Any:
        return self.api.send("GET", self._build_path(kind, name))

    def find(self, kind: str, name: str) -> Any:
        """Like `get`, but returns None if the object does not exist."""
        try:
            return self.get(kind, name)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind: str, labels: str | None = None) -> Objects:
        listing = self.api.send("GET", self._build_path(kind), labelSelector=labels)
        return [{"apiVersion": listing["apiVersion"], "kind": kind, **body} for body in listing["items"]]

    def delete(self, kind: str, name: str | None = None, labels: str | None = None, **options: Any) -> None:
        """Deletes the object `name`, or without `name` all that match `labels`. Does not wait."""
        body = {"propagationPolicy": "Background", **options}
        self.api.send("DELETE", self._build_path(kind, name), body, labelSelector=labels)

    def read_logs(self, pod: str, **query: object) -> str:
        return str(self.api.send("GET", self._build_path("Pod", f"{pod}/log"), **query))

    def request_service(self, service: str, path: str = "/", body: Any = None) -> Any:
        """Sends a GET, or a POST of the JSON `body`, to a Service's port `http` through the API proxy."""
        url = self._build_path("Service", f"{service}:http/proxy{path}")
        return self.api.send("GET" if body is None else "POST", url, body)

    @property
    def warnings(self) -> str:
        """The API server's warnings for the most recent write."""
        return "\n".join(self.api.warnings)

    def impersonate_user(self, user: str, *cluster_roles: str, rules: Objects | None = None) -> Self:
        """Returns a client for `user`, who has only `cluster_roles` and `rules` in this namespace."""
        roles = [("ClusterRole", name) for name in cluster_roles]
        # Bindings take effect in creation order, so once the marker rule is effective, all are.
        marker = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [user], "verbs": ["get"]}
        self.apply(build_manifest(f"{_RBAC_GROUP}/v1", "Role", user, rules=[*(rules or []), marker]))
        for kind, name in [*roles, ("Role", user)]:
            binding = {
                "roleRef": {"apiGroup": _RBAC_GROUP, "kind": kind, "name": name},
                "subjects": [{"apiGroup": _RBAC_GROUP, "kind": "User", "name": user}],
            }
            self.apply(build_manifest(f"{_RBAC_GROUP}/v1", "RoleBinding", f"{user}-{name}", **binding))
        client = copy.copy(self)
        client.__dict__.pop("kubeconfig", None)
        client.user, client.api = user, Api(self._admin_kubeconfig, user)
        wait_until(
            lambda: client.find("ConfigMap", user) or True, f"the RoleBindings of {user} to take effect"
        )
        return client

    @cached_property
    def kubeconfig(self) -> Path:
        """A kubeconfig file for this user, with this namespace as the default."""
        config = yaml.safe_load(self._admin_kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = self.name
        if self.user:
            config["users"][0]["user"]["as"] = self.user
        path = self._admin_kubeconfig.with_name("kubeconfigs") / f"{self.name}.{self.user or 'admin'}"
        path.parent.mkdir(exist_ok=True)
        temporary_path = path.with_name(f"{path.name}.{os.getpid()}")
        temporary_path.write_text(json.dumps(config))
        return temporary_path.replace(path)

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that make a subprocess act as this user in this namespace."""
        directories = [Path(sys.executable).parent, get_program("kubectl").parent, get_program("helm").parent]
        return {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self._admin_kubeconfig.with_name("kubectl-cache")),
            "PATH": os.pathsep.join([*map(str, directories), os.environ["PATH"]]),
        }

    def run(self, *command: object, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `command` with `self.env`. Raises SetupError on a traceback, or on failure if `check`."""
        argv = [str(argument) for argument in command]
        options.setdefault("input", "")
        env = {**os.environ, "COLUMNS": "200", **self.env, **options.pop("env", {})}
        result = subprocess.run(argv, capture_output=True, text=True, env=env, **options)
        if (check and result.returncode) or "Traceback (most recent call last)" in result.stderr:
            raise SetupError(
                f"`{' '.join(argv)}` exited {result.returncode}:\n{result.stdout}{result.stderr}"
            )
        return result

    def kubectl(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.run("kubectl", *arguments, **options)

    def _build_path(self, kind: str, name: str | None = None) -> str:
        return self.api.build_path(kind, self.name, name)
