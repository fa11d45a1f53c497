"""Routes, policies and pools during a plan. The test writes the statuses that a gateway would."""

import time

import pytest

from dev.builders import (
    NAME,
    build_candidate,
    build_deployment,
    build_eval_config,
    build_manifest,
    build_service,
)
from dev.polling import wait_until
from examples.canary import workload
from examples.canary.fixtures import gateway, gateway_crds
from releasegate.release import evaluation_inputs
from tests.integration.scenarios import CANARY, V1, V2, get_status, hold_v2, list_history
from tests.support.prometheus import build_counter, run_backfilled_prometheus

pytestmark = pytest.mark.xdist_group("plan-traffic")
COPY = "releasegate.dev/copy"
CHECK = {"name": "errors", "query": "0", "max": 1}
ROUTED_CANARY = CANARY | {"split": "HTTPRoute", "checks": [CHECK]}
SHADOW = {"mirrorFraction": 0.5, "retention": "1h", "compareMetric": CHECK}
DATASET = {"uri": "pvc://evidence/dataset.jsonl", "sha256": "0" * 64}
COLLECT = {
    "storage": "pvc://evidence/collected",
    "container": {"image": V1},
    "preview": {"port": 8000},
}
POOL_SELECTORS = {
    "inference.networking.k8s.io/v1": {"matchLabels": {"pool": "llm"}},
    "inference.networking.x-k8s.io/v1alpha2": {"pool": "llm"},
}


def build_pool_crd(api_version):
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "InferencePool", "plural": "inferencepools"},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    crd = build_manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"inferencepools.{group}", spec=spec
    )
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a minimal CRD for tests"}
    return crd


@pytest.fixture(scope="module")
def prometheus_url(harness, tmp_path_factory):
    harness.server.admin.apply(*map(build_pool_crd, POOL_SELECTORS))
    gateway_crds.install_crds(harness.server.admin)
    with run_backfilled_prometheus(
        tmp_path_factory.mktemp("prometheus"), {"other": [build_counter("a", 1)]}
    ) as url:
        yield url


@pytest.fixture(autouse=True)
def _routed(prometheus_url, operator, ns):
    operator.restart(prometheus_url=prometheus_url)
    ns.apply(build_service(), workload.build_route(NAME, "edge"))


def poll_plan(operator, ns, seconds=5):
    operator.advance_clock(seconds)
    operator.settle(ns)
    return get_status(ns, "v2")


def start_plan(operator, ns, **config):
    hold_v2(operator, ns, **config)
    ns.submit("v2", V2)
    operator.settle(ns)
    return poll_plan(operator, ns)


def report_route_status(ns, **statuses):
    generation = ns.get("HTTPRoute", NAME)["metadata"]["generation"]
    common = {"observedGeneration": generation, "lastTransitionTime": "2000-01-01T00:00:00Z", "message": ""}
    conditions = [
        common | {"type": name, "status": status, "reason": name if status == "True" else "BackendNotFound"}
        for name, status in ({"Accepted": "True", "ResolvedRefs": "True"} | statuses).items()
    ]
    parent = {"parentRef": {"name": "edge"}, "controllerName": "example.com/edge", "conditions": conditions}
    ns.patch("HTTPRoute", NAME, {"status": {"parents": [parent]}}, "status")


def get_rule(ns):
    return ns.get("HTTPRoute", NAME)["spec"]["rules"][0]


def get_weights(ns):
    return [ref["weight"] for ref in get_rule(ns)["backendRefs"]]


def apply_gateway_class(ns, annotations):
    gateway.apply_gateway(ns, "edge", "example.com/edge", 80)
    ns.patch("GatewayClass", "edge", {"metadata": {"annotations": annotations}})


MIRROR_FEATURES = {
    "releasegate.dev/supported-features": "HTTPRouteRequestMirror, HTTPRouteRequestPercentageMirror"
}


