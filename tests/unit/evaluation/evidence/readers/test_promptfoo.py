"""The promptfoo reader."""

import json

import pytest

from releasegate.errors import InputError
from tests.support.readers import PROMPTFOO, get_slice_counts, read_json_lines
from tests.support.responses import (
    FIXTURES,
    count_passes,
    evaluate_gates,
    get_outcome,
)


@pytest.mark.parametrize("name", ["promptfoo.json", "promptfoo.jsonl"])
def test_promptfoo_repeats_count_as_runs_and_failures_are_not_errors(name):
    results_spec = PROMPTFOO | {"slice": "metadata.topic"}
    result = evaluate_gates(
        FIXTURES / name,
        results_spec=results_spec,
        worstSlice={},
        consistency={"runs": 2},
        costPerOutcome={"max": "1"},
    )
    assert get_slice_counts(result) == {"easy": (3, 4), "hard": (0.5, 2)}
    assert result["passRate"].measured["errored"] == 2
    assert result["consistency"].measured["value"] == 1 / 6
    assert result["consistency"].measured["missingRuns"] == 2  # both runs of the cached test
    assert result["costPerOutcome"].measured["total"] == "5000"  # ten costs of 5.000000000000001e-7


def test_promptfoo_test_without_assertions_cannot_make_a_gate_pass():
    def get_pass_rate_outcome(minimum):
        gate = {"min": minimum, "minExamples": 1, "margin": 1}
        return get_outcome(
            evaluate_gates(FIXTURES / "promptfoo.json", results_spec=PROMPTFOO, passRate=gate)["passRate"]
        )

    assert get_pass_rate_outcome(0.4) == ("Passed", "met")
    assert get_pass_rate_outcome(0.5) == ("Inconclusive", "unchecked")


def test_promptfoo_ids_are_independent_of_prompt_order_and_repeat_count(file):
    single_run = [
        row for row in reversed(read_json_lines(FIXTURES / "promptfoo.jsonl")) if row.pop("repeatIndex") == 0
    ]
    single_run = [
        row | {"repeatGroupId": None, "testIdx": index, "prompt": {"label": "Old"}}
        for index, row in enumerate(single_run)
    ]
    result = evaluate_gates(
        FIXTURES / "promptfoo.json", file(single_run, "old.jsonl"), results_spec=PROMPTFOO, regression={}
    )
    assert [result["regression"].measured[key] for key in ("examples", "missing", "regressed")] == [6, 0, 1]


def test_promptfoo_output_with_fewer_results_than_its_stats_is_rejected(file):
    output = json.loads((FIXTURES / "promptfoo.json").read_text())
    output["results"]["results"] = [item for item in output["results"]["results"] if item["success"]]
    with pytest.raises(InputError, match="has 7 results, but its stats count 12"):
        evaluate_gates(file(json.dumps(output), "output.json"), results_spec=PROMPTFOO)


def test_promptfoo_provider_filter_is_required_with_several_providers(file):
    original = FIXTURES / "promptfoo.jsonl"
    rows = [
        row | {"promptIdx": index, "provider": {"id": provider}}
        for row in read_json_lines(original)
        for index, provider in enumerate(("a", "b"))
    ]
    path = file(rows, "output.jsonl")
    with pytest.raises(InputError, match="several providers: 'a', 'b'"):
        evaluate_gates(path, results_spec=PROMPTFOO)
    assert count_passes(path, results_spec=PROMPTFOO | {"where": {"provider": "b"}}) == count_passes(
        original, results_spec=PROMPTFOO
    )


def test_promptfoo_providers_with_the_same_name_are_rejected(file):
    duplicated = [
        row | {"promptIdx": column}
        for row in read_json_lines(FIXTURES / "promptfoo.jsonl")
        for column in (0, 1)
    ]
    with pytest.raises(InputError, match="two providers or prompts have the same name"):
        evaluate_gates(file(duplicated, "output.jsonl"), results_spec=PROMPTFOO)
