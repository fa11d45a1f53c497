"""The verdict rule."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.evidence import Evidence
from releasegate.api.gate import GateSettings, Measurement, Outcome, Severity
from releasegate.release.evaluation_inputs import build_gate_results
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.release.verdict import apply_severities, compute_verdict, explain_verdict, select_gates
from tests.support.release import NOON, build_config

GATES_BY_CLASS = [
    ["passRate"],
    ["worstSlice"],
    ["regression", "consistency"],
    ["judgeGoverned", "costPerOutcome"],
    ["humanSignoff"],
]
GATES = [name for names in GATES_BY_CLASS for name in names]


def build_measurement(outcome, soft=False):
    return Measurement(outcome=outcome, reason="a_reason", message="text", soft=soft)


def build_results(*pairs, incumbent=()):
    gates = {f"g{index}": GateSettings(severity=severity) for index, (severity, _) in enumerate(pairs)}
    return apply_severities(
        gates,
        {f"g{index}": build_measurement(outcome) for index, (_, outcome) in enumerate(pairs)},
        incumbent,
    )


@pytest.mark.parametrize(
    ("severity", "failed", "inconclusive", "skipped"),
    [
        ("Required", "Failed", "Inconclusive", "Inconclusive"),
        ("Hard", "Failed", "Inconclusive", "Passed"),
        ("Soft", "Passed", "Passed", "Passed"),
    ],
)
def test_verdict_for_each_severity_and_outcome(severity, failed, inconclusive, skipped):
    verdicts = [
        compute_verdict(build_results(("Hard", "Passed"), (severity, outcome)))
        for outcome in ("Failed", "Inconclusive", "Skipped")
    ]
    assert verdicts == [failed, inconclusive, skipped]


@pytest.mark.parametrize("gates", [[], [("Hard", "Skipped")], [("Soft", "Passed"), ("Hard", "Skipped")]])
def test_with_no_blocking_gate_measured_the_verdict_is_inconclusive(gates):
    assert compute_verdict(build_results(*gates)) == "Inconclusive"


def test_failed_takes_precedence_over_inconclusive_and_is_listed_first():
    gates = build_results(("Required", "Inconclusive"), ("Required", "Failed"), ("Hard", "Skipped"))
    assert (
        compute_verdict(gates) == "Failed" and explain_verdict(gates) == "g1, g0: text; 1 Hard skipped (g2)"
    )


def test_a_hard_gate_that_was_measured_for_the_incumbent_cannot_be_skipped():
    assert (
        compute_verdict(build_results(("Hard", "Passed"), ("Hard", "Skipped"), incumbent=["g1"]))
        == "Inconclusive"
    )


@given(
    risk=st.integers(0, 4),
    severities=st.dictionaries(st.sampled_from(GATES), st.sampled_from(Severity)),
    reported=st.dictionaries(
        st.sampled_from([*GATES, "unknown"]),
        st.builds(build_measurement, st.sampled_from([*[Outcome.PASSED] * 8, *Outcome]), st.booleans()),
    ),
)
def test_passed_needs_every_required_gate_measured_and_passed(risk, severities, reported):
    gates = {name: {"severity": severity} for name, severity in severities.items()}
    request = EvaluationRequest(
        policy=build_effective_policy(build_config(riskClass=f"C{risk}", gates=gates)),
        evidence=Evidence(),
        as_of=NOON,
    )
    required = {name for names in GATES_BY_CLASS[: risk + 1] for name in names}
    required |= {name for name, severity in severities.items() if severity is Severity.REQUIRED}
    should_pass = "humanSignoff" not in required and all(
        name in reported and reported[name].outcome == "Passed" for name in required
    )
    results = build_gate_results(request, Findings(measurements=reported), [])
    assert compute_verdict(results) != "Passed" or should_pass
    assert all(gate.passed == (gate.outcome == "Passed") for gate in results)
    if should_pass and not severities:
        assert compute_verdict(results) == "Passed"


def test_the_retrain_gates_run_only_with_a_baseline():
    policy = build_effective_policy(build_config(suite="clustering"))
    assert [len(select_gates(policy, has_baseline)) for has_baseline in (False, True)] == [12, 17]
    assert "regression" in select_gates(
        build_effective_policy(build_config(riskClass="C2")), has_baseline=False
    )


def test_soft_measurement_lowers_a_hard_gate_but_not_a_required_one():
    gates = {severity: GateSettings(severity=severity) for severity in Severity}
    results = apply_severities(gates, dict.fromkeys(gates, build_measurement("Failed", soft=True)))
    assert [gate.severity for gate in results] == ["Soft", "Soft", "Required"]
    assert [gate.severity for gate in apply_severities(gates, {}, gates)] == ["Soft", "Required", "Required"]


def test_explanation_counts_skipped_hard_gates():
    gates = build_results(("Hard", "Passed"), ("Hard", "Skipped"), ("Soft", "Skipped"))
    assert explain_verdict(gates) == "1 of 3 gates passed; 1 Hard skipped (g1)"
    assert explain_verdict(build_results(("Soft", "Passed"))).startswith("no blocking gate was measured")


def test_a_gate_with_no_severity_is_required():
    assert apply_severities({"gate": GateSettings()}, {})[0].severity == "Required"