@pytest.mark.parametrize("condition", ["ResolvedRefs", "Accepted"])
def test_a_route_that_the_gateway_rejects_is_restored_at_the_next_poll(operator, ns, condition):
    report_route_status(ns)
    start_plan(operator, ns, canary=ROUTED_CANARY)
    assert get_weights(ns) == [50, 50]
    report_route_status(ns, **{condition: "False"})
    status = poll_plan(operator, ns)
    assert (status["phase"], status["plan"]["reason"], get_weights(ns)) == (
        "RolledBack",
        "route_rejected",
        [1],
    )
    assert f"{condition}=False (BackendNotFound" in status["message"]


def test_no_traffic_moves_to_a_route_that_already_has_an_unresolved_backend(operator, ns):
    report_route_status(ns, ResolvedRefs="False")
    status = start_plan(operator, ns, canary=ROUTED_CANARY)
    assert (status["phase"], get_weights(ns)) == ("Canary", [1])
    assert "ResolvedRefs=False" in status["message"]
    report_route_status(ns)
    poll_plan(operator, ns)
    assert get_weights(ns) == [50, 50]


@pytest.mark.parametrize("is_gateway_running", [True, False])
def test_the_pods_are_deleted_only_after_the_gateway_has_observed_the_rollback(
    operator, ns, is_gateway_running
):
    start_plan(operator, ns, canary=ROUTED_CANARY)
    report_route_status(ns)
    ns.apply(build_deployment(V1))
    operator.settle(ns)
    poll_plan(operator, ns, seconds=60)
    assert get_weights(ns) == [1]
    assert ns.list("Pod", COPY)
    if is_gateway_running:
        report_route_status(ns)
        poll_plan(operator, ns, seconds=1)
        assert ns.list("Pod", COPY)  # the drain time starts now
    poll_plan(operator, ns, seconds=6 if is_gateway_running else 300)
    assert not ns.list("ReplicaSet", COPY)


def test_the_canarys_service_gets_the_tls_policy_of_the_original(operator, ns):
    def build_policy(name, service):
        spec = {
            "targetRefs": [{"group": "", "kind": "Service", "name": service}],
            "validation": {"hostname": f"{name}.example.com", "wellKnownCACertificates": "System"},
        }
        return build_manifest(workload.GATEWAY_API, "BackendTLSPolicy", name, spec=spec)

    applied = build_policy("applied", NAME)
    ns.apply(applied, build_policy("conflicted", NAME), build_policy("unrelated", "search"))
    start_plan(operator, ns, canary=ROUTED_CANARY)
    (policy,), (copy,) = ns.list("BackendTLSPolicy", COPY), ns.list("ReplicaSet", COPY)
    assert [ref["name"] for ref in policy["spec"]["targetRefs"]] == [get_rule(ns)["backendRefs"][1]["name"]]
    assert policy["spec"]["validation"] == applied["spec"]["validation"]
    assert [owner["uid"] for owner in policy["metadata"]["ownerReferences"]] == [copy["metadata"]["uid"]]


def apply_egress_policy(ns, name, selector):
    spec = {"podSelector": selector, "policyTypes": ["Egress"]}
    ns.apply(build_manifest("networking.k8s.io/v1", "NetworkPolicy", name, spec=spec))


@pytest.mark.parametrize(
    ("config", "label"),
    [
        ({"canary": ROUTED_CANARY}, COPY),
        ({"collect": COLLECT, "dataset": DATASET}, "releasegate.dev/preview"),
    ],
    ids=["canary", "preview"],
)
def test_no_pod_starts_outside_the_workloads_egress_policy(operator, ns, config, label):
    def list_copy_templates():
        templates = (replica_set["spec"]["template"] for replica_set in ns.list("ReplicaSet"))
        return [template for template in templates if label in template["metadata"]["labels"]]

    apply_egress_policy(ns, "production", {"matchLabels": build_service()["spec"]["selector"]})
    hold_v2(operator, ns, **config)
    if "collect" in config:
        ns.apply(build_candidate("v2", V2, None))
    else:
        ns.submit("v2", V2)
    operator.settle(ns)
    assert "NetworkPolicy production restricts the workload's egress" in poll_plan(operator, ns)["message"]
    assert list_copy_templates() == []
    apply_egress_policy(ns, "copies", {"matchExpressions": [{"key": label, "operator": "Exists"}]})
    poll_plan(operator, ns, seconds=30)
    assert len(list_copy_templates()) == 1


