"""`releasegate evaluate --endpoint`, through the installed command."""

import json

import pytest
import yaml

pytest_plugins = ["tests.support.collector"]

CONFIG = {
    "riskClass": "C0",
    "target": {"modelFields": ["env:MODEL"]},
    "dataset": {"uri": "dataset.csv"},
    "results": {"scorers": [{"type": "number"}]},
    "collect": {"storage": "s3://evals"},
}
COMPLETE = {"storage": "s3://evals", "stopEarly": False}


@pytest.fixture
def evaluate_command(cli, tmp_path):
    rows = "".join(f"q{n};{n};{2 * n};{'odd' if n % 2 else 'even'}\n" for n in range(80))
    (tmp_path / "dataset.csv").write_text("ID;Input;Expected;Slice\n" + rows)

    def run_evaluate(*options, evidence=None, attempt=1, **config):
        candidate = {"evalConfig": "bot", "deployment": "bot", "model": {"env": {"MODEL": "m"}}}
        specs = {
            "EvalConfig": CONFIG | config,
            "ModelCandidate": candidate | {"evidence": evidence or {}, "attempt": attempt},
        }
        header = {"apiVersion": "releasegate.dev/v1alpha1", "metadata": {"name": "bot"}}
        manifests = [{**header, "kind": kind, "spec": spec} for kind, spec in specs.items()]
        (tmp_path / "bot.yaml").write_text(yaml.safe_dump_all(manifests))
        result = cli(
            "evaluate", "bot.yaml", "-o", "json", *options, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}
        )
        result.gates = {gate["name"]: gate for gate in json.loads(result.stdout or '{"gates": []}')["gates"]}
        return result

    return run_evaluate


def test_two_endpoints_are_compared_and_kept_results_can_be_rescored(
    evaluate_command, server_factory, doubling_server
):
    def add_one_if_odd(body):
        number = int(body["messages"][0]["content"])
        return f"It is {2 * number + number % 2}."

    faulty_server = server_factory(add_one_if_odd)
    options = (
        "--endpoint",
        faulty_server.url,
        "--baseline-endpoint",
        f"{doubling_server.url}/v1",
        "--keep",
        "kept",
    )
    result = evaluate_command(*options, riskClass="C1", gates={"regression": {}}, collect=COMPLETE)
    assert result.returncode == 1, result.stderr
    assert result.gates["passRate"]["measured"]["value"] == 0.5
    assert result.gates["worstSlice"]["measured"]["slice"] == "odd"
    assert result.gates["regression"]["measured"]["value"] == -0.5

    repeated = evaluate_command(*options, gates={"regression": {}})
    assert (repeated.returncode, len(faulty_server.bodies)) == (2, 80)
    assert "contains an earlier collection" in repeated.stderr

    lenient = {"scorers": [{"type": "number", "within": 1}]}
    rescored = evaluate_command(evidence={"results": {"uri": "kept/results"}}, results=lenient)
    assert (rescored.returncode, rescored.gates["passRate"]["measured"]["value"]) == (0, 1)


@pytest.mark.parametrize(("calibrated", "exit_code"), [("big", 0), ("another", 3), (None, 3)])
def test_judge_scores_require_calibration_of_the_same_judge(
    evaluate_command, server_factory, doubling_server, tmp_path, calibrated, exit_code
):
    (tmp_path / "pairs.csv").write_text(
        "id,judge,expert\n" + "".join(f"{n},{n % 2},{n % 2}\n" for n in range(60))
    )
    pairs = {"judgePairs": {"uri": "pairs.csv", "judge": calibrated, "generator": "m"}} if calibrated else {}
    judge = {"url": server_factory(lambda _: "PASS").url, "model": "big", "prompt": "Is {{output}} right?"}
    collect = {"storage": "s3://evals", "judge": judge}
    result = evaluate_command(
        "--endpoint", doubling_server.url, evidence=pairs, results={"scoredBy": "judge"}, collect=collect
    )
    assert (result.returncode, result.gates["passRate"]["passed"]) == (exit_code, True), result.stderr


def test_custom_gate_is_inconclusive_without_a_cluster(evaluate_command, doubling_server):
    result = evaluate_command(
        "--endpoint", doubling_server.url, gates={"custom": [{"name": "own", "image": "own"}]}
    )
    assert (result.returncode, result.gates["own"]["reason"]) == (3, "needs_cluster")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "pass --endpoint URL"),
        (("--endpoint", "localhost:8000"), "a URL such as http://localhost:8000"),
        (("--endpoint", "http://user:hunter2@127.0.0.1:1"), "no user or password"),
    ],
)
def test_invalid_usage_exits_2_with_an_actionable_message(evaluate_command, options, message):
    result = evaluate_command(*options)
    assert result.returncode == 2
    assert message in result.stderr and "hunter2" not in result.stderr


def test_highly_repetitive_output_gets_a_verdict(evaluate_command, server_factory):
    result = evaluate_command(
        "--endpoint",
        server_factory(lambda _: "the " * 250_000).url,
        results={"scorers": [{"type": "exact"}]},
        collect=COMPLETE,
    )
    assert (result.returncode, result.gates["passRate"]["measured"]["value"]) == (1, 0)


def test_a_failing_model_is_stopped_early_except_in_a_later_attempt(
    evaluate_command, server_factory, tmp_path
):
    server = server_factory(lambda _: "It is -1.")
    result = evaluate_command("--endpoint", server.url, "--report", "report.html", riskClass="C1")
    assert (result.returncode, result.gates["passRate"]["reason"]) == (1, "stopped_early"), result.stderr
    assert result.gates["worstSlice"]["outcome"] == "Inconclusive" and len(server.bodies) < 40
    assert "stopped early: on a random" in (tmp_path / "report.html").read_text()

    result = evaluate_command("--endpoint", server.url, attempt=2)
    assert result.gates["passRate"]["measured"]["examples"] == 80


def test_each_benchmark_is_collected_into_its_own_directory(evaluate_command, doubling_server, tmp_path):
    (tmp_path / "triple.csv").write_text(
        "id,input,expected\n" + "".join(f"{n},{n},{3 * n}\n" for n in range(80))
    )
    benchmarks = [
        {"name": "double", "gates": {"regression": {}}},
        {"name": "triple", "dataset": {"uri": "triple.csv"}},
    ]
    options = (
        "--endpoint",
        doubling_server.url,
        "--baseline-endpoint",
        doubling_server.url,
        "--keep",
        "kept",
    )
    result = evaluate_command(*options, benchmarks=benchmarks)
    assert {name: gate["outcome"] for name, gate in result.gates.items()} == {
        "double/passRate": "Passed",
        "double/regression": "Passed",
        "triple/passRate": "Failed",
    }, result.stderr
    assert sorted(str(path.relative_to(tmp_path / "kept")) for path in tmp_path.glob("kept/**/*.jsonl")) == [
        "baseline/double/part-00000.jsonl",
        "results/double/part-00000.jsonl",
        "results/triple/stopped.jsonl",
    ]
