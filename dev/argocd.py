"""Runs Argo CD's application controller and repo server as processes in the sealed node's network.

The `argocd` binary contains every component, so no image is needed. The CRDs are the published ones where
../shared/data has them, and otherwise minimal ones that validate nothing.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from dev import ROOT
from dev.api import Json
from dev.argocd_application import Application
from dev.builders import build_manifest
from dev.cluster import Cluster
from dev.git_repository import EXAMPLE_DIRECTORY, GitRepository
from dev.namespace import Namespace
from dev.node.config import STATE
from dev.polling import wait_until
from dev.s3 import find_free_ports
from dev.tools import get_program
from examples.canary.fixtures.programs import run_server

PUBLISHED_CRD_DIRECTORY = ROOT.parent / "shared/data/argo-cd"
HEALTH_SCRIPTS = {
    "resource.customizations.health.apps_Deployment": EXAMPLE_DIRECTORY / "argocd/deployment-health.lua",
    "resource.customizations.health.releasegate.dev_ModelCandidate": EXAMPLE_DIRECTORY / "argocd/health.lua",
}
"""The example's health scripts, by their key in the ConfigMap argocd-cm."""
_ADDRESS = "127.0.0.1"
_GROUP = "argoproj.io"
_INSTALLATION_DEFAULTS = {
    "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
    "resource.exclusions": "[{apiGroups: ['*'], kinds: [Endpoints, EndpointSlice, Lease]}]",
}
"""The settings of Argo CD's installation manifests that affect when it refreshes an Application."""


class ArgoCd:
    def __init__(self, namespace: Namespace, directory: Path) -> None:
        self.namespace = namespace
        self._directory = directory
        self._destinations: list[Namespace] = []

    def create_repository(self, name: str) -> GitRepository:
        return GitRepository(self._directory / "repositories" / name)

    def create_application(
        self, destination: Namespace, repository: GitRepository, path: str, **sync_policy: object
    ) -> Application:
        """Creates the example's Application for `path`. `sync_policy` replaces fields of its syncPolicy."""
        manifest = yaml.safe_load((EXAMPLE_DIRECTORY / "argocd/application.yaml").read_text())
        manifest["metadata"]["name"] = manifest["spec"]["destination"]["namespace"] = destination.name
        manifest["spec"]["source"] |= {"repoURL": repository.directory.as_uri(), "path": path}
        manifest["spec"]["syncPolicy"] |= sync_policy
        self._destinations.append(destination)
        self.namespace.create(manifest)
        application = Application(self.namespace, destination, repository)
        repository.commit_listeners.append(application.request_refresh)
        return application

    def remove_hook_finalizers(self) -> None:
        """After the controller has stopped, its finalizer on a hook would block the namespace's deletion."""
        for destination in self._destinations:
            for job in destination.list("Job"):
                if f"argocd.{_GROUP}/hook-finalizer" in job["metadata"].get("finalizers", []):
                    destination.patch("Job", job["metadata"]["name"], {"metadata": {"finalizers": None}})


@contextmanager
def run_argocd(cluster: Cluster) -> Iterator[ArgoCd]:
    """Runs Argo CD as the cluster's administrator. Its logs are in the node's log directory."""
    namespace = cluster.create_namespace("argocd", unique=False)
    _install_resources(namespace)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="argocd-")))
        argocd = ArgoCd(namespace, directory)
        stack.callback(argocd.remove_hook_finalizers)
        env = _build_environment(namespace, directory)

        def start_component(name: str, program: str, flags: str) -> None:
            log_directory = STATE / "log" / name
            log_directory.mkdir(exist_ok=True)
            stack.enter_context(
                run_server(log_directory, program, *flags.split(), ARGOCD_BINARY_NAME=name, **env)
            )

        redis_port, repo_port, repo_metrics_port, metrics_port = find_free_ports(_ADDRESS, 4)
        redis_flag = f"--redis={_ADDRESS}:{redis_port}"
        start_component("argocd-redis", "redis-server", f"--bind {_ADDRESS} --port {redis_port} --save")
        start_component(
            "argocd-repo-server",
            "argocd",
            f"""{redis_flag} --address={_ADDRESS} --port={repo_port} --disable-tls
            --metrics-address={_ADDRESS} --metrics-port={repo_metrics_port}""",
        )
        # The controller has no flag for its metrics address. That port is open within the sealed network.
        start_component(
            "argocd-application-controller",
            "argocd",
            f"""{redis_flag} --repo-server={_ADDRESS}:{repo_port} --repo-server-plaintext
            --metrics-port={metrics_port}""",
        )
        yield argocd


def _build_environment(namespace: Namespace, directory: Path) -> dict[str, str]:
    program_directories = [str(get_program(name).parent) for name in ("kustomize", "git")]
    directory_variables = ("HOME", "TMPDIR", "ARGOCD_SSH_DATA_PATH", "ARGOCD_TLS_DATA_PATH")
    return dict.fromkeys(directory_variables, str(directory)) | {
        "PATH": os.pathsep.join([*program_directories, os.defpath]),
        "KUBECONFIG": str(namespace.kubeconfig),
        "ARGOCD_FAKE_IN_CLUSTER": "true",  # resolves https://kubernetes.default.svc with KUBECONFIG
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(directory / "askpass.sock"),
        "GOGC": "400",  # less CPU time in Go's garbage collector
    }


def _install_resources(namespace: Namespace) -> None:
    paths = sorted(PUBLISHED_CRD_DIRECTORY.glob("*.yaml"))
    published_crds = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in paths]
    namespace.apply(*published_crds or map(_build_minimal_crd, ("Application", "AppProject")))
    scripts = {key: path.read_text() for key, path in HEALTH_SCRIPTS.items()}
    for manifest in (
        build_manifest("v1", "ConfigMap", "argocd-cm", data=_INSTALLATION_DEFAULTS | scripts),
        build_manifest("v1", "Secret", "argocd-secret", stringData={"server.secretkey": "unused"}),
    ):
        manifest["metadata"]["labels"] = {"app.kubernetes.io/part-of": "argocd"}
        namespace.apply(manifest)
    spec = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    project = build_manifest(f"{_GROUP}/v1alpha1", "AppProject", "default", spec=spec)
    wait_until(
        lambda: namespace.apply(project) and namespace.list("Application") == [],
        "Argo CD's CRDs to be served",
    )


def _build_minimal_crd(kind: str) -> Json:
    """It has no status subresource, because the controller patches `status` on the main resource."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    return build_manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{_GROUP}", spec=spec
    )
