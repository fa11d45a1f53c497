"""`releasegate evaluate` and the runner, on a policy with several benchmarks."""

import json
import shutil

import pytest

from dev.builders import build_candidate, build_eval_config, build_results_csv
from releasegate.errors import InputError
from releasegate.evaluation.runner import evaluate_request
from releasegate.release.evaluation_inputs import build_gate_results
from releasegate.storage import fetch
from tests.support.readers import LM_EVAL_PLAIN
from tests.support.release import NOON, build_image, build_inputs, build_policy
from tests.support.responses import FIXTURES

LM_EVAL_RUN = FIXTURES / "lm-eval"


def evaluate_benchmarks(benchmarks, evidence, **spec):
    request = build_inputs(build_policy(benchmarks=benchmarks, **spec), evidence=evidence).build_request(NOON)
    with fetch.Fetcher() as fetcher:
        return {
            gate.name: gate for gate in build_gate_results(request, evaluate_request(request, fetcher), [])
        }


def evaluate_tasks(directory, *tasks):
    benchmarks = [{"name": task, "results": {"where": {"task": task}}} for task in tasks]
    gates = evaluate_benchmarks(benchmarks, {"results": {"uri": str(directory)}}, results=LM_EVAL_PLAIN)
    return {name: gate.measured["value"] for name, gate in gates.items()}


def test_one_lm_eval_directory_serves_each_task_and_is_fetched_once(monkeypatch):
    opened_uris, open_files = [], fetch.open_files
    monkeypatch.setattr(
        fetch, "open_files", lambda uri, *rest: opened_uris.append(uri) or open_files(uri, *rest)
    )
    summary = json.loads(next(LM_EVAL_RUN.glob("results_*")).read_text())["results"]
    expected = {
        "sums/passRate": summary["sums"]["exact_match,plain"],
        "words/passRate": summary["words"]["exact_match,none"],
    }
    assert evaluate_tasks(LM_EVAL_RUN, "sums", "words") == pytest.approx(expected, abs=1e-4)
    assert opened_uris == [str(LM_EVAL_RUN)]


def test_lm_eval_group_selects_its_subtasks_and_needs_all_of_them(tmp_path):
    directory = shutil.copytree(LM_EVAL_RUN, tmp_path / "run")
    path = next(directory.glob("results_*"))
    groups = {"both": ["language", "sums"], "language": ["words"], "sums": []}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"group_subtasks": groups}))
    expected = {"both/passRate": 4 / 7, "language/passRate": 2 / 3}
    assert evaluate_tasks(directory, "both", "language") == pytest.approx(expected, abs=1e-4)
    next(directory.glob("samples_words*")).unlink()
    with pytest.raises(InputError, match=r"benchmark both: .*words has 0 documents"):
        evaluate_tasks(directory, "both")


def test_task_that_was_not_run_is_refused():
    with pytest.raises(InputError, match=r"benchmark mmlu: .*no samples of the task 'mmlu', only of 'sums'"):
        evaluate_tasks(LM_EVAL_RUN, "sums", "mmlu")


def test_each_judged_benchmark_needs_its_own_calibration(tmp_path):
    evidence = {}
    for name in ("exact", "calibrated", "uncalibrated"):
        (tmp_path / f"{name}.csv").write_text(build_results_csv(98, model=name))
        evidence[name] = {"results": {"uri": str(tmp_path / f"{name}.csv")}}
    (pairs := tmp_path / "pairs.csv").write_text(
        "id,judge,expert\n" + "".join(f"{index},{index < 70},{index < 70}\n" for index in range(100))
    )
    evidence["calibrated"]["judgePairs"] = {"uri": str(pairs), "judge": "claude", "generator": "llama"}
    judged = [{"name": name, "results": {"scoredBy": "judge"}} for name in ("calibrated", "uncalibrated")]
    gates = evaluate_benchmarks([{"name": "exact"}, *judged], {"benchmarks": evidence})
    assert {name: (gate.severity, gate.outcome) for name, gate in gates.items() if "judge" in name} == {
        "calibrated/judgeGoverned": ("Required", "Passed"),
        "uncalibrated/judgeGoverned": ("Required", "Skipped"),
    }


def test_evaluate_fails_on_one_benchmark_and_names_it(cli, tmp_path):
    for name, passed in (("math", 95), ("code", 60)):
        (tmp_path / f"{name}.csv").write_text(build_results_csv(passed))
    evidence = {"results": {"uri": "math.csv"}, "benchmarks": {"code": {"uri": "code.csv"}}}
    manifests = [
        build_eval_config(benchmarks=[{"name": "math"}, {"name": "code"}]),
        build_candidate("v2", build_image("a"), evidence=evidence),
    ]
    (tmp_path / "gate.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
    process = cli("evaluate", "gate.yaml", "-o", "json", cwd=tmp_path)
    outcomes = {gate["name"]: gate["outcome"] for gate in json.loads(process.stdout)["gates"]}
    assert (process.returncode, outcomes) == (1, {"math/passRate": "Passed", "code/passRate": "Failed"})
