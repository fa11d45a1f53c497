"""The entry point: lazy imports, and error exit codes that differ from those of verdicts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [Path(sys.executable).with_name("releasegate"), "what-if", "pass-rate", "-o", "json"]


def run_passing_gate(stdout):
    counts = '{"passed": 95, "total": 100}'
    return subprocess.run(COMMAND, input=counts, stdout=stdout, stderr=subprocess.PIPE, text=True)


def test_closed_pipe_and_full_disk_do_not_exit_with_1():
    reader, writer = os.pipe()
    os.close(reader)
    process = run_passing_gate(writer)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, "")
    with Path("/dev/full").open("w") as full_device:
        process = run_passing_gate(full_device)
    assert (process.returncode, process.stderr) == (2, "error: [Errno 28] No space left on device\n")


def list_imported_modules(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += "from releasegate.cli.main import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(process.stderr.split())


def test_help_imports_no_command_or_library():
    modules = list_imported_modules("--help")
    assert {name for name in modules if name.startswith("releasegate.cli.")} == {"releasegate.cli.main"}
    assert not modules & {"typer", "pydantic"}


@pytest.mark.parametrize("command", ["status", "wait", "rollback"])
def test_on_call_command_defers_unused_libraries(command):
    modules = list_imported_modules(command, "--help")
    assert f"releasegate.cli.{command}" in modules
    assert not modules & {"kubernetes.config", "requests", "cryptography", "aiohttp"}


def test_command_imports_no_other_command():
    modules = list_imported_modules("verify", "--help")
    assert "releasegate.cli.verify" in modules
    assert not modules & {"releasegate.cli.export", "releasegate.cli.evaluate", "kubernetes", "polars"}


def test_output_is_escaped_if_the_encoding_lacks_a_character(cli):
    counts = '{"slices": [{"slice": "Zo\\u00eb", "passed": 95, "total": 100}]}'
    process = cli("what-if", "worst-slice", input=counts, env={"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 0, process.stderr
    assert "Zo\\xeb" in process.stdout
