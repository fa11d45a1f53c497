"""The kinds with a profile against their real CRDs, and a CRD that only a profile describes."""

import asyncio
import json

import pytest
import yaml

from dev.builders import EVAL_CONFIG_LABEL, build_deployment, build_eval_config, build_stateful_set
from dev.client import Client
from dev.polling import wait_until
from releasegate.kube.cache import ObjectCache
from releasegate.kube.kinds import Kind
from releasegate.manager import workload_watches
from releasegate.workloads.paths import read_path
from tests.integration.harness.driver import run_harness
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_denied,
    get_status,
    list_history,
    run_successfully,
)
from tests.integration.support import open_client
from tests.support.workload_kinds import (
    CUSTOM,
    CUSTOM_PROFILE,
    DISABLED_PROFILE,
    INFERENCE_SERVICE,
    KIND_CASES,
    LEADER_WORKER_SET,
    ROLLOUT,
    build_custom_crd,
    to_uri,
)

for_each_kind = pytest.mark.parametrize("case", KIND_CASES, ids=lambda case: case.kind)


@pytest.fixture(scope="module")
def kinds_harness(shared_data):
    profiles = {case.kind: {"enabled": True} for case in KIND_CASES}
    profiles |= {"Scorer": CUSTOM_PROFILE, "Ranker": DISABLED_PROFILE}
    with run_harness({"workloads": profiles}) as harness:
        admin = Client(harness.server.kubeconfig, "default")
        admin.apply(build_custom_crd("Scorer"), build_custom_crd("Ranker"))
        for case in KIND_CASES:
            plural = f"{case.kind.lower()}s"
            if case is not CUSTOM:
                text = (shared_data / f"serving-crds/{plural}.yaml").read_text()
                admin.apply(*filter(None, yaml.load_all(text, yaml.CSafeLoader)))
            wait_until(lambda kind=case.kind: admin.list(kind) == [], f"the CRD of {case.kind}")
            harness.track_kind(Kind(case.api_version, case.kind, plural))
        yield harness


@pytest.fixture
def operator(kinds_harness):
    with kinds_harness.isolate_case():
        yield kinds_harness


def build_owner(parent):
    identity = {"name": parent["metadata"]["name"], "uid": parent["metadata"]["uid"]}
    return {"apiVersion": parent["apiVersion"], "kind": parent["kind"], "controller": True, **identity}


def report_rollout(operator, ns, case, *, is_complete=True):
    """Act as the kind's controller. KServe's child is a real Deployment, which inherits the labels."""
    stored = ns.get(case.kind, "bot")
    if case.child_labels and is_complete:
        child = build_deployment(V1, "bot-predictor", config=None, args=[read_path(stored, case.model_path)])
        labels = stored["metadata"].get("labels", {}) | case.child_labels
        child["metadata"] |= {"labels": labels, "ownerReferences": [build_owner(stored)]}
        ns.apply(child)
        assert not ns.warnings
    status = case.build_status(stored["metadata"]["generation"], is_complete)
    ns.patch(case.kind, "bot", {"status": status}, "status")
    operator.settle(ns)


def adopt_v1(operator, ns, case, **config):
    ns.apply(build_eval_config(target={"modelFields": case.model_fields}, **config))
    ns.apply(case.build_manifest(V1, None), case.build_manifest(V1))
    report_rollout(operator, ns, case)
    return ns.get(case.kind, "bot")


def submit(operator, ns, case, name, image, passed=95):
    ns.submit(name, image, passed, workload={"kind": case.kind, "name": "bot"}, model=case.build_model(image))
    operator.settle(ns)


def get_stored_spec(ns, case):
    return ns.get(case.kind, "bot")["spec"]


@for_each_kind
def test_update_stores_only_a_released_model(operator, ns, case):
    adopted = adopt_v1(operator, ns, case)
    ns.apply(case.build_manifest(V3))
    assert f"{case.kind.lower()}/bot is held" in ns.warnings
    submit(operator, ns, case, "v3", V3, passed=10)
    assert operator.run_cli(ns, "wait", f"{case.kind}/bot").returncode == 1
    assert f"{case.kind.lower()}/bot" in run_successfully(operator, ns, "status", "-A").stdout
    ns.run("kubectl", "apply", "-f-", input=json.dumps(case.build_manifest(V2)))
    operator.settle(ns)
    held = ns.get(case.kind, "bot")
    assert (held["spec"], held["metadata"]["generation"]) == (
        adopted["spec"],
        adopted["metadata"]["generation"],
    )

    submit(operator, ns, case, "v2", V2)
    assert V2[-8:] in json.dumps(get_stored_spec(ns, case))
    assert get_status(ns, "v2")["phase"] == "RollingOut"  # the status is still that of V1
    report_rollout(operator, ns, case, is_complete=False)
    assert get_status(ns, "v2")["phase"] == "RollingOut"
    report_rollout(operator, ns, case)
    assert get_status(ns, "v2")["phase"] == "Promoted"
    assert len(ns.list("ReleaseLedger")) == 1

    run_successfully(
        operator,
        ns.impersonate_user("alice", "releasegate-on-call"),
        "rollback",
        f"{case.kind}/bot",
        "--no-wait",
    )
    assert get_stored_spec(ns, case) == adopted["spec"]
    report_rollout(operator, ns, case)
    assert list_history(ns) == ["Adoption", "Promotion", "Reject", "Rollback"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("envFrom", {"configMapRef": {"name": "settings"}}),
        ("env", [{"name": "MODE", "valueFrom": "settings"}]),
        ("env", {"MODE": "fast"}),
        ("args", ["--max-model-len", 4096]),
        ("ports", [{"name": "http"}]),
    ],
)
def test_malformed_pod_spec_is_not_recorded(operator, ns, field, value):
    adopt_v1(operator, ns, ROLLOUT)
    manifest = ROLLOUT.build_manifest(V2)
    manifest["spec"]["template"]["spec"]["containers"][0][field] = value
    result = ns.run("kubectl", "apply", "-f-", input=json.dumps(manifest), check=False)
    operator.settle(ns)
    assert result.returncode == 1
    assert f"containers[0].{field}" in result.stderr


