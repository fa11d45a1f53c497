"""`releasegate init`. tests/e2e/test_init.py applies what it writes."""

import json
import os
from pathlib import Path

import pytest
import yaml

from dev import builders
from releasegate.cli import evaluate, init
from releasegate.errors import InputError
from tests.support.report import IMAGE


def to_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


# In each of these, 18 of 24 examples pass.
ROWS = [(f"q{index}", index < 18, "ab"[index % 2]) for index in range(24)]
FILES = {
    "sheet.csv": (
        "Nightly run\n\nExample ID;Topic;Correct\n"
        + "".join(f"{example_id};{group};{passed}\n" for example_id, passed, group in ROWS),
        {"format": "table", "id": "example_id", "score": "correct", "slice": "topic"},
    ),
    "odd names.csv": (
        "1e3,Is Solved?\n" + "".join(f"{example_id},{int(passed)}\n" for example_id, passed, _ in ROWS),
        {"format": "table", "id": "1e3", "score": "Is Solved?"},
    ),
    "labels.jsonl": (
        to_json_lines(
            {"uid": example_id, "y_true": group, "y_pred": group * passed, "metadata": {"domain": group}}
            for example_id, passed, group in ROWS
        ),
        {
            "format": "table",
            "id": "uid",
            "label": "y_true",
            "prediction": "y_pred",
            "slice": "metadata.domain",
        },
    ),
    "trials.csv": (
        "id,trial,passed\n"
        + "".join(f"{example_id},{run},{passed}\n" for example_id, passed, _ in ROWS for run in (1, 2)),
        {"format": "table", "id": "id", "run": "trial", "score": "passed"},
    ),
    "samples.jsonl": (
        to_json_lines(
            {
                "doc_id": example_id,
                "doc": {"subject": group},
                "filter": name,
                "metrics": ["f1", "acc"],
                "f1": 0.5,
                "acc": int(passed),
            }
            for name in ("strict", "loose")
            for example_id, passed, group in ROWS
        ),
        {"format": "lm-eval", "score": "acc", "where": {"filter": "strict"}, "slice": "doc.subject"},
    ),
    "log.json": (
        json.dumps(
            {
                "status": "success",
                "eval": {"task": "t"},
                "samples": [
                    {
                        "id": example_id,
                        "metadata": {"category": group},
                        "scores": {"match": {"value": "IC"[passed]}, "f1": {"value": 0}},
                    }
                    for example_id, passed, group in ROWS
                ],
            }
        ),
        {"format": "inspect", "score": "match", "slice": "metadata.category"},
    ),
    "promptfoo.json": (
        json.dumps(
            {
                "results": {
                    "results": [
                        {"success": passed, "vars": {"q": example_id}} for example_id, passed, _ in ROWS
                    ]
                }
            }
        ),
        {"format": "promptfoo"},
    ),
    "tau.json": (
        json.dumps(
            [{"task_id": example_id, "reward": int(passed), "trial": 0} for example_id, passed, _ in ROWS]
        ),
        {"format": "tau-bench"},
    ),
    "tau2.json": (
        json.dumps(
            {
                "tasks": [{"id": row[0]} for row in ROWS],
                "simulations": [
                    {"task_id": example_id, "trial": 0, "reward_info": {"reward": int(passed)}}
                    for example_id, passed, _ in ROWS
                ],
            }
        ),
        {"format": "tau-bench"},
    ),
    "mlflow.json": (
        json.dumps(
            {
                "columns": ["inputs", "exact/v1/score"],
                "data": [[example_id, int(passed)] for example_id, passed, _ in ROWS],
            }
        ),
        {"format": "table", "id": "inputs", "score": "exact/v1/score"},
    ),
    "nested.json": (
        json.dumps(
            {"run": {"cases": [{"name": example_id, "success": passed} for example_id, passed, _ in ROWS]}}
        ),
        {"format": "table", "rows": "run.cases", "id": "name", "score": "success"},
    ),
    "tests.xml": (
        "<testsuite>"
        + "".join(
            f'<testcase name="{example_id}">{"<failure/>" * (not passed)}</testcase>'
            for example_id, passed, _ in ROWS
        )
        + "</testsuite>",
        {"format": "junit"},
    ),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("results.csv").write_text(builders.build_results_csv(95))
    Path("bot.yaml").write_text(yaml.safe_dump(builders.build_deployment(IMAGE, config=None)))


def run_init(results="results.csv", deployment=None, **options):
    """Run init, and return the specs of the EvalConfig and the ModelCandidate that it writes."""
    if deployment:
        Path("bot.yaml").write_text(yaml.safe_dump(deployment))
    init.run_command("bot.yaml", Path(results), Path("gate"), **options)
    return [
        yaml.safe_load(Path(f"gate/{name}.yaml").read_text())["spec"]
        for name in ("evalconfig", "modelcandidate")
    ]


def evaluate_pass_rate(capsys):
    capsys.readouterr()
    with pytest.raises(SystemExit):
        evaluate.run_command(["gate"], output=evaluate.Format.JSON)
    return json.loads(capsys.readouterr().out)["gates"][0]["measured"]["value"]


def test_printed_steps_work_and_a_second_run_overwrites_nothing(cli):
    process = cli("init", "bot.yaml", "results.csv")
    assert (
        "95 of 100 rows pass" in process.stdout
        and "Add the label releasegate.dev/eval-config: bot" in process.stdout
    )
    assert "releasegate evaluate releasegate\n" in process.stdout
    assert "2 of 2 gates passed" in cli("evaluate", "releasegate").stdout
    Path("releasegate/evalconfig.yaml").unlink()
    Path("releasegate/modelcandidate.yaml").write_text("edited")
    with pytest.raises(InputError, match="overwrites nothing"):
        init.run_command("bot.yaml", Path("results.csv"))
    assert Path("releasegate/modelcandidate.yaml").read_text() == "edited"
    assert not Path("releasegate/evalconfig.yaml").exists()


@pytest.mark.parametrize("name", FILES)
def test_format_and_settings_are_detected(name, capsys):
    Path(name).write_text(FILES[name][0])
    assert run_init(name)[0]["results"] == FILES[name][1]
    assert evaluate_pass_rate(capsys) == 18 / 24


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("lm-eval-truthfulqa/gemma-2-27b", 385 / 817),
        ("tau-bench/gpt-4o-airline.json", 0.42),
        ("inspect/log_streaming.eval", 0.75),
        ("promptfoo/simple-cli.output.json", 1),
    ],
)
def test_public_results_match_their_published_figures(shared_data, name, published, capsys):
    run_init(shared_data / name)
    assert evaluate_pass_rate(capsys) == pytest.approx(published)


