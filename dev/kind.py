"""A kind cluster with the interface of SealedNode, for the demos on a host with a Docker engine."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from json import dumps
from pathlib import Path

from dev import CACHE, ROOT
from dev.oci import Files, build_layer
from dev.process import log_progress, run_command
from dev.tools import get_program

_NAME = "releasegate"
_OPERATOR_REPOSITORY = "localhost/releasegate"


def is_docker_available() -> bool:
    return (
        bool(shutil.which("docker"))
        and not subprocess.run(["docker", "info"], capture_output=True).returncode
    )


class Kind:
    state = CACHE / "kind"
    kubeconfig = state / "kubeconfig"

    def is_running(self) -> bool:
        return (
            self.kubeconfig.exists() and _NAME in run_command(get_program("kind"), "get", "clusters").split()
        )

    def start(self) -> None:
        self.stop()
        self.state.mkdir(mode=0o700, parents=True)
        log_progress("starting a kind cluster")
        self._run_kind("create", "--config", ROOT / "kind-config.yaml", "--wait", "5m")

    def stop(self) -> None:
        if self.state.exists():
            self._run_kind("delete")
            shutil.rmtree(self.state)

    def enter_network(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load_operator_image(self) -> str:
        log_progress("building the image")
        run_command("docker", "build", "--tag", _OPERATOR_REPOSITORY, ROOT)
        return self._load_image(_OPERATOR_REPOSITORY)

    def load_python_image(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        return self._build_derived_image(_OPERATOR_REPOSITORY, name, files, entrypoint)

    def load_busybox_image(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        return self._build_derived_image("busybox", name, files, entrypoint)

    def _build_derived_image(self, base: str, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        repository = f"localhost/{name}"
        with tempfile.TemporaryDirectory() as context_directory:
            content = build_layer(files).content
            assert isinstance(content, bytes)
            Path(context_directory, "files.tar").write_bytes(content)
            dockerfile = (
                f"FROM {base}\nADD files.tar /\nUSER 65532:65532\nENTRYPOINT {dumps(list(entrypoint))}\n"
            )
            Path(context_directory, "Dockerfile").write_text(dockerfile)
            run_command("docker", "build", "--tag", repository, context_directory)
        tagged = self._load_image(repository)
        # Without a registry, the image has a digest only after it is loaded into the node.
        images = ("docker", "exec", f"{_NAME}-control-plane", "ctr", "--namespace=k8s.io", "images")
        digest = run_command(*images, "list", f"name=={tagged}").splitlines()[1].split()[2]
        run_command(*images, "tag", "--force", tagged, f"{repository}@{digest}")
        return f"{repository}@{digest}"

    def _load_image(self, repository: str) -> str:
        image_id = run_command("docker", "image", "inspect", "--format", "{{.Id}}", repository)
        tagged = f"{repository}:{image_id.removeprefix('sha256:')[:12]}"
        run_command("docker", "tag", repository, tagged)
        run_command(get_program("kind"), "load", "docker-image", "--name", _NAME, tagged)
        return tagged

    def _run_kind(self, verb: str, *arguments: object) -> None:
        run_command(
            get_program("kind"), verb, "cluster", "--name", _NAME, "--kubeconfig", self.kubeconfig, *arguments
        )
