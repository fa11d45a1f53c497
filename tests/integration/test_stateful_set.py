"""The retain strategy, with the real StatefulSet controller."""

import json

import pytest

from dev.builders import (
    EVAL_CONFIG_LABEL,
    build_candidate,
    build_deployment,
    build_eval_config,
    build_stateful_set,
)
from dev.namespace import get_condition
from tests.integration.scenarios import (
    CANARY,
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_denied,
    build_decision,
    get_status,
    list_history,
    run_successfully,
)

KEY = "bot.statefulset.releasegate"
REQUESTED = "releasegate.dev/requested"
WORKLOAD = {"kind": "StatefulSet", "name": "bot"}


def get_stored(ns):
    return ns.get("StatefulSet", "bot")


def get_container(ns):
    return get_stored(ns)["spec"]["template"]["spec"]["containers"][0]


def is_held(ns):
    return REQUESTED in get_stored(ns)["metadata"].get("annotations", {})


def list_schedulable_images(ns):
    specs = (pod["spec"] for pod in ns.list("Pod", "app=bot"))
    return {spec["containers"][0]["image"] for spec in specs if not spec.get("schedulingGates")}


def assert_v1_retained(ns):
    __tracebackhide__ = True
    assert is_held(ns)
    assert get_container(ns)["image"] == V1
    assert list_schedulable_images(ns) == ns.get_serving_images() == {V1}


def apply_server_side(ns, manifest):
    """Without `force`, so that a field conflict fails the test."""
    return ns.run(
        "kubectl", "apply", "--server-side", "--field-manager=ci", "-f-", input=json.dumps(manifest)
    )


def apply_client_side(ns, manifest):
    return ns.run("kubectl", "apply", "-f-", input=json.dumps(manifest))


def apply_directly(ns, manifest):
    return ns.apply(manifest)


def adopt_v1(operator, ns, apply=apply_directly, config=None, **options):
    ns.apply(build_eval_config(**config or {}))
    for label in (None, "bot"):
        apply(ns, build_stateful_set(V1, config=label, **options))
        operator.settle(ns)


def hold_v2(operator, ns, **config):
    adopt_v1(operator, ns, config=config)
    apply_and_settle(operator, ns, build_stateful_set(V2))


def submit(operator, ns, name, image, passed=95, **settle_options):
    ns.submit(name, image, passed, workload=WORKLOAD)
    operator.settle(ns, **settle_options)


def promote_v2(operator, ns):
    hold_v2(operator, ns)
    submit(operator, ns, "v2", V2)


@pytest.mark.parametrize("apply", [apply_server_side, apply_client_side])
def test_apply_is_held_withdrawn_and_released(operator, ns, apply):
    adopt_v1(operator, ns, apply, env={"REMOVED": "1"})
    assert "statefulset/bot is held" in apply(ns, build_stateful_set(V2)).stderr
    operator.settle(ns)
    assert_v1_retained(ns)
    before = get_stored(ns)
    apply(ns, build_stateful_set(V2))
    assert get_stored(ns) == before

    apply(ns, build_stateful_set(V1, env={"REMOVED": "1"}))
    submit(operator, ns, "v2", V2)
    assert not get_stored(ns)["metadata"]["labels"].keys() - {EVAL_CONFIG_LABEL}
    assert (is_held(ns), ns.get_serving_images()) == (False, {V1})

    apply(ns, build_stateful_set(V3))
    submit(operator, ns, "v3", V3)
    assert (is_held(ns), ns.get_serving_images()) == (False, {V3})
    assert "env" not in get_container(ns)
    assert get_status(ns, "v3")["phase"] == "Promoted"
    assert list_history(ns) == ["Adoption", "Promotion"]
    before = get_stored(ns)
    apply(ns, build_stateful_set(V3))
    assert get_stored(ns) == before
    apply(ns, build_stateful_set(V1))
    assert "env" not in get_container(ns)
    assert get_container(ns)["image"] == V1


def test_failed_model_never_starts_after_scaling_or_a_deleted_pod(operator, ns):
    hold_v2(operator, ns)
    submit(operator, ns, "v2", V2, passed=10)
    assert get_stored(ns)["metadata"]["labels"]["releasegate.dev/blocked"] == "true"
    for replicas in (0, 2):
        ns.patch("StatefulSet", "bot", {"spec": {"replicas": replicas}}, "scale")
        operator.settle(ns)
    ns.delete("Pod", "bot-0")
    ns.patch("StatefulSet", "bot", {"metadata": {"annotations": {"unrelated": "1"}}})
    operator.settle(ns)
    assert_v1_retained(ns)
    assert len(ns.list("Pod", "app=bot")) == 2


