"""The report option and output that `report` and `evaluate --report` share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from releasegate.operations.report_writer import ReportFormat, get_report_format, write_report
lazy from releasegate.report.view_model import ReportData


def _validate_suffixes(paths: list[Path] | None) -> list[Path] | None:
    """Reject an unknown suffix while parsing arguments, before a possibly long evaluation."""
    for path in paths or ():
        get_report_format(path)
    return paths


ReportOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--report",
        metavar="FILE",
        callback=_validate_suffixes,
        help="Also write a report: .html, .md, or .xml for JUnit. It may be repeated.",
    ),
]


def write_reports(
    report: ReportData, paths: Sequence[Path], report_format: ReportFormat | None = None
) -> None:
    for path in paths:
        write_report(report, path, report_format)
        print(f"wrote {path}", file=sys.stderr)
