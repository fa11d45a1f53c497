"""`init`, `history`, `report` and `replay` on the objects of a real API server."""

import json

import yaml

from dev.builders import build_candidate, build_deployment, build_eval_config, build_results_csv
from releasegate.cli import init
from tests.integration.scenarios import V1, V2, apply_and_settle, get_status, run_successfully


def test_policy_from_init_holds_a_model_flag_and_not_a_tuning_flag(operator, ns, tmp_path):
    def build_arguments(*flags):
        return {"command": ["vllm", "serve"], "args": ["org/v1", *flags]}

    (tmp_path / "bot.yaml").write_text(yaml.safe_dump(build_deployment(V1, **build_arguments())))
    (tmp_path / "results.csv").write_text(build_results_csv(95))
    init.run_command(str(tmp_path / "bot.yaml"), tmp_path / "results.csv", tmp_path / "gate")
    ns.kubectl("apply", "-f", str(tmp_path / "gate"))
    operator.adopt(ns, V1, **build_arguments())
    assert [candidate["status"]["verdict"] for candidate in ns.list("ModelCandidate")] == ["Passed"]
    for flag, is_held in [("--max-num-seqs=8", False), ("--quantization=awq", True)]:
        apply_and_settle(operator, ns, build_deployment(V1, **build_arguments(flag)))
        assert ns.is_held() == is_held


def test_history_report_and_replay_show_each_benchmark(operator, ns, tmp_path):
    ns.apply(build_eval_config(benchmarks=[{"name": "code"}, {"name": "math"}]))
    operator.adopt(ns, V1)
    for name, math_count in [("bad", 40), ("good", 96)]:
        evidence = {
            benchmark: ns.store_evidence(f"{name}-{benchmark}", build_results_csv(count, model=name))
            for benchmark, count in [("code", 95), ("math", math_count)]
        }
        operator.advance_clock(5)
        candidate = build_candidate(name, V2, evidence={"benchmarks": evidence})
        apply_and_settle(operator, ns, build_deployment(V2), candidate)

    rows = run_successfully(operator, ns, "history", "bot").stdout.splitlines()
    for texts in [
        ("Evaluation Failed", "code 0.95, math 0.4 ", "blocked by math/passRate (below_threshold)"),
        ("Promotion", "code 0.95, math 0.96"),
    ]:
        assert sum(all(text in row for text in texts) for row in rows) == 1
    evaluations = json.loads(run_successfully(operator, ns, "history", "bot", "-o", "json").stdout)[
        "evaluations"
    ]
    assert [(item["candidate"], item["figures"]["math/passRate"]) for item in evaluations] == [
        ("bad", 0.4),
        ("good", 0.96),
    ]
    run_successfully(operator, ns, "report", "good", "--out", str(tmp_path / "report.md"))
    report = (tmp_path / "report.md").read_text()
    assert "| `bad` | 0.4 | Failed |  |" in report and "| `good` | 0.96 | Passed | yes |" in report
    run_successfully(operator, ns, "replay", get_status(ns, "bad")["receipt"])
