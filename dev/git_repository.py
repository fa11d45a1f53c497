"""A local Git repository whose working tree starts as a copy of examples/gitops."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from dev import ROOT
from dev.api import Json
from dev.process import run_command
from dev.tools import get_program

EXAMPLE_DIRECTORY = ROOT / "examples/gitops"


class GitRepository:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.commit_listeners: list[Callable[[], object]] = []
        """Called after each commit, like the webhooks of a Git host."""
        shutil.copytree(EXAMPLE_DIRECTORY, directory, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
        self._run_git("init", "--initial-branch=main")

    def replace_text(self, path: str, old: str, new: str) -> None:
        text = (self.directory / path).read_text()
        if (count := text.count(old)) != 1:
            raise ValueError(f"{path} contains {old!r} {count} times, expected once")
        (self.directory / path).write_text(text.replace(old, new))

    @contextmanager
    def edit_yaml(self, path: str) -> Iterator[Json]:
        """Yields the document at `path`, and writes it back on exit."""
        document = yaml.safe_load((self.directory / path).read_text())
        yield document
        self.write_yaml(path, document)

    def write_yaml(self, path: str, *documents: Json) -> None:
        (self.directory / path).parent.mkdir(exist_ok=True)
        (self.directory / path).write_text(yaml.safe_dump_all(documents))

    def commit(self, subject: str) -> None:
        self._run_git("add", "--all")
        self._run_git("commit", "--message", subject)
        for listener in self.commit_listeners:
            listener()

    def revert(self) -> None:
        self._run_git("revert", "--no-commit", "HEAD")
        self.commit("Revert the previous commit")

    def get_head_revision(self) -> str:
        return self._run_git("rev-parse", "HEAD").strip()

    def _run_git(self, *arguments: str) -> str:
        identity = ("-c", "user.name=releasegate", "-c", "user.email=releasegate@example.com")
        # Excludes the user's configuration, and a GIT_DIR that would select another repository.
        env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1"}
        return run_command(get_program("git"), *identity, *arguments, cwd=self.directory, env=env)
