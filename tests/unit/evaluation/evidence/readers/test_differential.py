"""Logs that the real tools wrote: our figure equals the tool's, or the message explains the difference."""

import gzip
import json
import zipfile
from xml.etree import ElementTree

import pytest
from pytest import approx

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import EvidenceSource, ReadOptions
from releasegate.evaluation.evidence.readers.inspect_log import read_inspect
from tests.support.readers import INSPECT, JUNIT, LM_EVAL, PROMPTFOO, read_json_lines
from tests.support.responses import FIXTURES, evaluate_findings, evaluate_gates, get_outcome

OPTIONS = FIXTURES / "options"
PERMISSIVE_PASS_RATE = {"min": 0, "minExamples": 1}
CONTAINS_YES = {"scorers": [{"type": "contains", "value": "yes"}]}


def evaluate_pass_rate(path, results_spec):
    return evaluate_gates(path, results_spec=results_spec, passRate=PERMISSIVE_PASS_RATE)["passRate"]


def assert_reconciled(measurement, tool_figure, cause):
    """`cause` is the expected explanation, or None if the two figures must be equal."""
    value = measurement.measured["value"]
    assert (value == approx(tool_figure)) == (cause is None)
    assert ("the tool's own" in measurement.message) == (cause is not None)
    assert (cause or "") in measurement.message
    assert (measurement.outcome == "Passed") == (value <= tool_figure + 1e-9)


def load_promptfoo_output(name):
    return json.loads(gzip.decompress((OPTIONS / f"promptfoo-{name}.json.gz").read_bytes()))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, None) for name in ("mean", "two_reducers", "limit", "sample_id", "retry", "shuffled_1")),
        *((reducer, f"epochs with {reducer}") for reducer in ("at_least_3", "max", "mode", "pass_at_2")),
        ("error", "errored, unscored or absent (1)"),
    ],
)
def test_inspect_figure_is_reconciled(name, cause):
    with zipfile.ZipFile(path := OPTIONS / f"{name}.eval") as archive:
        scores = json.loads(archive.read("header.json"))["results"]["scores"]
    measurement = evaluate_pass_rate(path, INSPECT | {"allowPartial": True})
    assert_reconciled(measurement, scores[-1]["metrics"]["accuracy"]["value"], cause)


@pytest.mark.parametrize(
    ("name", "metric", "filter_name", "cause"),
    [
        ("limit", "exact_match", "plain", None),
        ("limit", "exact_match", "shouted", None),
        ("samples", "exact_match", "none", None),
        ("metrics", "followed", "none", "only if every item is true"),
        ("metrics", "typical", "none", "'median'"),
    ],
)
def test_lm_eval_figure_is_reconciled(name, metric, filter_name, cause):
    directory = OPTIONS / f"lm-eval-{name}"
    [figures] = json.loads(next(directory.glob("results_*")).read_text())["results"].values()
    results_spec = LM_EVAL | {"score": metric, "where": {"filter": filter_name}, "allowPartial": True}
    for path in (directory, next(directory.glob("samples_*"))):
        assert_reconciled(evaluate_pass_rate(path, results_spec), figures[f"{metric},{filter_name}"], cause)


@pytest.mark.parametrize(("name", "example_count"), [("plain", 5), ("repeat", 5), ("first", 2), ("range", 2)])
def test_promptfoo_figure_is_reconciled_with_shared_test_names(name, example_count):
    stats = load_promptfoo_output(name)["results"]["stats"]
    measurement = evaluate_pass_rate(
        OPTIONS / f"promptfoo-{name}.json.gz", PROMPTFOO | {"allowPartial": True}
    )
    assert_reconciled(measurement, stats["successes"] / (stats["successes"] + stats["failures"]), None)
    assert measurement.measured["examples"] == example_count


@pytest.mark.parametrize(("name", "cause"), [("plain", None), ("retry", None), ("rerunfailures", "retried")])
def test_pytest_figure_is_reconciled(name, cause):
    suite = ElementTree.parse(path := OPTIONS / f"pytest-{name}.xml").find("testsuite")
    tool_figure = 1 - int(suite.get("failures")) / int(suite.get("tests"))
    assert_reconciled(evaluate_pass_rate(path, JUNIT), tool_figure, cause)


@pytest.mark.parametrize(
    ("name", "results_spec", "counts"),
    [
        ("limit.eval", INSPECT, "2 of its 4"),
        ("sample_id.eval", INSPECT, "2 of its 4"),
        ("lm-eval-limit", LM_EVAL | {"where": {"filter": "plain"}}, "3 of its 4"),
        ("lm-eval-samples", LM_EVAL, "2 of its 3"),
        ("promptfoo-first.json.gz", PROMPTFOO, "2 of its 5"),
        ("promptfoo-range.json.gz", PROMPTFOO, "2 of its 5"),
    ],
)
def test_limited_run_is_incomplete(name, results_spec, counts):
    measurement = evaluate_pass_rate(OPTIONS / name, results_spec)
    assert get_outcome(measurement) == ("Inconclusive", "incomplete")
    assert f"limited to {counts}" in measurement.message