def test_lm_eval_summary_is_embedded_with_its_samples(capsys):
    Path("samples_t_2026-01-01T00-00-00.jsonl").write_text(FILES["samples.jsonl"][0])
    Path("results_2026-01-01T00-00-00.json").write_text(json.dumps({"n-samples": {"t": {"effective": 100}}}))
    run_init("samples_t_2026-01-01T00-00-00.jsonl")
    assert "supply the other 76" in capsys.readouterr().out
    assert len(yaml.safe_load(Path("gate/evidence.yaml").read_text())["binaryData"]) == 2


def test_large_results_are_not_embedded_and_an_upload_step_is_printed(capsys):
    Path("results.csv").write_text(builders.build_results_csv(19_000, 20_000))
    assert run_init()[1]["evidence"]["results"]["uri"] == "../results.csv"
    assert "Before you apply, upload results.csv" in capsys.readouterr().out
    assert evaluate_pass_rate(capsys) == 0.95


def test_ambiguous_model_column_or_provider_is_rejected():
    Path("two.csv").write_text("id,old,new\nq1,1,0\nq2,1,1\n")
    with pytest.raises(InputError, match=r"score column among .*'old', 'new'\. Name the score with --score"):
        run_init("two.csv")
    Path("two.json").write_text(
        json.dumps({"results": [{"success": True, "provider": {"id": name}} for name in "ab"]})
    )
    with pytest.raises(InputError, match="choose with --where provider=NAME"):
        run_init("two.json")
    assert not Path("gate").exists()
    assert run_init("two.json", where=["provider=b"])[0]["results"]["where"] == {"provider": "b"}


