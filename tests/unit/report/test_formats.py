"""The content of each report format, checked with independent parsers."""

import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dev.tools import get_program
from releasegate.api.gate import Measurement, Outcome, Severity
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.verdict import build_gate_result
from releasegate.report import charts
from releasegate.report.html import render_html
from releasegate.report.junit import render_junit
from releasegate.report.markdown import render_markdown
from releasegate.report.view_model import ReportData
from tests.support.clustering import ArtifactFactory
from tests.support.report import (
    ParsedHtml,
    ReceiptHistory,
    build_evaluation,
    build_plan_steps,
    write_results_table,
)

MARKUP_STRINGS = [
    "<script>alert(1)</script>",
    "=1+1",
    "a|b \\| c",
    "[x](//x.test) ![i](i)",
    "` **b** _i_",
    "]]>&amp;",
    "@all #1 :white_check_mark:",
]
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(scope="module")
def passing_evidence(tmp_path_factory):
    return {
        "results": write_results_table(
            tmp_path_factory.mktemp("passing") / "r.csv", {"billing": (57, 60), "returns": (38, 40)}
        )
    }


@pytest.fixture(scope="module")
def passed_record(passing_evidence):
    return build_evaluation(passing_evidence)


def parse_test_cases(report):
    """Map each test case's name to its result tag, or to None if it passed."""
    root = ElementTree.fromstring(render_junit(report))
    tags = {
        test_case.get("name"): next((child.tag for child in test_case if child.tag != "system-out"), None)
        for test_case in root.iter("testcase")
    }
    counts = [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [len(tags), *map(list(tags.values()).count, ("failure", "error", "skipped"))]
    return tags


def parse_pages(report):
    return ParsedHtml(render_html(report)), ParsedHtml(GITHUB.render(render_markdown(report)))


def get_header_style(report):
    return next(attributes["class"] for tag, attributes in parse_pages(report)[0].elements if tag == "header")


def test_passed_verdict_is_a_success_in_every_format(passed_record):
    report = ReceiptHistory(passed_record).report
    assert get_header_style(report) == "success"
    assert render_markdown(report).startswith("## ✅ Passed: `bot-v7`")
    assert parse_test_cases(report) == {"verdict": None, "passRate": None}


def test_skipped_and_inconclusive_are_not_a_success_in_any_format(tmp_path):
    results = write_results_table(tmp_path / "r.csv", {"large": (10, 10), "small": (5, 5)})
    record = build_evaluation(
        {"results": results}, riskClass="C1", gates={"regression": {}, "worstSlice": {"minExamples": 10}}
    )
    assert [gate.outcome for gate in record.gates] == ["Inconclusive", "Inconclusive", "Skipped"]
    report = ReportData(wrap_unsigned(record))
    html, markdown = parse_pages(report)
    assert not html.find_by_class("success") and html.find_by_class("warning")
    assert "✅" not in markdown.text and "✓" not in html.text
    assert set(parse_test_cases(report).values()) == {"error"}


@pytest.mark.parametrize(
    ("severity", "outcome", "tag"),
    [
        ("Required", "Failed", "failure"),
        ("Required", "Skipped", "error"),
        ("Hard", "Inconclusive", "error"),
        ("Hard", "Skipped", "skipped"),
        ("Soft", "Failed", "skipped"),
        ("Soft", "Inconclusive", "skipped"),
    ],
)
def test_junit_fails_exactly_when_a_gate_blocks(passed_record, severity, outcome, tag):
    gate = build_gate_result(
        "probe", Severity(severity), Measurement(outcome=outcome, reason="r", message="m")
    )
    tags = parse_test_cases(
        ReportData(wrap_unsigned(passed_record.replace(gates=[*passed_record.gates, gate])))
    )
    assert (tags["probe"], tags["verdict"]) == (tag, None if tag == "skipped" else tag)


def test_local_evaluation_is_marked_unsigned(passed_record):
    for render in (render_html, render_markdown, render_junit):
        assert "Unsigned and not authoritative" in render(ReportData(wrap_unsigned(passed_record)))
        assert "unsigned" not in render(ReceiptHistory(passed_record).report).lower()


def test_user_text_is_escaped(tmp_path):
    def build_report(names):
        new, old = (
            write_results_table(
                tmp_path / f"{n}.csv", dict.fromkeys(names, (n, 20)), id_format=names[0] + "{}"
            )
            for n in (5, 6)
        )
        custom = {
            "probe": Measurement.from_check(
                False, "r", "\n# ".join(names) + "\0\u202e", **dict.fromkeys(names, names)
            )
        }
        record = build_evaluation({"results": new, "baseline": old}, custom, riskClass="C2", gates={})
        return ReceiptHistory(record).add_entry("Override", " ".join(names), by=names[0]).report

    with_markup, without_markup = (
        build_report(MARKUP_STRINGS),
        build_report([f"n{index}" for index in range(len(MARKUP_STRINGS))]),
    )
    for page, expected in zip(parse_pages(with_markup), parse_pages(without_markup), strict=True):
        assert [tag for tag, _ in page.elements if tag != "code"] == [
            t for t, _ in expected.elements if t != "code"
        ]
        assert all(name in page.text for name in MARKUP_STRINGS)
        assert not {"\0", "\u202e"} & set(page.text)
    assert parse_test_cases(with_markup) == parse_test_cases(without_markup)
    message = (
        ElementTree.fromstring(render_junit(with_markup)).find(".//testcase[@name='probe']/failure").text
    )
    assert all(name in message for name in MARKUP_STRINGS)
    # Git hosts expand these after parsing the Markdown, unless they are in code spans.
    spans = [child for token in GITHUB.parse(render_markdown(with_markup)) for child in token.children or ()]
    plain_text = " ".join(span.content for span in spans if span.type == "text")
    assert not any(token in plain_text for token in ("@all", "#1", ":white_check_mark:"))


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8)
)
KEYS = st.sampled_from(["value", "threshold", "lower", "upper", "slices", "difference", "tolerance", "items"])
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(KEYS, SCALARS, max_size=2)
MARKUP = st.text(st.sampled_from(list("`\\|*_<>[]()!&;#~ \nab:/")), max_size=20)


