"""Local substitutes for base images, so that a build needs no container registry."""

import hashlib
import re
import shutil
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path

import certifi

from dev import CACHE, SetupError
from dev.locking import locked
from dev.oci import Blob, Files, layer
from dev.process import run
from dev.tools import SYSTEM_PATH, conda_environment, program

SEARCH_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_SYSTEM_LIBRARIES = (
    "ld-linux",
    *(f"lib{name}.so" for name in ("c", "dl", "gcc_s", "m", "pthread", "resolv", "rt", "util")),
)
_ACCOUNT_FILES = {
    "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
    "etc/group": "root:x:0:\nnogroup:x:65534:\n",
}
_RECIPE_VERSION = 1
"""Increment it with any change to the content of the root filesystem. It is part of every cache key."""


@cache
def build_busybox_layer() -> Blob:
    path = program("busybox")
    applets = set(run(path, "--list").split()) - {"busybox"}
    # A busybox that was already installed may be dynamically linked.
    libraries = {str(library)[1:]: library.read_bytes() for library in _find_system_libraries()}
    return layer(
        {"bin/busybox": path.read_bytes(), **libraries}, {f"bin/{name}": "busybox" for name in applets}
    )


def parse_python_version(dockerfile: Path) -> str:
    """The X.Y of `FROM python:X.Y-slim`, which must be the base image of every stage."""
    references = set(re.findall(r"^FROM\s+(\S+)", dockerfile.read_text(), re.MULTILINE))
    if match := re.fullmatch(r"python:(\d+\.\d+)-slim", " ".join(references)):
        return match[1]
    raise SetupError(f"{dockerfile}: every FROM must name the same python:X.Y-slim, not {sorted(references)}")


def build_root_filesystem(python_version: str) -> Path:
    """The cached substitute for python:X.Y-slim: conda-forge's Python, busybox and the host's glibc.

    As in the original, the users include root and nobody but not 65532, and there is no bytecode.
    """
    key = hashlib.sha256(f"{_RECIPE_VERSION} {_ACCOUNT_FILES}".encode()).hexdigest()[:8]
    root = CACHE / "base-images" / f"python-{python_version}-{key}"
    with locked(root.name):
        if not root.exists():
            partial = root.with_name(f"{root.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            _install_python(partial / "usr/local", python_version)
            _install_system_files(partial)
            partial.rename(root)
    return root


def _install_python(prefix: Path, python_version: str) -> None:
    conda_environment([f"python={python_version}", "pip", "libstdcxx"], prefix, runs_at=Path("/usr/local"))
    for directory in [prefix / "include", prefix / "share/terminfo", *prefix.rglob("__pycache__")]:
        shutil.rmtree(directory, ignore_errors=True)


def _install_system_files(root: Path) -> None:
    files: Files = {**_ACCOUNT_FILES, CA_BUNDLE[1:]: Path(certifi.where()).read_bytes()}
    for blob in (build_busybox_layer(), layer(files)):
        assert isinstance(blob.content, bytes)
        with tarfile.open(fileobj=BytesIO(blob.content)) as archive:
            archive.extractall(root, filter="tar")
    for name, mode in {"root": 0o700, "tmp": 0o1777}.items():
        (root / name).mkdir()
        (root / name).chmod(mode)


def _find_system_libraries() -> list[Path]:
    listing = run("ldconfig", "--print-cache", env={"PATH": SYSTEM_PATH})
    libraries = [Path(line.rpartition(" => ")[2]) for line in listing.splitlines() if " => " in line]
    loaders = [path for directory in ("/lib", "/lib64") for path in Path(directory).glob("ld-linux*")]
    return [path for path in [*libraries, *loaders] if path.name.startswith(_SYSTEM_LIBRARIES)]
