"""The image build's cache key and package layer, and the uid that the chart renders."""

import json
import shutil
import tarfile
from io import BytesIO

import pytest
import yaml

from dev import ROOT, SetupError, base_image, images
from dev.process import run
from dev.release import CHART
from dev.tools import program

OPENSHIFT_API = "--api-versions=security.openshift.io/v1"


@pytest.fixture
def context_directory(tmp_path):
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    for name in ("Dockerfile", ".dockerignore", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "operator/releasegate").mkdir(parents=True)
    (tmp_path / "operator/releasegate/__init__.py").write_text("import sys\n")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_rebuild"),
    [
        ("Dockerfile", "USER 65532", "USER 1000", True),
        (".dockerignore", "!operator", "!other", True),
        ("requirements/runtime.txt", "kopf==", "kopf==0", True),
        ("requirements/bootstrap.txt", "uv==", "uv==1", True),
        ("pyproject.toml", "cli.main:main", "cli.main:other", True),
        ("pyproject.toml", "line-length = ", "line-length = 1", False),
        ("operator/releasegate/__init__.py", "sys", "os", False),
    ],
)
def test_only_inputs_outside_the_package_force_a_rebuild(context_directory, name, old, new, expected_rebuild):
    original_key, path = images.hash_dependencies(context_directory), context_directory / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert (images.hash_dependencies(context_directory) != original_key) == expected_rebuild


def test_the_package_layer_is_reproducible_and_replaces_only_the_package(context_directory):
    package_layer = images.build_package_layer(context_directory)
    assert images.build_package_layer(context_directory) == package_layer
    with tarfile.open(fileobj=BytesIO(package_layer.content)) as archive:
        paths = {member.name for member in archive if not member.isdir()}
    names = (".wh..wh..opq", "__init__.py", "__pycache__/__init__.cpython-315.pyc")
    assert paths == {f"opt/releasegate/lib/python3.15/site-packages/releasegate/{name}" for name in names}


@pytest.mark.parametrize("text", ["", "FROM debian", "FROM python:3.15-slim AS build\nFROM python:3.14-slim"])
def test_a_base_image_with_no_substitute_is_rejected(tmp_path, text):
    (tmp_path / "Dockerfile").write_text(text)
    with pytest.raises(SetupError, match="every FROM must name the same"):
        base_image.parse_python_version(tmp_path / "Dockerfile")


def render_operator_pod(*options):
    required_values = "--set=image.repository=example,image.tag=1"
    manifests = run(
        program("helm"), "template", CHART, required_values, "-s", "templates/operator.yaml", *options
    )
    (deployment,) = (each for each in yaml.safe_load_all(manifests) if each["kind"] == "Deployment")
    return deployment["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("options", "expected_uid"),
    [
        ([], 65532),
        (["--set=runAsUser=null,openshift=null"], 65532),
        (["--set-json=runAsUser=1000650000"], 1000650000),
        (["--set=openshift=true"], None),
        ([OPENSHIFT_API], None),
        ([OPENSHIFT_API, "--set=openshift=false"], 65532),
    ],
)
def test_the_chart_gives_the_operator_and_jobs_the_same_uid(options, expected_uid):
    pod_spec = render_operator_pod(*options)
    security_context = pod_spec["securityContext"]
    settings = json.loads(pod_spec["containers"][0]["env"][0]["value"])
    assert security_context.get("runAsUser") == security_context.get("runAsGroup") == expected_uid
    assert settings.get("runAsUser") == expected_uid
    assert security_context["runAsNonRoot"] and "fsGroup" not in security_context


def test_the_chart_rejects_uid_0():
    with pytest.raises(SetupError, match="runAsUser"):
        render_operator_pod("--set=runAsUser=0")
