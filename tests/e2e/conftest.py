"""Fixtures for the tests on the real node. dev/pytest_plugin.py starts it; docs/development.md explains."""

import time
from types import SimpleNamespace

import pytest
import yaml

from dev import diagnosis
from dev.cluster import Cluster
from dev.node.control import SealedNode
from dev.polling import wait_until
from dev.tools import get_program
from tests.e2e.argocd import assert_health
from tests.e2e.kstatus import assert_conventions
from tests.e2e.slow_store import SlowStore


@pytest.fixture(scope="session")
def cluster():
    return Cluster(SealedNode())


@pytest.fixture(scope="session")
def models(cluster):
    """Three minimal model servers by digest, `models.v1` to `models.v3`. Each responds with its name."""
    return SimpleNamespace(**{version: cluster.load_model_image(version) for version in ("v1", "v2", "v3")})


@pytest.fixture
def new_namespace(cluster, request):
    """Creates namespaces that record their Pods, Jobs and candidates, and are deleted after the test.

    Every status that the operator writes in them is checked against the conventions.
    """
    namespaces = request.node.namespaces = []

    def create_namespace():
        namespace = cluster.create_namespace(request.node.name.removeprefix("test_"))
        namespace.start_recording("Pod", "Job", "ModelCandidate")
        namespaces.append(namespace)
        return namespace

    yield create_namespace
    for namespace in namespaces:
        namespace.stop_recording()
        if cluster.admin.find("Namespace", namespace.name):
            cluster.admin.delete("Namespace", namespace.name)
    if not request.node.get_closest_marker("forges_status"):
        for namespace in namespaces:
            for candidate in namespace.list_recorded_versions("ModelCandidate"):
                assert_conventions(candidate)
            assert_health(namespace.list_recorded_versions("ModelCandidate"))


@pytest.fixture
def ns(new_namespace):
    return new_namespace()


@pytest.fixture
def flux_crd(cluster):
    """Installs the CRD embedded in the flux command, because `flux diff` reads the live Kustomization."""
    manifests = cluster.admin.run(
        get_program("flux"), "install", "--export", "--components=kustomize-controller"
    )
    (crd,) = (
        document
        for document in yaml.load_all(manifests.stdout, yaml.CSafeLoader)
        if document["kind"] == "CustomResourceDefinition"
    )
    cluster.admin.apply(crd)
    # `kubectl wait` fails on a new CRD whose conditions are still null.
    wait_until(lambda: cluster.admin.list("Kustomization") is not None, "the Kustomization CRD to be served")


@pytest.fixture
def slow_store():
    with SlowStore() as store:
        yield store


@pytest.fixture(autouse=True)
def _operator_restored(cluster, request):
    yield
    if request.node.get_closest_marker("disruptive"):
        cluster.operator.install()
        cluster.operator.wait_until_ready()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    start_time = time.monotonic()
    try:
        return (yield)
    except BaseException as error:
        if not isinstance(error, pytest.skip.Exception | KeyboardInterrupt):
            operator = Cluster(SealedNode()).operator
            for namespace in getattr(item, "namespaces", []):
                item.add_report_section(
                    "call", f"namespace {namespace.name}", diagnosis.describe_namespace(namespace)
                )
                log = diagnosis.read_operator_log(
                    operator, namespace.name, int(time.monotonic() - start_time) + 2
                )
                item.add_report_section("call", "operator log", log)
        raise