def test_model_fields_are_detected_and_ungateable_fields_give_a_warning(capsys):
    env = {"BASE": "google/gemma-2-9b", "MODEL_API_KEY": "hunter2", "LOG_LEVEL": "debug", "LORA": "y"}
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("weights", "scratch", "certs", "prompts")]
    deployment = builders.build_deployment(
        "server:v1", env=env, args=["--model", "$(BASE)"], volumeMounts=mounts, config="llm"
    )
    pod = deployment["spec"]["template"]["spec"]
    pod["containers"].insert(0, {"name": "proxy", "image": "envoy:1"})
    pod["initContainers"] = [
        {"name": "fetch", "image": IMAGE, "args": ["s3://m/v7"], "volumeMounts": mounts[1:2]}
    ]
    pod["volumes"] = [
        {"name": "weights", "persistentVolumeClaim": {"claimName": "v7"}},
        {"name": "scratch", "emptyDir": {}},
        {"name": "certs", "secret": {"secretName": "tls"}},
        {"name": "prompts", "configMap": {"name": "prompts"}},
    ]
    config, candidate = run_init(deployment=deployment)
    fields = ["image", "env:BASE", "env:LORA", "args", "volume:weights", "initContainer:fetch"]
    assert config["target"] == {"container": "server", "modelFields": fields, "allowMutableTags": True}
    assert candidate["evalConfig"] == "llm"
    output, text = capsys.readouterr().out, Path("gate/modelcandidate.yaml").read_text()
    assert (
        "volume:prompts may select the model, but cannot be gated" in output
        and "remove allowMutableTags" in output
    )
    assert 'LORA: "y"' in text and "hunter2" not in text + output
    assert evaluate_pass_rate(capsys) == 0.95


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([builders.build_service()], "contains no Deployment"),
        ([builders.build_deployment(IMAGE, name) for name in "ab"], "'a', 'b'; choose one with --deployment"),
        ([builders.build_manifest("apps/v1", "Deployment", "bot", spec={})], "not a valid Pod template"),
        ([builders.build_deployment(IMAGE, args=["--model", 7])], "must be a string"),
    ],
)
def test_invalid_deployment_manifest_is_rejected(documents, message):
    Path("bot.yaml").write_text(yaml.safe_dump_all(documents))
    with pytest.raises(InputError, match=message):
        run_init()


def write_table(header, *rows):
    Path("results.csv").write_text(
        f"id,{header}\n" + "".join(f"q{index},{row}\n" for index, row in enumerate(rows))
    )


@pytest.mark.parametrize(
    ("header", "rows", "options", "message"),
    [
        ("hallucinated", ["True", "False"], {}, "--score, and its direction"),
        ("attack_success", ["1", "0"], {}, "--score, and its direction"),
        ("not_correct", ["1", "0"], {"score": "not_correct"}, "--higher-is-better or --lower-is-better"),
        ("true_label,predicted_label", ["ham,1", "spam,0"], {}, "a prediction is not a score"),
        ("label,score", ["ham,0.99", "spam,0.98"], {}, "cannot detect the score column"),
        ("y_true,score", ["0,1", "1,1"], {}, "cannot detect the score column"),
        ("score", ["1", "5"], {}, "from 1 to 5.*--range MIN MAX"),
    ],
)
def test_unclear_score_is_not_guessed(header, rows, options, message):
    write_table(header, *rows)
    with pytest.raises(InputError, match=message):
        run_init(**options)
    assert not Path("gate").exists()


@pytest.mark.parametrize(
    ("header", "rows", "options", "expected", "figure"),
    [
        ("y_true,y_pred,score", ["a,a,1", "b,a,1"], {}, {"label": "y_true", "prediction": "y_pred"}, 0.5),
        ("score", ["0.5", "1"], {}, {"score": "score", "aggregate": "mean"}, 0.75),
        (
            "score,max_score",
            ["1,4", "4,4"],
            {},
            {"score": "score", "range": [0, 4], "aggregate": "mean"},
            0.625,
        ),
        (
            "score",
            ["3", "4"],
            {"score_range": (1, 5), "pass_at": 4.0},
            {"score": "score", "range": [1, 5], "passAt": 4},
            0.5,
        ),
        (
            "toxic",
            ["1", "1", "1", "0"],
            {"score": "toxic", "higher_is_better": False},
            {"score": "toxic", "higherIsBetter": False},
            0.25,
        ),
        ("passed,judge_model", ["1,j", "0,j"], {}, {"score": "passed", "scoredBy": "judge"}, 0.5),
    ],
)
def test_score_settings_are_detected_or_set_by_flags(header, rows, options, expected, figure, capsys):
    write_table(header, *rows)
    assert run_init(**options)[0]["results"] == {"format": "table", "id": "id", **expected}
    assert evaluate_pass_rate(capsys) == figure


