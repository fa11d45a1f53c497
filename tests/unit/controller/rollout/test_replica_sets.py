import re

import pytest

from dev import builders
from releasegate.api.plans import Canary, Shadow
from releasegate.controller.rollout import replica_sets
from releasegate.controller.rollout.prometheus import format_pod_matchers
from releasegate.controller.rollout.stages import build_stages
from releasegate.workloads.isolation import get_pod_labels, is_selected_by

CHECK = {"name": "up", "query": "1", "min": 1}
STEPS = {
    "checks": [CHECK],
    "steps": [{"weight": 100, "minObservations": 1, "checks": ["up"]}],
    "rollback": {},
}
SHADOW, ROUTED = build_stages(
    Shadow.parse({"mirrorFraction": 0.1, "retention": "1h", "compareMetric": CHECK}),
    Canary.parse(STEPS | {"split": "HTTPRoute"}),
)
(BY_REPLICAS,) = build_stages(None, Canary.parse(STEPS))
SERVICE = builders.build_service()


def add_server_metadata(resource):
    return resource | {"metadata": resource["metadata"] | {"namespace": "shop", "uid": resource["kind"]}}


def build_copy(stage, deployment=None):
    ledger = add_server_metadata(builders.build_manifest(builders.API_VERSION, "ReleaseLedger", "bot"))
    built = replica_sets.build_replica_set(
        "bot-copy",
        stage,
        1,
        add_server_metadata(deployment or builders.build_deployment("v2")),
        ledger,
        [SERVICE],
    )
    return add_server_metadata(built | {"apiVersion": "apps/v1", "kind": "ReplicaSet"})


@pytest.mark.parametrize(("stage", "selected"), [(SHADOW, False), (ROUTED, False), (BY_REPLICAS, True)])
def test_production_selects_only_a_canary_that_is_split_by_replicas(stage, selected):
    copy = build_copy(stage)
    assert is_selected_by(SERVICE, get_pod_labels(copy["spec"]["template"])) is selected
    assert "app" not in copy["metadata"]["labels"]


def test_a_pod_behind_the_production_service_drains_before_it_stops():
    pod = build_copy(BY_REPLICAS)["spec"]["template"]["spec"]
    assert pod["containers"][0]["lifecycle"] == {"preStop": {"sleep": {"seconds": 5}}}
    assert pod["terminationGracePeriodSeconds"] == 1 + 5


def test_a_shadow_mounts_shared_volumes_read_only_and_has_the_role_variable():
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("data", "tmp")]
    deployment = builders.build_deployment("v2", volumeMounts=mounts)
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "tmp", "emptyDir": {}},
    ]
    deployment["spec"]["template"]["spec"]["volumes"] = volumes
    container = build_copy(SHADOW, deployment)["spec"]["template"]["spec"]["containers"][0]
    assert [mount.get("readOnly") for mount in container["volumeMounts"]] == [True, None]
    assert container["env"] == [{"name": "RELEASEGATE_ROLE", "value": "shadow"}]


def test_a_copy_service_keeps_labels_and_drops_external_addresses():
    service = builders.build_service()
    service["metadata"] |= {
        "labels": {"team": "a"},
        "annotations": {"external-dns.alpha.kubernetes.io/hostname": "x"},
    }
    service["spec"] |= {"type": "LoadBalancer", "ports": [{"name": "http", "port": 80, "nodePort": 30000}]}
    copy_service = replica_sets.build_copy_service(service, build_copy(ROUTED), "canary")
    assert copy_service["spec"] == {
        "selector": {replica_sets.COPY_LABEL: "bot-copy"},
        "ports": [{"name": "http", "port": 80}],
    }
    assert (copy_service["metadata"]["labels"]["team"], copy_service["metadata"]["annotations"]) == ("a", {})


@pytest.mark.parametrize("deployment", ["bot", "a.b", "x" * 39 + "-" + "y" * 200])
def test_pod_matchers_distinguish_the_arms_for_any_deployment_name(deployment):
    names = [replica_sets.get_copy_name(deployment, "canary", "trial"), f"{deployment}-5d4f7c"]
    pods = [f"{name}-"[:58] + "b2x9z" for name in names]
    patterns = [
        format_pod_matchers("shop", [name]).partition('=~"')[2][:-1].replace("\\\\", "\\") for name in names
    ]
    assert [[bool(re.fullmatch(pattern, pod)) for pod in pods] for pattern in patterns] == [
        [True, False],
        [False, True],
    ]


