"""The `releasegate` command. It imports only the module of the command that it runs."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable

lazy from typer import Typer

from releasegate import __version__
from releasegate.errors import InputError
lazy from releasegate.cli import (
    calibrate,
    cancel,
    decide,
    evaluate,
    export,
    history,
    init,
    job,
    operator,
    pack,
    pin,
    replay,
    report,
    rollback,
    rotate_key,
    status,
    verify,
    wait,
    what_if,
)

_ALLOCATOR_VARIABLE = "_RJEM_MALLOC_CONF"
_LAZY_COMMANDS = ("status", "wait", "rollback")
_LAZY_IMPORTERS = sys.stdlib_module_names | {"releasegate", "kubernetes"}
# name: (getter of the function or Typer group, summary). Calling a getter resolves its lazy import.
COMMANDS: dict[str, tuple[Callable[[], Callable[..., None]], str]] = {
    "init": (
        lambda: init.run_command,
        "Write an EvalConfig and a ModelCandidate for a Deployment and its results.",
    ),
    "evaluate": (lambda: evaluate.run_command, "Run the gates on manifests, with no cluster."),
    "pin": (lambda: pin.run_command, "Fill in every sha256 in manifests."),
    "what-if": (lambda: what_if.command_group, "Run one gate on counts from standard input."),
    "pack": (lambda: pack.run_command, "Build a clustering artifact."),
    "calibrate": (lambda: calibrate.run_command, "Measure a clustering artifact's floors."),
    "status": (lambda: status.run_command, "Show a Deployment's hold reason, or a candidate's state."),
    "wait": (lambda: wait.run_command, "Block until a candidate or a Deployment is released or blocked."),
    "report": (lambda: report.run_command, "Write a candidate's report as HTML, Markdown or JUnit XML."),
    "sign-off": (lambda: decide.sign_off, "Sign off a candidate's evaluation."),
    "override": (lambda: decide.override, "Release a candidate against its verdict."),
    "reject": (lambda: decide.reject, "Reject a candidate's model."),
    "cancel": (lambda: cancel.run_command, "Drop a held change of model, and reject nothing."),
    "rollback": (lambda: rollback.run_command, "Reject the serving model and return to the one before it."),
    "verify": (lambda: verify.run_command, "Check the seals of receipts."),
    "replay": (lambda: replay.run_command, "Recompute a receipt from its inputs."),
    "history": (lambda: history.run_command, "List what a Deployment served, when, and who approved it."),
    "export": (
        lambda: export.run_command,
        "Write receipts, ledgers and public keys to a directory, for an audit.",
    ),
    "rotate-key": (lambda: rotate_key.run_command, "Replace the signing key, and keep the old public key."),
    "operator": (lambda: operator.run_command, "Run the operator. The chart does this."),
    "job": (lambda: job.run_command, "Run one gate Job's request. The operator does this."),
}


def main() -> None:
    """Run a command. An I/O error exits with 2 or 141, because exit code 1 means that a model failed."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may lack a character of a message
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _dispatch_command(*sys.argv[1:] or ["--help"])
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except (InputError, OSError, SystemExit) as error:
        # Typer converts a closed pipe into SystemExit(1).
        cause = error.__context__ if isinstance(error, SystemExit) else error
        if not isinstance(cause, InputError | OSError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again at exit
        if isinstance(cause, BrokenPipeError):
            sys.exit(141)
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(2)


def _dispatch_command(name: str, *arguments: str) -> None:
    if name in ("--help", "-h", "--version"):
        print(__version__ if name == "--version" else _format_usage())
        return
    if name != "operator":
        _tune_short_lived_process()
    if name in _LAZY_COMMANDS:
        _enable_lazy_imports()
    load_command(name)(args=list(arguments), prog_name=f"releasegate {name}")


def _tune_short_lived_process() -> None:
    gc.set_threshold(200_000)  # the default costs 0.2 s of garbage collection at import and exit
    atexit.register(gc.freeze)
    if sys.platform == "linux":
        # Polars's jemalloc: one arena lets threads reuse memory, and huge pages reduce page faults.
        inherited = os.environ.get(_ALLOCATOR_VARIABLE)  # any parent that imported Polars has set it
        os.environ[_ALLOCATOR_VARIABLE] = ",".join(filter(None, ["narenas:1,thp:always", inherited]))


def _enable_lazy_imports() -> None:
    """Defer the imports in _LAZY_IMPORTERS. Other packages may depend on the side effects of theirs.

    `kubernetes.aio` otherwise imports the whole synchronous client, with requests and oauthlib.
    """
    sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in _LAZY_IMPORTERS)
    sys.set_lazy_imports("all")


def load_command(name: str) -> Typer:
    if name not in COMMANDS:
        raise InputError(f"there is no command {name!r}; see `releasegate --help`")
    get_command, _ = COMMANDS[name]
    command = get_command()
    if isinstance(command, Typer):
        return command
    app = Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(command)
    return app


def _format_usage() -> str:
    commands = "\n".join(f"  {name:<11} {summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "Usage: releasegate COMMAND [ARGS]...\n\n"
        "Keep a new model out of production until the evidence says it may go.\n\n"
        f"Commands:\n{commands}\n\n"
        "Exit codes: 0 Passed, 1 Failed, 2 bad input or usage, 3 Inconclusive."
    )
