"""Sequences of ordinary actions after which the previous model must still serve, or be reachable."""

import threading
import time

import pytest

from dev.builders import build_candidate, build_deployment, build_eval_config
from tests.integration.scenarios import (
    CANARY,
    V1,
    V2,
    V3,
    adopt_prompt,
    apply_and_settle,
    assert_v2_held,
    build_prompt,
    build_prompt_deployment,
    get_status,
    hold_v2,
    list_history,
    list_ready_pods,
    promote_prompt,
    promote_v2,
    run_successfully,
    set_model_fields,
)


def list_served_prompts(ns):
    return [pod["volumes"][0]["configMap"]["name"] for pod in list_ready_pods(ns)]


def scale_to_zero_and_back(operator, ns):
    for replicas in (0, 1):
        ns.patch("Deployment", "bot", {"spec": {"replicas": replicas}}, "scale")
        operator.settle(ns)


@pytest.mark.parametrize("options", [None, [], ["--to=1"], ["--break-glass"]], ids=str)
def test_revision_from_before_the_label_is_a_rollback_target(operator, ns, options):
    apply_and_settle(operator, ns, build_eval_config(), build_deployment(V1, config=None))
    time.sleep(1)  # Kubernetes orders ReplicaSets by a timestamp in seconds, and then by name
    operator.adopt(ns, V2)
    if options is None:
        ns.kubectl("rollout", "undo", "deployment/bot")
        operator.settle(ns)
    else:
        apply_and_settle(operator, ns, build_deployment(V3))
        run_successfully(operator, ns, "rollback", "bot", *options)
    assert ns.get_serving_images() == {V1}
    assert not ns.is_held()


def test_rollback_names_a_missing_config_map_and_finishes_once_it_is_back(operator, ns):
    promote_prompt(operator, ns)
    ns.delete("ConfigMap", "p1")
    result = operator.run_cli(ns, "rollback", "bot", "--timeout=1s")
    assert result.returncode == 3
    assert "the ConfigMap p1" in result.stdout
    assert list_history(ns) == ["Adoption", "Promotion", "Reject"]
    assert list_served_prompts(ns) == ["p2"]
    timer = threading.Timer(0.5, ns.apply, [build_prompt("p1", "first")])
    timer.start()
    run_successfully(operator, ns, "rollback", "bot")
    timer.join()
    assert list_served_prompts(ns) == ["p1"]


def test_on_call_role_rolls_back_a_config_map_that_it_cannot_read(operator, ns):
    promote_prompt(operator, ns)
    run_successfully(operator, ns.impersonate_user("alice", "releasegate-on-call"), "rollback", "bot")
    assert list_served_prompts(ns) == ["p1"]
    assert list_history(ns) == ["Adoption", "Promotion", "Reject", "Rollback"]


def test_incumbent_keeps_its_replica_set_without_its_config_map(operator, ns):
    adopt_prompt(operator, ns)
    (replica_set,) = ns.list("ReplicaSet")
    apply_and_settle(operator, ns, build_prompt("p2", "second"), build_prompt_deployment("p2"))
    ns.delete("ConfigMap", "p1")
    scale_to_zero_and_back(operator, ns)
    assert [item["metadata"]["uid"] for item in ns.list("ReplicaSet")] == [replica_set["metadata"]["uid"]]
    assert "the ConfigMap p1" in operator.run_cli(ns, "rollback", "bot", "--timeout=1s").stdout
    ns.apply(build_prompt("p1", "first"))
    run_successfully(operator, ns, "rollback", "bot")
    assert list_served_prompts(ns) == ["p1"]
    assert list_history(ns) == ["Adoption"]


def test_rejected_incumbent_keeps_its_pods_while_held(operator, ns):
    promote_v2(operator, ns)
    run_successfully(operator, ns, "reject", "v2", "--reason=toxic")
    apply_and_settle(operator, ns, build_deployment(V3))
    scale_to_zero_and_back(operator, ns)
    assert len(list_ready_pods(ns)) == 1
    assert V3 not in ns.get_serving_images()