@settings(max_examples=30)
@given(measured=st.dictionaries(KEYS, VALUES), message=MARKUP)
def test_custom_gate_renders_with_any_measured_values_and_message(passed_record, measured, message):
    measurement = Measurement(outcome=Outcome.FAILED, reason="r", message=message, measured=measured)
    report = ReportData(
        wrap_unsigned(
            passed_record.replace(gates=[build_gate_result("probe", Severity.REQUIRED, measurement)])
        )
    )
    assert parse_test_cases(report) == {"verdict": "failure", "probe": "failure"}
    assert not ParsedHtml(render_html(report)).find_by_class("success")
    tags = {tag for tag, _ in ParsedHtml(GITHUB.render(render_markdown(report))).elements}
    assert not tags & {"a", "b", "em", "img", "s", "h1", "ul"}
    if gauge := charts.build_chart_value(report.gates[0], passed_record.policy).gauge:
        assert all(0 <= gauge.to_percent(point) <= 100 for point in (0, gauge.value, gauge.threshold))


def test_html_loads_no_resources_and_chromium_accepts_its_style_sheet(passed_record, tmp_path):
    markup = render_html(ReceiptHistory(passed_record).report)
    links = [
        value
        for _, attrs in ParsedHtml(markup).elements
        for key, value in attrs.items()
        if key in ("src", "href")
    ]
    assert all(link.startswith("#") for link in links) and "url(" not in markup

    def find_csp_violations(html):
        (tmp_path / "page.html").write_text(html)
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        options = ["--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/p", "--enable-logging=stderr"]
        result = subprocess.run(
            [get_program("chromium"), *offline, *options, "--dump-dom", (tmp_path / "page.html").as_uri()],
            capture_output=True,
            text=True,
            check=True,
        )
        return [line for line in result.stderr.splitlines() if "Content Security Policy" in line]

    # The injected script proves that find_csp_violations are logged, so a style sheet violation would be too.
    (violation,) = find_csp_violations(markup.replace("</main>", "<script>1</script></main>"))
    assert "inline script" in violation


def test_gauges_are_drawn_to_scale(tmp_path):
    # Newcombe 1998 gives the Wilson interval of 81/263 as 0.2553 to 0.3662.
    record = build_evaluation(
        {"results": write_results_table(tmp_path / "r.csv", {"a": (81, 263)})}, riskClass="C1"
    )
    elements = ParsedHtml(render_html(ReportData(wrap_unsigned(record)))).elements
    assert {attrs["width"] for _, attrs in elements if attrs.get("class") == "bar"} == {"30.8%"}
    assert {attrs["x1"] for _, attrs in elements if attrs.get("class") == "limit"} == {"85.0%"}
    assert sum((attrs.get("x1"), attrs.get("x2")) == ("25.53%", "36.62%") for _, attrs in elements) == 2


def test_changed_examples_are_listed_and_the_remainder_is_counted(tmp_path):
    new, old = (
        write_results_table(tmp_path / "n.csv", {"a": (60, 100), "b": (2, 2)}),
        write_results_table(tmp_path / "o.csv", {"a": (90, 100), "b": (1, 2)}),
    )
    record = build_evaluation({"results": new, "baseline": old}, gates={"regression": {}})
    for page in parse_pages(ReportData(wrap_unsigned(record))):
        assert all(text in page.text for text in ("q60", "and 5 more", "q101", "interval ≥ -0.05"))


