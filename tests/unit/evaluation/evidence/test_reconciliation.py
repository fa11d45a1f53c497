"""The rows of a log against its tool's own figure, size and direction."""

import json

import pytest

from releasegate.errors import InputError
from tests.support.responses import evaluate_findings, get_outcome, write_file


@pytest.fixture
def evaluate_run(tmp_path):
    """Evaluate an lm-eval run in which 90 of 100 documents score 1."""

    def evaluate_lm_eval(figure=0.9, original_count=100, higher_is_better=True, **spec):
        time = "2026-01-01T00-00-00.0"
        samples = [
            {"doc_id": index, "filter": "none", "metrics": ["acc"], "acc": int(index < 90)}
            for index in range(100)
        ]
        summary = {
            "results": {"quiz": {"acc,none": figure}},
            "n-samples": {"quiz": {"original": original_count, "effective": 100}},
            "higher_is_better": {"quiz": {"acc": higher_is_better}},
        }
        write_file(tmp_path / f"samples_quiz_{time}.jsonl", samples)
        write_file(tmp_path / f"results_{time}.json", json.dumps(summary))
        return evaluate_findings(tmp_path, results_spec={"format": "lm-eval", **spec})

    return evaluate_lm_eval


@pytest.mark.parametrize(
    ("options", "expected", "caveat"),
    [
        ({}, ("Passed", "met"), None),
        ({"figure": 0.7}, ("Inconclusive", "tool_mismatch"), "0.9, better than the tool's own"),
        ({"figure": 0.95}, ("Passed", "met"), "0.9, worse than the tool's own"),
        ({"original_count": 500}, ("Inconclusive", "incomplete"), "results.allowPartial"),
        ({"original_count": 500, "allowPartial": True}, ("Passed", "met"), "100 of its 500"),
        ({"higher_is_better": False, "higherIsBetter": False}, ("Failed", "below_threshold"), None),
    ],
)
def test_disagreement_with_the_tool_is_named(evaluate_run, options, expected, caveat):
    findings = evaluate_run(**options)
    result, caveats = findings.measurements["passRate"], findings.details["results"].get("caveats", [])
    assert get_outcome(result) == expected
    assert [caveat in text and caveat in result.message for text in caveats] == ([True] if caveat else [])


def test_direction_must_be_set_in_the_policy(evaluate_run):
    with pytest.raises(InputError, match=r"set results\.higherIsBetter: false"):
        evaluate_run(higher_is_better=False)
