"""`releasegate sign-off`, `override` and `reject`: each creates a ReleaseDecision."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from releasegate.api.decision import DecisionSpec, DecisionType
from releasegate.cli.options import ContextOption, NamespaceOption
from releasegate.cli.output import Format, OutputOption, print_json
from releasegate.json_types import Json
from releasegate.operations.decisions import decide_on_candidate, find_seal_error
from releasegate.operations.session import Session, run_in_cluster
from releasegate.text import escape_control_characters


def _build_command(kind: DecisionType, description: str) -> Callable[..., None]:
    def run_command(
        name: Annotated[str, typer.Argument(help="The ModelCandidate.")],
        reason: Annotated[str, typer.Option(help="Why. It is sealed in a receipt, with your name.")],
        receipt: Annotated[
            str | None,
            typer.Option(
                help="The evaluation that you reviewed. Refuse if the candidate has changed since.",
                hidden=kind is DecisionType.REJECT,
            ),
        ] = None,
        namespace: NamespaceOption = None,
        context: ContextOption = None,
        output: OutputOption = Format.TABLE,
    ) -> None:
        async def seal_decision(session: Session) -> tuple[Json, str | None]:
            created = await decide_on_candidate(session, name.rpartition("/")[2], kind, reason, receipt)
            return created, await find_seal_error(session, created)

        created, seal_error = run_in_cluster(namespace, context, seal_decision)
        if seal_error:
            print(f"error: {seal_error}", file=sys.stderr)
            sys.exit(3)
        if output is Format.JSON:
            print_json(created)
        else:
            decision = DecisionSpec.parse(created["spec"])
            assert decision.model is not None
            subject = f"{decision.model.label}{f', receipt {decision.receipt}' if decision.receipt else ''}"
            message = f"{kind} of {subject}, by {decision.decided_by}"
            print(escape_control_characters(f"releasedecision/{created['metadata']['name']}: {message}"))

    requirement = f"It needs the verb {kind.verb} on the Deployment's EvalConfig, and cannot be undone."
    run_command.__doc__ = f"{description}\n\n{requirement} Exit 3 if it was created, but is not sealed yet."
    return run_command


sign_off = _build_command(
    DecisionType.SIGN_OFF, "Sign off a candidate's sealed evaluation. It passes no other gate."
)
override = _build_command(
    DecisionType.OVERRIDE,
    "Release a candidate against its verdict, or lift a rejection. The model is flagged permanently.",
)
reject = _build_command(
    DecisionType.REJECT, "Block a candidate's model, under any name. Only an override lifts this."
)
