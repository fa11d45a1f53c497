"""The hold message and the blocked label, which GitOps health checks read."""

import json

import pytest

from dev.builders import build_deployment, build_eval_config
from tests.integration.scenarios import CANARY, V1, V2, V3, apply_and_settle, hold_v2, run_successfully

BLOCKED, MESSAGE = "releasegate.dev/blocked", "releasegate.dev/hold-message"


def get_hold_status(deployment):
    metadata = deployment["metadata"]
    return metadata.get("labels", {}).get(BLOCKED), metadata.get("annotations", {}).get(MESSAGE)


def read_hold_status(ns):
    return get_hold_status(ns.get("Deployment", "bot"))


def run_kubectl(ns, manifest, *arguments):
    return json.loads(ns.kubectl(*arguments, "-f-", "-ojson", input=json.dumps(manifest)).stdout)


def block_v2(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2, passed=5)
    operator.settle(ns)


def test_hold_without_candidate_is_blocked_after_grace_period(operator, ns):
    hold_v2(operator, ns)
    blocked, message = read_hold_status(ns)
    assert blocked is None
    assert "needs a ModelCandidate" in message
    operator.advance_clock(119)
    assert operator.reconcile(ns) == {"bot": 1}
    operator.advance_clock(1)
    operator.settle(ns)
    assert read_hold_status(ns) == ("true", message)

    version = ns.get("Deployment", "bot")["metadata"]["resourceVersion"]
    operator.restart()
    operator.settle(ns)
    assert ns.get("Deployment", "bot")["metadata"]["resourceVersion"] == version

    ns.submit("v2", V2)
    operator.settle(ns, run_jobs=False)
    blocked, message = read_hold_status(ns)
    assert blocked is None
    assert message.endswith("is Evaluating")
    operator.settle(ns)
    assert read_hold_status(ns) == (None, None)


@pytest.mark.parametrize(("value", "expected_delay"), [("7", 7), ("soon", 30), ("-1", 30)])
def test_annotation_overrides_grace_period(operator, ns, value, expected_delay):
    operator.restart(candidate_grace_seconds=30)
    hold_v2(operator, ns)
    ns.run("kubectl", "annotate", "deployment/bot", f"releasegate.dev/candidate-grace-seconds={value}")
    assert operator.reconcile(ns) == {"bot": expected_delay}


def test_grace_period_restarts_for_another_model(operator, ns):
    hold_v2(operator, ns)
    operator.advance_clock(100)
    apply_and_settle(operator, ns, build_deployment(V3))
    assert operator.reconcile(ns) == {"bot": 120}


def test_failed_candidate_blocks_with_its_verdict(operator, ns):
    block_v2(operator, ns)
    blocked, message = read_hold_status(ns)
    assert blocked == "true"
    assert message.endswith(ns.get("ModelCandidate", "v2")["status"]["message"])


def test_rejected_model_blocks_without_candidate(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2)
    operator.settle(ns, run_jobs=False)
    run_successfully(operator, ns, "reject", "v2", "--reason=unsafe")
    ns.delete("ModelCandidate", "v2")
    operator.settle(ns)
    blocked, message = read_hold_status(ns)
    assert blocked == "true"
    assert "was rejected" in message


def test_wait_for_upstream_is_blocked_after_grace_period(operator, ns):
    hold_v2(operator, ns, gates={"upstream": {"namespace": "staging", "minDuration": "1h"}})
    ns.submit("v2", V2)
    operator.settle(ns)
    assert read_hold_status(ns)[0] is None
    operator.advance_clock(120)
    operator.settle(ns)
    blocked, message = read_hold_status(ns)
    assert blocked == "true"
    assert "is AwaitingUpstream" in message


def test_running_plan_does_not_change_generation(operator, ns):
    hold_v2(operator, ns, canary=CANARY)
    ns.submit("v2", V2)
    operator.settle(ns)
    generation = ns.get("Deployment", "bot")["metadata"]["generation"]
    operator.advance_clock(300)
    operator.settle(ns)
    assert ns.get("Deployment", "bot")["metadata"]["generation"] == generation
    assert read_hold_status(ns)[1].endswith("is Canary")


@pytest.mark.parametrize("image", [V1, V3], ids=["revert", "another-model"])
def test_admission_clears_status_when_model_changes(operator, ns, image):
    block_v2(operator, ns)
    assert get_hold_status(ns.apply(build_deployment(image))) == (None, None)


@pytest.mark.parametrize("command", ["replace", "apply", "apply --server-side --force-conflicts"])
def test_same_model_keeps_status(operator, ns, command):
    block_v2(operator, ns)
    stored = run_kubectl(ns, build_deployment(V2, env={"LOG": "debug"}), *command.split())
    blocked, message = get_hold_status(stored)
    assert blocked == "true"
    assert "v2" in message


def test_reapply_works_with_operator_down_and_shows_no_drift(operator, ns):
    ns.apply(build_eval_config())
    arguments = ("apply", "--server-side", "--field-manager=gitops")
    for manifest in (build_deployment(V1, config=None), build_deployment(V1), build_deployment(V2)):
        run_kubectl(ns, manifest, *arguments)
        operator.settle(ns)
    ns.submit("v2", V2, passed=5)
    operator.settle(ns)
    diff_arguments = ("diff", "--server-side", "--field-manager=gitops", "-f-")
    assert ns.run("kubectl", *diff_arguments, input=json.dumps(manifest)).stdout == ""
    with operator.stop_temporarily():
        assert get_hold_status(run_kubectl(ns, manifest, *arguments))[0] == "true"
