"""Fixtures for every test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files with known answers, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "../shared/data is absent: these tests check third-party files that are not in the repository"
        )
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command: `cli("evaluate", path, input=text, cwd=folder, env={...})`.

    Gives the CompletedProcess, as text. `env` adds to the environment. A traceback always fails the test.
    """

    def run(*arguments, env=None, **options):
        done = subprocess.run(
            [Path(sys.executable).with_name("releasegate"), *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, "COLUMNS": "200", "NO_COLOR": "1", **(env or {})},
            **(options if "input" in options else {"stdin": subprocess.DEVNULL, **options}),
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    return run
