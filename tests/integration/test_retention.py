"""The ConfigMaps that must not be pruned, and the Pods that cannot start during a hold."""

import json
from unittest import mock

import pytest

from dev.builders import build_deployment, build_eval_config, build_manifest
from releasegate.controller.metrics import Sample
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    adopt_prompt,
    apply_and_settle,
    build_prompt,
    build_prompt_deployment,
    hold_v2,
    promote_prompt,
    run_successfully,
)

SYNC_OPTIONS, RESOURCE_POLICY = "argocd.argoproj.io/sync-options", "helm.sh/resource-policy"
EXPECTED_ANNOTATIONS = {
    SYNC_OPTIONS: "Prune=false",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    RESOURCE_POLICY: "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}


def list_retained(ns):
    return {
        item["metadata"]["name"]
        for item in ns.list("ConfigMap")
        if EXPECTED_ANNOTATIONS.items() <= item["metadata"].get("annotations", {}).items()
    }


def get_metadata(ns, name):
    metadata = ns.get("ConfigMap", name)["metadata"]
    return metadata.get("labels", {}) | metadata.get("annotations", {})


def list_messages(ns, reason):
    return [event["message"] for event in ns.list_events("Deployment", "bot") if event["reason"] == reason]


def build_env_deployment(config_map, image=V1, **options):
    return build_deployment(image, envFrom=[{"configMapRef": {"name": config_map}}], **options)


def adopt_with_env(operator, ns, config_map, name="bot"):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1, name, envFrom=[{"configMapRef": {"name": config_map}}])


def test_every_kind_of_reference_is_retained_while_it_serves(operator, ns):
    names = {"volume", "projected", "env", "env-from", "init"}
    ns.apply(build_eval_config(), *(build_prompt(name, name) for name in (*names, "unused")))
    for label in (None, "bot"):
        deployment = build_env_deployment("env-from", config=label)
        pod = deployment["spec"]["template"]["spec"]
        pod["volumes"] = [
            {"name": "a", "configMap": {"name": "volume"}},
            {"name": "b", "projected": {"sources": [{"configMap": {"name": "projected"}}]}},
        ]
        reference = {"configMapKeyRef": {"name": "env", "key": "prompt"}}
        pod["initContainers"] = [
            pod["containers"][0] | {"name": "init", "envFrom": [{"configMapRef": {"name": "init"}}]}
        ]
        pod["containers"][0]["env"] = [{"name": "PROMPT", "valueFrom": reference}]
        apply_and_settle(operator, ns, deployment)
    assert list_retained(ns) == names


def test_incumbent_and_rollback_target_are_retained_and_older_ones_released(operator, ns):
    promote_prompt(operator, ns)
    apply_and_settle(operator, ns, build_prompt("p3", "third"), build_prompt_deployment("p3"))
    assert list_retained(ns) == {"p1", "p2"}
    ns.submit("third", V3, model={"volumes": {"prompt": {"configMap": {"name": "p3"}}}})
    operator.settle(ns)
    operator.restart()
    operator.settle(ns)
    assert list_retained(ns) == {"p2", "p3"}
    assert get_metadata(ns, "p1") == {}


def test_config_map_outside_the_model_is_released_after_its_rollout(operator, ns):
    ns.apply(build_prompt("a", "a"), build_prompt("b", "b"))
    adopt_with_env(operator, ns, "a")
    ns.apply(build_env_deployment("b"))
    operator.settle(ns, start_pods=False)
    assert list_retained(ns) == {"a", "b"}
    operator.settle(ns)
    assert list_retained(ns) == {"b"}


def test_baselines_of_incumbent_and_rollback_target_are_retained(operator, ns):
    hold_v2(operator, ns)
    for name, image in (("v2", V2), ("v3", V3)):
        ns.submit(name, image)
        apply_and_settle(operator, ns, build_deployment(image))
    assert list_retained(ns) == set()
    apply_and_settle(operator, ns, build_eval_config(gates={"regression": {}}))
    assert list_retained(ns) == {"v2", "v3"}


