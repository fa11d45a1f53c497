"""The lm-evaluation-harness reader."""

import shutil

import pytest

from releasegate.errors import InputError
from tests.support.readers import LM_EVAL, LM_EVAL_PLAIN, LM_EVAL_SUMS, get_slice_counts, read_json_lines
from tests.support.responses import (
    FIXTURES,
    count_passes,
    evaluate_gates,
    get_outcome,
    write_file,
)


def test_lm_eval_subtasks_are_one_table_sliced_by_task():
    assert "\u2028" in LM_EVAL_SUMS.read_text()
    assert get_slice_counts(
        evaluate_gates(FIXTURES / "lm-eval", results_spec=LM_EVAL_PLAIN, worstSlice={})
    ) == {
        "sums": (2, 4),
        "words": (2, 3),
    }


def test_lm_eval_filter_is_required_and_determines_the_score():
    with pytest.raises(InputError, match=r"samples_sums.*has the filters 'plain', 'shouted'"):
        evaluate_gates(LM_EVAL_SUMS, results_spec=LM_EVAL)
    assert count_passes(LM_EVAL_SUMS, results_spec=LM_EVAL | {"where": {"filter": "shouted"}}) == (1, 4)


def test_lm_eval_filter_missing_from_a_subtask_is_rejected():
    with pytest.raises(InputError, match=r"samples_words.*has the filters 'none'"):
        evaluate_gates(FIXTURES / "lm-eval", results_spec=LM_EVAL | {"where": {"filter": "plain"}})


def test_lm_eval_score_is_required_with_several_metrics(file):
    rows = [row | {"metrics": ["f1", "acc"], "f1": 0.0, "acc": 1.0} for row in read_json_lines(LM_EVAL_SUMS)]
    path = file(rows, "samples.jsonl")
    with pytest.raises(InputError, match="several metrics: 'f1', 'acc'"):
        evaluate_gates(path, results_spec=LM_EVAL_PLAIN)
    assert count_passes(path, results_spec=LM_EVAL_PLAIN | {"score": "acc"}) == (4, 4)


def test_lm_eval_repeats_count_as_one_run():
    assert (
        get_outcome(
            evaluate_gates(LM_EVAL_SUMS, results_spec=LM_EVAL_PLAIN, consistency={"runs": 2})["consistency"]
        )[1]
        == "too_few_runs"
    )


@pytest.mark.parametrize("kept_rows", [None, 2], ids=["a subtask's file", "a subtask's last row"])
def test_lm_eval_directory_with_missing_rows_is_rejected(tmp_path, kept_rows):
    samples_path = next(shutil.copytree(FIXTURES / "lm-eval", tmp_path / "run").glob("samples_words*"))
    write_file(
        samples_path, read_json_lines(samples_path)[:kept_rows]
    ) if kept_rows else samples_path.unlink()
    with pytest.raises(InputError, match=rf"words has {kept_rows or 0} documents, but results_.* says 3"):
        evaluate_gates(samples_path.parent, results_spec=LM_EVAL_PLAIN)


def test_lm_eval_question_is_compared_by_content_not_doc_hash(file):
    reordered = [
        row | {"doc": dict(reversed(row["doc"].items())), "doc_hash": "x"}
        for row in read_json_lines(LM_EVAL_SUMS)
    ]
    result = evaluate_gates(
        LM_EVAL_SUMS, file(reordered, "v1.jsonl"), results_spec=LM_EVAL_PLAIN, regression={}
    )["regression"]
    assert (result.measured["examples"], result.measured["value"]) == (4, 0)
    changed = [row | {"doc": {"question": "another"}} for row in read_json_lines(LM_EVAL_SUMS)]
    with pytest.raises(InputError, match="row 1: the id '0' has another question"):
        evaluate_gates(LM_EVAL_SUMS, file(changed, "v1.jsonl"), results_spec=LM_EVAL_PLAIN, regression={})


def test_lm_eval_unknown_path_error_lists_the_existing_paths():
    with pytest.raises(InputError, match=r"no row has a value at 'doc.topics'.*'doc.topic'"):
        evaluate_gates(LM_EVAL_SUMS, results_spec=LM_EVAL_PLAIN | {"slice": "doc.topics"}, worstSlice={})
