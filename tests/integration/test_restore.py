"""A restore ends in the same state, in whatever order a backup tool creates the objects."""

import random

import pytest

from dev.builders import build_deployment, build_eval_config
from releasegate.release.restore import QUIET_SECONDS, TIMEOUT_SECONDS
from tests.integration.model.steps import RESTORED_KINDS
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_v2_held,
    get_status,
    list_history,
    list_ready_pods,
    promote_v2,
    run_successfully,
)

SHUFFLED = [random.Random(seed).sample(RESTORED_KINDS, len(RESTORED_KINDS)) for seed in range(6)]
ORDERS = [RESTORED_KINDS, RESTORED_KINDS[::-1], *SHUFFLED]


def back_up_and_delete(operator, ns):
    backup = {kind: ns.list(kind) for kind in RESTORED_KINDS}
    with operator.uninstall_temporarily():
        for kind in RESTORED_KINDS:
            ns.delete(kind)
        operator.settle(ns)
    for resource in (resource for resources in backup.values() for resource in resources):
        resource.pop("status", None)
        metadata = resource["metadata"]
        resource["metadata"] = {
            key: metadata[key] for key in ("name", "labels", "annotations") if key in metadata
        }
    return backup


def finish_restore(operator, ns, seconds):
    operator.advance_clock(seconds + 120)  # the clock is frozen at the start of the case
    operator.settle(ns)


@pytest.mark.parametrize("order", ORDERS, ids=lambda order: ",".join(kind[:7] for kind in order))
def test_every_order_keeps_the_history_and_the_rejection(operator, ns, order):
    promote_v2(operator, ns)
    run_successfully(operator, ns, "rollback", "bot")
    apply_and_settle(operator, ns, build_deployment(V2))
    backup, job_count = back_up_and_delete(operator, ns), operator.kubelet.job_count
    for kind in order:
        for resource in backup[kind]:
            ns.create(resource)
            operator.settle(ns)
            assert V2 not in ns.get_serving_images()
    finish_restore(operator, ns, QUIET_SECONDS)
    assert_v2_held(ns)
    assert len(list_ready_pods(ns)) == 1
    assert [item["spec"] for item in ns.list("EvaluationReceipt")] == [
        item["spec"] for item in backup["EvaluationReceipt"]
    ]
    assert get_status(ns, "v2")["phase"] == "Rejected"
    assert operator.kubelet.job_count == job_count
    run_successfully(operator, ns, "history", "bot")


def test_restore_without_a_history_adopts_nothing_and_continues_after_the_timeout(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    backup = back_up_and_delete(operator, ns)
    for kind in ("ReplicaSet", "Deployment", "EvalConfig"):
        ns.create(*backup[kind])
    ns.submit("v3", V3)
    apply_and_settle(operator, ns, build_deployment(V3))
    assert "waiting for the receipts" in get_status(ns, "v3")["message"]
    finish_restore(operator, ns, TIMEOUT_SECONDS)
    assert list_history(ns) == ["Bypass", "Promotion"]  # V1 has Pods that no receipt accounts for
    assert ns.get_serving_images() == {V3}


def test_pause_between_receipts_does_not_lose_a_rejection(operator, ns):
    promote_v2(operator, ns)
    run_successfully(operator, ns, "rollback", "bot")
    apply_and_settle(operator, ns, build_deployment(V2))
    backup = back_up_and_delete(operator, ns)
    specs = {item["metadata"]["name"]: item["spec"] for item in backup["EvaluationReceipt"]}
    history = [name for name, spec in specs.items() if spec["type"] != "Evaluation"]
    delayed = history[[specs[name]["type"] for name in history].index("Reject") :]
    for kind in ("ReplicaSet", "Deployment", "EvalConfig", "ModelCandidate", "EvaluationReceipt"):
        for resource in backup[kind]:
            if resource["metadata"]["name"] not in delayed:
                ns.create(resource)
    finish_restore(operator, ns, QUIET_SECONDS)
    assert "waiting for the receipts" in get_status(ns, "v2")["message"]
    assert V2 not in ns.get_serving_images()
    for resource in backup["EvaluationReceipt"]:
        if resource["metadata"]["name"] in delayed:
            ns.create(resource)
    finish_restore(operator, ns, TIMEOUT_SECONDS)
    assert_v2_held(ns)
    assert get_status(ns, "v2")["phase"] == "Rejected"


def test_incumbent_is_restored_from_receipts_without_the_ledger(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    apply_and_settle(operator, ns, build_deployment(V2))
    backup = back_up_and_delete(operator, ns)
    for kind in ("EvaluationReceipt", "EvalConfig", "Deployment"):
        ns.create(*backup[kind])
    finish_restore(operator, ns, TIMEOUT_SECONDS)
    assert ns.get("ReleaseLedger", "bot")["spec"]["incumbent"]
    assert_v2_held(ns)
    run_successfully(operator, ns, "rollback", "bot")
    assert not ns.is_held()
    assert ns.get_serving_images() == {V1}
