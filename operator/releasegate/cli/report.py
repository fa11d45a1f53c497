"""`releasegate report`: render one evaluation and its later history from verified receipts."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, KeyOption, NamespaceOption
from releasegate.cli.report_files import write_reports
from releasegate.operations.report_sources import load_report
from releasegate.operations.report_writer import ReportFormat, render_report
from releasegate.text import escape_control_characters


def run_command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE",
            help="A candidate, a receipt or a Deployment; or a receipt's file, or an export.",
        ),
    ],
    output_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--out", metavar="FILE", help="Write .html, .md, or .xml for JUnit. It may be repeated."
        ),
    ] = None,
    report_format: Annotated[
        ReportFormat | None, typer.Option("--format", help="By default, by the suffix; else html.")
    ] = None,
    select: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Which candidate or receipt, where the files hold several."),
    ] = None,
    key: KeyOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Write the report of a sealed evaluation, with its decisions, shadow and canary.

    Without --out it goes to standard output or, from a terminal, to CANDIDATE.html.
    Exit 0 whatever the verdict; 1 if the report is written but a receipt is missing or does not verify.
    """
    report = load_report(source, select, key, namespace, context)
    if output_paths:
        write_reports(report, output_paths, report_format)
    elif not report_format and sys.stdout.isatty():
        write_reports(report, [Path(f"{report.record.candidate}.html")])
    else:
        sys.stdout.buffer.write(render_report(report, report_format or ReportFormat.HTML))
    for error in report.integrity_errors:
        print(escape_control_characters(f"warning: {error}"), file=sys.stderr)
    sys.exit(1 if report.integrity_errors else 0)
