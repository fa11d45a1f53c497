"""`releasegate cancel`."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_json
from releasegate.json_types import Json
from releasegate.operations.cancel import cancel_change
from releasegate.operations.session import run_in_cluster
from releasegate.text import escape_control_characters


def run_command(
    deployment: Annotated[str, typer.Argument(help="The held workload: KIND/NAME, or a Deployment's NAME.")],
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Drop a held change of model, and reject nothing.

    Only the model fields are restored, so other edits of the Pod template roll out.
    It needs patch on the workload. Exit 3 if the hold has not lifted, as while the operator is down.
    """
    result = run_in_cluster(namespace, context, lambda session: cancel_change(session, deployment))
    if output is Format.JSON:
        print_json(result)
    else:
        print("\n".join(map(escape_control_characters, _format_result(result))))
    sys.exit(3 if result["held"] else 0)


def _format_result(result: Json) -> Iterator[str]:
    name = result["deployment"]
    yield f"cancelled the change of {name} to {result['cancelled']}; nothing is rejected"
    if result["held"]:
        yield f"{name} is still held until the operator lifts the hold; see `releasegate status {name}`"
    elif result["paused"]:
        yield f"you have paused {name}; run `kubectl rollout resume` to roll out its other edits"
    yield f"In Git, set the model of {name} back to: {json.dumps(result['model'])}"
