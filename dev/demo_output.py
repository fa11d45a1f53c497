"""Console output of the demos."""

import shlex
import textwrap

from rich.console import Console

from dev.client import Client


def print_step(text: str) -> None:
    Console(width=100).print(f"\n{text}", style="bold", markup=False, highlight=False)


def run_and_print(client: Client, *command: str, exits: int = 0, stdin: str = "") -> str:
    """Prints `command`, runs it, prints its output, and checks its exit code."""
    print(f"  $ {shlex.join(command)}" + (" <<END" if stdin else ""), flush=True)
    if stdin:
        print(textwrap.indent(f"{stdin.rstrip()}\nEND", "  > "), flush=True)
    result = client.run(*command, check=False, input=stdin, env={"COLUMNS": "116"})
    output = result.stderr + result.stdout
    print(textwrap.indent(output.rstrip(), "    "), flush=True)
    if result.returncode != exits:
        raise AssertionError(f"`{shlex.join(command)}` exited {result.returncode}, expected {exits}")
    return output
