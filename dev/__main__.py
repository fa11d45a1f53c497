"""`python -m dev`: runs the demos and manages the development cluster."""

import argparse
import os
import signal
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

from dev import ROOT, SetupError, images, tools
from dev.cluster import Cluster, start_cluster
from dev.kind import Kind, is_docker_available
from dev.locking import acquire_fair_lock
from dev.node.control import SealedNode
from dev.process import log_progress, run_command
from dev.released_version import cache_released_image


def main() -> int:
    examples = sorted(path.parent.name for path in ROOT.glob("examples/*/demo.py"))
    parser = argparse.ArgumentParser(prog="python -m dev")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="run an example's demo").add_argument("example", choices=examples)
    commands.add_parser("up", help="start or update the cluster, and leave it running")
    shell = commands.add_parser(
        "shell", help="run a shell or a command with kubectl, helm and releasegate configured"
    )
    shell.add_argument("argv", nargs=argparse.REMAINDER)
    commands.add_parser("down", help="stop the cluster")
    commands.add_parser("fetch", help="install every program that the tests run")
    commands.add_parser("image", help="build the Dockerfile").add_argument("reference", help="repository:tag")
    commands.add_parser("build-release", help="cache the image from which the upgrade test starts")
    arguments = parser.parse_args()

    node = Kind() if is_docker_available() and not SealedNode().is_running() else SealedNode()
    match arguments.command:
        case "demo":
            demo_module = import_module(f"examples.{arguments.example}.demo")
            with start_cluster(SealedNode() if getattr(demo_module, "SEALED", False) else node) as cluster:
                demo_module.run_demo(cluster, cluster.create_namespace(arguments.example, unique=False))
        case "up":
            os.environ["KEEP"] = "1"
            with start_cluster(node):
                pass
        case "shell":
            if not node.is_running():
                raise SetupError("no cluster is running; start one with `make demo KEEP=1`")
            with node.enter_network():
                command = arguments.argv or [os.environ.get("SHELL", "sh")]
                return subprocess.call(command, env=os.environ | Cluster(node).admin.env)
        case "down":
            with acquire_fair_lock("cluster"):
                node.stop()
        case "fetch":
            tools.install_programs(*(name for name in [*tools.CONDA, *tools.DEBIAN] if name != "kind"))
        case "build-release":
            cache_released_image()
        case "image":
            build_tagged_image(arguments.reference)
    return 0


def build_tagged_image(reference: str) -> None:
    """Builds the whole Dockerfile: into the Docker engine if one responds, otherwise into an OCI archive."""
    repository, _, tag = reference.rpartition(":")
    if not repository or not tag or "/" in tag:
        raise SetupError(f"the image reference {reference!r} must have the form repository:tag")
    if is_docker_available():
        run_command("docker", "build", "--tag", reference, ROOT)
        log_progress(f"built {reference}")
        return
    image = replace(images.build_image(ROOT, use_cache=False), repository=repository, fixed_tag=tag)
    archive_path = ROOT / "dist" / "releasegate-image.tar"
    archive_path.parent.mkdir(exist_ok=True)
    with archive_path.open("wb") as archive:
        image.write(archive)
    log_progress(
        f"wrote {reference} to {archive_path}; its base image is a local substitute, for testing only"
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM must also stop the cluster.
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
