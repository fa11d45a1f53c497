"""What the released version stored keeps its meaning after `helm upgrade` to the checkout.

Only public interfaces are used: the chart, the Kubernetes API and the command line.
"""

import json
import os
import shutil
import subprocess

import pytest

from dev import ROOT
from dev import builders as b
from dev.polling import wait_until
from dev.release import CHART, NAME, render_values
from dev.released_version import RELEASED_COMMIT, extract_released_source
from tests.e2e.checks import assert_held_without_pods
from tests.e2e.rbac_users import build_current_decision, build_decision, create_user, wait_for_serving_images

PASSWD = "root:x:0:0::/root:/bin/sh\nreleasegate:x:65532:65532::/tmp:/bin/false\n"
"""The operator of RELEASED_COMMIT does not start unless its uid has an entry."""

EXPECTED_STATES = {  # by namespace: the candidate's phase, verdict and `overridden`, and whether it is held
    "promoted": ("Promoted", "Passed", False, False),
    "overridden": ("Promoted", "Failed", True, False),
    "rejected": ("Rejected", "Passed", False, True),
    "held": ("Blocked", "Failed", False, True),
}
EXPECTED_HISTORIES = {
    "promoted": ["Adoption", "Promotion"],
    "overridden": ["Adoption", "Override", "Promotion"],
    "rejected": ["Adoption", "Reject"],
    "held": ["Adoption"],
}
# By decision type: the role, the gates, the count of passing rows, and the phase without the decision.
UNRELEASED_DECISIONS = {
    "SignOff": ("approver", {"humanSignoff": {}}, 95, "AwaitingSignOff"),
    "Override": ("overrider", None, 10, "Blocked"),
}


@pytest.fixture
def released_source(tmp_path):
    """The directory with the source tree of RELEASED_COMMIT."""
    command = ["git", "-C", ROOT, "cat-file", "-e", f"{RELEASED_COMMIT}^{{commit}}"]
    if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
        reason = f"the upgrade test needs a git clone that contains the commit {RELEASED_COMMIT}"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return extract_released_source(tmp_path)


def deploy_chart(operator, helm_command, chart_directory, image):
    """With no --force-conflicts, which users do not pass either."""
    operator.run("helm", helm_command, NAME, chart_directory, "--values=-", input=render_values(image))
    operator.wait_until_ready()
    assert {pod["spec"]["containers"][0]["image"] for pod in operator.list_pods()} == {image}


def install_released_version(cluster, source_directory):
    """On a cluster with no object, CRD or key of a later version."""
    image = cluster.node.load_dockerfile_image(source_directory, {"etc/passwd": PASSWD})
    assert image != cluster.operator.image
    cluster.clear()
    cluster.wait_for_deletions()
    cluster.operator.purge_installation()
    deploy_chart(cluster.operator, "install", source_directory / "charts/releasegate", image)


def create_states(namespaces, models):
    """In each namespace, v1 is adopted and the candidate v2 reaches the state that the key names."""
    for ns in namespaces.values():
        ns.apply(b.build_eval_config())
        ns.adopt(models.v1)
    for state, ns in namespaces.items():
        ns.submit("v2", models.v2, passed=95 if state in ("promoted", "rejected") else 10)
    namespaces["rejected"].wait_for_phase("v2", "Approved")
    create_user(namespaces["rejected"], "approver").create(
        build_decision("Reject", "v2", reason="wrong licence")
    )
    namespaces["rejected"].wait_for_phase("v2", "Rejected")
    namespaces["overridden"].wait_for_phase("v2", "Blocked")
    create_user(namespaces["overridden"], "overrider").create(
        build_decision("Override", "v2", reason="outage")
    )
    for ns in namespaces.values():
        ns.apply(b.build_deployment(models.v2))


def approve_without_rollout(ns, models, decision_type):
    """v2 is approved by a decision, and the Deployment does not request it."""
    role, gates, passed, phase = UNRELEASED_DECISIONS[decision_type]
    ns.apply(b.build_eval_config(gates=gates))
    ns.adopt(models.v1)
    ns.submit("v2", models.v2, passed=passed)
    ns.wait_for_phase("v2", phase)
    create_user(ns, role).create(build_decision(decision_type, "v2"))
    ns.wait_for_phase("v2", "Approved")


def assert_decision_must_be_repeated(ns, models, decision_type):
    role, _, _, phase = UNRELEASED_DECISIONS[decision_type]
    wait_until(lambda: not ns.get("ReleaseLedger", b.NAME)["spec"].get("approvals"), "the approval to expire")
    ns.apply(b.build_deployment(models.v2))
    ns.wait_for_phase("v2", phase)
    assert_held_without_pods(ns, models.v2)
    assert len(ns.list_recorded_objects("Job")) == 2
    ns.impersonate_user("reviewer", f"releasegate-{role}").create(
        build_current_decision(ns, decision_type, "v2", "repeated")
    )
    ns.wait_for_phase("v2", "Promoted")