def test_first_creation_is_not_scheduled_until_the_release(operator, ns):
    apply_and_settle(operator, ns, build_eval_config(), build_stateful_set(V1))
    assert "origin" in str(get_stored(ns)["metadata"]["annotations"])
    ns.patch("StatefulSet", "bot", [{"op": "remove", "path": "/spec/template/spec/schedulingGates"}])
    apply_and_settle(operator, ns, build_stateful_set(V2))
    assert (len(ns.list("Pod")), list_schedulable_images(ns), list_history(ns)) == (1, set(), [])
    submit(operator, ns, "v2", V2)
    assert ns.get_serving_images() == {V2}
    assert list_history(ns) == ["Promotion"]


def test_recreation_starts_the_model_that_served_last(operator, ns):
    adopt_v1(operator, ns)
    ns.delete("StatefulSet", "bot")
    operator.settle(ns)
    apply_and_settle(operator, ns, build_stateful_set(V2))
    assert_v1_retained(ns)
    submit(operator, ns, "v2", V2)
    assert ns.get_serving_images() == {V2}


def test_change_that_cannot_be_withdrawn_is_refused(operator, ns):
    adopt_v1(operator, ns)
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": V2}]
    with assert_denied("repeat this change once the model is released"):
        ns.patch("StatefulSet", "bot", patch)
    submit(operator, ns, "v2", V2)
    ns.patch("StatefulSet", "bot", patch)
    assert get_container(ns)["image"] == V2


def test_edited_record_is_only_a_request(operator, ns):
    hold_v2(operator, ns)
    submit(operator, ns, "v3", V3, passed=10)
    record = get_stored(ns)["metadata"]["annotations"][REQUESTED].replace(V2, V3)
    ns.patch("StatefulSet", "bot", {"metadata": {"annotations": {REQUESTED: record}}})
    path = ns.api.build_path("StatefulSet", ns.name, "bot")
    ns.api.send("PATCH", path, {}, fieldManager="releasegate-release")
    operator.settle(ns)
    assert_v1_retained(ns)


def test_dry_run_shows_no_drift_and_shows_a_revert_by_another_manager(operator, ns):
    hold_v2(operator, ns)
    path, stored = ns.api.build_path("StatefulSet", ns.name, "bot"), get_stored(ns)
    options = {"fieldManager": "diff", "force": "true", "dryRun": "All"}
    same = ns.api.send("PATCH", path, build_stateful_set(V2), **options)
    assert (same["spec"], same["metadata"]["annotations"]) == (
        stored["spec"],
        stored["metadata"]["annotations"],
    )
    reverted = ns.api.send("PATCH", path, build_stateful_set(V1), **options)
    assert REQUESTED not in reverted["metadata"].get("annotations", {})


def test_client_side_diff_shows_only_a_change_that_is_not_applied(operator, ns):
    def run_diff(image):
        return ns.run("kubectl", "diff", "-f-", input=json.dumps(build_stateful_set(image)), check=False)

    adopt_v1(operator, ns, apply_client_side)
    assert V2 in run_diff(V2).stdout
    apply_client_side(ns, build_stateful_set(V2))
    operator.settle(ns)
    result = run_diff(V2)
    assert (result.returncode, result.stdout) == (0, "")
    assert run_diff(V1).returncode == 1


def test_release_needs_a_live_candidate(operator, ns):
    adopt_v1(operator, ns)
    submit(operator, ns, "v2", V2)
    ns.delete("ModelCandidate", "v2")
    apply_and_settle(
        operator, ns, build_eval_config(gates={"passRate": {"min": 0.99}}), build_stateful_set(V2)
    )
    operator.settle(ns)
    apply_and_settle(operator, ns, build_eval_config())
    assert_v1_retained(ns)
    assert any("has no ModelCandidate" in event["message"] for event in ns.list_events("StatefulSet", "bot"))


def test_invalid_request_is_reported_at_the_release(operator, ns):
    adopt_v1(operator, ns)
    ns.apply(build_stateful_set(V2, imagePullPolicy="Sometimes"))
    submit(operator, ns, "v2", V2)
    assert_v1_retained(ns)
    assert "ReleaseRefused" in {event["reason"] for event in ns.list_events("StatefulSet", "bot")}


