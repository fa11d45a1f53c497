"""`releasegate rollback`."""

import json
import signal
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, NamespaceOption, TimeoutOption, parse_timeout
from releasegate.cli.output import Format, OutputOption, print_json, print_progress
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.names import (
    DEPLOYMENT_LABEL,
    EVAL_CONFIG_LABEL,
    to_label_value,
)
from releasegate.operations.rollback import roll_back
from releasegate.operations.session import Session, run_in_cluster
from releasegate.operations.workloads import resolve_key
from releasegate.text import escape_control_characters


def run_command(
    deployment: Annotated[str, typer.Argument(help="KIND/NAME, or a Deployment's NAME.")],
    to: Annotated[
        str | None, typer.Option(help="A candidate's name, a model's id, an image or a revision number.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why the serving model is rejected.")] = "rolled back",
    break_glass: Annotated[
        bool,
        typer.Option(
            "--break-glass", help="Also take the workload out of the gate. Works with the operator down."
        ),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask for confirmation during a hold.")
    ] = False,
    wait: Annotated[bool, typer.Option(help="Wait until the old model has rolled out.")] = True,
    timeout: TimeoutOption = "10m",
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Reject the model now serving, and return to the one that served before it.

    During a shadow or canary, or just after one has failed, that model is the one rejected.
    During a hold, on a terminal, it asks first; `releasegate cancel` drops only the held change.
    It needs patch on the workload and the verb reject on its EvalConfig; --break-glass needs override.
    Exit 3 if the rollout has not finished, a ConfigMap of the old model is missing, or the rejection failed.
    """
    timeout_seconds = parse_timeout(timeout) if wait else None

    async def run_rollback(session: Session) -> Json:
        return await roll_back(
            session,
            await resolve_key(session, deployment),
            to=to,
            reason=reason,
            break_glass=break_glass,
            timeout_seconds=timeout_seconds,
            log=print_progress,
            confirm=_require_confirmation if not yes and sys.stdin.isatty() and sys.stderr.isatty() else None,
        )

    result = run_in_cluster(namespace, context, run_rollback)
    if output is Format.JSON:
        print_json(result)
    else:
        print("\n".join(map(escape_control_characters, _format_result(result))))
    sys.exit(3 if result["notRejected"] or result["missing"] or (wait and not result["finished"]) else 0)


def _require_confirmation(description: str) -> None:
    # A Python handler that is triggered just before the read leaves it blocked. No cleanup is due yet.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    print(f"{description}\nRoll back? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    signal.signal(signal.SIGINT, handler)
    if answer.strip().lower() not in ("y", "yes"):
        raise InputError("the rollback was not confirmed, and nothing has changed")


def _format_result(result: Json) -> Iterator[str]:
    name = result["deployment"]
    if result["missing"]:
        yield f"{name} has NOT rolled back: {result['missing']}, and run this command again"
    elif result["finished"]:
        yield f"{name} has rolled back"
    else:
        yield f"{name} is rolling back; see `kubectl rollout status`"
    if result["rejected"]:
        yield f"rejected: {result['rejected']}"
    if result["notRejected"]:
        yield f"the bad model is NOT rejected, so a re-apply brings it back: {result['notRejected']}"
    if result["model"]:
        yield f"In Git, set the model of {name} back to: {json.dumps(result['model'])}"
    if result["canaryMayRemain"]:
        yield (
            "A canary may still have traffic: apply your HTTPRoutes again, then run "
            f"kubectl delete replicasets -l {DEPLOYMENT_LABEL}={to_label_value(name)}"
        )
    if result["evalConfigRemoved"]:
        label = f"{EVAL_CONFIG_LABEL}={result['evalConfigRemoved']}"
        subject = name if "/" in name else f"deployment {name}"
        yield f"Nothing gates {name} now. Afterwards: kubectl label {subject} {label}"
