"""`releasegate export`."""

from pathlib import Path
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, NamespaceOption
from releasegate.operations.export import export_receipts


def run_command(
    out: Annotated[Path, typer.Option(help="The directory to write. It must be new or empty.")],
    deployment: Annotated[
        str | None, typer.Argument(help="KIND/NAME, or a Deployment's NAME. By default, every workload.")
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
) -> None:
    """Write receipts (as DSSE envelopes), ledgers and public keys to a directory, for `verify` or cosign."""
    receipt_count = export_receipts(out, deployment, namespace, context)
    print(f"wrote {receipt_count} receipts; check them with: releasegate verify {out} --key {out / 'keys'}")
