"""A cluster with releasegate installed, for one run at a time."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from dev import SetupError, diagnosis
from dev.api import ApiError
from dev.builders import PORT, build_manifest
from dev.client import Client
from dev.kind import Kind
from dev.locking import acquire_fair_lock
from dev.namespace import SCRATCH_LABEL, Namespace
from dev.node.control import SealedNode
from dev.oci import Files
from dev.polling import wait_until
from dev.process import log_progress
from dev.release import Release

_HTTPD_COMMAND = ["sh", "-c", f"trap exit TERM; httpd -f -p {PORT} -h /www & wait"]


class Cluster:
    def __init__(self, node: SealedNode | Kind) -> None:
        self.node = node

    @cached_property
    def admin(self) -> Client:
        """The client for cluster-scoped kinds."""
        return Client(self.node.kubeconfig, "default")

    @cached_property
    def operator(self) -> Release:
        return Release(self.node.kubeconfig)

    def load_model_image(self, version: str) -> str:
        """Loads an image that responds to GET / on port 8080 with `version`. Returns it by digest."""
        return self.node.load_busybox_image("model", {"www/index.html": version}, _HTTPD_COMMAND)

    def load_busybox_image(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        return self.node.load_busybox_image(name, files, entrypoint)

    def load_python_image(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        """Loads an image with Python, releasegate's dependencies and `files`. Returns it by digest."""
        return self.node.load_python_image(name, files, entrypoint)

    def create_namespace(self, name: str, *, unique: bool = True) -> Namespace:
        """Creates a namespace that enforces restricted Pod security. The next run deletes it."""
        if unique:
            name = f"{re.sub('[^a-z0-9]+', '-', name.lower())[:40].strip('-')}-{secrets.token_hex(2)}"
        wait_until(lambda: not self.admin.find("Namespace", name), f"deletion of the namespace {name}")
        body = build_manifest("v1", "Namespace", name)
        body["metadata"]["labels"] = {
            SCRATCH_LABEL: "true",
            "pod-security.kubernetes.io/enforce": "restricted",
        }
        self.admin.create(body)
        namespace = Namespace(self.node.kubeconfig, name)
        wait_until(lambda: namespace.get("ServiceAccount", "default"))
        return namespace

    def restart_api_server(self) -> None:
        """Kills the API server and waits until it is ready again."""
        assert isinstance(self.node, SealedNode)
        # Just after a restart the CRDs are not discovered, so a namespace deletion would leave orphans.
        self.wait_for_deletions()
        self.node.kill_daemon("kube-apiserver")
        wait_until(lambda: self.admin.api.send("GET", "/readyz"), "the API server to be ready")

    def wait_for_deletions(self) -> None:
        def are_all_namespaces_active() -> bool:
            return all(body["status"]["phase"] == "Active" for body in self.admin.list("Namespace"))

        wait_until(are_all_namespaces_active, "terminating namespaces to be deleted", timeout=900)

    def clear(self) -> None:
        for kind in ("Namespace", "PersistentVolume"):
            for body in self.admin.list(kind, SCRATCH_LABEL):
                with suppress(ApiError):  # It may already be deleted.
                    self.admin.delete(kind, body["metadata"]["name"])


@contextmanager
def start_cluster(node: SealedNode | Kind | None = None) -> Iterator[Cluster]:
    """Acquires the cluster lock, updates the cluster to the checkout, and enters its network namespace.

    On exit the cluster is stopped, unless it was already running or KEEP=1.
    """
    cluster = Cluster(node or SealedNode())
    with acquire_fair_lock("cluster"):
        was_running = cluster.node.is_running()
        try:
            if not was_running:
                cluster.node.start()
            image = cluster.node.load_operator_image()
            with cluster.node.enter_network():
                cluster.clear()
                _install_operator(cluster.operator, image)
                yield cluster
        finally:
            if was_running or os.environ.get("KEEP") == "1":
                log_progress(
                    "the cluster is running: `.venv/bin/python -m dev shell` enters it, `dev down` stops it"
                )
            else:
                cluster.node.stop()


def _install_operator(operator: Release, image: str) -> None:
    try:
        operator.install(image)
    except AssertionError as error:
        raise SetupError(f"{error} ({error.__cause__})\n{diagnosis.describe_namespace(operator)}") from None
