"""`releasegate replay`: recompute a sealed evaluation from its pinned inputs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from releasegate import __version__
from releasegate.cli.options import ContextOption, KeyOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_json, print_table, show_spinner
from releasegate.operations.replay import explain_semantics, load_evaluation, replay_evaluation


def run_command(
    receipt: Annotated[str, typer.Argument(help="A file, - or a name in the cluster.")],
    evidence: Annotated[
        list[Path] | None,
        typer.Option(help="A local copy of an input, matched by its digest. pvc:// inputs need one."),
    ] = None,
    key: KeyOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Verify an evaluation's receipt, run its gates again on its pinned inputs, and compare every value.

    Custom gates are containers, and are not run again. Exit 0 if all values match, 1 if any differs.
    """
    record = load_evaluation(receipt, key, namespace, context)
    with show_spinner("running the gates"):
        rows = replay_evaluation(record, evidence or [], context)
    reproduced = not any(row["differences"] for row in rows)
    cause = None if reproduced else explain_semantics(record)
    if output is Format.JSON:
        engines = {"sealedWith": record.engine, "replayedWith": __version__, "cause": cause}
        print_json({"reproduced": reproduced, "verdict": record.verdict, **engines, "gates": rows})
    else:
        print_table(
            ("GATE", "OUTCOME", "REPLAY"),
            [(row["gate"], row["outcome"], _format_differences(row["differences"])) for row in rows],
        )
        status = "reproduced" if reproduced else "NOT reproduced"
        print(
            f"\n{status}: sealed with {record.engine}, replayed with {__version__}"
            + (f"; {cause}" if cause else "")
        )
    sys.exit(0 if reproduced else 1)


def _format_differences(differences: list[str] | None) -> str:
    return "not run again" if differences is None else "; ".join(differences[:3]) or "all values match"
