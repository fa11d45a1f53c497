"""`releasegate wait deployment/NAME`."""

import json

import pytest

from dev.builders import build_deployment
from releasegate.operations import wait
from tests.integration.scenarios import V1, V2, apply_and_settle, hold_v2


@pytest.fixture(autouse=True)
def shorten_poll_interval(monkeypatch):
    monkeypatch.setattr(wait, "_POLL_SECONDS", 0.05)


def run_wait(operator, ns, timeout="60s"):
    return operator.run_cli(ns, "wait", "deployment/bot", f"--timeout={timeout}", "-ojson")


@pytest.mark.parametrize(("passed", "expected_code", "expected_state"), [(95, 0, "Serving"), (5, 1, "Held")])
def test_verdict_is_the_exit_code_despite_an_earlier_blocked_label(
    operator, ns, passed, expected_code, expected_state
):
    hold_v2(operator, ns)
    operator.advance_clock(120)
    operator.settle(ns)
    ns.submit("v2", V2, passed=passed)
    result = run_wait(operator, ns)
    assert (result.returncode, json.loads(result.stdout)["state"]) == (expected_code, expected_state)


def test_no_candidate_after_grace_period_exits_3(operator, ns):
    operator.restart(candidate_grace_seconds=0)
    hold_v2(operator, ns)
    result = run_wait(operator, ns)
    assert result.returncode == 3
    assert "timed out" not in result.stderr


def test_wait_continues_while_upstream_is_awaited(operator, ns):
    operator.restart(candidate_grace_seconds=0)
    hold_v2(operator, ns, gates={"upstream": {"namespace": "staging", "minDuration": "1h"}})
    ns.submit("v2", V2)
    operator.settle(ns)
    result = run_wait(operator, ns, "1s")
    assert result.returncode == 3
    assert "timed out" in result.stderr


def test_ungated_deployment_is_an_error(operator, ns):
    apply_and_settle(operator, ns, build_deployment(V1, config=None))
    result = run_wait(operator, ns)
    assert result.returncode == 2
    assert "is not gated" in result.stderr