@pytest.mark.parametrize(
    ("restarts", "serving_since", "is_crash"),
    [(1, None, False), (1, 200, False), (1, 50, True), (3, None, True)],
)
def test_a_termination_is_a_crash_while_serving_or_in_a_crash_loop(restarts, serving_since, is_crash):
    termination = {"exitCode": 137, "reason": "OOMKilled", "finishedAt": "1970-01-01T00:01:40Z"}
    container = {"name": "server", "restartCount": restarts, "lastState": {"terminated": termination}}
    pod = {"metadata": {"name": "p"}, "status": {"containerStatuses": [container]}}
    expected = "container server of Pod p terminated (OOMKilled, exit code 137)"
    assert replica_sets.find_crash([pod], serving_since) == (expected if is_crash else None)


@pytest.mark.parametrize(
    ("state_key", "exit_code", "is_crash"),
    [("state", 0, False), ("state", 1, True), ("lastState", 0, True)],
    ids=["completed", "failed", "restarted-sidecar"],
)
def test_an_init_container_is_a_crash_unless_it_completed(state_key, exit_code, is_crash):
    termination = {"exitCode": exit_code, "finishedAt": "1970-01-01T00:01:40Z"}
    status = {"name": "init", "restartCount": 0, state_key: {"terminated": termination}}
    pod = {"metadata": {"name": "p"}, "status": {"initContainerStatuses": [status]}}
    assert bool(replica_sets.find_crash([pod], serving_since=50)) is is_crash


DISRUPTION = {"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}


@pytest.mark.parametrize(
    ("pod_status", "termination_reason", "is_crash"),
    [
        ({"reason": "Terminated", "conditions": [DISRUPTION]}, "Error", False),
        ({"reason": "Evicted", "message": "The node was low on resource: memory."}, "Error", False),
        ({"conditions": [DISRUPTION | {"reason": "PreemptionByScheduler"}]}, "Error", False),
        ({}, "Unknown", False),
        ({}, "ContainerStatusUnknown", False),
        ({"conditions": [DISRUPTION | {"status": "False"}]}, "Error", True),
        (
            {"reason": "Evicted", "message": 'Usage of EmptyDir volume "a" exceeds the limit "1Gi".'},
            "Error",
            True,
        ),
    ],
)
def test_a_pod_that_the_cluster_stopped_is_not_a_crash(pod_status, termination_reason, is_crash):
    termination = {"exitCode": 137, "reason": termination_reason, "finishedAt": "1970-01-01T00:01:40Z"}
    container = {"name": "server", "restartCount": 0, "state": {"terminated": termination}}
    pod = {"metadata": {"name": "p"}, "status": pod_status | {"containerStatuses": [container]}}
    assert bool(replica_sets.find_crash([pod], serving_since=50)) is is_crash


def test_three_evictions_are_not_attributed_to_the_cluster():
    evicted = {"status": {"reason": "Evicted", "conditions": [DISRUPTION]}}
    assert replica_sets.find_repeated_evictions([evicted] * 2) is None
    assert replica_sets.find_repeated_evictions([evicted] * 3) == "3 of its Pods were evicted"


@pytest.mark.parametrize(
    ("init_reason", "suffix"),
    [("ImagePullBackOff", " (the container init is in ImagePullBackOff)"), ("PodInitializing", "")],
)
def test_an_unready_copy_reports_the_init_container_that_blocks_it(init_reason, suffix):
    status = {
        "initContainerStatuses": [{"name": "init", "state": {"waiting": {"reason": init_reason}}}],
        "containerStatuses": [{"name": "server", "state": {"waiting": {"reason": "PodInitializing"}}}],
    }
    assert replica_sets.describe_unready_pods({}, [{"status": status}], 1) == f"0 of 1 Pods are ready{suffix}"
