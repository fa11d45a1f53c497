"""The harness itself: `settle` must return only when Kubernetes' controllers have finished."""

import random

import pytest

from dev.builders import build_deployment, build_manifest
from tests.integration.scenarios import V1, V2, V3

STRATEGIES = [
    {"type": "Recreate"},
    {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
]


def get_versions(objects):
    return {(item["kind"], item["metadata"]["name"]): item["metadata"]["resourceVersion"] for item in objects}


def list_workload_objects(ns):
    return [item for kind in ("Deployment", "ReplicaSet", "Pod") for item in ns.list(kind)]


@pytest.mark.parametrize("seed", range(3))
def test_controllers_write_nothing_after_settle(operator, ns, seed):
    """Each step also settles a second namespace, whose events follow any late write in the first one."""
    generator, other_ns = random.Random(seed), operator.create_namespace()
    operator.kubelet.keep_pending = lambda pod: pod["spec"]["containers"][0]["image"] == V3
    for step in range(6):
        deployment = build_deployment(
            generator.choice([V1, V2, V3]), config=None, replicas=generator.randrange(4)
        )
        deployment["spec"] |= {
            "paused": generator.random() < 0.25,
            "strategy": STRATEGIES[seed % len(STRATEGIES)],
        }
        ns.apply(deployment)
        operator.settle(ns)
        expected = get_versions(list_workload_objects(ns))
        other_ns.apply(build_deployment(V1, config=None, replicas=step % 2))
        operator.settle(other_ns)
        assert get_versions(list_workload_objects(ns)) == expected
    ns.delete("Deployment", "bot")
    operator.settle(ns)
    assert list_workload_objects(ns) == []


def test_pod_is_pending_until_its_config_map_exists(operator, ns):
    deployment = build_deployment(V1, config=None)
    deployment["spec"]["template"]["spec"]["volumes"] = [{"name": "prompt", "configMap": {"name": "prompt"}}]
    ns.apply(deployment)
    operator.settle(ns)
    assert (len(ns.list("Pod")), ns.get_serving_images()) == (1, set())
    ns.apply(build_manifest("v1", "ConfigMap", "prompt"))
    operator.settle(ns)
    assert ns.get_serving_images() == {V1}
