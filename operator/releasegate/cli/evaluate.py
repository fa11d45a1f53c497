"""`releasegate evaluate`: run the gates on manifests, with no cluster."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from releasegate.cli.output import (
    EXIT_CODES,
    Format,
    OutputOption,
    print_gates,
    print_json,
    print_table,
    show_spinner,
)
from releasegate.cli.report_files import ReportOption, write_reports
from releasegate.errors import InputError
from releasegate.manifests.loader import load_manifests
from releasegate.operations.local_evaluation import evaluate_manifests
from releasegate.release.verdict import explain_verdict
from releasegate.text import escape_control_characters
lazy from releasegate.cli.endpoint import show_collection_progress
lazy from releasegate.operations.local_collection import LocalCollector
lazy from releasegate.report.benchmarks import build_summary_cells, group_gates
lazy from releasegate.report.view_model import ReportData


def run_command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Manifests, directories of them, or -.")
    ],
    candidate: Annotated[
        str | None, typer.Option(help="Which ModelCandidate, where there are several.")
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="Collect the results from this server, by spec.collect.")
    ] = None,
    baseline_endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="With --endpoint: collect the baseline from this one.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--keep", metavar="DIR", help="With --endpoint: where to keep what is collected."),
    ] = None,
    report: ReportOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Run a ModelCandidate's gates under its EvalConfig, with no cluster.

    A uri may be a path relative to its manifest, and sha256 may be left out. There is no incumbent
    here: the baseline is the EvalConfig's, or else the candidate's evidence.baseline.
    """
    collector = None
    if endpoint is not None:
        collector = LocalCollector(endpoint, baseline_endpoint, output_directory, show_collection_progress)
    elif baseline_endpoint or output_directory:
        raise InputError("--baseline-endpoint and --keep require --endpoint")
    sealed = evaluate_manifests(
        load_manifests(files), candidate, collector, show_spinner("running the gates")
    )
    record = sealed.record
    if output is Format.JSON:
        receipt = {"requestId": record.request_id, "sha256": sealed.sha256, "authoritative": False}
        receipt |= record.model_dump(mode="json", include={"loosened", "details"})
        gates = [gate.to_json() for gate in record.gates]
        print_json({"verdict": record.verdict, "gates": gates, "receipt": receipt})
    else:
        print_gates(record.gates)
        if "benchmarks" in record.policy:
            _print_benchmarks(ReportData(sealed))
        print(f"\n{record.verdict}: {escape_control_characters(explain_verdict(record.gates))}")
    if report:
        write_reports(ReportData(sealed), report)
    sys.exit(EXIT_CODES[record.verdict])


def _print_benchmarks(report: ReportData) -> None:
    rows = [(group.name, group.status, *build_summary_cells(group)) for group in group_gates(report)[1]]
    print()
    print_table(("BENCHMARK", "OUTCOME", "VALUE", "NEEDS", "EXAMPLES", "FROM BASELINE", "BLOCKED BY"), rows)
