"""A release scenario with one fault injected at a seeded point has the same outcome as without it."""

import random
import time
from contextlib import ExitStack

import pytest

from dev import builders
from dev.polling import wait_until
from tests.e2e import faults
from tests.e2e.checks import assert_no_pod_before_receipt

FAULTS = [
    faults.delete_job,
    faults.delete_pod,
    faults.kill_leader,
    faults.expire_watches,
    faults.rotate_token,
    faults.restart_api_server,
]
# Injection points in a candidate's lifecycle: the kind to watch, and the predicate that triggers.
INJECTION_POINTS = {
    "submitted": ("ModelCandidate", lambda body: True),
    "job-created": ("Job", lambda body: True),
    "job-running": ("Pod", lambda body: _is_gate_pod(body) and body["status"]["phase"] != "Pending"),
    "job-ended": ("Pod", lambda body: _is_gate_pod(body) and "terminated" in str(body["status"])),
    "sealed": ("EvaluationReceipt", lambda body: body["spec"]["type"] == "Evaluation"),
    "approved": ("ReleaseLedger", lambda body: body["spec"].get("approvals")),
    "hold-lifted": ("Deployment", lambda body: not body["spec"].get("paused")),
    "promotion-sealed": ("EvaluationReceipt", lambda body: body["spec"]["type"] == "Promotion"),
}
CI_SEED_COUNT = 5


def _is_gate_pod(pod):
    return "batch.kubernetes.io/job-name" in pod["metadata"]["labels"]


def _build_param(seed):
    generator, fault = random.Random(seed), FAULTS[seed % len(FAULTS)]
    is_local = fault in (faults.delete_job, faults.delete_pod)
    candidate = generator.choice(["bad", "good", "good"])
    points = (
        list(INJECTION_POINTS)[1:4]
        if is_local
        else list(INJECTION_POINTS)[: 5 if candidate == "bad" else None]
    )
    point = generator.choice(points)
    marks = [pytest.mark.disruptive] * (not is_local) + [pytest.mark.soak] * (seed >= CI_SEED_COUNT)
    name = f"{seed}-{fault.__name__}-{candidate}-{point}"
    return pytest.param(fault, candidate, point, generator.uniform(0, 0.03), marks=marks, id=name)


@pytest.mark.parametrize(
    ("fault", "target_candidate", "point", "delay"),
    [pytest.param(None, None, None, 0, id="none"), *map(_build_param, range(50))],
)
def test_a_fault_does_not_change_the_outcome(cluster, ns, models, fault, target_candidate, point, delay):
    ns.start_recording(*(kind for kind, _ in INJECTION_POINTS.values()))
    ns.apply(builders.build_eval_config())
    ns.adopt(models.v1)
    if fault in (faults.restart_api_server, faults.expire_watches):
        cluster.wait_for_deletions()  # Otherwise the fault would wait for them and start late.

    with ExitStack() as active_faults:
        for name, image, passed, expected_phase in (
            ("bad", models.v2, 50, "Blocked"),
            ("good", models.v3, 95, "Promoted"),
        ):
            # Retried, as a user would, while the API server or the webhook is unavailable.
            wait_until(lambda image=image: ns.apply(builders.build_deployment(image)))
            start_time = time.monotonic()
            wait_until(lambda arguments=(name, image, passed): ns.submit(*arguments))
            if name == target_candidate:
                _wait_for_point(ns, point, start_time)
                time.sleep(delay)
                active_faults.enter_context(fault(cluster, ns))
            ns.wait_for_phase(name, expected_phase, timeout=120)
            wait_until(lambda: not ns.list("Job"), "deletion of the Job")
            # After repeated restarts of the API server, its garbage collector backs off for up to a minute.
            wait_until(lambda: len(ns.list("Pod")) == 1, "deletion of the other Pods", timeout=150)

        assert _get_outcome(ns) == {
            "candidates": {"bad": ("Blocked", "Failed"), "good": ("Promoted", "Passed")},
            "receipts": [
                ("Adoption", ""),
                ("Evaluation", "Failed"),
                ("Evaluation", "Passed"),
                ("Promotion", ""),
            ],
            "serving": {models.v3},
            "held": False,
            "configmaps": {"bad", "good", "kube-root-ca.crt"},
        }
    assert models.v2 not in ns.get_recorded_images()
    assert_no_pod_before_receipt(ns, models.v3)


def _wait_for_point(ns, point, start_time):
    """Polls every 2 ms, because some injection points last only a few milliseconds."""
    while not ns.find_first_match_time(*INJECTION_POINTS[point], after=start_time):
        assert time.monotonic() < start_time + 90, f"the candidate never reached {point}"
        time.sleep(0.002)


def _get_outcome(ns):
    candidates, receipts = (
        ns.list("ModelCandidate"),
        [receipt["spec"] for receipt in ns.list("EvaluationReceipt")],
    )
    return {
        "candidates": {
            candidate["metadata"]["name"]: (candidate["status"]["phase"], candidate["status"]["verdict"])
            for candidate in candidates
        },
        "receipts": sorted((receipt["type"], receipt.get("verdict", "")) for receipt in receipts),
        "serving": ns.get_serving_images(),
        "held": ns.is_held(),
        "configmaps": {config_map["metadata"]["name"] for config_map in ns.list("ConfigMap")},
    }