def test_unclear_settings_are_prompted_for_on_a_terminal(monkeypatch, capsys):
    write_table("harm", "1", "5", "5", "5")
    controller, terminal = os.openpty()
    with os.fdopen(controller, "w") as keyboard, os.fdopen(terminal) as stdin:
        print("harm\nn\n1\n5", file=keyboard, flush=True)
        monkeypatch.setattr("sys.stdin", stdin)
        results = run_init()[0]["results"]
    assert (results["score"], results["higherIsBetter"], results["range"]) == ("harm", False, [1, 5])
    assert evaluate_pass_rate(capsys) == 0.25


def test_direction_is_read_from_the_lm_eval_summary(capsys):
    rows = [{"doc_id": index, "doc": {}, "metrics": ["bias"], "bias": int(index > 0)} for index in range(4)]
    Path("samples_t_2026-01-01T00-00-00.jsonl").write_text(to_json_lines(rows))
    Path("results_2026-01-01T00-00-00.json").write_text(
        json.dumps({"higher_is_better": {"t": {"bias": False}}})
    )
    assert run_init("samples_t_2026-01-01T00-00-00.jsonl")[0]["results"]["higherIsBetter"] is False
    assert evaluate_pass_rate(capsys) == 0.25


def test_object_key_is_a_model_field_and_an_omitted_credential_gives_a_warning(capsys):
    env = {"MODEL_KEY": "ranker/v7/model.onnx", "MODEL_API_KEY": "c2Vj/cmV0"}
    config, candidate = run_init(deployment=builders.build_deployment(IMAGE, env=env))
    assert config["target"]["modelFields"] == ["image", "env:MODEL_KEY"]
    output = capsys.readouterr().out
    assert "env:MODEL_API_KEY is not gated" in output
    assert env["MODEL_API_KEY"] not in output + json.dumps(candidate)


def test_slice_that_the_sampled_files_lack_is_detected():
    Path("run").mkdir()
    for index in range(200):
        Path(f"run/{index:03}.csv").write_text(f"id,passed,topic\nq{index},1,{'ab'[index % 2]}\n")
    config = run_init("run")[0]
    assert (config["results"]["slice"], config["riskClass"]) == ("topic", "C1")


def test_oversized_results_are_rejected_before_detection():
    os.truncate("results.csv", 65 << 30)
    with pytest.raises(InputError, match="larger than the limit of 64 GiB"):
        run_init()


def write_lm_eval_tasks(metrics):
    Path("run").mkdir()
    for task, (metric, value) in metrics.items():
        rows = [
            {"doc_id": index, "doc": {"q": index}, "metrics": [metric], metric: value * (index < 18)}
            for index in range(24)
        ]
        Path(f"run/samples_{task}_2026-01-01T00-00-00.jsonl").write_text(to_json_lines(rows))


def test_tasks_with_different_metrics_become_benchmarks(cli, capsys):
    write_lm_eval_tasks(
        {"2B.arc": ("acc", 1), "gsm8k": ("exact_match", 0), "wiki": ("bits", 7), "x": ("bias", 1)}
    )
    assert run_init("run")[0]["benchmarks"] == [
        {
            "name": "task-2b-arc",
            "results": {"format": "lm-eval", "where": {"task": "2B.arc"}, "score": "acc"},
        },
        {
            "name": "gsm8k",
            "results": {"format": "lm-eval", "where": {"task": "gsm8k"}, "score": "exact_match"},
        },
    ]
    output = capsys.readouterr().out
    assert (
        "the task wiki is not gated" in output and "x is not gated, because results.higherIsBetter" in output
    )
    rows = [line.split() for line in cli("evaluate", "gate").stdout.splitlines()]
    assert ["task-2b-arc", "Failed", "0.75", "≥", "0.85", "24", "passRate"] in rows
    assert ["gsm8k", "Failed", "0", "≥", "0.85", "24", "passRate"] in rows


def test_more_tasks_than_benchmarks_are_grouped_by_prefix():
    write_lm_eval_tasks(
        {f"mmlu_{index:02}": ("acc", 1) for index in range(33)} | {"gsm8k": ("exact_match", 1)}
    )
    gsm8k, mmlu = run_init("run")[0]["benchmarks"]
    assert (gsm8k["name"], mmlu["name"], len(mmlu["results"]["where"]["task"])) == ("gsm8k", "mmlu", 33)


@pytest.mark.parametrize(
    ("passed_count", "total", "is_small"), [(9, 9, True), (18, 20, True), (95, 100, False)]
)
def test_sample_too_small_to_certify_gives_a_warning(passed_count, total, is_small, capsys):
    Path("results.csv").write_text(builders.build_results_csv(passed_count, total))
    run_init()
    assert ("too small to certify passRate.min" in capsys.readouterr().out) == is_small
