import json
import random

import pytest

from releasegate.errors import InputError
from tests.support.responses import build_rows, count_passes, evaluate_findings, evaluate_gates, get_outcome


def test_every_gate_is_skipped_without_its_evidence(file):
    gates = ["worstSlice", "regression", "consistency", "judgeGoverned", "hybridScore", "costPerOutcome"]
    result = evaluate_gates(
        **{name: {} for name in (*gates, "goldenCoverage", "latency")}, metrics=[{"metric": "mae", "max": 1}]
    )
    assert (len(result), {item.outcome for item in result.values()}) == (10, {"Skipped"})
    assert get_outcome(evaluate_gates(file(build_rows(1, 1)), regression={})["regression"]) == (
        "Skipped",
        "no_baseline",
    )


def test_findings_size_is_bounded_with_many_long_names(file):
    names = ["😀" * 200 + str(index) for index in range(2000)]
    candidate_file, baseline_file = (
        file(
            [{"id": name, "slice": name, "passed": (index + offset) % 2} for index, name in enumerate(names)]
        )
        for offset in (0, 1)
    )
    result = evaluate_findings(candidate_file, baseline_file, worstSlice={}, regression={}, consistency={})
    assert len(result.model_dump_json().encode()) < 32 * 1024
    listed = result.measurements["worstSlice"].measured
    assert len(listed["slices"]) + listed["slicesLeftOut"] == 2000


def test_dataset_ids_slices_and_labels_take_precedence(file):
    dataset = file(
        [{"id": index, "slice": "ab"[index % 2], "label": "x"} for index in range(40)], "set.jsonl"
    )
    table = [
        {"id": index, "slice": "easy", "label": "y", "prediction": "xy"[index < 2]} for index in range(36)
    ]
    result = evaluate_gates(file(table), dataset=dataset, worstSlice={})
    assert [result["passRate"].measured[key] for key in ("passed", "examples", "missing")] == [34, 40, 4]
    assert [(item["slice"], item["passed"]) for item in result["worstSlice"].measured["slices"]] == [
        ("a", 17),
        ("b", 17),
    ]


def test_id_missing_from_one_run_fails_in_that_run(file):
    assert count_passes([file(build_rows(2, 2)), file(build_rows(1, 1))], dataset=file(build_rows(0, 2))) == (
        1.5,
        2,
    )


def test_id_outside_the_dataset_is_rejected_in_results_and_dropped_from_the_baseline(file):
    dataset = file(build_rows(0, 80))
    with pytest.raises(InputError, match="row 82: the id '80' is not in the dataset"):
        evaluate_gates(file(build_rows(81, 81)), dataset=dataset)
    result = evaluate_gates(
        file(build_rows(80, 80)),
        file(build_rows(75, 75) + build_rows(9, 9, "old")),
        dataset=dataset,
        regression={},
    )
    assert [result["regression"].measured[key] for key in ("examples", "missing", "new")] == [75, 0, 5]
    result = evaluate_gates(
        file(build_rows(80, 80)), file(build_rows(9, 9, "old")), dataset=dataset, regression={}
    )
    assert get_outcome(result["regression"]) == ("Inconclusive", "nothing_to_compare")


def test_duplicate_dataset_id_is_rejected(file):
    with pytest.raises(InputError, match="row 3: the id '0' already names another example"):
        evaluate_gates(file(build_rows(1, 1)), dataset=file("id,slice\n0,a\n0,b\n"))


def test_row_order_does_not_affect_findings(file):
    generator = random.Random(0)

    def build_table():
        return [
            {
                "id": index,
                "run": run,
                "label": index % 3,
                "prediction": generator.choice([index % 3] * 5 + [0]),
                "cost": generator.random(),
            }
            for index in range(60)
            for run in range(3)
        ]

    def serialize_findings(*tables):
        metrics = [{"metric": "macroF1", "tolerance": 0.1}, {"metric": "rmse", "max": 1}]
        gates = {name: {} for name in ("worstSlice", "regression", "consistency", "costPerOutcome")}
        return json.dumps(evaluate_findings(*map(file, tables), **gates, metrics=metrics).to_json())

    tables = build_table(), build_table()
    assert serialize_findings(*tables) == serialize_findings(
        *(generator.sample(item, len(item)) for item in tables)
    )