def test_model_that_is_rejected_during_its_rollout_is_reverted(operator, ns):
    hold_v2(operator, ns)
    operator.kubelet.keep_pending = lambda pod: pod["spec"]["containers"][0]["image"] == V2
    submit(operator, ns, "v2", V2)
    assert list_schedulable_images(ns) == {V2}
    apply_and_settle(
        operator, ns, build_decision("Reject", "v2", model={"id": get_status(ns, "v2")["model"]})
    )
    assert_v1_retained(ns)
    apply_and_settle(operator, ns, build_stateful_set(V1))
    assert not is_held(ns)


def test_deployment_and_stateful_set_of_one_name_stay_apart(operator, ns):
    hold_v2(operator, ns)
    deployment = build_deployment(V2)
    for labels in (
        deployment["spec"]["selector"]["matchLabels"],
        deployment["spec"]["template"]["metadata"]["labels"],
    ):
        labels["app"] = "other"
    ns.apply(deployment)
    ns.submit("v2", V2)
    operator.settle(ns)
    assert ns.get_serving_images("other") == {V2}
    assert_v1_retained(ns)
    assert [ledger["metadata"]["name"] for ledger in ns.list("ReleaseLedger")] == ["bot", KEY]
    copied = ns.get("ReleaseLedger", "bot")
    with assert_denied("it is the ledger of the Deployment bot"):
        ns.replace(ns.get("ReleaseLedger", KEY) | {"spec": copied["spec"]})
    with assert_denied("is reserved"):
        ns.apply(build_deployment(V1, KEY))


def test_operator_down(operator, ns):
    hold_v2(operator, ns)
    with operator.stop_temporarily():
        ns.patch("StatefulSet", "bot", {"spec": {"replicas": 2}})
        with assert_denied("failed calling webhook", 500):
            ns.apply(build_stateful_set(V3))
        assert_v1_retained(ns)
        ns.apply(build_stateful_set(V1))
        assert not is_held(ns)


def test_label_removal_needs_override(operator, ns):
    hold_v2(operator, ns)
    patch = {"metadata": {"labels": {EVAL_CONFIG_LABEL: None}}}
    with assert_denied("needs the verb override"):
        ns.impersonate_user("oncall", "releasegate-on-call").patch("StatefulSet", "bot", patch)
    rules = [{"apiGroups": ["apps"], "resources": ["statefulsets/status"], "verbs": ["patch"]}]
    with assert_denied("needs the verb override"):
        ns.impersonate_user("controller", rules=rules).patch("StatefulSet", "bot", patch, "status")
    ns.impersonate_user("admin2", "releasegate-overrider").patch("StatefulSet", "bot", patch)
    operator.settle(ns)
    assert (is_held(ns), get_container(ns)["image"], list_history(ns)) == (False, V1, ["Adoption", "Bypass"])


def test_commands_take_kind_and_name(operator, ns, tmp_path):
    hold_v2(operator, ns)
    submit(operator, ns, "bad", V2, passed=10)
    oncall = ns.impersonate_user("oncall", "releasegate-on-call")
    status = json.loads(run_successfully(operator, oncall, "status", "sts/bot", "-o", "json").stdout)
    assert (status["deployment"], status["state"], status["asked"]) == ("statefulset/bot", "Held", "bad")
    assert "statefulset/bot" in run_successfully(operator, oncall, "status").stdout
    (row,) = json.loads(run_successfully(operator, ns, "status", "-A", "-o", "json").stdout)["workloads"]
    assert (row["workload"], row["state"], row["candidate"]) == ("statefulset/bot", "Blocked", "bad")
    assert operator.run_cli(oncall, "wait", "statefulset/bot").returncode == 1
    assert "statefulset" in operator.run_cli(oncall, "history", "daemonset/bot").stderr
    run_successfully(operator, oncall, "cancel", "statefulset/bot")
    assert not is_held(ns)

    ns.apply(build_stateful_set(V3))
    ns.submit("v3", V3, workload=WORKLOAD)
    run_successfully(operator, oncall, "wait", "statefulsets.apps/bot")
    run_successfully(operator, oncall, "rollback", "statefulset/bot")
    assert ns.get_serving_images() == {V1}
    history = json.loads(run_successfully(operator, oncall, "history", "sts/bot", "-o", "json").stdout)[
        "history"
    ]
    assert sorted(entry["type"] for entry in history) == ["Adoption", "Promotion", "Reject", "Rollback"]
    apply_and_settle(operator, ns, build_stateful_set(V3))
    assert_v1_retained(ns)
    run_successfully(operator, oncall, "export", "sts/bot", "--out", tmp_path / "export")
    assert (tmp_path / f"export/ledgers/{KEY}.json").exists()
    report = oncall.run("releasegate", "report", "sts/bot", "--format", "markdown")
    assert "For the statefulset" in report.stdout


