"""Operations on a held Deployment, with the real clients."""

import json
import time

from dev import builders as b
from dev.polling import assert_consistently, wait_until
from tests.e2e.checks import assert_held_without_pods, create_hold
from tests.e2e.rbac_users import (
    create_submitter,
    create_user,
    expect_forbidden,
    list_history_types,
    release_model,
    scale_deployment,
    wait_for_history,
    wait_for_serving_images,
)
from tests.e2e.webhook import run_mutating_webhook


def get_hold_label(ns):
    return ns.get("Deployment", "bot")["metadata"]["labels"].get(b.HELD_LABEL)


def test_only_reverting_the_model_lifts_a_hold(ns, models):
    create_hold(ns, models)
    assert "`rollout undo` and `restart` refuse" in ns.warnings
    held = json.dumps(b.build_deployment(models.v2))
    for attempt in (
        lambda: ns.kubectl("rollout", "resume", "deployment/bot"),
        lambda: ns.patch("Deployment", "bot", {"spec": {"paused": False}}),
        lambda: ns.patch(
            "Deployment", "bot", {"spec": {"paused": None}, "metadata": {"labels": {b.HELD_LABEL: None}}}
        ),
        lambda: ns.patch("Deployment", "bot", {"metadata": {"labels": {b.HELD_LABEL: None}}}),
        lambda: ns.replace(b.build_deployment(models.v2)),
        lambda: ns.kubectl("apply", "-f-", input=held),
        lambda: ns.apply(b.build_deployment(models.v3)),
    ):
        attempt()
        assert ns.is_held() and get_hold_label(ns) == "gate"
    scale_deployment(ns, 2)
    wait_until(lambda: ns.get("Deployment", "bot")["status"].get("readyReplicas") == 2)

    reverted = ns.apply(b.build_deployment(models.v1))
    assert "paused" not in reverted["spec"] and b.HELD_LABEL not in reverted["metadata"]["labels"]
    edited = ns.apply(b.build_deployment(models.v1, env={"LOG": "debug"}))
    assert "paused" not in edited["spec"] and ns.warnings == ""
    assert ns.get_recorded_images() == {models.v1}


def test_a_pause_set_by_the_user_is_preserved(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    ns.kubectl("rollout", "pause", "deployment/bot")
    ns.apply(b.build_deployment(models.v2))
    assert get_hold_label(ns) == "user"
    ns.submit("v2", models.v2)
    ns.wait_for_condition("v2", "Ready", reason="DeploymentPaused")
    assert get_hold_label(ns) is None and ns.get("Deployment", "bot")["spec"]["paused"]
    assert models.v2 not in ns.get_recorded_images()
    ns.kubectl("rollout", "resume", "deployment/bot")
    ns.wait_for_phase("v2", "Promoted")


def test_scaling_a_held_deployment_from_zero_starts_the_incumbent(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    release_model(ns, "v2", models.v2)
    ns.kubectl("rollout", "undo", "deployment/bot")
    wait_for_history(ns, "Adoption", "Promotion", "Rollback")
    ns.apply(b.build_deployment(models.v3))
    scale_deployment(ns, 0)
    wait_until(lambda: [replica_set["spec"]["replicas"] for replica_set in ns.list("ReplicaSet")] == [0])
    scale_deployment(ns, 1)
    wait_for_serving_images(ns, models.v1)
    assert_held_without_pods(ns, models.v3)


def test_revision_history_limit_0_is_refused(ns, models):
    create_hold(ns, models)
    with expect_forbidden("revisionHistoryLimit"):
        ns.patch("Deployment", "bot", {"spec": {"revisionHistoryLimit": 0}})


def test_a_label_and_a_new_model_in_one_update_adopt_the_old_model(ns, models):
    ns.apply(b.build_eval_config(), b.build_deployment(models.v1, config=None))
    ns.wait_for_rollout()
    ns.apply(b.build_deployment(models.v2))
    wait_for_history(ns, "Adoption")
    assert models.v1.rpartition("@")[2][:19] in ns.get("ReleaseLedger", "bot")["spec"]["serving"]
    assert_held_without_pods(ns, models.v2)


def test_a_model_applied_while_unlabelled_is_sealed_as_a_bypass_and_not_released(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    with expect_forbidden("needs the verb override"):
        create_submitter(ns).patch("Deployment", "bot", {"metadata": {"labels": {b.EVAL_CONFIG_LABEL: None}}})
    overrider = create_user(ns, "overrider")
    overrider.patch("Deployment", "bot", {"metadata": {"labels": {b.EVAL_CONFIG_LABEL: None}}})
    wait_for_history(ns, "Adoption", "Bypass")
    ns.apply(b.build_deployment(models.v2, config=None))
    ns.wait_for_rollout()
    ns.apply(b.build_deployment(models.v2))
    assert ns.is_held()
    wait_for_history(ns, "Adoption", "Bypass", "Binding", "Bypass")

    ns.apply(b.build_deployment(models.v1))
    wait_for_serving_images(ns, models.v1)
    ns.apply(b.build_deployment(models.v2))
    assert ns.is_held() and list_history_types(ns).count("Adoption") == 1


def test_a_hold_during_a_rollout_reports_the_pods_of_both_models(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    ns.submit("v2", models.v2)
    ns.wait_for_phase("v2", "Approved")
    ns.apply(b.build_deployment(models.v2, readinessProbe={"tcpSocket": {"port": 1}}))
    wait_until(lambda: models.v2 in ns.get_recorded_images())
    ns.apply(b.build_deployment(models.v3))
    ns.submit("v3", models.v3, passed=10)
    assert ns.wait_for_phase("v3", "Blocked")["status"]["message"].count("1 of image=") == 2
    assert len(json.loads(ns.run("releasegate", "status", "bot", "-o", "json").stdout)["pods"]) == 2


def test_a_missing_eval_config_holds_a_new_model_and_allows_a_rollback(ns, models):
    create_hold(ns, models)
    ns.delete("EvalConfig", "bot")
    ns.apply(b.build_deployment(models.v3))
    assert ns.is_held()
    assert "paused" not in ns.apply(b.build_deployment(models.v1))["spec"]


def test_a_later_webhook_that_rewrites_the_image_cannot_bypass_the_hold(ns, models, tmp_path):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1)
    rewrite = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": models.v2}]
    with run_mutating_webhook(ns, tmp_path, rewrite, "apps", "deployments", "UPDATE"):
        with expect_forbidden(
            "must be held"
        ):  # the operator's mutating webhook is neither invoked nor reinvoked for this edit
            for number in range(100):
                ns.patch("Deployment", "bot", {"metadata": {"annotations": {"edit": str(number)}}})
                time.sleep(0.1)  # until the API server has loaded the new webhook
        ns.patch("Deployment", "bot", {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 2}}}})
        assert ns.get("Deployment", "bot")["spec"]["template"]["spec"]["containers"][0]["image"] == models.v2
        assert get_hold_label(ns) == "gate"
        assert_consistently(lambda: ns.get_recorded_images() == {models.v1}, seconds=1)
