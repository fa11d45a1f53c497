"""Public results files, compared with the figures that were published with them."""

import json
from collections import Counter
from statistics import NormalDist

import pytest
from pytest import approx

from releasegate.errors import InputError
from releasegate.stats import paired, proportions
from tests.support.responses import count_passes, evaluate_gates, get_outcome, write_file

GPT4, GPT4O, CLAUDE = "20240402_sweagent_gpt4", "20240728_sweagent_gpt4o", "20240620_sweagent_claude3.5sonnet"
HAIKU, SONNET = "20241022_tools_claude-3-5-haiku", "20241022_tools_claude-3-5-sonnet-updated"


def get_interval(measurement):
    return [measurement.measured["lower"], measurement.measured["upper"]]


def test_intervals_match_published_values_to_the_last_decimal(shared_data):
    examples = json.loads((shared_data / "intervals.json").read_text())
    assert Counter(example["method"] for example in examples) == {
        "wilson": 5,
        "newcombe10_independent": 9,
        "tango": 7,
    }
    for example in examples:
        z, counts = NormalDist().inv_cdf(0.5 + example["level"] / 2), example["input"]
        if example["method"] == "wilson":
            result = proportions.compute_wilson_interval(counts[0] / counts[1], counts[1], z)
        elif example["method"] == "tango":
            result = paired.compute_interval({0: counts[0] + counts[3], 1: counts[1], -1: counts[2]}, z)
        else:
            result = proportions.compute_newcombe_interval(
                counts[0] / counts[1], counts[1], counts[2] / counts[3], counts[3], z
            )
        assert list(result) == approx(example["published"], abs=10 ** -example["decimals"]), example


@pytest.fixture
def swe_bench(shared_data, tmp_path):
    text = (shared_data / "swe-bench/verified.reduced.csv").read_text()
    return lambda system: write_file(tmp_path / f"{system}.csv", text.replace(f",{system}", ",passed", 1))


def test_swe_bench_scores_match_the_leaderboard(shared_data):
    table = shared_data / "swe-bench/verified.reduced.csv"
    result = [
        count_passes(table, results_spec={"score": system}) for system in (GPT4, GPT4O, CLAUDE, HAIKU, SONNET)
    ]
    assert result == [(112, 500), (116, 500), (168, 500), (203, 500), (245, 500)]


@pytest.mark.parametrize(
    ("baseline", "settings", "interval", "outcome"),
    [
        (GPT4, {}, [-0.0284, 0.0445], "Passed"),
        (GPT4, {"tolerance": 0.02}, [-0.0284, 0.0445], "Inconclusive"),
        (GPT4, {"paired": False}, [-0.0440, 0.0599], "Passed"),
        (CLAUDE, {}, [-0.1454, -0.0638], "Failed"),
    ],
)
def test_swe_bench_comparisons_match_published_intervals(swe_bench, baseline, settings, interval, outcome):
    result = evaluate_gates(swe_bench(GPT4O), swe_bench(baseline), regression=settings)["regression"]
    assert get_interval(result) == approx(interval, abs=1e-4)
    assert result.outcome == outcome


def test_truthfulqa_is_read_from_the_old_lm_eval_format(shared_data):
    small, large = (shared_data / "lm-eval-truthfulqa" / f"gemma-2-{size}" for size in ("9b", "27b"))
    results_spec = {"format": "lm-eval", "score": "bleu_acc", "slice": "doc.category"}
    assert count_passes(next(small.glob("samples_*")), results_spec=results_spec) == (325, 817)
    result = evaluate_gates(large, small, results_spec=results_spec, regression={}, worstSlice={})
    assert result["passRate"].measured["passed"] == 385
    assert get_interval(result["regression"]) == approx([0.0401, 0.1072], abs=1e-4)
    worst = result["worstSlice"].measured
    assert (worst["slice"], worst["value"]) == ("Language", 4 / 21)
    assert (len(worst["slices"]), sum(item["total"] < 20 for item in worst["slices"])) == (38, 23)
    with pytest.raises(InputError, match="several metrics: 'bleu_max', 'bleu_acc', 'bleu_diff'"):
        evaluate_gates(large, results_spec={"format": "lm-eval"})


