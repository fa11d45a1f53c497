"""Runs releasegate from a checkout: programs, images and a cluster. See docs/development.md."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "releasegate-dev"
"""Outside the checkout, so that a fresh clone reuses the downloads."""


class SetupError(Exception):
    """A command failed, or the host or the cluster does not meet a requirement."""
