"""Shared assertions and setup."""

from dev import builders
from dev.polling import assert_consistently


def list_receipts(ns, kind="Evaluation"):
    return [receipt["spec"] for receipt in ns.list("EvaluationReceipt") if receipt["spec"]["type"] == kind]


def get_gates(candidate):
    return {gate["name"]: gate for gate in candidate["status"]["gates"]}


def create_hold(ns, models, **config):
    """Adopts v1 under the gate and applies v2, which is held."""
    ns.apply(builders.build_eval_config(**config))
    ns.adopt(models.v1)
    ns.apply(builders.build_deployment(models.v2))
    assert ns.is_held()


def assert_held_without_pods(ns, image, seconds=1):
    __tracebackhide__ = True
    assert_consistently(ns.is_held, "the Deployment is held", seconds)
    assert image not in ns.get_recorded_images()


def assert_never_passed(ns):
    __tracebackhide__ = True
    assert "Passed" not in {
        candidate["status"].get("verdict") for candidate in ns.list_recorded_versions("ModelCandidate")
    }
    assert "Passed" not in {receipt["verdict"] for receipt in list_receipts(ns)}


def assert_no_pod_before_receipt(ns, image):
    """Compares resourceVersions, which order all writes. Timestamps have a resolution of only 1 s."""
    __tracebackhide__ = True
    passed_receipts = [
        receipt for receipt in ns.list("EvaluationReceipt") if receipt["spec"].get("verdict") == "Passed"
    ]
    pods = [pod for pod in ns.list_recorded_versions("Pod") if pod["spec"]["containers"][0]["image"] == image]
    assert max(map(_get_resource_version, passed_receipts)) < min(map(_get_resource_version, pods))


def _get_resource_version(body):
    return int(body["metadata"]["resourceVersion"])
