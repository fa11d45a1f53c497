"""Rollbacks, restarts, crashes and ledgers that do not verify."""

from unittest import mock

import pytest

from dev.builders import build_deployment, build_eval_config
from dev.namespace import get_condition
from releasegate.controller.ledger_store import LedgerStore
from releasegate.release.restore import TIMEOUT_SECONDS
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    assert_v2_held,
    build_decision,
    get_status,
    hold_v2,
    list_history,
    list_verdicts,
    promote_v2,
)


class SimulatedCrashError(Exception):
    pass


def crash_before_ledger_write(operator, ns):
    """Run one reconcile that ends after its receipts are sealed and before it writes the ledger."""
    with (
        mock.patch.object(LedgerStore, "write_ledger", side_effect=SimulatedCrashError),
        pytest.raises(SimulatedCrashError),
    ):
        operator.reconcile(ns)
    operator.restart()


@pytest.mark.parametrize("in_process", [True, False], ids=["in-process", "subprocess"])
def test_rollback_restores_the_previous_model_and_rejects_the_current_one(operator, ns, in_process):
    promote_v2(operator, ns)
    on_call = ns.impersonate_user("alice", "releasegate-on-call")
    result = operator.run_cli(on_call, "rollback", "bot", "--timeout=60s", in_process=in_process)
    assert result.returncode == 0, result.stdout + result.stderr
    assert list_history(ns) == ["Adoption", "Promotion", "Reject", "Rollback"]
    ns.apply(build_deployment(V2))
    operator.settle(ns)
    assert_v2_held(ns)


def test_rollback_without_the_operator_requires_break_glass(operator, ns):
    promote_v2(operator, ns)
    overrider = ns.impersonate_user("alice", "releasegate-overrider")
    with operator.stop_temporarily():
        result = operator.run_cli(overrider, "rollback", "bot", "--timeout=60s")
        assert (result.returncode, ns.get_serving_images()) == (2, {V2})
        assert "--break-glass" in result.stderr
        operator.run_cli(overrider, "rollback", "bot", "--timeout=60s", "--break-glass")
        assert ns.get_serving_images() == {V1}
    operator.settle(ns)
    assert list_history(ns)[-1] == "Bypass"


def test_receipts_verify_against_the_published_keys(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    result = operator.run_cli(ns.impersonate_user("alice", "releasegate-viewer"), "verify", "bot-000001")
    assert result.returncode == 0, result.stdout + result.stderr


def test_reconcile_after_restart_changes_no_object(operator, ns):
    promote_v2(operator, ns)
    expected = operator.wait_for_controllers(ns)
    operator.restart()
    operator.advance_clock(3600)
    assert operator.reconcile(ns) == {"bot": None}
    assert operator.wait_for_controllers(ns) == expected


def test_crash_between_receipt_and_ledger_seals_the_entry_once(operator, ns):
    hold_v2(operator, ns)
    ns.submit("v2", V2)
    operator.settle(ns, run_jobs=False)
    ns.create(build_decision("Reject", "v2", model={"id": get_status(ns, "v2")["model"]}))
    crash_before_ledger_write(operator, ns)
    assert (list_history(ns), ns.get("ReleaseLedger", "bot")["spec"]["sequence"]) == (
        ["Adoption", "Reject"],
        1,
    )
    operator.settle(ns)
    assert (list_history(ns), ns.get("ReleaseLedger", "bot")["spec"]["sequence"]) == (
        ["Adoption", "Reject"],
        2,
    )
    assert_v2_held(ns)


def test_deleted_ledger_is_rebuilt_from_receipts(operator, ns):
    promote_v2(operator, ns)
    expected = ns.get("ReleaseLedger", "bot")["spec"]
    ns.delete("ReleaseLedger", "bot")
    operator.settle(ns)
    rebuilt = ns.get("ReleaseLedger", "bot")["spec"]
    assert all(rebuilt[field] == expected[field] for field in ("sequence", "models", "binding"))
    assert (list_history(ns), list_verdicts(ns)) == (["Adoption", "Promotion"], ["Passed"])


def test_untrusted_ledger_blocks_candidates_until_it_is_deleted(operator, ns):
    hold_v2(operator, ns)
    with operator.uninstall_temporarily():
        ns.patch("ReleaseLedger", "bot", {"spec": {"revision": 99}})
    ns.submit("v2", V2)
    operator.settle(ns)
    assert get_condition(ns.get("ModelCandidate", "v2"), "Ready")["reason"] == "LedgerNotTrusted"
    assert_v2_held(ns)
    ns.delete("ReleaseLedger", "bot")
    operator.settle(ns)
    # After a restart, recently created receipts with no ledger indicate a restore.
    assert get_condition(ns.get("ModelCandidate", "v2"), "Ready")["reason"] == "Restoring"
    operator.advance_clock(TIMEOUT_SECONDS + 120)  # the clock is frozen at the start of the case
    operator.settle(ns)
    assert get_status(ns, "v2")["phase"] == "Promoted"


def test_rollout_without_the_webhooks_is_sealed_as_a_bypass(operator, ns):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    with operator.uninstall_temporarily():
        ns.apply(build_deployment(V3))
        operator.settle(ns)
    operator.settle(ns)
    assert (ns.get_serving_images(), list_history(ns)) == ({V3}, ["Adoption", "Bypass"])
