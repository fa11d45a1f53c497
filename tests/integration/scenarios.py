"""Initial states, manifests and queries that the reconciler and webhook tests share."""

from contextlib import contextmanager

import pytest

from dev.api import ApiError
from dev.builders import API_VERSION, build_deployment, build_eval_config, build_manifest
from dev.namespace import get_condition

V1, V2, V3 = (f"registry.invalid/model@sha256:{digit * 64}" for digit in "123")
CANARY = {
    "split": "Replicas",
    "minDuration": "0s",
    "checks": [
        {
            "name": "errors",
            "bad": {"metric": "http_requests_total", "labels": {"code": "5.."}},
            "tolerance": 0.1,
            "ceiling": 0.05,
        }
    ],
    "steps": [{"weight": weight, "minObservations": 30, "checks": ["errors"]} for weight in (50, 100)],
    "rollback": {"timeout": "1h"},
}


def hold_v2(operator, ns, **config):
    """V1 is adopted and serves, and the change to V2 is held."""
    ns.apply(build_eval_config(**config))
    operator.adopt(ns, V1)
    ns.apply(build_deployment(V2))
    operator.settle(ns)


def promote_v2(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2)
    operator.settle(ns)


def build_decision(decision_type, candidate, name="decision", **spec):
    spec = {"type": decision_type, "candidate": candidate, "reason": "reviewed", **spec}
    return build_manifest(API_VERSION, "ReleaseDecision", name, spec=spec)


def get_status(ns, name):
    return ns.get("ModelCandidate", name)["status"]


def list_history(ns):
    """Return the types of the history receipts, whose names sort by sequence number."""
    types = (receipt["spec"]["type"] for receipt in ns.list("EvaluationReceipt"))
    return [receipt_type for receipt_type in types if receipt_type != "Evaluation"]


def list_verdicts(ns):
    specs = (receipt["spec"] for receipt in ns.list("EvaluationReceipt"))
    return sorted(spec["verdict"] for spec in specs if spec["type"] == "Evaluation")


def assert_v2_held(ns):
    __tracebackhide__ = True
    assert ns.is_held()
    assert ns.get_serving_images() == {V1}
    assert V2 not in {
        item["spec"]["template"]["spec"]["containers"][0]["image"] for item in ns.list("ReplicaSet")
    }


@contextmanager
def assert_denied(pattern, status=403):
    with pytest.raises(ApiError, match=pattern) as raised:
        yield
    assert raised.value.status == status


def set_model_fields(operator, ns, *fields, **config):
    ns.apply(build_eval_config(target={"modelFields": list(fields)}, **config))
    operator.settle(ns)


def apply_and_settle(operator, ns, *manifests):
    ns.apply(*manifests)
    operator.settle(ns)


def build_prompt(name, text, immutable=True):
    return build_manifest("v1", "ConfigMap", name, data={"prompt": text}, immutable=immutable)


def build_prompt_deployment(prompt, **options):
    """Build a Deployment of V1 that mounts the ConfigMap `prompt`."""
    deployment = build_deployment(V1, volumeMounts=[{"name": "prompt", "mountPath": "/prompt"}], **options)
    deployment["spec"]["template"]["spec"]["volumes"] = [{"name": "prompt", "configMap": {"name": prompt}}]
    return deployment


def adopt_prompt(operator, ns, immutable=True):
    """The model is the ConfigMap `p1`, and is adopted."""
    ns.apply(
        build_prompt("p1", "first", immutable), build_eval_config(target={"modelFields": ["volume:prompt"]})
    )
    for label in (None, "bot"):
        apply_and_settle(operator, ns, build_prompt_deployment("p1", config=label))


def promote_prompt(operator, ns):
    """The ConfigMap `p2` has replaced the adopted `p1`."""
    adopt_prompt(operator, ns)
    ns.apply(build_prompt("p2", "second"), build_prompt_deployment("p2"))
    ns.submit("second", V2, model={"volumes": {"prompt": {"configMap": {"name": "p2"}}}})
    operator.settle(ns)
    assert list_history(ns) == ["Adoption", "Promotion"]


def list_ready_pods(ns):
    pods = ns.list("Pod", "app=bot")
    return [pod["spec"] for pod in pods if get_condition(pod, "Ready").get("status") == "True"]


def run_successfully(operator, user, *arguments):
    result = operator.run_cli(user, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result