def test_no_traffic_moves_if_no_step_can_check_the_share(operator, ns):
    status = start_plan(operator, ns, canary=ROUTED_CANARY | {"steps": CANARY["steps"][-1:]})
    assert "the share check needs a step below weight 100" in status["message"]
    assert not ns.list("ReplicaSet", COPY)


@pytest.mark.parametrize("is_declared", [True, False])
def test_an_administrator_can_declare_that_a_gateway_class_mirrors(operator, ns, is_declared):
    apply_gateway_class(ns, MIRROR_FEATURES if is_declared else None)
    status = start_plan(operator, ns, shadow=SHADOW)
    assert ("filters" in get_rule(ns), status["phase"]) == (
        is_declared,
        "Shadow" if is_declared else "RolledBack",
    )
    assert is_declared or "annotate it with releasegate.dev/supported-features=" in status["message"]


@pytest.mark.parametrize("api_version", POOL_SELECTORS)
def test_an_inference_pool_does_not_select_a_shadow(operator, ns, api_version):
    def apply_deployment(image, config):
        deployment = build_deployment(image, config=config)
        template = deployment["spec"]["template"]
        template["metadata"] = {"labels": template["metadata"]["labels"] | {"pool": "llm", "team": "a"}}
        ns.apply(deployment)
        operator.settle(ns)

    apply_gateway_class(ns, MIRROR_FEATURES)
    pool = build_manifest(api_version, "InferencePool", "llm", spec={"selector": POOL_SELECTORS[api_version]})
    wait_until(lambda: ns.api.send("POST", f"/apis/{api_version}/namespaces/{ns.name}/inferencepools", pool))
    ns.apply(build_eval_config(shadow=SHADOW))
    for image, config in ((V1, None), (V1, NAME), (V2, NAME)):
        apply_deployment(image, config)
    ns.submit("v2", V2)
    operator.settle(ns)
    (pod,) = ns.list("Pod", COPY)
    assert {"pool", "team"} & pod["metadata"]["labels"].keys() == {"team"}


def test_a_plan_that_cannot_finish_starts_no_pod_until_its_settings_allow_it(operator, ns, tmp_path):
    (check,) = CANARY["checks"]
    canary = CANARY | {"checks": [check | {"tolerance": 0.001}], "rollback": {}}
    hold_v2(operator, ns, canary=canary)
    series = [build_counter(pod["metadata"]["name"], 10, code="200") for pod in ns.list("Pod")]
    with run_backfilled_prometheus(tmp_path, {ns.name: series}, int(time.time())) as url:
        operator.restart(prometheus_url=url)
        ns.submit("v2", V2)
        message = poll_plan(operator, ns)["message"]
        assert f"at {len(series)} requests/s the canary step 1/2 needs about" in message
        assert "raise each tolerance to 0.02" in message
        assert not ns.list("ReplicaSet", COPY)
        ns.apply(build_eval_config(canary=canary | {"checks": [check | {"tolerance": 0.02}]}))
        poll_plan(operator, ns)
        assert ns.list("Pod", COPY)


def test_an_upgrade_that_changes_the_request_id_restarts_a_running_plan(operator, ns, monkeypatch):
    start_plan(operator, ns, canary=ROUTED_CANARY)
    (previous,) = ns.list("ReplicaSet", COPY)
    monkeypatch.setattr(evaluation_inputs, "SEMANTICS", "next")
    operator.restart()
    poll_plan(operator, ns)
    status = poll_plan(operator, ns, seconds=10)
    (copy,) = ns.list("ReplicaSet", COPY)
    assert copy["metadata"]["name"] != previous["metadata"]["name"]
    assert (status["phase"], get_weights(ns), list_history(ns)) == ("Canary", [50, 50], ["Adoption"])
    assert ns.is_held()
