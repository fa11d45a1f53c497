"""Render a report in a given format, and write it to a file."""

from enum import StrEnum
from pathlib import Path

from releasegate.api.evidence import find_file_refs
from releasegate.errors import InputError
lazy from releasegate.report.html import render_html
lazy from releasegate.report.junit import render_junit
lazy from releasegate.report.markdown import render_markdown
lazy from releasegate.report.view_model import ReportData


class ReportFormat(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"
    JUNIT = "junit"


_FORMATS_BY_SUFFIX = {
    ".html": ReportFormat.HTML,
    ".htm": ReportFormat.HTML,
    ".md": ReportFormat.MARKDOWN,
    ".markdown": ReportFormat.MARKDOWN,
    ".xml": ReportFormat.JUNIT,
}


def get_report_format(path: Path) -> ReportFormat:
    if path.suffix.lower() not in _FORMATS_BY_SUFFIX:
        raise InputError(f"{path}: its suffix names no report format; use .html, .md or .xml")
    return _FORMATS_BY_SUFFIX[path.suffix.lower()]


def render_report(report: ReportData, report_format: ReportFormat) -> bytes:
    match report_format:  # a lookup table would import all three renderers
        case ReportFormat.HTML:
            return render_html(report).encode()
        case ReportFormat.MARKDOWN:
            return render_markdown(report).encode()
        case ReportFormat.JUNIT:
            return render_junit(report).encode()


def write_report(report: ReportData, path: Path, report_format: ReportFormat | None = None) -> None:
    """Write the report, unless `path` is an evidence file: JUnit XML is both an input and a report format."""
    for _, ref in find_file_refs([report.record.evidence, report.record.baseline, report.record.baselines]):
        if path.resolve().is_relative_to(Path(ref.uri).resolve()):
            raise InputError(f"{path}: that would change the evidence {ref.uri}; write the report elsewhere")
    content = render_report(report, report_format or get_report_format(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
