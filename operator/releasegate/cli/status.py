"""`releasegate status`: why a Deployment is held, or the state of a candidate."""

from typing import Annotated

import typer

from releasegate.api.gate import GateResult
from releasegate.cli.options import ContextOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_gates, print_json, print_table
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.operations.session import run_in_cluster
from releasegate.operations.status import read_status
from releasegate.text import escape_control_characters
lazy from releasegate.cli.overview import print_overview
lazy from releasegate.operations.overview import read_overview


def run_command(
    name: Annotated[
        str | None, typer.Argument(help="NAME, a workload's KIND/NAME, or candidate/NAME.")
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
    all_namespaces: Annotated[
        bool,
        typer.Option(
            "--all-namespaces", "-A", help="List every held, blocked, bypassed or rolling workload."
        ),
    ] = False,
) -> None:
    """Show why a Deployment is held, or the state of a candidate. With no name, list the gated Deployments.

    It exits 0 whatever it finds; `releasegate wait` is the command that gives a verdict as its exit code.
    """
    if all_namespaces:
        if name:
            raise InputError(f"-A lists all workloads; omit either -A or the name {name}")
        print_overview(run_in_cluster(None, context, read_overview), output)
        return
    print_status(run_in_cluster(namespace, context, lambda session: read_status(session, name)), output)


def print_status(status: Json, output: Format) -> None:
    if output is Format.JSON:
        print_json(status)
    elif "deployments" in status:
        rows = [
            (item["deployment"], item["state"], item["serving"] or "-", item["why"] or "")
            for item in status["deployments"]
        ]
        print_table(("DEPLOYMENT", "STATE", "SERVING", "WHY"), rows)
    elif "deployment" in status:
        _print_deployment(status)
    else:
        _print_candidate(status)


def _print_candidate(summary: Json) -> None:
    if summary.get("gates"):
        print_gates(GateResult.parse(gate, "status.gates") for gate in summary["gates"])
        print()
    state = (
        ", ".join(filter(None, (summary.get("phase"), summary.get("verdict"))))
        or "not yet seen by the operator"
    )
    print(escape_control_characters(f"{summary['candidate']} ({state}): {summary.get('message', '')}"))
    for key in ("receipt", "warning"):
        if key in summary:
            print(escape_control_characters(f"{key}: {summary[key]}"))


def _format_pods(pods: Json) -> str:
    unavailable_count = pods["replicas"] - pods["available"]
    suffix = f" ({unavailable_count} more unavailable)" if unavailable_count > 0 else ""
    return f"{pods['available']} of {pods['model']}{suffix}"


def _print_deployment(status: Json) -> None:
    pods = ", ".join(map(_format_pods, status["pods"]))
    fields = {"why": status["why"], "serving": status["serving"], "asks for": status["asksFor"], "pods": pods}
    if status["changes"]:
        del fields["asks for"]
    print(f"{status['deployment']}: {status['state']}")
    print(
        "\n".join(
            escape_control_characters(f"  {title + ':':<9} {text}") for title, text in fields.items() if text
        )
    )
    for change in status["changes"]:
        print(escape_control_characters(f"  changed:  {change['field']}"))
        for hunk in change["diff"]:
            print(escape_control_characters(f"    {hunk}"))
    if status["candidates"]:
        print()
        columns = ("candidate", "phase", "verdict", "receipt")
        print_table(
            [item.upper() for item in columns],
            ([row.get(key, "-") for key in columns] for row in status["candidates"]),
        )
    for item in status["candidates"]:
        if item["candidate"] == status["asked"] and item.get("gates"):
            print()
            print_gates(GateResult.parse(gate, "status.gates") for gate in item["gates"])
