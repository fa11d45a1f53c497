"""Builds a Dockerfile with buildah, with no container engine and no registry."""

import ast
import hashlib
import json
import os
import shutil
import ssl
import sys
import tempfile
import tomllib
from dataclasses import replace
from pathlib import Path

from dev import CACHE, ROOT, base_image, netns
from dev.locking import locked
from dev.oci import Blob, Image, layer
from dev.process import progress, run
from dev.tools import program

REPOSITORY = "localhost/releasegate"
_BUILD_CACHE = CACHE / "builds"
_MAX_CACHED_BUILDS = 6
_OPAQUE_WHITEOUT = ".wh..wh..opq"
"""In an OCI layer, this file hides what the lower layers have in its directory."""
# Bytecode that is never checked against its source does not depend on modification times.
_COMPILE = ("-B", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash")


def build_image(context_directory: Path, *, use_cache: bool = True) -> Image:
    """The image of `context_directory`/Dockerfile, cached by the content of all its inputs."""
    sources = _read_files(context_directory / "operator")
    key = _hash([hash_dependencies(context_directory), *sources, *sources.values()])
    return _build_cached(context_directory, key, use_cache=use_cache)


def build_checkout_image() -> Image:
    """The checkout's image. Outside CI, a source change rebuilds only the package layer."""
    if os.environ.get("CI") == "true":
        return build_image(ROOT)
    image = build_dependency_image()
    return replace(image, layers=[*image.layers, build_package_layer(ROOT)])


def build_dependency_image() -> Image:
    """The image with the checkout's dependencies. Outside CI, its releasegate package may be outdated."""
    if os.environ.get("CI") == "true":
        return build_image(ROOT)
    return _build_cached(ROOT, hash_dependencies(ROOT), use_cache=True)


def hash_dependencies(context_directory: Path) -> str:
    """A digest of every input that determines the image's users, environment and installed packages."""
    names = ("Dockerfile", ".dockerignore", "requirements/bootstrap.txt", "requirements/runtime.txt")
    pyproject = tomllib.loads((context_directory / "pyproject.toml").read_text())
    packaging = [pyproject["build-system"], pyproject["project"], pyproject["tool"]["hatch"]]
    contents = [(context_directory / name).read_bytes() for name in names]
    return _hash([_build_base(context_directory).name, packaging, *contents])


def build_package_layer(context_directory: Path) -> Blob:
    """A layer that replaces the installed releasegate package, and contains no other file."""
    python_version = base_image.parse_python_version(context_directory / "Dockerfile")
    package_path = f"opt/releasegate/lib/python{python_version}/site-packages/releasegate"
    with tempfile.TemporaryDirectory() as root:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(context_directory / "operator/releasegate", Path(root, package_path), ignore=ignored)
        interpreter = _build_base(context_directory) / "usr/local/bin/python"
        run(interpreter, *_COMPILE, "-s", root, "-p", "/", root, env={"PYTHONHASHSEED": "0"})
        files = _read_files(Path(root), include_bytecode=True)
    return layer({**files, f"{package_path}/{_OPAQUE_WHITEOUT}": b""})


def _build_base(context_directory: Path) -> Path:
    return base_image.build_root_filesystem(base_image.parse_python_version(context_directory / "Dockerfile"))


def _build_cached(context_directory: Path, key: str, *, use_cache: bool) -> Image:
    output_directory = _BUILD_CACHE / key
    with locked(f"build-{key}"):
        if not (use_cache and output_directory.exists()):
            _BUILD_CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE, prefix="buildah-") as work_directory:
                result = _run_buildah(context_directory, Path(work_directory))
                shutil.rmtree(output_directory, ignore_errors=True)
                result.rename(output_directory)
        output_directory.touch()
        for stale in sorted(_BUILD_CACHE.iterdir(), key=os.path.getmtime)[:-_MAX_CACHED_BUILDS]:
            shutil.rmtree(stale, ignore_errors=True)
        return _read_image(output_directory)


def _run_buildah(context_directory: Path, work_directory: Path) -> Path:
    """Returns a directory in the `dir:` format. The storage is private, so no other build sees the base."""
    dockerfile, output_directory = context_directory / "Dockerfile", work_directory / "image"
    base_name = f"docker.io/library/python:{base_image.parse_python_version(dockerfile)}-slim"
    storage = ("--root", work_directory / "storage", "--runroot", work_directory / "run")
    buildah = (program("buildah"), "--storage-driver", "vfs", *storage)
    progress(f"building {dockerfile} with buildah, on a local substitute for {base_name}")
    container = run(*buildah, "from", "--pull-never", "scratch").strip()
    run(*buildah, "copy", container, _build_base(context_directory), "/")
    build_environment, ca_bundle = _read_installer_settings()
    environment = {"PATH": base_image.SEARCH_PATH, **build_environment}
    run(*buildah, "config", *(f"--env={name}={value}" for name, value in environment.items()), container)
    run(*buildah, "commit", "--rm", container, base_name)
    # The image keeps neither the variables nor the mount.
    options = ["--pull-never", "--isolation=chroot", *(f"--unsetenv={name}" for name in build_environment)]
    if ca_bundle:
        options.append(f"--volume={ca_bundle}:{base_image.CA_BUNDLE}:ro")
    with netns.outside():
        run(*buildah, "build", *options, "--tag", f"dir:{output_directory}", context_directory)
    return output_directory


def _read_installer_settings() -> tuple[dict[str, str], str | None]:
    """The variables that make pip and uv use the host's package index, and the path of its CA bundle."""
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    # pip lists settings from the environment with the prefix ":env:", and they take precedence.
    pairs = [line.split("=", 1) for line in sorted(lines, key=lambda line: line.startswith(":env:"))]
    pip_settings = {name.rpartition(".")[2]: ast.literal_eval(value) for name, value in pairs}
    environment = dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE"), base_image.CA_BUNDLE)
    if index_url := pip_settings.get("index-url"):
        environment |= dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), index_url)
    return environment, pip_settings.get("cert") or ssl.get_default_verify_paths().cafile


def _read_image(directory: Path) -> Image:
    manifest = json.loads((directory / "manifest.json").read_text())
    descriptors = [manifest["config"], *manifest["layers"]]
    config_digest, *layer_digests = (each["digest"].removeprefix("sha256:") for each in descriptors)
    config = json.loads((directory / config_digest).read_text())["config"]
    layers = [Blob(digest, directory / digest) for digest in layer_digests]
    return Image(REPOSITORY, layers, config["Entrypoint"], runtime_config=config)


def _read_files(directory: Path, *, include_bytecode: bool = False) -> dict[str, bytes]:
    paths = (path for path in sorted(directory.rglob("*")) if include_bytecode or path.suffix != ".pyc")
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths if path.is_file()}


def _hash(values: list[object]) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
