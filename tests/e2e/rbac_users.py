"""The users of the security model, each bound to only its chart role, and shared release helpers."""

from contextlib import contextmanager

import pytest

from dev import builders as b
from dev.api import ApiError
from dev.polling import wait_until

DEPLOYMENT_RULE = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["*"]}
CONFIG_MAP_RULE = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}


def create_submitter(ns, *roles, rules=()):
    return ns.impersonate_user(
        "submitter", "releasegate-submitter", *roles, rules=[DEPLOYMENT_RULE, CONFIG_MAP_RULE, *rules]
    )


def create_user(ns, role):
    return ns.impersonate_user(role, f"releasegate-{role}")


def build_decision(kind, candidate, name="decision", **spec):
    spec = {"type": kind, "candidate": candidate, "reason": "reviewed", **spec}
    return b.build_manifest(b.API_VERSION, "ReleaseDecision", name, spec=spec)


def build_current_decision(ns, kind, candidate, name="decision", **spec):
    """Names the model or the receipt in the candidate's status, as the commands do."""
    status = ns.get("ModelCandidate", candidate)["status"]
    subject = {"model": {"id": status["model"]}} if kind == "Reject" else {"receipt": status["receipt"]}
    return build_decision(kind, candidate, name, **(subject | spec))


@contextmanager
def expect_forbidden(text):
    """Expects status 403, the only rejection after which Flux deletes nothing."""
    with pytest.raises(ApiError) as caught:
        yield
    assert caught.value.status == 403 and text in caught.value.message, caught.value.message


def release_model(ns, name, image, **options):
    ns.apply(b.build_deployment(image, **options))
    ns.submit(name, image)
    ns.wait_for_phase(name, "Promoted")


def list_history_types(ns):
    receipts = [
        receipt for receipt in ns.list("EvaluationReceipt") if receipt["spec"]["type"] != "Evaluation"
    ]
    return [
        receipt["spec"]["type"]
        for receipt in sorted(receipts, key=lambda receipt: receipt["metadata"]["name"])
    ]


def wait_for_history(ns, *types, deployment=b.NAME):
    wait_until(lambda: list_history_types(ns) == list(types), f"the history to be {types}", 45)
    wait_until(lambda: ns.get("ReleaseLedger", deployment)["spec"].get("sequence", 0) == len(types))


def wait_for_serving_images(ns, *images):
    wait_until(lambda: ns.get_serving_images() == set(images), f"only {images} to serve", 60)


def scale_deployment(ns, replicas):
    ns.patch("Deployment", b.NAME, {"spec": {"replicas": replicas}}, "scale")