@for_each_kind
def test_first_creation_is_gated_from_scheduling(operator, ns, case):
    ns.apply(build_eval_config(target={"modelFields": case.model_fields}))
    expected = ns.create(case.build_manifest(V1, None), dryRun="All")["spec"]
    for _ in range(2):
        stored = ns.apply(case.build_manifest(V1))
        for path in case.gated_paths:
            assert read_path(stored, f"{path}.schedulingGates.0.name").startswith("releasegate.dev/")
        operator.settle(ns)
    assert list_history(ns) == []
    submit(operator, ns, case, "v1", V1)
    assert get_stored_spec(ns, case) == expected


def test_inference_service_hold_writes_only_one_annotation(operator, ns):
    adopted = adopt_v1(operator, ns, INFERENCE_SERVICE)
    ns.apply(INFERENCE_SERVICE.build_manifest(V2))
    submit(operator, ns, INFERENCE_SERVICE, "v2", V2, passed=10)
    metadata = ns.get("InferenceService", "bot")["metadata"]
    assert (metadata["labels"], [*metadata["annotations"]]) == (
        adopted["metadata"]["labels"],
        ["releasegate.dev/requested"],
    )


def test_metrics_and_status_report_a_hold_that_the_workload_cannot(operator, ns):
    adopt_v1(operator, ns, INFERENCE_SERVICE)
    apply_and_settle(operator, ns, INFERENCE_SERVICE.build_manifest(V2))
    operator.advance_clock(operator.reconcile(ns)["bot.inferenceservice.releasegate"])
    operator.settle(ns)
    samples = (sample for family in operator.replica.work_loop.metrics.collect() for sample in family.samples)
    values = {
        item.name: item.value for item in samples if item.labels.get("deployment") == "inferenceservice/bot"
    }
    assert values["releasegate_deployment_held"] == values["releasegate_deployment_blocked"] == 1
    status = json.loads(run_successfully(operator, ns, "status", "isvc/bot", "-o", "json").stdout)
    assert [change["field"] for change in status["changes"]] == INFERENCE_SERVICE.model_fields


def test_inference_service_canary_is_a_model_too(operator, ns):
    manifest = INFERENCE_SERVICE.build_manifest(V1)
    predictor = INFERENCE_SERVICE.build_spec(V2)["predictor"] | {"name": "next"}
    predictor["model"]["name"] = "next"
    manifest["spec"]["canary"] = [{"trafficPercent": 10, "predictor": predictor}]
    created = ns.create(manifest, dryRun="All")
    assert read_path(created, "spec.canary.0.predictor.schedulingGates")
    adopt_v1(operator, ns, INFERENCE_SERVICE)
    assert to_uri(V2) not in json.dumps(ns.apply(manifest)["spec"])
    assert "add path:spec.canary" in ns.warnings


def test_knative_revision_must_be_rolled_out(operator, ns):
    case = INFERENCE_SERVICE
    adopt_v1(operator, ns, case)
    ns.apply(case.build_manifest(V2))
    submit(operator, ns, case, "v2", V2)
    for rolled_out, phase in (("bot-00001", "RollingOut"), ("bot-00002", "Promoted")):
        predictor = {"latestCreatedRevision": "bot-00002", "latestRolledoutRevision": rolled_out}
        ns.patch(case.kind, "bot", {"status": {"components": {"predictor": predictor}}}, "status")
        report_rollout(operator, ns, case)
        assert get_status(ns, "v2")["phase"] == phase


def test_change_of_one_leader_worker_template_is_held(operator, ns):
    adopted = adopt_v1(operator, ns, LEADER_WORKER_SET)
    manifest = LEADER_WORKER_SET.build_manifest(V1)
    manifest["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"][0]["image"] = V2
    assert ns.apply(manifest)["spec"] == adopted["spec"]
    assert "the Pod templates differ" in ns.warnings


