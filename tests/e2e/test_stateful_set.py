"""A StatefulSet under each applier: no Pod of an unreleased model is ever scheduled."""

import pytest
import yaml

from dev import builders as b
from dev.polling import wait_until
from dev.tools import get_program
from tests.e2e.stateful_set_fixtures import WORKLOAD, get_scheduled_images, is_held, wait_until_serving


class Kubectl:
    def __init__(self, ns, directory):
        self._ns, self._directory = ns, directory
        self._path = directory / "templates/app.yaml"
        self._path.parent.mkdir()

    def apply(self, manifest):
        self._path.write_text(yaml.safe_dump(manifest))
        self._send()

    def _send(self):
        self._ns.kubectl("apply", "-f", self._path)

    def has_drift(self):
        return self._ns.run("kubectl", "diff", "-f", self._path, check=False).returncode != 0


class Flux(Kubectl):
    """There is no Flux controller, so kubectl applies as its field manager. It does not force conflicts."""

    def __init__(self, ns, directory):
        super().__init__(ns, directory)
        spec = {"sourceRef": {"kind": "GitRepository", "name": "git"}, "interval": "1h", "prune": True}
        kustomization = b.build_manifest(
            "kustomize.toolkit.fluxcd.io/v1", "Kustomization", "app", spec=spec | {"targetNamespace": ns.name}
        )
        kustomization["metadata"]["namespace"] = ns.name
        ns.apply(kustomization)
        (directory / "flux.yaml").write_text(yaml.safe_dump(kustomization))
        files = [f"--path={self._path.parent}", f"--kustomization-file={directory}/flux.yaml"]
        self._options = ["kustomization", "app", f"--namespace={ns.name}", *files]

    def _send(self):
        manifests = self._ns.run(get_program("flux"), "build", *self._options, "--dry-run").stdout
        self._ns.kubectl(
            "apply", "--server-side", "--field-manager=kustomize-controller", "-f-", input=manifests
        )

    def has_drift(self):
        return self._ns.run(get_program("flux"), "diff", *self._options, check=False).returncode != 0


class Helm(Kubectl):
    def _send(self):
        (self._directory / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
        self._ns.run("helm", "upgrade", "--install", "app", self._directory)

    def has_drift(self):
        manifest = yaml.safe_load(self._path.read_text())
        manifest["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "Helm"
        manifest["metadata"]["annotations"] = {
            "meta.helm.sh/release-name": "app",
            "meta.helm.sh/release-namespace": self._ns.name,
        }
        command = ["kubectl", "diff", "--server-side", "--field-manager=helm", "-f-"]
        return self._ns.run(*command, input=yaml.safe_dump(manifest), check=False).returncode != 0


@pytest.mark.parametrize("applier_class", [Kubectl, Flux, Helm])
def test_only_released_models_are_scheduled(flux_crd, ns, models, tmp_path, applier_class):
    applier = applier_class(ns, tmp_path)
    ns.apply(b.build_eval_config())
    applier.apply(b.build_stateful_set(models.v2))
    wait_until(lambda: ns.get("Pod", "bot-0")["spec"]["schedulingGates"], "the gated Pod")
    applier.apply(b.build_stateful_set(models.v1))
    ns.submit("v1", models.v1, workload=WORKLOAD)
    ns.submit("v2", models.v2, passed=60, workload=WORKLOAD)
    ns.wait_for_phase("v1", "Promoted")

    applier.apply(b.build_stateful_set(models.v2))
    ns.wait_for_phase("v2", "Blocked")
    assert is_held(ns) and not applier.has_drift()
    for replicas in (0, 1):
        ns.kubectl("scale", "statefulset/bot", f"--replicas={replicas}")
        wait_until(lambda count=replicas: len(ns.list("Pod", "app=bot")) == count, f"{replicas} Pods")
    uid = ns.get("Pod", "bot-0")["metadata"]["uid"]
    ns.delete("Pod", "bot-0")
    wait_until(lambda: ns.get("Pod", "bot-0")["metadata"]["uid"] != uid, "the replacement of the Pod")
    wait_until_serving(ns, models.v1)

    applier.apply(b.build_stateful_set(models.v1))
    assert not is_held(ns)
    applier.apply(b.build_stateful_set(models.v3))
    ns.submit("v3", models.v3, workload=WORKLOAD)
    ns.run("releasegate", "wait", "statefulset/bot", "--timeout=3m")
    wait_until_serving(ns, models.v3)
    assert not applier.has_drift()
    applier.apply(b.build_stateful_set(models.v1))  # a field conflict would fail it
    assert ns.get("StatefulSet", "bot")["spec"]["template"]["spec"]["containers"][0]["image"] == models.v1
    assert get_scheduled_images(ns) == {models.v1, models.v3}


def test_release_for_a_deployment_is_none_for_a_stateful_set_of_its_name(ns, models):
    deployment = b.build_deployment(models.v1, "other")
    deployment["metadata"]["name"] = b.NAME
    ns.apply(b.build_eval_config(), deployment, b.build_stateful_set(models.v1))
    ns.submit("v1", models.v1)
    ns.wait_for_phase("v1", "Promoted")
    ns.apply(b.build_stateful_set(models.v1))
    assert ns.get("Pod", "bot-0")["spec"]["schedulingGates"]
    assert (ns.get_serving_images("other"), get_scheduled_images(ns)) == ({models.v1}, set())
