"""Validation of an EvalConfig's spec."""

import pytest

from releasegate.errors import InputError
from tests.support.release import build_config


def test_gate_with_a_null_value_is_enabled():
    assert list(build_config(gates={"latency": None, "custom": None}).gates.get_enabled()) == ["latency"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"riskClass": None}, "riskClass"),
        ({"gates": {"passRate": {"min": float("nan")}}}, "spec.gates.passRate.min"),
        ({"gates": {"passRate": {"min": "NaN"}}}, "spec.gates.passRate.min"),
        ({"gates": {"passRate": {"min": True}}}, "spec.gates.passRate.min"),
        ({"gates": {"passRate": {"minn": 0.9}}}, "spec.gates.passRate.minn: unknown field"),
        ({"gates": {"pass_rate": {}}}, "spec.gates.pass_rate: unknown field"),
        ({"gates": {"silhouette": {}}}, "not a gate of the responses suite"),
    ],
)
def test_invalid_policy_error_names_the_field(spec, message):
    with pytest.raises(InputError, match=message):
        build_config(**spec)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        (3, "spec.baseline: must be a mapping of fields, in braces or on indented lines"),
        ({}, "spec.baseline.uri: is required"),
        ([{}], "spec.baseline[0].uri: is required"),
    ],
)
def test_error_path_omits_the_union_branch(baseline, message):
    with pytest.raises(InputError) as error:
        build_config(baseline=baseline)
    assert str(error.value) == message
