"""`releasegate verify`."""

import sys
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, KeyOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_json, print_table
from releasegate.operations.verify import verify_sources


def run_command(
    receipts: Annotated[
        list[str], typer.Argument(metavar="RECEIPT...", help="Files, directories, - or names in the cluster.")
    ],
    key: KeyOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Verify the signatures of receipts. With files and --key, it needs no cluster.

    For an export directory, it also checks that each Deployment's history is complete.
    Exit 0 if all verify, whatever their verdicts; 1 if any does not.
    """
    rows = verify_sources(receipts, key, namespace, context)
    verified = all(row["verified"] for row in rows)
    if output is Format.JSON:
        print_json({"verified": verified, "receipts": rows})
    else:
        print_table(
            ("RECEIPT", "SEAL", "SAYS"),
            [(row["source"], "verified" if row["verified"] else "BROKEN", row["says"]) for row in rows],
        )
    sys.exit(0 if verified else 1)
