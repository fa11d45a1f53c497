"""`releasegate wait`: block a pipeline on a candidate or a Deployment."""

import sys
from typing import Annotated

import typer

from releasegate.cli.options import ContextOption, NamespaceOption, TimeoutOption, parse_timeout
from releasegate.cli.output import Format, OutputOption, print_progress
from releasegate.cli.status import print_status
from releasegate.json_types import Json
from releasegate.operations.session import Session, run_in_cluster
from releasegate.operations.status import (
    read_status,
    summarize_candidate,
    wait_for_candidate,
)
from releasegate.operations.wait import wait_for_workload
from releasegate.operations.workloads import is_workload_reference, resolve_key


def run_command(
    name: Annotated[str, typer.Argument(help="A ModelCandidate's NAME, or a workload's KIND/NAME.")],
    timeout: TimeoutOption = "1h",
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    output: OutputOption = Format.TABLE,
) -> None:
    """Wait until a candidate, or a Deployment's model, is released or blocked. Progress is on standard error.

    Exit 0: it passed and, if its Deployment requests it, has rolled out. 1: it failed, or was rejected or
    rolled back. 3: it is inconclusive, the Deployment has no candidate after its grace period, or the timeout
    expired, as it does for a candidate while the Deployment is held for another model.
    """
    timeout_seconds, object_name = parse_timeout(timeout), name.rpartition("/")[2]

    async def run_wait(session: Session) -> tuple[Json, int | None]:
        if is_workload_reference(name):
            code = await wait_for_workload(
                session, await resolve_key(session, name), timeout_seconds, print_progress
            )
            return await read_status(session, name), code
        candidate, code = await wait_for_candidate(session, object_name, timeout_seconds, print_progress)
        return summarize_candidate(candidate), code

    status, code = run_in_cluster(namespace, context, run_wait)
    print_status(status, output)
    if code is None:
        print(f"timed out after {timeout}", file=sys.stderr)
    sys.exit(3 if code is None else code)
