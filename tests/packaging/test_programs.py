import subprocess
import sys

from dev import ROOT
from dev.tools import CONDA

# The real crash depends on thread timing. This script makes every interpreter shutdown crash.
CRASH_AT_EXIT_SCRIPT = """
import atexit, os, runpy
atexit.register(os.abort)
runpy.run_module("dev.conda", run_name="__main__")
"""


def test_a_program_is_installed_although_interpreter_shutdown_would_crash(tmp_path):
    prefix = tmp_path / "coredns"
    subprocess.run(
        [sys.executable, "-c", CRASH_AT_EXIT_SCRIPT, prefix, prefix, CONDA["coredns"]], cwd=ROOT, check=True
    )
    version = subprocess.check_output([prefix / "bin" / "coredns", "-version"], text=True)
    assert version.startswith("CoreDNS-1.8.4")
