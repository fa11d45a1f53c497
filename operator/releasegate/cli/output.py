"""Command output: tables, JSON, progress messages, and the exit code of each verdict."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

from releasegate.api.gate import GateResult, Outcome
from releasegate.text import escape_control_characters

EXIT_CODES = {Outcome.PASSED: 0, Outcome.FAILED: 1, Outcome.INCONCLUSIVE: 3, Outcome.SKIPPED: 3}
_STYLES = {"Passed": "green", "Failed": "red", "Inconclusive": "yellow", "Skipped": "yellow"}


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


OutputOption = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]


def show_spinner(description: str) -> AbstractContextManager[object]:
    """Show a spinner if stderr is a terminal. Otherwise print nothing, and do not import rich."""
    if not sys.stderr.isatty():
        return nullcontext()
    return Console(stderr=True).status(description)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_progress(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(title, overflow="fold") for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_control_characters(cell), style=_STYLES.get(cell, "")) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 100_000  # one line per row, for grep
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_gates(gates: Iterable[GateResult]) -> None:
    rows = [(gate.name, gate.severity, gate.outcome, gate.message) for gate in gates]
    print_table(("GATE", "SEVERITY", "OUTCOME", "WHY"), rows)
