"""The source tree of the last release, from which the upgrade test starts."""

import tarfile
import tempfile
from pathlib import Path

from dev import ROOT, images
from dev.process import run_command

RELEASED_COMMIT = "50a734e"


def extract_released_source(parent_directory: Path) -> Path:
    archive_path, source_directory = parent_directory / "released.tar", parent_directory / "released"
    run_command("git", "-C", ROOT, "archive", "--output", archive_path, RELEASED_COMMIT)
    with tarfile.open(archive_path) as archive:
        archive.extractall(source_directory)
    return source_directory


def cache_released_image() -> None:
    with tempfile.TemporaryDirectory() as directory:
        images.build_image(extract_released_source(Path(directory)))