def test_collection_blocks_without_a_single_pod_template(operator, ns):
    collect = {
        "container": {"image": V3, "command": ["collect"]},
        "storage": "s3://evidence",
        "createCandidates": True,
    }
    adopt_v1(operator, ns, LEADER_WORKER_SET, collect=collect)
    apply_and_settle(operator, ns, LEADER_WORKER_SET.build_manifest(V2))
    (candidate,) = ns.list("ModelCandidate")
    assert candidate["status"]["phase"] == "Blocked"
    assert "a preview copies a single Pod template" in candidate["status"]["message"]


def test_child_is_left_alone_even_with_the_operator_down(operator, ns):
    parent = adopt_v1(operator, ns, LEADER_WORKER_SET)
    leader = ns.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "leader"},
            "spec": build_deployment(V1)["spec"]["template"]["spec"],
        }
    )
    with operator.stop_temporarily():
        for image in (V1, V2):
            for name, owner in (("bot", parent), ("workers", leader)):
                child = build_stateful_set(image, name)
                child["metadata"]["ownerReferences"] = [build_owner(owner)]
                child["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/name"] = "bot"
                ns.apply(child)
    operator.settle(ns)
    assert ns.get_serving_images() == ns.get_serving_images("workers") == {V2}
    assert len(ns.list("ReleaseLedger")) == 1


def test_gated_workload_cannot_become_a_child(operator, ns):
    parent = adopt_v1(operator, ns, CUSTOM)
    ns.apply(build_deployment(V1))
    rules = [{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["patch", "delete"]}]
    user, patch = (
        ns.impersonate_user("dev", rules=rules),
        {"metadata": {"ownerReferences": [build_owner(parent)]}},
    )
    with assert_denied("needs the verb override"):
        user.patch("Deployment", "bot", patch)


def test_label_that_gates_nothing_is_warned_about(operator, ns):
    ns.apply(build_stateful_set(V1))
    assert "there is no EvalConfig bot" in ns.warnings
    ns.apply(build_eval_config())
    for image in (V1, V2):
        ranker = ns.apply(CUSTOM.build_manifest(image) | {"kind": "Ranker"})
        assert "this Ranker is NOT gated: its kind is not enabled" in ns.warnings
    parent = ns.apply(CUSTOM.build_manifest(V1, None))
    for owner, warning in ((ranker, "the Ranker bot controls this"), (parent, "belongs to the Scorer bot")):
        child = build_deployment(V1, owner["kind"].lower())
        child["metadata"]["ownerReferences"] = [build_owner(owner)]
        ns.apply(child)
        assert warning in ns.warnings
    ns.submit("v1", V1, workload={"kind": "Ranker", "name": "bot"})
    operator.settle(ns)
    assert "is not enabled" in json.dumps(get_status(ns, "v1")["conditions"])


def test_operator_has_no_rights_on_a_kind_that_is_not_enabled(operator, ns):
    for plural, expected in (("scorers", "yes"), ("rankers", "no")):
        user = "--as=system:serviceaccount:releasegate-system:releasegate"
        result = ns.run("kubectl", "auth", "can-i", "list", f"{plural}.example.com", user, check=False)
        assert result.stdout.strip() == expected


def test_workload_ref_never_copies_a_held_template(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    reference = {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "bot"}}
    rollout = ROLLOUT.build_manifest(V1, None) | {"spec": reference}
    with assert_denied("enable workloads.Ranker"):
        ns.apply(CUSTOM.build_manifest(V1, None) | {"kind": "Ranker", "spec": reference})
    ns.apply(build_deployment(V2))
    with assert_denied("the Deployment bot is held"):
        ns.apply(rollout)
    ns.apply(build_deployment(V1), rollout)
    with assert_denied("the Rollout bot copies its template"):
        ns.apply(build_deployment(V2))
    ns.submit("v2", V2)
    operator.settle(ns)
    ns.apply(build_deployment(V2))
    assert not ns.is_held()
    with assert_denied("label the Deployment instead"):
        ns.patch("Rollout", "bot", {"metadata": {"labels": {EVAL_CONFIG_LABEL: "bot"}}})


def test_watch_picks_up_a_crd_that_is_installed_later(api_server, namespace, monkeypatch):
    monkeypatch.setattr(workload_watches, "_RETRY_SECONDS", 0.05)
    kind = Kind("example.com/v1", "Scorer", "scorers")
    cache = ObjectCache(lambda *_: (), lambda *_: None)

    def change_objects():
        wait_until(lambda: kind in cache.listed_kinds, "the first list")
        namespace.apply(build_custom_crd("Scorer"))
        wait_until(lambda: namespace.apply(CUSTOM.build_manifest(V1)), "the CRD")
        wait_until(lambda: cache.get(kind, namespace.name, "bot"), "the cache to have the object")
        namespace.apply(CUSTOM.build_manifest(V1, None))
        wait_until(lambda: not cache.get(kind, namespace.name, "bot"), "the cache to drop the object")

    async def run_watch():
        async with open_client(api_server.kubeconfig) as client:
            task = asyncio.create_task(workload_watches.watch_workloads(client, cache, kind))
            await asyncio.to_thread(change_objects)
            task.cancel()

    asyncio.run(run_watch())