def assert_state(ns, models, state):
    phase, verdict, is_overridden, is_held = EXPECTED_STATES[state]
    status = ns.wait_for_phase("v2", phase)["status"]
    assert (status["verdict"], bool(status.get("overridden"))) == (verdict, is_overridden), state
    assert ns.is_held() == is_held, state
    wait_for_serving_images(ns, models.v1 if is_held else models.v2)
    sequence = len(EXPECTED_HISTORIES[state])
    wait_until(lambda: ns.get("ReleaseLedger", b.NAME)["spec"].get("sequence") == sequence, f"{sequence=}")


def get_receipts(ns):
    return {receipt["metadata"]["name"]: receipt["spec"] for receipt in ns.list("EvaluationReceipt")}


def get_history(ns):
    """`history` exits 1, which raises here, if a receipt or the ledger does not verify."""
    return json.loads(ns.run("releasegate", "history", b.NAME, "-o", "json").stdout)["history"]


def assert_receipts_verify(ns):
    names = list(get_receipts(ns))
    result = json.loads(ns.run("releasegate", "verify", *names, "-o", "json").stdout)
    assert [receipt["verified"] for receipt in result["receipts"]] == [True] * len(names)


@pytest.mark.disruptive
@pytest.mark.forges_status
@pytest.mark.timeout(1200)  # the first run builds the released image
def test_stored_objects_keep_their_meaning_after_an_upgrade(cluster, released_source, new_namespace, models):
    install_released_version(cluster, released_source)
    namespaces = {state: new_namespace() for state in EXPECTED_STATES}
    create_states(namespaces, models)
    for state, ns in namespaces.items():
        assert_state(ns, models, state)
    stored_receipts = {state: get_receipts(ns) for state, ns in namespaces.items()}
    decided_namespaces = {decision_type: new_namespace() for decision_type in UNRELEASED_DECISIONS}
    for decision_type, ns in decided_namespaces.items():
        approve_without_rollout(ns, models, decision_type)

    deploy_chart(cluster.operator, "upgrade", CHART, cluster.operator.image)

    for ns in namespaces.values():
        # Otherwise the assertions could pass on the status that the released operator wrote.
        ns.patch("ModelCandidate", "v2", {"status": {"phase": "Pending"}}, "status")
    for state, ns in namespaces.items():
        # The semantics version is raised, so a model that has not rolled out is evaluated once more.
        new_evaluation_count = int(EXPECTED_STATES[state][0] != "Promoted")
        receipt_count = len(stored_receipts[state]) + new_evaluation_count
        wait_until(
            lambda ns=ns, expected=receipt_count: len(get_receipts(ns)) == expected, f"{receipt_count=}"
        )
        wait_until(lambda ns=ns: ns.get("ModelCandidate", "v2")["status"].get("receipt"), "a sealed verdict")
        assert_state(ns, models, state)
        history = get_history(ns)
        assert [entry["type"] for entry in history] == EXPECTED_HISTORIES[state]
        assert bool(history[-1].get("overridden")) == (state == "overridden")
        assert_receipts_verify(ns)
        assert get_receipts(ns).items() >= stored_receipts[state].items()
        assert len(ns.list_recorded_objects("Job")) == 1 + new_evaluation_count, state
    for decision_type, ns in decided_namespaces.items():
        assert_decision_must_be_repeated(ns, models, decision_type)

    # Admission reads the stored ledger: it holds the rejected model and admits the adopted one.
    rejected = namespaces["rejected"]
    rejected.apply(b.build_deployment(models.v1))
    assert not rejected.is_held()
    rejected.apply(b.build_deployment(models.v2))
    assert "rejected by approver (wrong licence)" in rejected.warnings

    held = namespaces["held"]
    assert_held_without_pods(held, models.v2)
    held.submit("v2", models.v2, passed=95)

    promoted = namespaces["promoted"]
    create_user(promoted, "on-call").run("releasegate", "rollback", b.NAME, "--timeout=120s")
    wait_for_serving_images(promoted, models.v1)
    promoted.wait_for_phase("v2", "Rejected")

    held.wait_for_phase("v2", "Promoted")
    wait_for_serving_images(held, models.v2)
    assert_held_without_pods(rejected, models.v2)

    # The new operator extends the receipt chains that the released one began.
    for state, new_entries in {"promoted": ["Reject", "Rollback"], "held": ["Promotion"]}.items():
        ns, expected = namespaces[state], EXPECTED_HISTORIES[state] + new_entries
        wait_until(lambda ns=ns, expected=expected: [entry["type"] for entry in get_history(ns)] == expected)
        assert_receipts_verify(ns)
