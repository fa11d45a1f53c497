"""The registry agrees with `spec.gates`, and imports a gate only when it runs."""

import inspect
import subprocess
import sys
from typing import get_args

import pytest

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gates import Gates
from releasegate.evaluation.registry import SUITES


def test_every_suite_and_builtin_gate_is_registered():
    assert set(SUITES) == set(get_args(EvalConfigSpec.model_fields["suite"].annotation))
    expected = {field.alias for field in Gates.model_fields.values()} - {"custom", "humanSignoff", "upstream"}
    assert {name for suite in SUITES.values() for name in suite.gates} == expected


@pytest.mark.parametrize("suite_name", SUITES)
def test_every_gate_takes_the_inputs_of_its_suite_first(suite_name):
    for gate in SUITES[suite_name].gates.values():
        parameters = inspect.signature(gate.load_module().evaluate_gate).parameters
        assert list(parameters) == ["inputs", "settings"]
        assert parameters["inputs"].annotation.__name__ == f"{suite_name.title()}Inputs"


def test_loading_one_gate_imports_no_other_gate_and_no_numerical_library():
    script = (
        "import sys; from releasegate.evaluation.runner import SUITES; "
        "SUITES['responses'].gates['passRate'].load_module(); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "releasegate.evaluation.responses.pass_rate" in modules
    assert not modules & {"releasegate.evaluation.responses.worst_slice", "numpy", "polars"}
