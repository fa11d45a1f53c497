"""Every row is counted once, and no rearrangement of the evidence raises a pass rate."""

import random
from fractions import Fraction

import pytest
from pytest import approx

from releasegate.errors import InputError
from tests.support.responses import (
    build_manifests,
    build_rows,
    count_passes,
    evaluate_findings,
    evaluate_gates,
    get_outcome,
    write_file,
)


def test_rows_read_are_used_filtered_or_errored_in_the_receipt_and_reports(cli, tmp_path):
    rows = build_rows(5, 7, split="test") + build_rows(1, 2, "e", split="test", error="timeout")
    write_file(tmp_path / "results.csv", rows + build_rows(3, 3, "t", split="train"))
    write_file(tmp_path / "dataset.csv", [{"id": row["id"]} for row in [*rows, {"id": "absent"}]])
    manifests = build_manifests(results={"where": {"split": "test"}}, dataset={"uri": "dataset.csv"})
    paths = [write_file(tmp_path / f"{item['kind']}.yaml", [item]) for item in manifests]
    process = cli("evaluate", *paths, "--report", "report.md", "--report", "report.html", cwd=tmp_path)
    assert process.returncode != 2, process.stderr
    for name in ("report.md", "report.html"):
        assert "12 read = 7 used + 3 filtered + 2 errored; 1 missing" in (tmp_path / name).read_text()


def test_absent_id_fails_in_each_run_of_one_table(file):
    rows = build_rows(4, 4, run=1) + build_rows(2, 2, run=2) + build_rows(1, 1, run=3)
    findings = evaluate_findings(file(rows), dataset=file(build_rows(0, 4)))
    assert findings.measurements["passRate"].measured["value"] == approx(7 / 12)
    assert findings.details["results"]["missing"] == 5


def test_copied_file_is_not_a_run_unless_the_model_is_deterministic(file):
    runs = [file(build_rows(20, 20)) for _ in range(3)]
    runs[2] = write_file(runs[2].parent / "README.md", "notes").parent  # the directory's digest differs
    findings = evaluate_findings(runs, consistency={})
    assert get_outcome(findings.measurements["consistency"]) == ("Inconclusive", "too_few_runs")
    assert "results.deterministic" in findings.measurements["consistency"].message
    assert [findings.details["results"][key] for key in ("read", "used", "filtered")] == [60, 20, 40]
    options = {"consistency": {}, "results_spec": {"deterministic": True}}
    assert evaluate_gates(runs, **options)["consistency"].outcome == "Passed"


def test_copy_never_raises_the_pass_rate(file):
    better, worse = build_rows(6, 6), build_rows(0, 6)
    assert count_passes([file(better), file(better), file(worse)]) == (3, 6)
    assert count_passes([file(better), file(worse), file(worse)]) == (2, 6)


def test_results_are_not_their_own_baseline_without_reuse_evidence(file):
    results, baseline = (file(build_rows(0, 80, label=1, prediction=1)) for _ in range(2))
    gates = {"regression": {}, "metrics": [{"metric": "mae", "tolerance": 1}]}
    result = evaluate_gates(results, baseline.parent, **gates)
    for gate in ("regression", "mae"):
        assert get_outcome(result[gate]) == ("Inconclusive", "same_evidence")
        assert "reuseEvidence" in result[gate].message
    assert result["passRate"].outcome == "Passed"
    assert evaluate_gates(results, baseline, reuses_evidence=True, **gates)["regression"].outcome == "Passed"


@pytest.mark.parametrize("aggregate", ["passRate", "mean"])
@pytest.mark.parametrize("seed", range(6))
def test_deleting_duplicating_reordering_or_splitting_never_raises_the_rate(file, seed, aggregate):
    generator = random.Random(seed)
    example_count, run_count = generator.randint(3, 8), generator.randint(1, 4)
    # Example 0 always passes: a run with no row left is invisible.
    rows = [
        {"id": index, "run": run, "score": generator.choice([0, 0, 0.5, 1, 1]) if index else 1}
        for index in range(example_count)
        for run in range(run_count)
    ]
    credits = [row["score"] if aggregate == "mean" else row["score"] == 1 for row in rows]
    expected = float(Fraction(sum(credits)) / len(rows))
    options = {"dataset": file(build_rows(0, example_count)), "results_spec": {"aggregate": aggregate}}

    def measure_rate(results):
        findings = evaluate_findings(results, **options)
        counts = findings.details["results"]
        assert counts["read"] == counts["used"] + counts["filtered"] + counts["errored"]
        return findings.measurements["passRate"].measured["value"]

    def split_rows(table):
        table, index = generator.sample(table, len(table)), generator.randint(1, len(table))
        return [part for part in (table[:index], table[index:]) if part]

    def write_directory(parts):
        directory = file(parts[0]).parent
        for index, part in enumerate(parts[1:]):
            write_file(directory / f"{index}.csv", part)
        return directory

    def write_runs(table):
        return [file([row for row in table if row["run"] == run]) for run in range(run_count)]

    for results in (
        file(generator.sample(rows, len(rows))),
        write_directory(split_rows(rows)),
        write_runs(rows),
    ):
        assert measure_rate(results) == approx(expected)
    remaining = [row for row in rows if row["score"] == 1 or generator.random() < 0.3]
    for results in (
        file(remaining),
        write_directory(split_rows(remaining)),
        [file(part) for part in split_rows(remaining)],
        [*write_runs(remaining), generator.choice(write_runs(remaining))],
    ):
        assert measure_rate(results) <= expected + 1e-12
    with pytest.raises(InputError, match="is repeated"):
        measure_rate(file([*rows, rows[0]]))


def test_results_supplied_by_hand_are_checked_under_a_collecting_policy(file):
    runs, container = [file(build_rows(100, 100)) for _ in range(3)], {"image": "bot@sha256:" + "0" * 64}
    spec = {"collect": {"storage": "pvc://evidence/collected", "container": container}}
    gates = evaluate_gates(runs, runs[0], spec=spec, consistency={}, regression={})
    assert (gates["consistency"].reason, gates["regression"].reason) == ("too_few_runs", "same_evidence")
