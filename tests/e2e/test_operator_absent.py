"""The guarantees that apply while the operator is stopped, upgraded or uninstalled."""

import pytest

from dev import builders
from dev.api import ApiError
from dev.polling import assert_consistently, wait_until
from tests.e2e.checks import assert_held_without_pods, create_hold

pytestmark = pytest.mark.disruptive

OVERRIDE = {"apiGroups": ["releasegate.dev"], "resources": ["evalconfigs"], "verbs": ["override"]}
UNLABEL = {"metadata": {"labels": {builders.EVAL_CONFIG_LABEL: None}}}


def test_with_the_operator_stopped_only_writes_that_need_the_gate_are_refused(
    cluster, ns, new_namespace, models
):
    held = new_namespace()
    create_hold(held, models)
    ns.apply(builders.build_eval_config())
    ns.adopt(models.v1)
    developer = ns.impersonate_user("developer", "edit")
    responder = ns.impersonate_user("responder", "edit", rules=[OVERRIDE])

    with cluster.operator.stop_temporarily():
        for image in (models.v1, models.v3):
            ns.apply(builders.build_deployment(image, "unlabelled", config=None))
        ns.apply(builders.build_deployment(models.v1))
        held.apply(builders.build_deployment(models.v2))
        ns.kubectl("rollout", "restart", "deployment/bot")
        for tenant in (ns, held):
            tenant.patch("Deployment", "bot", {"spec": {"replicas": 2}}, "scale")
        held.delete("Pod", labels="app=bot")
        ns.wait_for_rollout("unlabelled")
        ns.wait_for_rollout()
        wait_until(
            lambda: len(held.list_recorded_objects("Pod")) >= 3 and held.get_serving_images() == {models.v1}
        )

        for attempt in (
            lambda: ns.apply(builders.build_deployment(models.v2)),
            lambda: ns.apply(builders.build_deployment(models.v2, "new")),
            lambda: held.patch("Deployment", "bot", {"spec": {"paused": False}}),
            lambda: held.patch("Deployment", "bot", {"metadata": {"labels": {builders.HELD_LABEL: None}}}),
            lambda: held.replace(builders.build_deployment(models.v2)),
            lambda: developer.patch("Deployment", "bot", UNLABEL),
        ):
            with pytest.raises(ApiError, match="webhook"):
                attempt()
        assert_held_without_pods(held, models.v2)
        assert models.v2 not in ns.get_recorded_images()

        responder.patch("Deployment", "bot", UNLABEL)

    wait_until(lambda: "Bypass" in {receipt["spec"]["type"] for receipt in ns.list("EvaluationReceipt")})
    held.submit("v2", models.v2)
    held.wait_for_phase("v2", "Promoted")


def test_upgrade_uninstall_and_reinstall_change_no_workload_or_receipt(cluster, ns, models):
    create_hold(ns, models)
    ns.submit("v2", models.v2)
    ns.wait_for_phase("v2", "Promoted")
    ns.apply(builders.build_deployment(models.v3))
    ns.submit("v3", models.v3, passed=10)
    ns.wait_for_phase("v3", "Blocked")
    wait_until(lambda: len(ns.list("Pod", "app=bot")) == 1)

    def get_state():
        pods = [pod["metadata"]["uid"] for pod in ns.list("Pod", "app=bot")]
        return (
            pods,
            ns.list("EvaluationReceipt"),
            ns.list("ReleaseLedger"),
            ns.is_held(),
            len(ns.list_recorded_objects("Job")),
        )

    before, replicas = get_state(), {pod["metadata"]["uid"] for pod in cluster.operator.list_pods()}
    cluster.operator.install(maxRunningJobs=7)
    assert not replicas & {pod["metadata"]["uid"] for pod in cluster.operator.list_pods()}
    assert get_state() == before

    cluster.operator.uninstall()
    assert get_state() == before
    # Uninstalling removed the webhook configurations.
    ns.apply(builders.build_deployment(models.v1, "other", replicas=0))
    ns.delete("Deployment", "other")

    cluster.operator.install()
    assert_consistently(lambda: get_state() == before, "nothing is evaluated or sealed again")
    # The key was kept, so the ledger still verifies.
    ns.apply(builders.build_deployment(models.v2))
    assert not ns.is_held()
    assert models.v3 not in ns.get_recorded_images()
