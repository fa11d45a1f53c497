"""Reports and replays of evaluations with benchmarks, baselines and earlier models."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from releasegate.api.receipt import Evaluation
from releasegate.errors import InputError
from releasegate.operations.replay import replay_evaluation
from releasegate.operations.report_writer import write_report
from releasegate.receipts.keys import Keyring
from releasegate.receipts.seal import open_receipt
from releasegate.receipts.statement import wrap_unsigned
from releasegate.report.benchmarks import group_gates
from releasegate.report.charts import build_chart_value
from releasegate.report.junit import render_junit
from releasegate.report.markdown import render_markdown
from releasegate.report.slices import build_slice_table
from releasegate.report.view_model import ReportData
from tests.support.report import ReceiptHistory, build_evaluation, write_results_table
from tests.unit.report.test_formats import parse_pages, parse_test_cases


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    directory = tmp_path_factory.mktemp("benchmarks")

    def write_results(name, passed_count):
        return write_results_table(directory / f"{name}.csv", {"a": (400, 400), "b": (passed_count, 100)})

    evidence = {
        "good": {"results": write_results("good", 99), "baseline": write_results("old", 98)},
        "bad_one": {"results": write_results("bad", 60), "baseline": write_results("old", 98)},
    }
    benchmarks = [
        {"name": "good"},
        {"name": "absent"},
        {"name": "bad_one", "gates": {"passRate": {"min": 0.7}}},
    ]
    gates = {"passRate": {"min": 0.8}, "regression": {}, "humanSignoff": {}}
    return build_evaluation({"benchmarks": evidence}, benchmarks=benchmarks, gates=gates)


def test_report_opens_with_the_benchmarks_and_failed_ones_come_first(record):
    report = ReceiptHistory(record).report
    markdown = render_markdown(report)
    assert [line for line in markdown.splitlines() if line.startswith("|")][2:5] == [
        "| `bad_one` | ❌ Failed | 0.92 | ≥ 0.7 | 500 | -0.076 | regression |",
        "| `absent` | ⚠️ Inconclusive |  |  |  |  | passRate, regression |",
        "| `good` | ✅ Passed | 0.998 | ≥ 0.8 | 500 | +0.002 |  |",
    ]
    html = parse_pages(report)[0]
    assert next(attributes["id"] for tag, attributes in html.elements if tag == "section") == "benchmarks"
    ids = {attributes.get("id") for _, attributes in html.elements}
    assert {attributes["href"][1:] for tag, attributes in html.elements if tag == "a"} <= ids
    assert "gate-humanSignoff" in ids and "in 2 of 3 benchmarks" in html.text
    assert "passRate.min is 0.8, 0.7 in 3 benchmarks (default 0.85)" in html.text
    assert "baseline of good, bad_one" in html.text


def test_junit_groups_the_gates_by_benchmark(record):
    report = ReceiptHistory(record).report
    tags = parse_test_cases(report)
    assert [tags[name] for name in ("good/passRate", "bad_one/regression", "absent/passRate")] == [
        None,
        "failure",
        "error",
    ]
    test_case = ElementTree.fromstring(render_junit(report)).find(".//testcase[@name='good/passRate']")
    assert test_case.get("classname") == "releasegate.bot.good"


@pytest.mark.parametrize("risk_class", ["C0", "C1"])
def test_each_slice_is_shown_against_its_baseline(tmp_path, risk_class):
    evidence = {
        "results": write_results_table(tmp_path / "new.csv", {"a": (30, 40), "b": (80, 100)}),
        "baseline": write_results_table(tmp_path / "old.csv", {"a": (29, 40), "b": (100, 100)}),
    }
    report = ReportData(
        wrap_unsigned(build_evaluation(evidence, riskClass=risk_class, gates={"regression": {}}))
    )
    collapsed, other = build_slice_table(group_gates(report)[0]).rows
    assert (collapsed.name, collapsed.status, collapsed.difference) == ("b", "Collapsed", "-0.2")
    assert (other.rate, other.baseline, other.gauge.baseline) == ("0.75", "0.725", 0.725)
    assert all("+0.025" in page.text for page in parse_pages(report))


def test_benchmarks_are_replayed_and_a_changed_value_is_found(record):
    assert not any(row["differences"] for row in replay_evaluation(record, [], None))
    changed = record.gates[0].replace(measured=record.gates[0].measured | {"value": 0.5})
    rows = replay_evaluation(record.replace(gates=[changed, *record.gates[1:]]), [], None)
    assert [row["gate"] for row in rows if row["differences"]] == ["good/passRate"]


def test_report_does_not_overwrite_the_baseline_of_a_benchmark(record):
    with pytest.raises(InputError, match="would change the evidence"):
        write_report(
            ReportData(wrap_unsigned(record.replace(evidence=record.evidence.remove_baselines()))),
            Path(record.baselines["good"].files[0].uri),
        )


def test_markdown_of_twenty_benchmarks_fits_in_a_github_comment(tmp_path):
    slices = {f"{index}{'x' * 80}": (0, 1) for index in range(50)}
    evidence = {
        f"b{index}": write_results_table(tmp_path / f"{index}.csv", slices, f"{index}-{{}}")
        for index in range(20)
    }
    benchmarks = [{"name": name} for name in evidence]
    record = build_evaluation({"benchmarks": evidence}, benchmarks=benchmarks, riskClass="C3")
    text = render_markdown(ReportData(wrap_unsigned(record)))
    assert len(text) < 65_536 and "The HTML report has the details of the other" in text
    assert all(f"| `{name}` |" in text for name in evidence)


def test_trend_has_the_earlier_evaluations_and_marks_the_releases(tmp_path):
    def build_record(day, passed_count):
        results = write_results_table(tmp_path / f"{day}.csv", {"a": (passed_count, 100)})
        return build_evaluation({"results": results}, candidate=f"v{day}").replace(
            at=f"2026-03-{day:02}T09:00:00Z"
        )

    history = ReceiptHistory(build_record(1, 95)).add_entry("Promotion")
    receipts = [history.add_evaluation(build_record(day, 50 + day)) for day in range(2, 13)]
    report = ReportData(receipts[-2], history.receipts)
    points = report.build_trend("").points
    assert [(point.value, point.is_released) for point in points] == [
        (0.95, True),
        *((count / 100, False) for count in range(55, 62)),
    ]
    assert all("Earlier models" in page.text and "v10" in page.text for page in parse_pages(report))
    assert history.report.build_trend("") is None


def test_receipts_of_the_previous_release_render():
    directory = Path(__file__).parents[1] / "receipts/stored/0.1.0"
    keyring = Keyring.from_pem([(directory / "key.pub").read_text()])
    objects = json.loads((directory / "objects.json").read_text())["items"]
    receipts = [open_receipt(item, keyring) for item in objects if item["kind"] == "EvaluationReceipt"]
    evaluations = [sealed for sealed in receipts if isinstance(sealed.record, Evaluation)]
    assert evaluations
    for sealed in evaluations:
        report, names = ReportData(sealed, receipts, "key"), {gate.name for gate in sealed.record.gates}
        assert names <= parse_test_cases(report).keys()
        assert all(name in page.text for page in parse_pages(report) for name in names)


def test_requirement_names_the_rule_that_failed_within_the_tolerance(tmp_path):
    evidence = {
        "results": write_results_table(tmp_path / "new.csv", {"a": (990, 1000)}),
        "baseline": write_results_table(tmp_path / "old.csv", {"a": (1000, 1000)}),
    }
    report = ReportData(wrap_unsigned(build_evaluation(evidence, gates={"regression": {}})))
    assert "| -0.01 | no significant drop |" in render_markdown(report)


def test_pass_rate_is_shown_as_corrected_for_a_lenient_judge(record):
    gate = record.gates[0].replace(name="passRate", measured=record.gates[0].measured | {"corrected": 0.75})
    chart = build_chart_value(gate, {"gates": {"passRate": {"min": 0.8}}})
    assert (chart.value, chart.requirement, chart.gauge.value) == ("0.75 (corrected)", "≥ 0.8", 0.75)
