"""Subprocess execution and progress logging."""

import shlex
import subprocess
import sys
from typing import Any

from dev import SetupError


def run_command(*command: object, **options: Any) -> str:
    """Returns the standard output of `command`. Raises SetupError if its exit code is not 0."""
    argv = [str(argument) for argument in command]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    result = subprocess.run(argv, capture_output=True, text=True, **options)
    if result.returncode:
        raise SetupError(f"`{shlex.join(argv)}` exited {result.returncode}:\n{result.stdout}{result.stderr}")
    return str(result.stdout)


def log_progress(message: str) -> None:
    print(f"[dev] {message}", file=sys.stderr, flush=True)
