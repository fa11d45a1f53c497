"""`releasegate history`: what a Deployment served, when, and who approved it."""

import heapq
import sys
from datetime import UTC, datetime
from typing import Annotated

import typer

from releasegate import clock
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.cli.options import ContextOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_json, print_table
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.operations.history import WorkloadHistory, filter_serving_at, read_history
from releasegate.operations.session import Session, run_in_cluster
from releasegate.operations.workloads import resolve_key
from releasegate.release.verdict import explain_verdict, is_blocking
from releasegate.report.figures import format_headline_figures, get_headline_gates
from releasegate.text import escape_control_characters


def run_command(
    deployment: Annotated[
        str, typer.Argument(help="KIND/NAME, or a Deployment's NAME. It need not exist any more.")
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Only what served then: 2027-01-31T14:00, in UTC unless it has an offset."
        ),
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """List a Deployment's evaluations, decisions, promotions, rollbacks and bypasses, from verified receipts.

    Exit 1 if a receipt is missing or does not verify.
    """
    time = _parse_time(at) if at else None

    async def read_entries(session: Session) -> WorkloadHistory:
        return await read_history(session, await resolve_key(session, deployment), includes_evaluations=True)

    history, errors, evaluations = run_in_cluster(namespace, context, read_entries)
    figures = {sealed.sha256: format_headline_figures(sealed.record) for sealed in evaluations}
    if time:
        history = filter_serving_at(history, time)
        digests = {sealed.record.evaluation.sha256 for sealed in history if sealed.record.evaluation}
        evaluations = [sealed for sealed in evaluations if sealed.sha256 in digests]
    if output is Format.JSON:
        summaries = [_summarize_evaluation(sealed) for sealed in evaluations]
        print_json({"history": [*map(_to_json, history)], "evaluations": summaries, "faults": errors})
    elif history or evaluations:
        rows = heapq.merge(
            map(_format_evaluation_row, evaluations),
            (_format_row(sealed, figures) for sealed in history),
            key=lambda row: row[0],
        )
        print_table(("TIME", "WHAT", "MODEL", "ID", "FIGURES", "BY", "WHY", "RECEIPT"), rows)
    else:
        print(f"no released model had served by {time or 'now'}")
    for error in errors:
        print(escape_control_characters(f"warning: {error}"), file=sys.stderr)
    sys.exit(1 if errors else 0)


def _parse_time(text: str) -> str:
    try:
        time = datetime.fromisoformat(text.strip().upper())
        return clock.format_timestamp(time if time.tzinfo else time.replace(tzinfo=UTC))
    except ValueError, OverflowError:
        raise InputError(
            f"--at {text!r}: write it year first, as 2027-01-31 or 2027-01-31T14:00:00Z"
        ) from None


def _to_json(entry: Sealed[HistoryEntry]) -> Json:
    return {"receipt": entry.name, "sha256": entry.sha256, **entry.record.to_json()}


def _summarize_evaluation(sealed: Sealed[Evaluation]) -> Json:
    record = sealed.record
    return {
        "receipt": sealed.name,
        "sha256": sealed.sha256,
        **record.model_dump(mode="json", include={"at", "candidate", "submitter", "verdict"}),
        "model": record.model.id,
        "figures": {gate.name: gate.measured["value"] for gate in get_headline_gates(record).values()},
        "blocking": [gate.name for gate in record.gates if is_blocking(gate)],
    }


def _format_evaluation_row(sealed: Sealed[Evaluation]) -> list[str]:
    record, model = sealed.record, sealed.record.model
    blocking = [f"{gate.name} ({gate.reason})" for gate in record.gates if is_blocking(gate)]
    reason = f"blocked by {', '.join(blocking)}" if blocking else explain_verdict(record.gates)
    what, figures = f"Evaluation {record.verdict}", format_headline_figures(record) or "-"
    return [
        record.at,
        what,
        model.label,
        model.id[:12],
        figures,
        record.submitter or "-",
        reason,
        sealed.name,
    ]


def _format_row(sealed: Sealed[HistoryEntry], figures: dict[str, str]) -> list[str]:
    """`figures` has the headline figures of each evaluation, by its digest."""
    entry = sealed.record
    what = f"{entry.type} {entry.outcome}" if entry.outcome else entry.type
    model = (entry.model.label, entry.model.id[:12]) if entry.model else ("-", "-")
    own_figures = figures.get(entry.evaluation.sha256) if entry.evaluation else None
    return [entry.at, what, *model, own_figures or "-", entry.by or "-", entry.reason, sealed.name]
