"""Runs the commands of docs/backup.md verbatim."""

import re

import pytest

from dev import ROOT
from dev import builders as b
from dev.polling import wait_until

KINDS = ("ReleaseLedger", "EvaluationReceipt", "ModelCandidate", "ReleaseDecision", "Deployment")


def run_section(heading, ns, directory):
    section = (ROOT / "docs/backup.md").read_text().split(f"\n## {heading}\n")[1]
    ns.run(
        "bash",
        "-euo",
        "pipefail",
        "-c",
        re.search(r"```sh\n(.*?)```", section, re.S)[1],
        cwd=directory,
        env={"NS": ns.name},
    )


def list_uids(ns):
    return {body["metadata"]["uid"] for kind in KINDS for body in ns.list(kind)}


def get_receipts_by_name(ns):
    return {receipt["metadata"]["name"]: receipt["spec"] for receipt in ns.list("EvaluationReceipt")}


def test_a_namespace_deleted_during_a_hold_is_restored_unchanged(cluster, ns, models, tmp_path):
    ns.apply(b.build_eval_config(), b.build_service(), b.build_deployment(models.v2))
    ns.submit("v2", models.v2)
    ns.submit("v1", models.v1, passed=60)
    ns.submit("v3", models.v3, passed=60)
    ns.wait_for_phase("v2", "Promoted")
    ns.wait_for_phase("v1", "Blocked")
    ns.run("releasegate", "reject", "v1", "--reason=it leaks prompts")
    ns.apply(b.build_deployment(models.v3))
    phases = {"v1": "Rejected", "v2": "Promoted", "v3": "Blocked"}
    for name, phase in phases.items():
        ns.wait_for_phase(name, phase)
    old_uids, old_receipts, job_count = (
        list_uids(ns),
        get_receipts_by_name(ns),
        len(ns.list_recorded_objects("Job")),
    )

    run_section("Back up a namespace", ns, tmp_path)
    cluster.admin.delete("Namespace", ns.name)
    cluster.create_namespace(ns.name, unique=False)
    assert not list_uids(ns)
    run_section("Restore a namespace", ns, tmp_path)

    for name, phase in phases.items():  # each is Pending until no object has been created for 10 s
        ns.wait_for_phase(name, phase)
    wait_until(lambda: ns.get_serving_images() == {models.v2}, "the released model to serve")
    assert ns.is_held() and len(list_uids(ns) - old_uids) == len(old_uids)
    assert get_receipts_by_name(ns) == old_receipts and len(ns.list_recorded_objects("Job")) == job_count == 3
    assert not {models.v1, models.v3} & ns.get_recorded_images()

    # The gate still owns the hold, and the history continues from its last entry.
    ns.run("releasegate", "override", "v3", "--reason=the evidence is wrong")
    ns.wait_for_phase("v3", "Promoted")
    ns.run("releasegate", "history", "bot")


@pytest.mark.disruptive
def test_a_restored_key_verifies_existing_signatures(cluster, ns, models, tmp_path):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    run_section("Back up the key", ns, tmp_path)
    with cluster.operator.stop_temporarily():
        cluster.operator.delete("Secret", "releasegate-signing-key")
        cluster.operator.delete("ConfigMap", "releasegate-public-keys")
        run_section("Restore the key", ns, tmp_path)
    assert "Adoption" in ns.run("releasegate", "history", "bot").stdout
    ns.apply(b.build_deployment(models.v2))
    assert ns.is_held()
    ns.apply(b.build_deployment(models.v1))
    assert not ns.is_held()