def test_chart_value_pairs_each_gate_with_its_threshold(tmp_path):
    rows = "".join(
        f"q{index},{index % 2},{index % 2},0.0125,{index + 1},{index % 2}\n" for index in range(100)
    )
    (tmp_path / "r.csv").write_text("id,label,prediction,cost,latency_ms,deterministic\n" + rows)
    gates = {
        "costPerOutcome": {"max": "0.02"},
        "latency": {"maxMs": 20},
        "hybridScore": {"components": [{"kind": "deterministic", "weight": 1}]},
        "metrics": [{"metric": "mae", "max": 20, "tolerance": 0.1}],
    }
    results = {"uri": str(tmp_path / "r.csv")}
    record = build_evaluation({"results": results, "baseline": results}, gates=gates)
    assert {gate.name: charts.build_chart_value(gate, record.policy)[:2] for gate in record.gates} == {
        "passRate": ("1", "≥ 0.85"),
        "costPerOutcome": ("0.0125 USD", "≤ 0.02"),
        "latency": ("95", "≤ 20"),
        "hybridScore": ("0.5", "≥ 0.85"),
        "mae": ("0", "≤ 20"),
    }
    assert "tolerance +0.1" in parse_pages(ReportData(wrap_unsigned(record)))[0].text


def test_clustering_report_lists_skipped_hard_gates(tmp_path):
    report = ReportData(
        wrap_unsigned(
            build_evaluation(
                {"artifact": {"uri": str(ArtifactFactory(tmp_path).pack_artifact())}}, suite="clustering"
            )
        )
    )
    for page in parse_pages(report):
        assert "3 Hard gates skipped, and so not passed: determinism, golden, invariance." in page.text
        assert "≤ 0.4" in page.text
    assert (
        parse_test_cases(report)["verdict"],
        parse_test_cases(report)["golden"],
        parse_test_cases(report)["coverage"],
    ) == (
        None,
        "skipped",
        None,
    )


def test_failed_canary_supersedes_a_passed_verdict(passed_record):
    steps = build_plan_steps("Passed", "Failed", "Pending")
    report = (
        ReceiptHistory(passed_record)
        .add_entry("Plan", "errors rose", outcome=Outcome.FAILED, course=steps)
        .report
    )
    assert (report.headline.status, get_header_style(report)) == ("Rolled back", "failure")
    assert list(parse_test_cases(report).values()) == ["failure", None, None, "failure", "skipped"]
    assert all("0.0731 (incumbent 0.005)" in page.text for page in parse_pages(report))


def test_rejection_applies_until_a_later_override(passed_record):
    history = (
        ReceiptHistory(passed_record)
        .add_entry("Promotion")
        .add_entry("Reject", "it leaks prompts", by="approver", evaluation=None)
    )
    assert (history.report.headline.status, parse_test_cases(history.report)["verdict"]) == (
        "Rejected",
        "failure",
    )
    del history.receipts[1]  # a gap in the history does not hide the rejection
    assert history.report.headline.status == "Rejected"
    overridden = history.add_entry("Override", by="approver").report
    assert (overridden.headline.status, get_header_style(overridden)) == ("Overridden", "warning")


def test_sign_off_applies_only_to_the_referenced_evaluation(passing_evidence):
    history = ReceiptHistory(build_evaluation(passing_evidence, gates={"humanSignoff": {}}))
    second = history.add_evaluation(
        build_evaluation(passing_evidence, gates={"humanSignoff": {}}, attempts=2)
    )
    report = history.add_entry("SignOff", by="approver", evaluation_receipt=second).report
    assert report.headline.status == "Inconclusive"
    assert any("evaluated again later" in note for note in report.notes)
    assert history.add_entry("SignOff", by="approver").report.headline.status == "Passed"


def test_loosened_threshold_is_noted(passing_evidence):
    report = ReceiptHistory(build_evaluation(passing_evidence, gates={"passRate": {"min": 0.5}})).report
    assert all(
        "passRate.min is 0.5 (default 0.85)" in render(report)
        for render in (render_html, render_markdown, render_junit)
    )


def test_credentials_and_local_paths_are_omitted(passed_record, passing_evidence):
    signed_url = passed_record.evidence.results.replace(
        uri="https://user:hunter2@evals.test/r.csv?sig=hunter2"
    )
    report = ReportData(wrap_unsigned(passed_record.replace(baseline=[signed_url])))
    for text in (render(report) for render in (render_html, render_markdown)):
        assert (
            "evals.test/r.csv" in text
            and "hunter2" not in text
            and passing_evidence["results"]["uri"] not in text
        )


def test_markdown_of_a_large_evaluation_fits_in_a_github_comment(tmp_path):
    results = write_results_table(tmp_path / "r.csv", {f"{index}{'<' * 90}": (0, 1) for index in range(3000)})
    custom = {f"probe{index}": Measurement.from_check(False, "r", "< " * 1000) for index in range(16)}
    text = render_markdown(
        ReportData(wrap_unsigned(build_evaluation({"results": results}, custom, riskClass="C4")))
    )
    assert len(text) < 65_536 and "And 2,980 more" in text
