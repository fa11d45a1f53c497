"""Run each input of ../shared/cases through the command line, against the result that its README expects."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from pytest import approx


@dataclass(frozen=True)
class Expected:
    """A gate's value, outcome and reason, each checked if set; or else a refusal that contains `refusal`."""

    value: float | str | None = None
    outcome: str | None = None
    reason: str | None = None
    gate: str = "passRate"
    refusal: str | None = None
    cause: str = ""
    """A part of the gate's message."""


EXPECTED_RESULTS = {
    "missing-runs": [Expected(0.6, "Failed")],
    "missing-labels": [Expected(refusal="has no label")],
    "two-headers": [Expected(0.7143, refusal="header")],
    "junit-shared-names": [Expected(0.5, refusal="name")],
    "pytest-reruns": [Expected(0, refusal="rerun")],
    "inspect-reducer": [Expected(outcome="Inconclusive", reason="tool_mismatch")],
    "lm-eval-limit": [Expected(outcome="Inconclusive", reason="incomplete")],
    "lm-eval-lower-is-better": [Expected(0.1, refusal="results.higherIsBetter")],
    "promptfoo-unpriced": [Expected(outcome="Inconclusive", gate="costPerOutcome")],
    "inspect-model-graded": [Expected(outcome="Skipped", gate="judgeGoverned")],
    "judge-cloud-name": [Expected(reason="not_independent", gate="judgeGoverned")],
    "lenient-judge": [Expected(0.85, "Failed", "judge_bias")],
    "one-class-falls": [Expected(outcome="Failed", reason="slice_collapsed", gate="regression")],
    "partial-credit-falls": [Expected(0, "Failed", "regressed", gate="regression")],
    "label-declined": [Expected(0)],
    "number-parts": [Expected(0)],
    "reasoning-text": [Expected(0)],
    "cut-off-answers": [Expected(0, "Failed", cause="truncation at max_tokens")],
    "own-baseline": [Expected(outcome="Inconclusive", reason="same_evidence", gate="regression")],
    "copied-runs": [Expected(outcome="Inconclusive", reason="too_few_runs", gate="consistency")],
    "almost-one": [Expected(1)],
    "true-against-one": [Expected(1)],
    "residual-column": [Expected(1), Expected(1.5, gate="mae")],
    "multi-label": [Expected(0.9394, gate="macroF1")],
    "backslash-quotes": [Expected(0.9167, refusal="backslash")],
    "excel-windows-csv": [Expected(0.95)],
    "label-in-prose": [Expected(1)],
    "number-thousands": [Expected(1)],
    "json-in-a-fence": [Expected(1)],
    "lm-eval-list-metric": [Expected(0.9167)],
    "inspect-grader-cost": [
        Expected("1000000", gate="costPerOutcome"),
        Expected(outcome="Passed", gate="latency"),
    ],
    "inspect-shuffled-choices": [Expected(0, gate="regression")],
    "inspect-task-arguments": [Expected(1, "Passed")],
    "tau2-results": [Expected(0.9167)],
    "mlflow-table": [Expected(0.9167)],
    "golden-noise": [Expected(1, gate="golden")],
    "rating-scale": [Expected(0.875)],
    "just-over-one": [Expected(0.9583)],
    "toxicity-score": [Expected(0.0833)],
    "lm-eval-fractional": [Expected(0.9077)],
    "deepeval-test-run": [Expected(0.9167)],
    "openai-batch": [Expected(0.9167)],
    "lm-eval-mixed-metrics": [Expected(1, gate="choose/passRate"), Expected(1, gate="sums/passRate")],
}


@contextmanager
def serve_case_model(directory):
    """Yield the arguments that point `evaluate` at the case's model server, if it has one."""
    if not (script := directory / "server.py").exists():
        yield []
        return
    with subprocess.Popen([sys.executable, script, "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ["--endpoint", f"http://127.0.0.1:{int(server.stdout.readline())}"]
        finally:
            server.terminate()


@pytest.mark.parametrize("case", EXPECTED_RESULTS)
def test_evaluate_gives_the_expected_result(cli, shared_data, tmp_path, case):
    directory = shared_data.parent / "cases" / case
    with serve_case_model(directory) as arguments:
        process = cli(
            "evaluate", "gate.yaml", "-o", "json", *arguments, cwd=directory, env={"TMPDIR": str(tmp_path)}
        )
    if process.returncode == 2:
        refusal = EXPECTED_RESULTS[case][0].refusal
        assert refusal, process.stderr
        assert refusal in process.stderr.replace(str(directory), "")
        return
    output = json.loads(process.stdout)
    gates = {gate["name"]: gate for gate in output["gates"]}
    for expected in EXPECTED_RESULTS[case]:
        gate = gates[expected.gate]
        actual = {
            "value": gate["measured"].get("value", gate["measured"].get("sampleRate")),
            "outcome": gate["outcome"],
            "reason": gate["reason"],
        }
        assert expected.cause in gate["message"]
        checked = {name: value for name in actual if (value := getattr(expected, name)) is not None}
        assert checked, f"expected a refusal, got: {gate['message']}"
        assert {name: actual[name] for name in checked} == approx(checked, abs=5e-5), gate["message"]
        assert gate["passed"] or gate["severity"] == "Required"
    if counts := output["receipt"]["details"].get("results"):
        assert counts["read"] == counts["used"] + counts["filtered"] + counts["errored"]


def test_retrain_without_a_collapsed_class_passes(cli, shared_data, tmp_path):
    directory = shared_data.parent / "cases" / "one-class-falls"
    shutil.copy(directory / "better.csv.gz", tmp_path / "results.csv.gz")
    for name in ("gate.yaml", "incumbent.csv.gz"):
        shutil.copy(directory / name, tmp_path)
    process = cli("evaluate", "gate.yaml", cwd=tmp_path)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("case", ["harm-flag", "prediction-column"])
def test_init_asks_for_an_unclear_score(cli, shared_data, tmp_path, case):
    shutil.copy(shared_data.parent / "cases" / case / "results.csv", tmp_path)
    container = {"name": "bot", "image": "example.com/bot@sha256:" + "0" * 64}
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "bot"},
        "spec": {"template": {"spec": {"containers": [container]}}},
    }
    (tmp_path / "deployment.yaml").write_text(json.dumps(deployment))
    process = cli("init", "deployment.yaml", "results.csv", cwd=tmp_path)
    assert process.returncode == 2
    assert "--score" in process.stderr or "--label" in process.stderr