def test_lost_baseline_is_named_and_replaced_by_a_candidate_for_the_incumbent(operator, ns):
    promote_v2(operator, ns)
    ns.delete("ModelCandidate", "v2")
    ns.delete("ConfigMap", "v2")
    ns.apply(build_eval_config(gates={"regression": {}}), build_deployment(V3))
    ns.submit("v3", V3, passed=480, total=500)
    operator.settle(ns)
    assert "the baseline cannot be read" in get_status(ns, "v3")["message"]
    assert "new evidence for the serving model" in get_status(ns, "v3")["message"]
    assert ns.get_serving_images() == {V2}

    run_successfully(operator, ns, "rollback", "bot", "--to", V2)
    ns.submit("v2-again", V2, passed=478, total=500)
    operator.settle(ns)
    status = get_status(ns, "v2-again")
    assert status["phase"] == "Promoted"
    run_successfully(operator, ns, "replay", status["receipt"])
    apply_and_settle(operator, ns, build_deployment(V3))
    assert ns.get_serving_images() == {V3}


def test_break_glass_needs_no_ledger_and_no_operator(operator, ns):
    promote_v2(operator, ns)
    overrider = ns.impersonate_user("alice", "releasegate-overrider")
    with operator.uninstall_temporarily():
        ns.delete("ReleaseLedger", "bot")
        ns.delete("EvaluationReceipt")
    with operator.stop_temporarily():
        assert "use --break-glass" in operator.run_cli(overrider, "rollback", "bot").stderr
        result = operator.run_cli(overrider, "rollback", "bot", "--break-glass")
        assert (result.returncode, ns.get_serving_images()) == (3, {V1})
        assert "bot has rolled back" in result.stdout
        assert "NOT rejected" in result.stdout


def test_rejection_after_an_uninstall_is_refused_and_not_stored(operator, ns):
    promote_v2(operator, ns)
    with operator.uninstall_temporarily():
        rejection = operator.run_cli(ns, "reject", "v2", "--reason=toxic")
        rollback = operator.run_cli(ns, "rollback", "bot")
    assert (rejection.returncode, rollback.returncode) == (2, 3)
    assert "install the chart" in rejection.stderr
    assert "NOT rejected" in rollback.stdout
    assert ns.list("ReleaseDecision") == []
    assert ns.get_serving_images() == {V1}


def test_model_with_a_pending_pod_counts_as_served(operator, ns):
    def build_manifest(image, config="bot"):
        deployment = build_deployment(image, config=config, replicas=3)
        deployment["spec"]["strategy"] = {"type": "Recreate"}
        return deployment

    operator.kubelet.keep_pending = lambda pod: (
        pod["metadata"]["name"] == min(item["metadata"]["name"] for item in ns.list("Pod", "app=bot"))
    )
    ns.apply(build_eval_config())
    for label in (None, "bot"):
        apply_and_settle(operator, ns, build_manifest(V1, label))
    for name, image in [("v2", V2), ("v3", V3)]:
        ns.submit(name, image)
        apply_and_settle(operator, ns, build_manifest(image))
        assert len(list_ready_pods(ns)) == 2
    run_successfully(operator, ns, "rollback", "bot")
    assert ns.get_serving_images() == {V2}


@pytest.mark.parametrize("config", [{}, {"canary": CANARY}], ids=["no plan", "canary"])
def test_recreated_deployment_gets_the_last_served_model_back(operator, ns, config):
    hold_v2(operator, ns, **config)
    ns.delete("Deployment", "bot")
    operator.settle(ns)
    apply_and_settle(operator, ns, build_deployment(V2, replicas=2))
    assert_v2_held(ns)
    assert len(list_ready_pods(ns)) == 2
    scale_to_zero_and_back(operator, ns)
    assert_v2_held(ns)
    ns.submit("v2", V2)
    operator.finish_plan(ns, "Passed") if config else operator.settle(ns)
    assert ns.get_serving_images() == {V2}
    assert list_history(ns) == ["Adoption", *(["Plan"] if config else []), "Promotion"]


def test_recreated_deployment_takes_a_redacted_value_from_its_template(operator, ns):
    env = {"MODEL": "https://user:hunter2@models.invalid/v1"}
    set_model_fields(operator, ns, "image", "env:MODEL")
    operator.adopt(ns, V1, env=env)
    ns.delete("Deployment", "bot")
    apply_and_settle(operator, ns, build_deployment(V2, env={"MODEL": "other"}))
    assert list_ready_pods(ns) == []
    assert any("cannot be started" in event["message"] for event in ns.list_events("Deployment", "bot"))
    apply_and_settle(operator, ns, build_deployment(V2, env=env))
    assert_v2_held(ns)


def test_deleted_candidate_keeps_its_approval(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    results = ns.submit("v2", V2)["spec"]["evidence"]["results"]
    operator.settle(ns)
    apply_and_settle(operator, ns, build_candidate("v2", V3, results), build_deployment(V2))
    assert ns.get_serving_images() == {V2}
