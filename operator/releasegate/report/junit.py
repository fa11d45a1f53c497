"""JUnit XML, with one test case for the verdict, one per gate and one per plan step.

CI systems show a run with skipped test cases as successful, so a blocking Inconclusive or Skipped outcome is
an <error>. An outcome that neither passes nor blocks is <skipped>. Only Passed has no result element.
"""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from releasegate.api.benchmarks import split_gate_name
from releasegate.release.verdict import explain_verdict, is_blocking
from releasegate.report import tables
from releasegate.report.formatting import sanitize_text
from releasegate.report.view_model import ReportData, Style, get_style

_TAGS: dict[Style, str] = {"failure": "failure", "warning": "error", "neutral": "skipped"}
_COUNT_ATTRIBUTES = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: ReportData) -> str:
    record, approval_state = report.record, report.approval_state
    root = Element("testsuites", name="releasegate")
    name = sanitize_text(f"{record.namespace}/{record.candidate}" + ("" if report.key_id else " (unsigned)"))
    suite = SubElement(root, "testsuite", name=name, timestamp=record.at.removesuffix("Z"), time="0")
    properties = SubElement(suite, "properties")
    rows = [*tables.build_model_rows(record), *tables.build_seal_rows(report)]
    for key, value in [("verdict", approval_state.verdict), *rows]:
        SubElement(properties, "property", name=sanitize_text(key), value=sanitize_text(value))

    def add_test_case(
        title: str, status: str, style: Style, message: str, *extra_lines: str, benchmark: str = ""
    ) -> None:
        # CI systems group test cases by class name.
        class_name = sanitize_text(f"releasegate.{record.deployment}.{benchmark}".removesuffix("."))
        element = SubElement(suite, "testcase", classname=class_name, name=title, time="0")
        lines = [sanitize_text(line) for line in (f"{status}: {message}", *extra_lines)]
        if style != "success":
            attributes = {} if style == "neutral" else {"type": status}
            SubElement(element, _TAGS[style], attributes, message=lines[0]).text = lines[0]
        SubElement(element, "system-out").text = "\n".join(lines)

    explanation = "" if approval_state.verdict == "Passed" else explain_verdict(approval_state.gates)
    add_test_case("verdict", *report.headline, *filter(None, [explanation]), *report.notes)
    for gate in approval_state.gates:
        is_advisory = not (gate.passed or is_blocking(gate))
        status = f"{gate.outcome} ({gate.severity}, so not blocking)" if is_advisory else gate.outcome
        style = "neutral" if is_advisory else get_style(gate.outcome)
        add_test_case(gate.name, status, style, gate.message, benchmark=split_gate_name(gate.name)[0])
    for step in tables.build_step_rows(approval_state.plan):
        observations = [step.requests or "no requests", *(" ".join(check) for check in step.checks)]
        add_test_case(step.title, step.state, step.style, "; ".join(observations))
    totals = {name: str(len(suite.findall(f"testcase/{tag}"))) for name, tag in _COUNT_ATTRIBUTES.items()}
    for element in (root, suite):
        element.attrib |= {"tests": str(len(suite.findall("testcase"))), **totals}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
