"""Runs the README's walkthrough in an empty namespace. Only the image is replaced: the node is offline."""

from tests.docs.pages import ROOT, read_code_blocks
from tests.e2e.rbac_users import wait_for_history

README = ROOT / "README.md"
PLACEHOLDER_IMAGE = "registry.k8s.io/pause:3.10"


def test_the_readme_example_gates_and_rolls_back_a_model(ns, models, tmp_path):
    gate_manifest, deployment_manifest = read_code_blocks(README, "yaml")
    assert PLACEHOLDER_IMAGE in deployment_manifest
    (tmp_path / "gate.yaml").write_text(gate_manifest)
    (tmp_path / "deployment.yaml").write_text(deployment_manifest.replace(PLACEHOLDER_IMAGE, models.v1))
    script = next(text for text in read_code_blocks(README, "sh") if "gate.yaml" in text)
    assert (
        "support-bot has rolled back" in ns.run("bash", "-euo", "pipefail", "-c", script, cwd=tmp_path).stdout
    )
    wait_for_history(ns, "Adoption", "Promotion", "Reject", "Rollback", deployment="support-bot")