def test_promptfoo_missing_repeat_is_incomplete_despite_allow_partial(file):
    rows = load_promptfoo_output("repeat")["results"]["results"][:-1]
    measurement = evaluate_pass_rate(file(rows, "output.jsonl"), PROMPTFOO | {"allowPartial": True})
    assert get_outcome(measurement) == ("Inconclusive", "incomplete")


def test_lm_eval_doc_id_gap_without_a_summary_is_incomplete(file):
    rows = read_json_lines(next(OPTIONS.glob("lm-eval-samples/samples_*")))
    assert "limited to 2 of its 3" in evaluate_pass_rate(file(rows, "samples.jsonl"), LM_EVAL).message


def test_lm_eval_direction_must_match_the_policy():
    directory, results_spec = OPTIONS / "lm-eval-metrics", LM_EVAL | {"score": "toxic"}
    with pytest.raises(InputError, match="higherIsBetter: false"):
        evaluate_pass_rate(directory, results_spec)
    assert_reconciled(evaluate_pass_rate(directory, results_spec | {"higherIsBetter": False}), 0.75, None)


@pytest.mark.parametrize(
    ("name", "results_spec", "counts"),
    [
        ("lm-eval-limit", LM_EVAL | {"where": {"filter": "plain"}}, [6, 3, 3, 0]),
        ("pytest-rerunfailures.xml", JUNIT, [9, 4, 5, 0]),
        ("error.eval", INSPECT, [4, 3, 0, 1]),
    ],
)
def test_every_row_is_used_filtered_or_errored(name, results_spec, counts):
    summary = evaluate_findings(OPTIONS / name, results_spec=results_spec).details["results"]
    assert [summary[key] for key in ("read", "used", "filtered", "errored")] == counts


@pytest.mark.parametrize(
    ("name", "results_spec", "is_model_graded"),
    [
        ("model_graded.eval", INSPECT, True),
        ("custom_grader.eval", INSPECT | {"score": "rubric"}, True),
        ("custom_grader.eval", INSPECT | {"score": "scores.rubric.value"}, True),
        ("custom_grader.eval", INSPECT | {"score": "includes"}, False),
        ("model_graded.eval", INSPECT | CONTAINS_YES, False),
        ("promptfoo-plain.json.gz", PROMPTFOO, True),
        ("promptfoo-first.json.gz", PROMPTFOO, False),
    ],
)
def test_model_graded_score_requires_judge_governance(name, results_spec, is_model_graded):
    assert ("judgeGoverned" in evaluate_gates(OPTIONS / name, results_spec=results_spec)) == is_model_graded


def test_inspect_cost_and_latency_exclude_the_grader():
    source = EvidenceSource(OPTIONS / "custom_grader.eval", "log.eval", lambda _: None)
    roles = frozenset({"id", "score", "cost", "latency_ms"})
    [file_rows] = read_inspect(source, ReadOptions(ResultsSpec.parse(INSPECT | {"score": "rubric"}), roles))
    assert file_rows.rows["cost"].to_list() == ["0.001"] * 4
    assert all(0 < float(value) < 2000 for value in file_rows.rows["latency_ms"])  # the grader slept 2,000 ms


@pytest.mark.parametrize(
    ("name", "results_spec"), [("truncated.eval", INSPECT), ("promptfoo-plain.json.gz", PROMPTFOO)]
)
def test_zero_cost_with_used_tokens_is_unknown(name, results_spec):
    result = evaluate_gates(OPTIONS / name, results_spec=results_spec, costPerOutcome={"max": "1"})
    assert result["costPerOutcome"].outcome == "Inconclusive"


@pytest.mark.parametrize(
    ("name", "results_spec", "expected"),
    [("truncated.eval", INSPECT, (0, 4)), ("promptfoo-plain.json.gz", PROMPTFOO, (2, 1))],
)
def test_truncated_answer_fails_the_scorers_and_is_counted(name, results_spec, expected):
    findings = evaluate_findings(OPTIONS / name, results_spec=results_spec | CONTAINS_YES)
    assert (
        findings.measurements["passRate"].measured["passed"],
        findings.details["results"]["truncated"],
    ) == expected


def test_output_path_selects_the_text_and_its_finish_reason(file):
    choices = [
        {"text": "yes", "finish_reason": "stop", "stop_reason": "\n"},
        {"text": "yes", "finish_reason": "length"},
    ]
    path = file([{"task_id": index, "info": choice} for index, choice in enumerate(choices)], "run.json")
    results_spec = {"format": "tau-bench"} | CONTAINS_YES
    assert evaluate_pass_rate(path, results_spec | {"output": "info.text"}).measured["passed"] == 1
    with pytest.raises(InputError, match=r"'info\.txt', the source of results\.output"):
        evaluate_pass_rate(path, results_spec | {"output": "info.txt"})


def test_inspect_shuffled_choices_pair_with_the_baseline():
    paths = [OPTIONS / f"shuffled_{seed}.eval" for seed in (1, 2)]
    assert evaluate_gates(*paths, results_spec=INSPECT, regression={})["regression"].measured["examples"] == 4
