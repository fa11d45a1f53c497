"""`releasegate rollback`, with the on-call role."""

import contextlib
import json
import threading

import pytest

from dev import builders as b
from dev.api import ApiError
from dev.polling import wait_until
from tests.e2e.rbac_users import (
    create_user,
    list_history_types,
    release_model,
    wait_for_history,
    wait_for_serving_images,
)


def serve_v2_after_v1(ns, models, **options):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1, **options)
    release_model(ns, "v2", models.v2, **options)


def run_rollback(user, *options, check=True):
    return user.run("releasegate", "rollback", "bot", "--timeout=60s", *options, check=check)


@contextlib.contextmanager
def reapply_every_second(ns, manifest):
    stop = threading.Event()

    def apply_repeatedly():
        for _ in range(120):
            try:
                ns.apply(manifest, manager="gitops")
            except ApiError as error:
                assert error.status == 403 and "a rollback" in error.message
            if stop.wait(1):
                return

    thread = threading.Thread(target=apply_repeatedly)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(("in_git", "strategy"), [("v3", "RollingUpdate"), ("v2", "Recreate")])
def test_a_rollback_finishes_although_the_manifest_is_applied_again_every_second(
    ns, models, in_git, strategy
):
    serve_v2_after_v1(ns, models, replicas=2)
    ns.patch(
        "Deployment",
        "bot",
        {"spec": {"minReadySeconds": 2, "strategy": {"type": strategy, "rollingUpdate": None}}},
    )
    on_call = create_user(ns, "on-call")
    with reapply_every_second(ns, b.build_deployment(getattr(models, in_git), replicas=2)):
        wait_until(lambda: in_git == "v2" or ns.is_held())
        result = run_rollback(on_call, "--reason", "wrong answers")
        wait_for_serving_images(ns, models.v1)
        wait_until(ns.is_held, "the model in Git to be held again")
    assert f'In Git, set the model of bot back to: {{"image": "{models.v1}"}}' in result.stdout
    wait_for_history(ns, "Adoption", "Promotion", "Reject", "Rollback")
    assert "rejected by on-call (wrong answers)" in ns.wait_for_phase("v2", "Rejected")["status"]["message"]
    assert ns.get_serving_images() == {models.v1} and models.v3 not in ns.get_recorded_images()
    wait_until(lambda: len(ns.list("ReplicaSet")) == 1, "deletion of the rejected model's ReplicaSet")

    # With no earlier model, a rollback only lifts the hold.
    assert json.loads(run_rollback(on_call, "-o", "json").stdout)["rejected"] is None
    assert not ns.is_held()
    third_rollback = run_rollback(on_call, check=False)
    assert third_rollback.returncode == 2 and "none to return to" in third_rollback.stderr


def test_rollback_to_a_model_without_a_replica_set_uses_the_receipt(ns, models):
    serve_v2_after_v1(ns, models)
    release_model(ns, "v3", models.v3)
    for replica_set in ns.list("ReplicaSet"):
        if not replica_set["spec"]["replicas"]:
            ns.delete("ReplicaSet", replica_set["metadata"]["name"])
    on_call = create_user(ns, "on-call")
    unknown = run_rollback(on_call, "--to", "v9", check=False)
    assert unknown.returncode == 2 and "--to must name one model" in unknown.stderr
    adopted = json.loads(ns.run("releasegate", "history", "bot", "-o", "json").stdout)["history"][0]["model"][
        "id"
    ]
    assert json.loads(run_rollback(on_call, "--to", adopted[:12], "-o", "json").stdout)["finished"]
    wait_for_serving_images(ns, models.v1)


def test_a_user_who_cannot_reject_still_rolls_back_with_a_warning(ns, models):
    serve_v2_after_v1(ns, models)
    patch_rule = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch"]}
    result = run_rollback(
        ns.impersonate_user("deployer", "releasegate-viewer", rules=[patch_rule]), check=False
    )
    assert result.returncode == 3 and "NOT rejected" in result.stdout
    wait_for_serving_images(ns, models.v1)


@pytest.mark.disruptive
def test_break_glass_works_with_the_operator_stopped_and_is_sealed_afterwards(ns, models, cluster):
    serve_v2_after_v1(ns, models)
    ns.apply(b.build_deployment(models.v3))
    on_call, overrider = create_user(ns, "on-call"), create_user(ns, "overrider")
    with cluster.operator.stop_temporarily():
        plain = run_rollback(on_call, check=False)
        assert plain.returncode == 2 and "use --break-glass" in plain.stderr
        assert run_rollback(on_call, "--break-glass", check=False).returncode == 2
        assert "Nothing gates bot now" in run_rollback(overrider, "--break-glass", check=False).stdout
        wait_for_serving_images(ns, models.v1)
    assert ns.get("Deployment", "bot")["metadata"].get("labels", {}) == {}
    wait_until(lambda: list_history_types(ns)[-1] == "Bypass")
    ns.kubectl("label", "deployment", "bot", f"{b.EVAL_CONFIG_LABEL}=bot")
    wait_for_history(ns, "Adoption", "Promotion", "Bypass", "Binding", "Rollback")