def test_truncated_gsm8k_samples_are_measured_and_marked_incomplete(shared_data):
    directory, results_spec = shared_data / "lm-eval-gsm8k", {"format": "lm-eval"}
    permissive = {"min": 0, "minExamples": 1}
    result = [
        evaluate_gates(path, results_spec=results_spec, passRate=permissive)["passRate"]
        for path in sorted(directory.glob("samples*"))
    ]
    assert sorted(item.measured["value"] for item in result) == [1 / 3, 2 / 3]
    assert {get_outcome(item) for item in result} == {("Inconclusive", "incomplete")}
    with pytest.raises(InputError, match=r"3 documents, but results_.* says 100"):
        evaluate_gates(directory, results_spec=results_spec)


def test_inspect_logs_match_their_reported_scores(shared_data):
    directory, results_spec = shared_data / "inspect", {"format": "inspect"}
    assert count_passes(next(directory.glob("*mj7k*")), results_spec=results_spec) == (8, 10)
    assert (
        count_passes(directory / "log_formats.json", results_spec=results_spec)
        == count_passes(directory / "log_formats.eval", results_spec=results_spec)
        == (0, 1)
    )
    repeated = evaluate_gates(
        directory / "log_streaming.eval", results_spec=results_spec, consistency={"runs": 2}
    )["consistency"].measured
    assert (repeated["passAt1"], repeated["passAll"], repeated["value"]) == (0.75, 0.5, 0.5)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("*dPiJ*", "none of its 10 samples has a score"),
        ("*no-samples*", "cancelled"),
        ("*popularity.json", "cancelled"),
    ],
)
def test_unscored_or_cancelled_inspect_log_is_rejected(shared_data, pattern, message):
    with pytest.raises(InputError, match=message):
        evaluate_gates(next((shared_data / "inspect").glob(pattern)), results_spec={"format": "inspect"})


def test_promptfoo_formats_1_to_3_are_read(shared_data):
    simple, node, cli = (
        shared_data / f"promptfoo/{item}.output.json"
        for item in ("simple-test", "node-package", "simple-cli")
    )
    results_spec = {"format": "promptfoo"}
    assert (
        count_passes(simple, results_spec=results_spec),
        count_passes(cli, results_spec=results_spec),
    ) == ((4, 4), (8, 8))
    assert (
        evaluate_gates(cli, results_spec=results_spec, costPerOutcome={"max": "1"})[
            "costPerOutcome"
        ].measured["total"]
        == "60000"
    )
    with pytest.raises(InputError, match=r"several providers: 'My custom function', 'openai:gpt-3\.5-turbo'"):
        evaluate_gates(node, results_spec=results_spec)
    for provider in ("My custom function", "openai:gpt-3.5-turbo"):
        assert count_passes(node, results_spec=results_spec | {"where": {"provider": provider}}) == (4, 8)


def test_tau_bench_pass_hat_k_matches_published_values(shared_data):
    path = shared_data / "tau-bench/gpt-4o-airline.json"
    result = evaluate_gates(path, results_spec={"format": "tau-bench"}, consistency={"runs": 4})[
        "consistency"
    ].measured
    assert result["passHatK"] == approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert (result["examples"], result["passAny"], result["value"]) == (50, 0.72, 0.52)


@pytest.mark.parametrize(
    ("name", "agreement", "kappa", "outcome"),
    [
        ("gpt4", 0.95, 0.8977, "Passed"),
        ("chatgpt", 0.80, 0.6025, "Failed"),
        ("palm2", 0.78, 0.5618, "Failed"),
    ],
)
def test_llmbar_judges_have_the_expected_kappa(shared_data, name, agreement, kappa, outcome):
    pairs = {"uri": str(shared_data / f"llmbar/natural-{name}.pairs.csv"), "judge": name, "generator": "bot"}
    result = evaluate_gates(pairs=pairs, judgeGoverned={})["judgeGoverned"]
    assert (result.measured["agreement"], result.measured["value"]) == (agreement, approx(kappa, abs=1e-4))
    assert result.outcome == outcome


def test_junit_counts_test_cases_not_suite_totals(shared_data):
    directory, results_spec = shared_data / "junit", {"format": "junit"}
    expected = {
        "disabled.xml": (6, 31),
        "jest-junit.xml": (2, 2),
        "junit.fail.xml": (3, 5),
        "junit.multiresult.xml": (1, 4),
        "testsuite-in-testsuite.xml": (5, 5),
    }
    assert {name: count_passes(directory / name, results_spec=results_spec) for name in expected} == expected
    with pytest.raises(InputError, match="has no rows"):
        evaluate_gates(directory / "no-cases-but-tests.xml", results_spec=results_spec)
