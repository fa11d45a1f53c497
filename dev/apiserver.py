"""etcd and kube-apiserver on loopback, with RBAC and releasegate's CRDs. It needs no root privileges.

There is no kubelet, so Pods do not run. Only `run_controller_manager` starts controllers. A deleted namespace
stays Terminating, and aggregated ClusterRoles such as `view` have no rules.
"""

import copy
import json
import secrets
import subprocess
import tempfile
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import urllib3
import yaml

from dev import ROOT, SetupError
from dev.api import Json
from dev.builders import build_manifest
from dev.certificates import CertificateAuthority
from dev.client import Client
from dev.namespace import Namespace
from dev.polling import wait_until
from dev.s3 import find_free_ports
from dev.tools import get_program

_ADDRESS = "127.0.0.1"
DNS_NAME = "kubernetes.default.svc"
"""The server certificate is valid for this name and for 127.0.0.1."""


@dataclass(frozen=True)
class ApiServer:
    url: str
    etcd_url: str
    authority: CertificateAuthority
    """Signs the server certificate. The server also accepts client certificates that it signs."""
    admin_token: str
    directory: Path

    @cached_property
    def kubeconfig(self) -> Path:
        """The kubeconfig of a member of system:masters."""
        return self.write_kubeconfig(self.directory / "kubeconfig")

    @cached_property
    def admin(self) -> Client:
        return Client(self.kubeconfig, "default")

    def write_kubeconfig(
        self, path: Path, *, user: Json | None = None, cluster: Json | None = None, namespace: str = "default"
    ) -> Path:
        """Write a kubeconfig. `user` replaces the admin's credentials; `cluster` overrides cluster fields."""
        ca_data = b64encode(self.authority.pem.encode()).decode()
        cluster = {"server": self.url, "certificate-authority-data": ca_data, **(cluster or {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}
            ],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.admin_token} if user is None else user}],
        }
        path.write_text(json.dumps(config))
        return path

    def create_namespace(self, prefix: str = "test") -> Namespace:
        """Create a uniquely named namespace with the `default` ServiceAccount, which Pods require."""
        name = f"{prefix}-{secrets.token_hex(4)}"
        self.admin.create(build_manifest("v1", "Namespace", name))
        namespace = Namespace(self.kubeconfig, name)
        namespace.api = copy.copy(self.admin.api)  # reuses the discovery results and the connections
        namespace.create(build_manifest("v1", "ServiceAccount", "default"))
        return namespace


@contextmanager
def run_api_server(
    authority: CertificateAuthority | None = None, extra_flags: Sequence[str] = ()
) -> Iterator[ApiServer]:
    """Yield once the CRDs are served. `extra_flags` are appended to kube-apiserver's command line."""
    etcd, kube_apiserver = get_program("etcd"), get_program("kube-apiserver")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="releasegate-apiserver-")))
        port, *etcd_ports = find_free_ports(_ADDRESS, 3)
        client_url, peer_url = (f"http://{_ADDRESS}:{etcd_port}" for etcd_port in etcd_ports)
        authority = authority or CertificateAuthority()
        server = ApiServer(
            f"https://{_ADDRESS}:{port}", client_url, authority, secrets.token_hex(), directory
        )
        _write_credentials(server)
        etcd_flags = f"""
            --data-dir=etcd-data --unsafe-no-fsync
            --listen-client-urls={client_url} --advertise-client-urls={client_url}
            --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url}
            --initial-cluster=default={peer_url}""".split()
        api_flags = f"""
            --etcd-servers={client_url} --bind-address={_ADDRESS} --secure-port={port}
            --advertise-address={_ADDRESS} --endpoint-reconciler-type=none --cert-dir=.
            --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
            --token-auth-file=tokens.csv --authorization-mode=RBAC
            --enable-admission-plugins=OwnerReferencesPermissionEnforcement
            --service-account-key-file=server.key --service-account-signing-key-file=server.key
            --service-account-issuer=https://{DNS_NAME} --service-cluster-ip-range=10.96.0.0/16
            --profiling=false""".split()
        processes = [
            stack.enter_context(_run_process(etcd, etcd_flags, directory)),
            stack.enter_context(_run_process(kube_apiserver, [*api_flags, *extra_flags], directory)),
        ]
        _wait_until_ready(server, processes)
        _install_crds(server)
        yield server


@contextmanager
def run_controller_manager(server: ApiServer) -> Iterator[None]:
    """Run the workload and garbage collector controllers, each as its own ServiceAccount."""
    certificate, key = server.authority.issue_certificate("CN=system:kube-controller-manager")
    pems = {"client-certificate-data": certificate, "client-key-data": key}
    user = {field: b64encode(pem.encode()).decode() for field, pem in pems.items()}
    kubeconfig = server.write_kubeconfig(server.directory / "controller-kubeconfig", user=user)
    flags = f"""
        --kubeconfig={kubeconfig.name} --secure-port=0 --leader-elect=false --use-service-account-credentials
        --controllers=deployment-controller,replicaset-controller,statefulset-controller,garbage-collector-controller
        --kube-api-qps=5000 --kube-api-burst=5000""".split()
    with _run_process(get_program("kube-controller-manager"), flags, server.directory):
        yield


def _write_credentials(server: ApiServer) -> None:
    certificate, key = server.authority.issue_certificate("CN=kube-apiserver", [DNS_NAME])
    files = {
        "ca.crt": server.authority.pem,
        "server.crt": certificate,
        "server.key": key,
        "tokens.csv": f"{server.admin_token},admin,admin,system:masters\n",
    }
    for name, content in files.items():
        (server.directory / name).write_text(content)


@contextmanager
def _run_process(
    executable: Path, flags: Sequence[str], directory: Path
) -> Iterator[subprocess.Popen[bytes]]:
    env = {"GOGC": "400", "GOMAXPROCS": "1"}  # less CPU time in Go's garbage collector and scheduler
    with (
        (directory / f"{executable.name}.log").open("wb") as log,
        subprocess.Popen(
            [executable, *flags], cwd=directory, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _wait_until_ready(server: ApiServer, processes: Sequence[subprocess.Popen[bytes]]) -> None:
    def has_exited() -> bool:
        return any(process.poll() is not None for process in processes)

    def is_ready() -> bool:
        try:
            return server.admin.api.open("GET", "/readyz", {}).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    try:
        wait_until(lambda: has_exited() or is_ready(), "/readyz to return 200")
        if not has_exited():
            return
        reason = "etcd or kube-apiserver exited"
    except AssertionError as error:
        reason = str(error)
    logs = (f"{path.name}:\n{path.read_text()[-2000:]}" for path in sorted(server.directory.glob("*.log")))
    raise SetupError("\n".join([f"the API server did not start: {reason}", *logs]))


def _install_crds(server: ApiServer) -> None:
    crds = [yaml.safe_load(path.read_text()) for path in sorted((ROOT / "crds").glob("*.yaml"))]
    for crd in crds:
        server.admin.create(crd)
    kinds = [crd["spec"]["names"]["kind"] for crd in crds]
    wait_until(lambda: all(server.admin.list(kind) == [] for kind in kinds), "the CRDs to be served")
