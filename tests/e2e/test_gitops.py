"""examples/gitops under the real flux and helm commands."""

import re

import yaml

from dev import ROOT
from dev import builders as b
from dev.argocd import HEALTH_SCRIPTS
from dev.git_repository import EXAMPLE_DIRECTORY, GitRepository
from dev.tools import get_program
from tests.e2e.argocd import evaluate_health
from tests.e2e.gitops_fixtures import NAME, assert_deleted_pod_is_replaced, write_release


class FluxKustomization:
    """There is no Flux controller, so kubectl applies as its field manager, and does not prune."""

    def __init__(self, ns, directory):
        self._ns = ns
        for path in (directory / "flux").iterdir():
            path.write_text(re.sub(r"\b(flux-system|shop)\b", ns.name, path.read_text()))
            ns.kubectl("apply", "--validate=strict", "-f", path)
        files = [f"--path={directory}/app", f"--kustomization-file={directory}/flux/app.yaml"]
        self._options = ["kustomization", NAME, f"--namespace={ns.name}", *files]

    def sync(self):
        manifests = self._ns.run(get_program("flux"), "build", *self._options, "--dry-run").stdout
        as_flux = ["--server-side", "--force-conflicts", "--field-manager=kustomize-controller"]
        self._ns.kubectl("apply", *as_flux, "-f", "-", input=manifests)

    def get_drift(self):
        result = self._ns.run(
            get_program("flux"), "diff", *self._options, "--progress-bar=false", check=False
        )
        assert bool(result.returncode) == bool(result.stdout), result.stderr
        return result.stdout


def test_flux_reports_no_drift_during_or_after_a_hold(flux_crd, ns, models, tmp_path):
    ns.kubectl("apply", "-f", EXAMPLE_DIRECTORY / "policy")
    repository = GitRepository(tmp_path / "repository")
    kustomization = FluxKustomization(ns, repository.directory)
    write_release(repository, "v1", models.v1, passed=96)
    kustomization.sync()
    assert evaluate_health([ns.wait_for_phase(NAME, "Promoted")]) == ["Healthy"]
    assert kustomization.get_drift() == ""

    write_release(repository, "v2", models.v2, passed=60)
    assert f"Deployment/{ns.name}/{NAME} drifted" in kustomization.get_drift()
    kustomization.sync()
    assert evaluate_health([ns.wait_for_phase(NAME, "Blocked")]) == ["Degraded"]
    assert kustomization.get_drift() == ""
    kustomization.sync()
    assert ns.is_held(NAME) and ns.get_serving_images(NAME) == {models.v1}

    write_release(repository, "v1", models.v1, passed=96)  # git revert
    kustomization.sync()
    assert not ns.is_held(NAME)
    ns.wait_for_phase(NAME, "Promoted")
    assert kustomization.get_drift() == ""
    assert models.v2 not in ns.get_recorded_images() and len(ns.list_recorded_objects("Job")) == 2


def test_helm_waits_for_the_verdict_keeps_the_serving_prompt_and_rolls_back(ns, models):
    ns.kubectl("apply", "-f", EXAMPLE_DIRECTORY / "policy")

    def run_upgrade(name, passed):
        image = getattr(models, name)
        results = ns.store_evidence(name, b.build_results_csv(passed, model=image))
        values = yaml.safe_dump({"image": image, "prompt": f"prompt {name}", "results": results})
        options = ["--install", "--wait", "--timeout=100s", "--values=-"]
        return ns.run(
            "helm", "upgrade", NAME, EXAMPLE_DIRECTORY / "chart", *options, input=values, check=False
        )

    for name in ("v1", "v2"):
        result = run_upgrade(name, 96)
        assert result.returncode == 0, result.stderr
        assert ns.get_serving_images(NAME) == {getattr(models, name)}

    failed = run_upgrade("v3", 60)
    assert failed.returncode == 1 and "the pass rate is 0.6 over 100 examples" in failed.stderr
    assert "deadline exceeded" not in failed.stderr
    assert ns.is_held(NAME)
    assert_deleted_pod_is_replaced(ns, NAME, models.v2, "prompt v2")

    ns.run("helm", "rollback", NAME, "1", "--wait", "--timeout=60s")
    assert not ns.is_held(NAME) and ns.get_serving_images(NAME) == {models.v1}
    assert_deleted_pod_is_replaced(ns, NAME, models.v1, "prompt v1")
    assert models.v3 not in ns.get_recorded_images() and len(ns.list_recorded_objects("Job")) == 3


def test_the_documented_command_adds_the_health_scripts_to_argo_cds_settings(ns):
    ns.apply(b.build_manifest("v1", "ConfigMap", "argocd-cm", data={"admin.enabled": "false"}))
    command = re.search(r"kubectl create configmap[^`]*", (ROOT / "docs/gitops.md").read_text())[0]
    ns.run("bash", "-eo", "pipefail", "-c", command.replace("-n argocd", ""), cwd=ROOT)
    scripts = {key: path.read_text() for key, path in HEALTH_SCRIPTS.items()}
    assert ns.get("ConfigMap", "argocd-cm")["data"] == {"admin.enabled": "false", **scripts}