def test_rollback_replaces_a_pod_that_is_not_ready_and_can_be_repeated(operator, ns):
    promote_v2(operator, ns)
    ns.apply(build_stateful_set(V3))
    submit(operator, ns, "v3", V3)
    operator.kubelet.keep_pending = lambda pod: pod["spec"]["containers"][0]["image"] == V3
    ns.patch("StatefulSet", "bot", {"spec": {"replicas": 2}})
    operator.settle(ns)
    operator.kubelet.keep_pending = lambda pod: True
    for _ in range(2):
        operator.run_cli(ns, "rollback", "sts/bot", "--no-wait")
        assert get_container(ns)["image"] == V2
    operator.kubelet.keep_pending = lambda pod: pod["spec"]["containers"][0]["image"] == V3
    operator.settle(ns)
    assert list_schedulable_images(ns) == {V2}
    assert list_history(ns).count("Reject") == 1


def test_starting_pod_of_the_incumbent_is_not_deleted(operator, ns):
    operator.kubelet.keep_pending = lambda pod: True
    adopt_v1(operator, ns)
    uid = ns.get("Pod", "bot-0")["metadata"]["uid"]
    apply_and_settle(operator, ns, build_stateful_set(V1, env={"SETTING": "new"}))
    assert ns.get("Pod", "bot-0")["metadata"]["uid"] == uid


def test_break_glass_works_with_the_operator_down(operator, ns):
    promote_v2(operator, ns)
    ns.apply(build_stateful_set(V3))
    with operator.stop_temporarily():
        result = operator.run_cli(ns, "rollback", "sts/bot", "--break-glass", "--yes")
        assert "kubectl label statefulset/bot" in result.stdout
        assert (is_held(ns), ns.get_serving_images()) == (False, {V1})


def test_plan_blocks(operator, ns):
    hold_v2(operator, ns, canary=CANARY)
    submit(operator, ns, "v2", V2)
    stalled = get_condition(ns.get("ModelCandidate", "v2"), "Stalled")
    assert (stalled["status"], stalled["reason"]) == ("True", "PlanNotSupported")
    assert_v1_retained(ns)


def test_collection_previews_the_requested_template(operator, ns):
    container = {"image": V3, "command": ["collect"]}
    collect = {
        "container": container,
        "storage": "s3://evidence",
        "createCandidates": True,
        "preview": {"port": 80},
    }
    ns.apply(build_eval_config(collect=collect))
    operator.kubelet.keep_pending = lambda pod: "app" not in pod["metadata"]["labels"]
    claim_spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    for image, label in ((V1, None), (V1, "bot"), (V2, "bot")):
        manifest = build_stateful_set(
            image, config=label, volumeMounts=[{"name": "cache", "mountPath": "/cache"}]
        )
        manifest["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "cache"}, "spec": claim_spec}]
        apply_and_settle(operator, ns, manifest)
    (candidate,) = ns.list("ModelCandidate")
    assert candidate["metadata"]["annotations"]["releasegate.dev/submitted-by"] == "admin"
    (preview,) = ns.list("ReplicaSet")
    template = preview["spec"]["template"]
    assert template["spec"]["containers"][0]["image"] == V2
    assert "app" not in template["metadata"]["labels"]
    assert "ephemeral" in template["spec"]["volumes"][0]
    assert_v1_retained(ns)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"deployment": None}, "give either workload"),
        ({"deployment": "bot", "workload": WORKLOAD}, "give either workload"),
        ({"workload": {"kind": "sts", "name": "bot"}}, "workload.kind"),
    ],
)
def test_candidate_names_one_workload(ns, spec, message):
    with assert_denied(message):
        ns.apply(build_candidate("v2", V2, **spec))