@pytest.mark.parametrize("options", [[], ["--force"]], ids=["replace", "re-create"])
def test_stripped_annotations_are_restored(operator, ns, options):
    adopt_prompt(operator, ns)
    ns.run("kubectl", "replace", *options, "-f-", input=json.dumps(build_prompt("p1", "first")))
    assert list_retained(ns) == set()
    operator.settle(ns)
    assert list_retained(ns) == {"p1"}


def test_user_values_are_kept(operator, ns):
    config_map = build_prompt("a", "a")
    annotations = config_map["metadata"]["annotations"] = {
        SYNC_OPTIONS: "Replace=true",
        RESOURCE_POLICY: "keep",
    }
    ns.apply(config_map, build_prompt("b", "b"))
    adopt_with_env(operator, ns, "a")
    assert (EXPECTED_ANNOTATIONS | annotations).items() <= get_metadata(ns, "a").items()
    assert list_messages(ns, "ConfigMapNotRetained") == [
        f"the ConfigMap a can be pruned; add Prune=false to its {SYNC_OPTIONS}"
    ]
    annotations["kustomize.toolkit.fluxcd.io/prune"] = "disabled"  # the value that the operator has set
    apply_and_settle(operator, ns, config_map, build_env_deployment("b"))
    assert get_metadata(ns, "a") == annotations


def test_shared_config_map_is_released_by_its_last_workload(operator, ns):
    ns.apply(build_prompt("shared", "text"))
    for name in ("bot", "other"):
        adopt_with_env(operator, ns, "shared", name)
    apply_and_settle(operator, ns, build_deployment(V1))
    assert list_retained(ns) == {"shared"}
    apply_and_settle(operator, ns, build_deployment(V1, "other"))
    assert get_metadata(ns, "shared") == {}


def test_config_map_outlasts_its_deleted_workload_by_five_minutes(operator, ns):
    adopt_prompt(operator, ns)
    ns.delete("Deployment", "bot")
    operator.settle(ns)
    operator.advance_clock(299)
    assert operator.reconcile(ns) == {"bot": 1}
    assert list_retained(ns) == {"p1"}
    operator.advance_clock(1)
    operator.settle(ns)
    assert get_metadata(ns, "p1") == {}


def test_idle_workload_causes_no_request(operator, ns):
    ns.apply(build_prompt("a", "a"), build_eval_config())
    references = [{"configMapRef": {"name": "a"}}, {"configMapRef": {"name": "absent", "optional": True}}]
    operator.adopt(ns, V1, envFrom=references)
    operator.advance_clock(60)
    client = operator.replica.client
    with mock.patch.object(client, "request", wraps=client.request) as request:
        assert operator.reconcile(ns) == {"bot": None}
    assert request.call_args_list == []


def test_pods_that_lack_a_config_map_are_reported(operator, ns):
    adopt_prompt(operator, ns)
    apply_and_settle(operator, ns, build_prompt("p2", "second"), build_prompt_deployment("p2"))
    ns.delete("ConfigMap", "p1")
    ns.delete("Pod", ns.list("Pod")[0]["metadata"]["name"])
    operator.settle(ns)
    (message,) = list_messages(ns, "PodsCannotStart")
    assert "the ConfigMap p1 does not exist" in message
    samples = operator.replica.work_loop.metrics.snapshots[ns.name, "bot"].samples
    assert Sample("deployment_held_unavailable_pods", (), 1) in samples
    status = json.loads(run_successfully(operator, ns, "status", "bot", "-ojson").stdout)
    assert (status["serving"], status["pods"][0]["available"]) == (None, 0)
    assert "pods:     0 of " in run_successfully(operator, ns, "status", "bot").stdout


def test_pod_that_lacks_a_secret_is_reported(operator, ns):
    hold_v2(operator, ns)
    operator.kubelet.keep_pending = lambda pod: True
    ns.delete("Pod", ns.list("Pod")[0]["metadata"]["name"])
    operator.settle(ns)
    assert list_messages(ns, "PodsCannotStart") == []
    (pod,) = ns.list("Pod")
    involved = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    cause = 'MountVolume.SetUp failed for volume "key" : secret "key" not found'
    ns.create(
        build_manifest("v1", "Event", "mount", involvedObject=involved, reason="FailedMount", message=cause)
    )
    operator.settle(ns)
    (message,) = list_messages(ns, "PodsCannotStart")
    assert message.endswith(cause)
