"""Floors, the receipt limit and certificate renewal, under one installation of the chart."""

import json
import time

import pytest

from dev import builders as b
from dev.polling import assert_consistently, wait_until
from tests.e2e.checks import list_receipts
from tests.e2e.rbac_users import build_current_decision, list_history_types

FLOORS = {"riskClass": "C1", "gates": {"passRate": {"min": 0.9}}}


@pytest.mark.disruptive
def test_floors_receipt_pruning_and_certificate_renewal_without_downtime(ns, models, cluster):
    operator = cluster.operator
    operator.install(floors=FLOORS, receiptsKept=1, certificateSeconds=30)
    _assert_floors_only_tighten(ns, models)
    _assert_old_receipts_are_pruned(ns, models)
    for pod in operator.list_pods():
        lines = [json.loads(line) for line in operator.read_logs(pod["metadata"]["name"]).splitlines()]
        assert all({"message", "severity", "timestamp"} <= line.keys() for line in lines)

    # Polls until the older certificate is removed from the Secret, so that its successor must be served.
    first_certificate = operator.get("Secret", "releasegate-webhook-tls")["data"]["0.pem"]
    deadline = time.monotonic() + 60
    while first_certificate in operator.get("Secret", "releasegate-webhook-tls")["data"].values():
        ns.create(b.build_eval_config("probe"), dryRun="All")
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert_consistently(lambda: ns.create(b.build_eval_config("probe"), dryRun="All"))


def _assert_floors_only_tighten(ns, models):
    ns.apply(
        b.build_eval_config(gates={"passRate": {"min": 0.5}, "worstSlice": {"min": 0.5, "severity": "Soft"}})
    )
    assert "floors tighten" in ns.warnings
    ns.submit("v2", models.v2, passed=88)
    gates = ns.wait_for_phase("v2", "Blocked")["status"]["gates"]
    assert [(gate["severity"], gate["outcome"]) for gate in gates] == [
        ("Required", "Failed"),
        ("Required", "Passed"),
    ]


def _assert_old_receipts_are_pruned(ns, models):
    decided_request_id = ns.create(build_current_decision(ns, "Override", "v2"))["spec"]["requestId"]
    wait_until(lambda: list_history_types(ns) == ["Override"])
    request_ids = []
    for attempt in (2, 3, 4):
        ns.submit("v2", models.v2, passed=88, attempt=attempt)
        request_ids.append(ns.wait_for_phase("v2", "Blocked")["status"]["requestId"])
    wait_until(
        lambda: (
            {receipt["requestId"] for receipt in list_receipts(ns)} == {decided_request_id, *request_ids[1:]}
        )
    )
    assert list_history_types(ns) == ["Override"]
