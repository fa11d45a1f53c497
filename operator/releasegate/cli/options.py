"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from releasegate.api import plans
from releasegate.errors import InputError

TimeoutOption = Annotated[str, typer.Option(help="How long to wait, such as 90s, 10m or 1h30m.")]


def parse_timeout(timeout: str) -> int:
    try:
        return plans.parse_duration(f"{timeout}s" if timeout.isdigit() else timeout)
    except ValueError as error:
        raise InputError(f"--timeout {timeout!r}: {error}") from None


NamespaceOption = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")]


ContextOption = Annotated[str | None, typer.Option("--context", help="The kubeconfig context to use.")]


KeyOption = Annotated[
    list[Path] | None,
    typer.Option("--key", help="A public key, or a directory of them. By default, the cluster's."),
]
