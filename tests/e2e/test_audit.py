"""Auditing with the viewer role, and offline."""

import base64
import json
import time

import pytest

from dev import builders as b
from dev.polling import wait_until
from dev.tools import get_program
from tests.e2e.checks import create_hold, list_receipts
from tests.e2e.rbac_users import build_current_decision, create_user, release_model, wait_for_history

OFFLINE = {"KUBECONFIG": "/nonexistent"}


def run_cosign(ns, directory, name, key):
    return ns.run(
        *(get_program("cosign"), "verify-blob-attestation", "--key", key, "--insecure-ignore-tlog"),
        *(
            "--type",
            "https://releasegate.dev/receipt/v1",
            "--signature",
            directory / "receipts" / f"{name}.json",
        ),
        directory / "subjects" / f"{name}.json",
        check=False,
    )


def get_key_path(directory, name):
    envelope = json.loads((directory / "receipts" / f"{name}.json").read_text())
    return directory / "keys" / f"{envelope['signatures'][0]['keyid'][:16]}.pub"


def test_an_export_verifies_offline_and_with_cosign_until_one_byte_changes(ns, models, tmp_path):
    ns.apply(b.build_eval_config(riskClass="C1"))
    ns.adopt(models.v1)
    release_model(ns, "v2", models.v2)
    name, output_directory = ns.get("ModelCandidate", "v2")["status"]["receipt"], tmp_path / "audit"
    viewer = create_user(ns, "viewer")
    viewer.run("releasegate", "export", "bot", "--out", output_directory)

    def run_verify(path):
        return ns.run(
            "releasegate", "verify", path, "--key", output_directory / "keys", env=OFFLINE, check=False
        )

    assert run_verify(output_directory).stdout.count(" verified ") == 4
    cosign_result = run_cosign(ns, output_directory, name, get_key_path(output_directory, name))
    assert cosign_result.returncode == 0, cosign_result.stderr
    stored_path = tmp_path / "receipt.yaml"
    stored_path.write_text(ns.kubectl("get", "receipt", name, "-o", "yaml").stdout)
    assert run_verify(stored_path).returncode == 0

    file = output_directory / "receipts" / f"{name}.json"
    (tmp_path / "results.csv").write_text(b.build_results_csv(95, model=models.v2))
    offline = ("--key", output_directory / "keys", "--evidence", tmp_path / "results.csv")
    assert ns.run("releasegate", "replay", file, *offline, env=OFFLINE).stdout.count("all values match") == 2
    assert json.loads(ns.run("releasegate", "replay", name, "-o", "json").stdout)["reproduced"]
    ns.store_evidence("v2", b.build_results_csv(96))
    assert "its sha256 is" in ns.run("releasegate", "replay", name, check=False).stderr

    envelope = json.loads(file.read_text())
    changed = base64.b64decode(envelope["payload"]).replace(b'"value":0.95', b'"value":0.96', 1)
    file.write_text(json.dumps(envelope | {"payload": base64.b64encode(changed).decode()}))
    assert (
        run_verify(file).returncode == 1
        and run_cosign(ns, output_directory, name, get_key_path(output_directory, name)).returncode != 0
    )
    file.unlink()
    (output_directory / "receipts" / "bot-000002.json").unlink()
    assert "entry 2 of the history is missing" in run_verify(output_directory).stdout


def test_history_at_a_timestamp_shows_the_serving_model_and_its_approver(ns, models):
    create_hold(ns, models)
    ns.submit("v2", models.v2, passed=10)
    ns.wait_for_phase("v2", "Blocked")
    time.sleep(1)  # receipt timestamps have a resolution of 1 s
    create_user(ns, "overrider").create(build_current_decision(ns, "Override", "v2", reason="outage"))
    wait_for_history(ns, "Adoption", "Override", "Promotion")

    def get_history_at(timestamp):
        history = json.loads(ns.run("releasegate", "history", "bot", "--at", timestamp, "-o", "json").stdout)[
            "history"
        ]
        return [(entry["type"], entry.get("by"), entry["model"]["values"]["image"]) for entry in history]

    assert get_history_at(list_receipts(ns, "Adoption")[0]["at"]) == [("Adoption", None, models.v1)]
    assert get_history_at("2100-01-01") == [
        ("Override", "overrider", models.v2),
        ("Promotion", "admin", models.v2),
    ]
    assert "outage" in ns.run("releasegate", "history", "bot").stdout


@pytest.mark.disruptive
def test_the_key_is_rotated_only_on_request(ns, models, cluster, tmp_path):
    operator, secret = cluster.operator, "releasegate-signing-key"
    create_hold(ns, models)
    ns.run("releasegate", "rotate-key")
    key = operator.get("Secret", secret)["data"]["signing.key"]
    operator.delete("Secret", secret)
    assert wait_until(lambda: operator.get("Secret", secret))["data"]["signing.key"] == key
    release_model(ns, "v2", models.v2)

    with operator.stop_temporarily():
        operator.delete("Secret", secret)
        operator.patch("Deployment", "releasegate", {"spec": {"replicas": 1}}, "scale")
        wait_until(
            lambda: any(
                "a key was in use" in operator.read_logs(pod["metadata"]["name"])
                for pod in operator.list_pods()
            )
        )
        assert operator.find("Secret", secret) is None
        ns.run("releasegate", "rotate-key")
    assert "paused" not in ns.apply(b.build_deployment(models.v1))["spec"]
    wait_for_history(ns, "Adoption", "Promotion", "Rollback")
    ns.run("releasegate", "export", "--out", tmp_path / "audit")
    ns.run("releasegate", "verify", tmp_path / "audit", "--key", tmp_path / "audit" / "keys", env=OFFLINE)
    assert len({get_key_path(tmp_path / "audit", f"bot-00000{number}") for number in (1, 2, 3)}) == 3
