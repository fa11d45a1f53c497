"""The `what-if` command."""

import json
import re

import pytest
from typer.testing import CliRunner

from releasegate.cli import what_if
from releasegate.errors import InputError
from releasegate.evaluation.responses.what_if import INPUT_MODELS
from tests.support.responses import build_rows, evaluate_gates

SLICES = [
    {"slice": "typed_pdf", "passed": 95, "total": 100},
    {"slice": "scanned_tables", "passed": 3, "total": 5},
]


def run_what_if(gate, counts):
    """Invoke the command in-process, which is much faster than a subprocess."""
    arguments, text = [gate, "-o", "json"], counts if isinstance(counts, str) else json.dumps(counts)
    process = CliRunner().invoke(what_if.command_group, arguments, text, catch_exceptions=False)
    return process.exit_code, json.loads(process.stdout)


def test_a_slice_of_five_cannot_be_certified(cli):
    exit_code, result = run_what_if("worst-slice", {"slices": SLICES, "threshold": 0.85})
    assert (exit_code, result["reason"], result["passed"]) == (3, "cannot_certify", False)
    assert result["message"] == "scanned_tables has 5 examples; add 15"
    assert (result["measured"]["value"], result["measured"]["slice"]) == (0.95, "typed_pdf")
    process = cli("what-if", "worst-slice", input=json.dumps({"slices": SLICES, "threshold": 0.96}))
    assert (process.returncode, process.stdout.splitlines()[1].split()[:3]) == (
        1,
        ["worstSlice", "Required", "Failed"],
    )


@pytest.mark.parametrize("gate", what_if.GATE_NAMES)
def test_example_in_the_help_passes(gate):
    exit_code, result = run_what_if(gate, INPUT_MODELS[what_if.GATE_NAMES[gate]].example)
    assert (exit_code, result["outcome"]) == (0, "Passed")


@pytest.mark.parametrize("paired", [True, False])
def test_counts_and_rows_yield_the_same_measurement(file, paired):
    from_rows = evaluate_gates(
        file(build_rows(45, 50)), file(build_rows(47, 50)), regression={"paired": paired}
    )["regression"]
    exit_code, result = run_what_if(
        "regression", {"both": 45, "baselineOnly": 2, "neither": 3, "paired": paired}
    )
    assert (exit_code, result["message"]) == (3, from_rows.message)
    assert result["measured"].items() <= from_rows.measured.items()


@pytest.mark.parametrize(
    ("gate", "counts", "message"),
    [
        (
            "worst-slice",
            {"slices": [{"slice": "a", "passed": 6, "total": 5}]},
            "slices[0]: passed (6) is more than",
        ),
        (
            "worst-slice",
            {"slices": SLICES, "threshold": float("nan")},
            "min: Input should be a finite number",
        ),
        ("worst-slice", {"slices": SLICES * 2}, "'typed_pdf' is listed twice"),
        ("regression", {}, "at least one example"),
        ("cost-per-outcome", [], "must contain one object"),
        ("canary", {"steps": [{"weight": 50}, {"weight": 20}]}, "rollback"),
        ("shadow", {"mirrorFraction": 0.9}, "mirrorFraction"),
    ],
)
def test_invalid_input_error_names_the_field(gate, counts, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run_what_if(gate, counts)


def test_command_imports_no_numerical_library(cli):
    process = cli("what-if", "regression", input='{"both": 100}', env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "releasegate.stats.paired" in modules
    assert not modules & {"numpy", "polars"}


LENIENT_PAIRS = [
    {"judge": judge, "expert": expert, "count": count}
    for judge, expert, count in ((1, 1, 80), (1, 0, 8), (0, 0, 12))
]


@pytest.mark.parametrize(
    ("gate", "counts", "settings", "reason"),
    [
        ("pass-rate", {"passed": 90, "total": 100}, {"margin": 0}, "underpowered"),
        ("pass-rate", {"passed": 90, "total": 100}, {"pairs": LENIENT_PAIRS}, "judge_bias"),
        ("pass-rate", {"passed": 90, "total": 100}, {"groups": 25, "designEffect": 3}, "underpowered"),
        ("regression", {"both": 100}, {"groups": 5, "designEffect": 1}, "too_few_groups"),
        ("regression", {"both": 100}, {"pairs": LENIENT_PAIRS}, "underpowered"),
        ("regression", {"both": 450, "neither": 50}, {"released": [0.96, 0.9]}, "below_best"),
        (
            "regression",
            {"both": 900, "candidateOnly": 12},
            {"slices": [{"slice": "a", "both": 28, "baselineOnly": 12}]},
            "slice_collapsed",
        ),
    ],
)
def test_optional_input_changes_the_outcome(gate, counts, settings, reason):
    assert run_what_if(gate, counts)[1]["reason"] == "met"
    assert run_what_if(gate, counts | settings)[1]["reason"] == reason
