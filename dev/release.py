"""The chart's release on a cluster, and the operator that it runs."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from dev import ROOT
from dev.api import Json
from dev.builders import manifest
from dev.client import Client
from dev.namespace import is_rolled_out
from dev.node.config import ADDRESS
from dev.process import progress
from dev.waiting import PATIENCE, eventually

CHART = ROOT / "charts" / "releasegate"
NAME = "releasegate"
NAMESPACE = "releasegate-system"
VALUES: Json = {"prometheus": {"url": f"http://{ADDRESS}:9090"}}


def render_values(image: str, **values: Any) -> str:
    """The chart's values as JSON. `image` is REPOSITORY:TAG."""
    repository, _, tag = image.rpartition(":")
    return json.dumps({**VALUES, "image": {"repository": repository, "tag": tag}, **values})


class Release(Client):
    def __init__(self, kubeconfig: Path) -> None:
        super().__init__(kubeconfig, NAMESPACE)
        self._image = kubeconfig.with_name("operator-image")
        self._installed = kubeconfig.with_name("installed")

    @property
    def image(self) -> str:
        return self._image.read_text()

    def install(self, image: str | None = None, **values: Any) -> None:
        """Installs or upgrades, unless the chart is installed just so already, and waits for it."""
        if image:
            self._image.write_text(image)
        settings = render_values(self.image, **values)
        files = [path for top in (CHART, ROOT / "crds") for path in sorted(top.rglob("*")) if path.is_file()]
        wanted = hashlib.sha256(b"".join(map(Path.read_bytes, files)) + settings.encode()).hexdigest()
        if not self._installed.exists() or self._installed.read_text() != wanted:
            progress(f"installing the chart with {self.image}")
            self.forget()
            self._helm_upgrade(settings)
            self.wait_ready()
            self._installed.write_text(wanted)

    def uninstall(self) -> None:
        self.forget()
        self.run("helm", "uninstall", NAME)
        eventually(lambda: not self.pods(), "the operator's Pods are gone")

    def purge_installation(self) -> None:
        """Uninstalls, and deletes what Helm keeps: the CRDs with their objects, the keys and the Lease."""
        self.uninstall()
        crds = [
            each
            for each in self.list("CustomResourceDefinition")
            if each["spec"]["group"] == "releasegate.dev"
        ]
        self.kubectl("delete", "customresourcedefinitions", *(each["metadata"]["name"] for each in crds))
        for kind in ("Secret", "ConfigMap", "Lease"):
            self.delete(kind)

    def forget(self) -> None:
        """Marks the release as tampered with, so that the next `install` puts it right."""
        self._installed.unlink(missing_ok=True)

    def wait_ready(self, timeout: float = PATIENCE) -> None:
        """Until every replica is new and ready, one of them leads, and the API server reaches the webhook."""

        def is_ready() -> bool:
            body = self.get("Deployment", NAME)
            return is_rolled_out(body) and len(self.pods()) == body["spec"]["replicas"]

        eventually(is_ready, "the operator is ready", timeout)
        eventually(self.leader, "a replica leads", timeout)
        spec = {"riskClass": "C0", "target": {"modelFields": ["image"]}}
        probe = manifest("releasegate.dev/v1alpha1", "EvalConfig", "probe", spec=spec)
        tenant = Client(self._admin_kubeconfig, "default")
        eventually(lambda: all(tenant.create(probe, dryRun="All") for _ in range(3)), "admission answers")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """No replica runs inside the block."""
        replicas = self.get("Deployment", NAME)["spec"]["replicas"]
        installed = self._installed.read_text()
        self.forget()
        self._scale(0)
        try:
            eventually(lambda: not self.pods(), "the operator's Pods are gone")
            yield
        finally:
            self._scale(replicas)
            self.wait_ready()
            self._installed.write_text(installed)

    def restart(self) -> None:
        """Replaces every replica at once."""
        with self.stopped():
            self.delete("Lease")  # A replica that was killed has not given it up.

    def pods(self) -> list[Json]:
        return self.list("Pod", f"app.kubernetes.io/name={NAME}")

    def leader(self) -> Json | None:
        """The Pod that holds the Lease."""
        holders = [lease["spec"].get("holderIdentity") or "" for lease in self.list("Lease")]
        return next(
            (pod for pod in self.pods() if any(name.startswith(pod["metadata"]["name"]) for name in holders)),
            None,
        )

    def metrics(self) -> list[Sample]:
        """What the leader's /metrics shows."""
        leader = eventually(self.leader, "a replica leads")["metadata"]["name"]
        text = self.get("Pod", f"{leader}:8080/proxy/metrics")
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def _scale(self, replicas: int) -> None:
        self.patch("Deployment", NAME, {"spec": {"replicas": replicas}}, "scale")

    def _helm_upgrade(self, settings: str) -> None:
        options = ("--install", "--create-namespace", "--force-conflicts", "--history-max=2", "--values=-")
        self.run("helm", "upgrade", NAME, CHART, *options, input=settings)
