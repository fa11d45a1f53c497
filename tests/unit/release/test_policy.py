"""The effective policy: required gates, severities and floors."""

import pytest

from releasegate.errors import InputError
from releasegate.release.policy import Floors, build_effective_policy, list_loosened_thresholds
from tests.support.release import build_config, build_image


def test_enabled_gate_is_required_and_judge_scoring_adds_judge_governed():
    gates = build_effective_policy(
        build_config(gates={"latency": {}}, results={"scoredBy": "judge"})
    ).gates.get_enabled()
    assert {name: gate.severity for name, gate in gates.items()} == dict.fromkeys(
        ["passRate", "judgeGoverned", "latency"], "Required"
    )


def test_severity_is_raised_or_set_but_never_lowered():
    def get_severities(**spec):
        return {
            name: gate.severity
            for name, gate in build_effective_policy(build_config(**spec)).gates.get_enabled().items()
        }

    soft, required = {"severity": "Soft"}, {"severity": "Required"}
    custom = [
        {"name": name, "image": build_image("a"), **fields} for name, fields in (("one", {}), ("other", soft))
    ]
    assert get_severities(gates={"passRate": soft, "latency": soft, "custom": custom}) == {
        "passRate": "Required",
        "latency": "Soft",
        "one": "Required",
        "other": "Soft",
    }
    suite = get_severities(suite="clustering", riskClass=None, gates={"coverage": soft, "margin": required})
    assert (len(suite), suite["coverage"], suite["margin"], suite["churn"]) == (
        17,
        "Hard",
        "Required",
        "Soft",
    )
    assert get_severities(suite="clustering", riskClass="C4").keys() - suite.keys() == {"humanSignoff"}


def test_a_floor_supplies_a_missing_bound_and_withdraws_an_exemption():
    floors = Floors.parse(
        {
            "gates": {
                "costPerOutcome": {"max": "0.05", "currency": "USD"},
                "worstSlice": {"provisional": ["a"]},
            }
        }
    )

    def apply_floors(**gates):
        return build_effective_policy(build_config(riskClass="C3", gates=gates), floors).gates

    assert apply_floors().cost_per_outcome.max == "0.05" and apply_floors().worst_slice.provisional is None
    assert apply_floors(costPerOutcome={"max": "0.009", "currency": "USD"}).cost_per_outcome.max == "0.009"
    assert apply_floors(worstSlice={"provisional": ["b"]}).worst_slice.provisional == ["a"]
    with pytest.raises(InputError, match="floor is in USD, not in KWD"):
        apply_floors(costPerOutcome={"max": "0.05", "currency": "KWD"})


def test_floors_tighten_and_never_loosen():
    floors = Floors.parse(
        {
            "riskClass": "C2",
            "gates": {
                "passRate": {"min": 0.9},
                "regression": {"tolerance": 0.02},
                "worstSlice": {"minExamples": 5},
            },
        }
    )
    policy = build_effective_policy(
        build_config(
            gates={"passRate": {"min": 0}, "regression": {"tolerance": 0.01}, "worstSlice": {"min": 0.5}}
        ),
        floors,
    )
    assert (policy.risk_class, policy.gates.pass_rate.min, policy.gates.regression.tolerance) == (
        "C2",
        0.9,
        0.01,
    )
    assert (policy.gates.worst_slice.min, policy.gates.worst_slice.min_examples) == (0.5, 20)
    assert build_effective_policy(build_config(riskClass="C3"), floors).risk_class == "C3"


def test_every_loosened_threshold_is_listed_and_no_tightened_one():
    gates = {
        "passRate": {"min": 0},
        "worstSlice": {"min": 0.99, "provisional": ["new"]},
        "regression": {"tolerance": 0.1, "failOn": "beyondTolerance"},
    }
    loosened = {
        (item["gate"], item["setting"])
        for item in list_loosened_thresholds(build_effective_policy(build_config(gates=gates)))
    }
    assert loosened == {
        ("passRate", "min"),
        ("worstSlice", "provisional"),
        ("regression", "tolerance"),
        ("regression", "failOn"),
    }


def test_higher_of_the_stated_and_derived_risk_classes_applies():
    risk = {"audience": "external", "money": "none", "autonomy": "advisory", "irreversibility": "reversible"}
    assert [
        build_effective_policy(build_config(riskClass=level, risk=risk)).risk_class for level in ("C0", "C4")
    ] == ["C2", "C4"]


def test_floor_without_a_budget_changes_neither_currency_nor_budget():
    config = build_config(gates={"costPerOutcome": {"max": "2", "currency": "EUR"}})
    floors = Floors.parse({"gates": {"costPerOutcome": {"max": None}}})
    assert build_effective_policy(config, floors) == build_effective_policy(config)


def test_subset_of_the_floor_exemptions_is_unchanged():
    config = build_config(gates={"worstSlice": {"provisional": ["a"]}})
    floors = Floors.parse({"gates": {"worstSlice": {"provisional": ["a", "b"]}}})
    assert build_effective_policy(config, floors) == build_effective_policy(config)
