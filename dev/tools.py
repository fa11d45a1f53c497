"""The programs that the tests and demos run, fetched on first use from conda-forge or by apt."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from dev import CACHE, ROOT, SetupError, netns
from dev.locking import acquire_lock
from dev.process import log_progress, run_command

CONDA = {
    "argocd": "argocd-cli=3.4.3",
    "coredns": "coredns=1.8.4",
    "cosign": "cosign=3.0.4",
    "flux": "flux=2.8.8",
    "helm": "kubernetes-helm=4.2.0",
    "kind": "kubernetes-kind=0.31.0",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kube-controller-manager": "kubernetes-server=1.34.3",
    "kube-proxy": "kubernetes-node=1.34.3",
    "kube-scheduler": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
    "kubelet": "kubernetes-node=1.34.3",
    "kustomize": "kustomize=5.8.1",
    "llama-server": "llama.cpp=9222",
    "redis-server": "redis-server=8.8.0",
    "traefik": "traefik=3.7.1",
    "weed": "seaweedfs=4.18",
}
# The distribution pins these versions. An absolute path is used where the name is ambiguous.
DEBIAN = {
    "/usr/lib/cni/bridge": "containernetworking-plugins",
    "buildah": "buildah",
    "busybox": "busybox-static",
    "chromium": "chromium",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "ctr": "containerd",
    "etcd": "etcd-server",
    "git": "git",
    "ip": "iproute2",
    "iptables": "iptables",
    "lua5.1": "lua5.1",
    "nginx": "nginx-light",
    "pgrep": "procps",
    "prometheus": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "promtool": "prometheus",
    "runc": "runc",
}
SYSTEM_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def get_program(name: str) -> Path:
    """Returns the path of the program `name`, installing it first if it is missing."""
    if _find_program(name) is None:
        install_programs(name)
    if (path := _find_program(name)) is None:
        raise SetupError(f"{name} is missing even after its package was installed")
    return path


def install_programs(*names: str) -> None:
    """Installs the missing programs among `names`, with one apt call for all Debian packages."""
    for spec in sorted({CONDA[name] for name in names if name in CONDA}):
        with acquire_lock(spec):
            if not _get_prefix(spec).exists():
                create_conda_environment([spec], _get_prefix(spec))
    with acquire_lock("apt"):
        if missing := sorted({DEBIAN[name] for name in names if _find_program(name) is None}):
            _install_apt_packages(missing)


def create_conda_environment(specs: Sequence[str], prefix: Path, runtime_prefix: Path | None = None) -> None:
    """Installs `specs` atomically at `prefix`. `runtime_prefix` is the prefix embedded in their files."""
    log_progress(f"fetching {', '.join(specs)} from conda-forge")
    partial = prefix.with_name(f"{prefix.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    # In a subprocess, because the installer's threads would stay in the network namespace of their creation.
    with netns.enter_host_namespace():
        run_command(sys.executable, "-m", "dev.conda", partial, runtime_prefix or prefix, *specs, cwd=ROOT)
    partial.rename(prefix)


def _get_prefix(spec: str) -> Path:
    return CACHE / "programs" / spec.replace("=", "-")


def _find_program(name: str) -> Path | None:
    path = shutil.which(name, path=_get_prefix(CONDA[name]) / "bin" if name in CONDA else SYSTEM_PATH)
    return Path(path) if path else None


def _install_apt_packages(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        raise SetupError(
            f"apt-get is missing; install the equivalents of the Debian packages {', '.join(packages)}"
        )
    log_progress(f"installing {', '.join(packages)} with apt")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    # SYSTEMD_OFFLINE keeps the packages from starting their services.
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "SYSTEMD_OFFLINE=1", "apt-get", "-qq"]
    with netns.enter_host_namespace():
        run_command(*apt, "update")
        run_command(*apt, "-o", "DPkg::Lock::Timeout=300", "install", "--no-install-recommends", *packages)
