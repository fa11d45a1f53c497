"""Shadows and canaries on the real node, with Prometheus, Traefik and nginx."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from dev import builders as b
from dev.polling import assert_consistently, wait_until
from dev.release import CHART
from examples.canary import demo, workload
from examples.canary.fixtures import gateway_crds, prometheus
from examples.canary.fixtures.load_generator import generate_load, get_failures
from tests.e2e import faults, rollout_fixtures
from tests.e2e.rbac_users import create_user, list_history_types
from tests.e2e.rollout_fixtures import (
    COPY,
    build_canary,
    get_steps,
    get_weights,
    submit_candidate,
)

pytestmark = pytest.mark.xdist_group("prometheus")
ROUTE = workload.build_route(b.NAME, "traefik")


@pytest.fixture(scope="module", autouse=True)
def _monitored(cluster, tmp_path_factory):
    gateway_crds.install_crds(cluster.admin)
    with prometheus.scrape_cluster(cluster, tmp_path_factory.mktemp("prometheus")):
        yield


@pytest.fixture(scope="module")
def models(cluster):
    """v2 fails one live request in four."""
    return SimpleNamespace(**{name: workload.build_image(cluster, name) for name in ("v1", "v2", "v3")})


@pytest.fixture
def port(ns, tmp_path):
    with rollout_fixtures.run_traefik(ns, tmp_path) as listen_port:
        yield listen_port


def list_plan_receipts(ns):
    return [receipt for receipt in ns.list("EvaluationReceipt") if receipt["spec"]["type"] == "Plan"]


def test_a_failing_canary_is_rolled_back_and_a_passing_one_is_promoted_under_gitops(
    ns, models, port, tmp_path
):
    ns.apply(b.build_eval_config(canary=build_canary((25, 100), (60, 30), (100, 30))), ROUTE)
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME)
    rollout_fixtures.wait_until_served(port)
    ns.start_recording("HTTPRoute")

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v2, "v2")
        status = ns.wait_for_phase("v2", "RolledBack")["status"]
        rollout_fixtures.wait_for_cleanup(ns)
        assert_consistently(lambda: not ns.list("ReplicaSet", COPY), "v2 is not tried again")
    assert (status["plan"]["reason"], [step["state"] for step in status["plan"]["steps"]]) == (
        "check_failed",
        ["Failed", "Pending", "Pending"],
    )
    assert get_failures(responses).keys() == {("v2", 500)}
    assert ns.is_held() and ns.get_serving_images() == {models.v1}
    assert len(list_plan_receipts(ns)) == 1
    rolled_back = f'releasegate_plan_rolled_back{{namespace="{ns.name}",reason="check_failed"}}'
    wait_until(lambda: prometheus.run_query(rolled_back))

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v3, "v3")
        wait_until(lambda: get_weights(ns) == [75, 25])
        # Without --force-conflicts, because the author still owns the rules.
        route_yaml = yaml.safe_dump(ROUTE)
        ns.kubectl("apply", "--server-side", "--field-manager=tests", "-f-", input=route_yaml)
        assert len(get_weights(ns)) == 2
        saved = ns.get("HTTPRoute", b.NAME)
        ns.kubectl("diff", "--server-side", "--field-manager=tests", "-f-", input=route_yaml)
        ns.wait_for_phase("v3", "Promoted")
        rollout_fixtures.wait_for_cleanup(ns)
    assert not get_failures(responses)
    assert ns.get_serving_images() == {models.v3}
    step_statuses = get_steps(ns, "v3")
    shares = [
        step["observations"] / (step["observations"] + step["stableObservations"]) for step in step_statuses
    ]
    assert shares[0] == pytest.approx(0.25, abs=0.1) and shares[0] < shares[1] < shares[2]
    weight_history = [
        [ref["weight"] for ref in route["spec"]["rules"][0]["backendRefs"]]
        for route in ns.list_recorded_versions("HTTPRoute")
    ]
    changes = [
        weights
        for before, weights in zip([None, *weight_history], weight_history, strict=False)
        if weights != before
    ]
    assert changes == [[1], [75, 25], [1], [75, 25], [40, 60], [0, 100], [1]]
    del saved["metadata"]["resourceVersion"], saved["metadata"]["managedFields"]
    ns.apply(saved)  # simulates restoring a backup taken during a step
    assert get_weights(ns) == [1]
    wait_until(lambda: not prometheus.run_query(f'releasegate_plan_step_state{{namespace="{ns.name}"}}'))


def test_a_replica_split_canary_is_promoted_while_the_deployment_is_scaled(ns, models):
    ns.apply(b.build_eval_config(canary=build_canary((10, 200), (100, 30), split="Replicas", drain="2s")))
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME)
    address = ns.get("Service", b.NAME)["spec"]["clusterIP"]
    rollout_fixtures.wait_until_served(80, address)

    with generate_load(address, 80) as responses:
        submit_candidate(ns, models.v3, "v3")
        before = rollout_fixtures.wait_for_observations(ns, "v3", 0)
        assert before["reached"] == 50
        assert "at 10% (really 50%)" in ns.get("ModelCandidate", "v3")["status"]["message"]
        ns.patch("Deployment", b.NAME, {"spec": {"replicas": 2}}, "scale")  # as an autoscaler does
        ns.wait_for_phase("v3", "Promoted")
        rollout_fixtures.wait_for_cleanup(ns)
    first, last = get_steps(ns, "v3")
    assert (first["startedAt"], first["reached"], last["reached"]) == (before["startedAt"], 33.33, 50)
    assert not get_failures(responses)
    assert ns.get_serving_images() == {models.v3} and ns.get("Deployment", b.NAME)["spec"]["replicas"] == 2


def test_every_plan_interruption_restores_the_weights_and_deletes_the_copies(cluster, ns):
    old, new, newer = map(cluster.load_model_image, ("v1", "v2", "v3"))

    def get_copy_name(kind, name):
        (copy,) = ns.list(kind, f"{COPY},releasegate.dev/deployment={name}")
        return copy["metadata"]["name"]

    def transfer_rules_to_operator():
        """Simulates a rollback without the webhook, whose last write conflicted with a status update."""
        timeouts = '[{"op": "add", "path": "/spec/rules/0/timeouts", "value": {"request": "9s"}}]'
        ns.kubectl("patch", "httproute/halfway", "--field-manager=releasegate", "--type=json", "-p", timeouts)
        assert "releasegate" in rollout_fixtures.get_spec_managers(ns.get("HTTPRoute", "halfway"))
        ns.delete("ModelCandidate", "halfway")

    interruptions = {
        "halfway": transfer_rules_to_operator,
        "corrupted": lambda: faults.corrupt_ledger(cluster, ns, "corrupted"),
        "newer": lambda: submit_candidate(ns, newer, "newest", "newer", passed=10),
        "rejected": lambda: ns.run("releasegate", "reject", "rejected", "--reason", "failed review"),
        "undone": lambda: ns.run("releasegate", "rollback", "undone"),
        "pruned": lambda: ns.delete("ModelCandidate", "pruned"),
        "deleted": lambda: ns.delete("Deployment", "deleted"),
        "crashed": lambda: ns.kubectl(
            "exec", get_copy_name("Pod", "crashed"), "--", "kill", "1", check=False
        ),
        "removed": lambda: ns.delete("ReplicaSet", get_copy_name("ReplicaSet", "removed")),
    }
    checks = [{"name": "errors", "query": "0", "max": 1}]
    ns.apply(b.build_eval_config(canary=build_canary((50, 1, "1h"), (100, 1), checks=checks, interval="2s")))
    rollout_fixtures.adopt_deployments(ns, old, *interruptions)
    for name in interruptions:
        ns.apply(workload.build_route(name, "nobody"))
        submit_candidate(ns, new, name, name)
    for name, interrupt in interruptions.items():
        wait_until(lambda name=name: rollout_fixtures.find_step(ns, name, 0).get("state") == "Measuring")
        assert get_weights(ns, name) == [50, 50]
        interrupt()
    for name in interruptions:
        rollout_fixtures.wait_for_cleanup(ns, name)
        assert ns.get_serving_images(name) == (set() if name == "deleted" else {old})
    ns.wait_for_phase("undone", "Rejected")
    ns.wait_for_condition("corrupted", "Stalled", status="True", reason="LedgerNotTrusted")
    assert ns.is_held("corrupted")
    assert ns.wait_for_phase("crashed", "RolledBack")["status"]["plan"]["reason"] == "crashed"
    assert ns.wait_for_phase("removed", "RolledBack")["status"]["plan"]["reason"] == "unavailable"


def test_a_gateway_without_mirroring_is_refused_and_production_is_unchanged(ns, models, port):
    shadow = {
        "mirrorFraction": 0.5,
        "retention": "5m",
        "compareMetric": rollout_fixtures.ERRORS_CHECK,
        **rollout_fixtures.SHORT_INTERVALS,
    }
    ns.apply(b.build_eval_config(shadow=shadow), ROUTE)
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME)
    rollout_fixtures.wait_until_served(port)
    assert ns.get("GatewayClass", "traefik")["status"]["supportedFeatures"]

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v3, "v3")
        status = ns.wait_for_phase("v3", "RolledBack")["status"]
    assert status["plan"]["reason"] == "cannot_mirror"
    assert "GatewayClass traefik does not list HTTPRouteRequestMirror" in status["message"]
    assert responses.keys() == {("v1", 200)}
    assert ns.get("HTTPRoute", b.NAME)["metadata"]["generation"] == 1
    assert models.v3 not in ns.get_recorded_images() and ns.is_held()


def test_the_demo_passes_and_every_dashboard_query_returns_data(cluster, ns, tmp_path):
    def override_model_and_fail_job():
        old, weak, lost = map(cluster.load_model_image, ("v1", "v2", "v3"))
        ns.apply(b.build_eval_config())
        ns.adopt(old)
        ns.submit("weak", weak, passed=10)
        ns.apply(b.build_candidate("lost", lost, ns.store_evidence("lost", "") | {"sha256": "0" * 64}))
        ns.wait_for_phase("weak", "Blocked")
        ns.run("releasegate", "override", "weak", "--reason", "it is urgent")
        ns.apply(b.build_deployment(weak))

    with ThreadPoolExecutor() as thread:
        future = thread.submit(override_model_and_fail_job)
        demo.run_scenario(cluster, ns, tmp_path)
        future.result()
    shadow = get_steps(ns, "tickets-v3")[0]
    assert shadow["observations"] / shadow["stableObservations"] == pytest.approx(
        0.6, abs=0.4
    )  # over 3 scrapes

    for panel in yaml.safe_load((CHART / "files" / "dashboard.yaml").read_text())["panels"]:
        for target in panel["targets"]:
            promql = target["expr"].replace("$namespace", ns.name).replace("$deployment", ".*")
            promql = promql.replace("$__rate_interval", "1m")
            assert prometheus.run_query(f"max_over_time(({promql})[5m:1s]) >= 0"), promql


@pytest.mark.disruptive
def test_with_the_operator_stopped_a_reapply_resets_the_weights_and_the_step_later_resumes(
    cluster, ns, models, port
):
    ns.apply(b.build_eval_config(canary=build_canary((10, 5), (50, 1, "1h"), (100, 1))), ROUTE)
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME)
    rollout_fixtures.wait_until_served(port)

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v3, "v3")
        before = rollout_fixtures.wait_for_observations(ns, "v3", 1)
        pods = [pod["metadata"]["uid"] for pod in ns.list("Pod", COPY)]
        with faults.kill_leader(cluster, ns):
            stored = get_steps(ns, "v3")[1]["observations"]
            rollout_fixtures.wait_for_observations(ns, "v3", 1, more_than=stored + 100)
        with cluster.operator.stop_temporarily():
            assert get_weights(ns) == [50, 50]
            stored = get_steps(ns, "v3")[1]["observations"]
            ns.apply(ROUTE)
            assert get_weights(ns) == [1]
        wait_until(lambda: get_weights(ns) == [50, 50] and get_steps(ns, "v3")[1]["observations"] > stored)
        assert get_steps(ns, "v3")[1]["startedAt"] == before["startedAt"]
        assert [pod["metadata"]["uid"] for pod in ns.list("Pod", COPY)] == pods

        # A rollback does not wait for the webhook.
        cluster.operator.mark_modified()
        hooks = cluster.admin.get("MutatingWebhookConfiguration", "releasegate")["webhooks"]
        index = [hook["name"] for hook in hooks].index("httproute.releasegate.dev")
        cluster.admin.patch(
            "MutatingWebhookConfiguration", "releasegate", [{"op": "remove", "path": f"/webhooks/{index}"}]
        )
        ns.delete("ModelCandidate", "v3")
        rollout_fixtures.wait_for_cleanup(ns)
    assert not get_failures(responses)


@pytest.mark.disruptive
def test_break_glass_removes_a_canary_with_the_operator_stopped(cluster, ns, models, port):
    ns.apply(b.build_eval_config(canary=build_canary((50, 1, "1h"), (100, 1))), ROUTE)
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME)
    rollout_fixtures.wait_until_served(port)
    overrider = create_user(ns, "overrider")

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v3, "v3")
        rollout_fixtures.wait_for_observations(ns, "v3", 0)
        with cluster.operator.stop_temporarily():
            assert get_weights(ns) == [50, 50] and ns.list("Pod", COPY)
            result = overrider.run("releasegate", "rollback", b.NAME, "--break-glass", check=False)
            # Only the rejection needs the operator.
            assert result.returncode == 3 and "NOT rejected" in result.stdout, result.stdout + result.stderr
            assert "has rolled back" in result.stdout and "may still have traffic" not in result.stdout
            assert get_weights(ns) == [1]
            rollout_fixtures.wait_for_cleanup(ns)
            rollout_fixtures.wait_until_served(port)
    assert not get_failures(responses)
    wait_until(lambda: "Bypass" in list_history_types(ns), "the operator to seal the bypass")
    assert not ns.is_held() and not ns.list("ReplicaSet", COPY)
    assert ns.get_serving_images() == {models.v1}


@pytest.mark.soak
def test_a_deployment_scaled_down_by_its_autoscaler_regains_traffic_gradually(ns, models, port):
    def set_autoscaler_replicas(replicas):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": b.NAME}
        spec = {"scaleTargetRef": target, "minReplicas": replicas, "maxReplicas": replicas}
        ns.apply(b.build_manifest("autoscaling/v2", "HorizontalPodAutoscaler", b.NAME, spec=spec))

    plan = build_canary((100, 30, "20s"), share={"tolerance": 1})  # an autoscaler acts every 15
    ns.apply(b.build_eval_config(canary=plan), ROUTE)
    rollout_fixtures.adopt_deployments(ns, models.v1, b.NAME, replicas=2)
    rollout_fixtures.wait_until_served(port)

    with generate_load("127.0.0.1", port) as responses:
        submit_candidate(ns, models.v3, "v3")
        wait_until(lambda: get_weights(ns) == [0, 100])
        set_autoscaler_replicas(1)
        ns.wait_for_phase("v3", "Promoted")
        wait_until(lambda: get_weights(ns) == [50, 50])
        assert len(ns.list("Pod", COPY)) == 2
        set_autoscaler_replicas(2)
        rollout_fixtures.wait_for_cleanup(ns)
    assert not get_failures(responses)
