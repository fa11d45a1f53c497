"""The package runs when installed outside the checkout, with only the dependencies that it declares."""

import json
import shutil
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from dev import ROOT, builders
from dev.process import run_command

UV = (sys.executable, "-m", "uv")
IMPORT_EVERY_MODULE = """
import pkgutil, releasegate
for module in pkgutil.walk_packages(releasegate.__path__, "releasegate."):
    __import__(module.name)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files that git does not ignore, so that a wrongly ignored file fails the test."""
    directory = tmp_path_factory.mktemp("source")
    for name in run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ("git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        run_command(*git, *arguments)
    return directory


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_the_installed_package_gates_a_model(source, tmp_path, route):
    if route == "wheel":
        run_command(
            *UV, "build", "--out-dir", tmp_path, source
        )  # The wheel is built from the source archive.
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{source.as_uri()}"
    bin_directory = tmp_path / "venv" / "bin"
    run_command(*UV, "venv", "--python", sys.executable, bin_directory.parent)
    locked = ("--constraint", ROOT / "requirements" / "runtime.txt")
    run_command(*UV, "pip", "install", "--python", bin_directory / "python", *locked, package)

    (tmp_path / "results.csv").write_text(builders.build_results_csv(95))
    image = "example.com/bot@sha256:" + "1" * 64
    manifests = [
        builders.build_eval_config(riskClass="C1"),
        builders.build_candidate("v1", image, {"uri": "results.csv"}),
    ]
    (tmp_path / "model.yaml").write_text(yaml.safe_dump_all(manifests))
    command = "releasegate" if route == "wheel" else "kubectl-releasegate"
    output = run_command(bin_directory / command, "evaluate", "model.yaml", "-o", "json", cwd=tmp_path)
    assert json.loads(output)["verdict"] == "Passed"

    def list_files(package_directory):
        paths = (path for path in package_directory.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(package_directory) for path in paths}

    (installed,) = bin_directory.parent.glob("lib/*/site-packages/releasegate")
    assert list_files(installed) == list_files(source / "operator" / "releasegate")
    if route == "wheel":
        run_command(bin_directory / "python", "-c", IMPORT_EVERY_MODULE, cwd=tmp_path)


@pytest.mark.parametrize("lock", ["runtime", "dev"])
def test_the_lock_files_satisfy_pyproject_and_contain_no_url(lock):
    text = (ROOT / "requirements" / f"{lock}.txt").read_text()
    assert "://" not in text
    pins = [Requirement(line.rstrip(" \\")) for line in text.splitlines() if "==" in line]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    development = [entry for entry in project["dependency-groups"]["dev"] if isinstance(entry, str)]
    for requirement in map(
        Requirement, project["project"]["dependencies"] + (development if lock == "dev" else [])
    ):
        versions = [next(iter(pin.specifier)).version for pin in pins if pin.name == requirement.name.lower()]
        assert versions and all(version in requirement.specifier for version in versions), (
            f"run `make lock` for {requirement}"
        )
