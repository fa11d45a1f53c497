"""Starts and stops the sealed node, and gives it images."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from dev import SetupError, images, netns, tools
from dev.api import Api, Json
from dev.base_image import build_busybox_layer
from dev.locking import locked
from dev.node import config
from dev.node.config import STATE
from dev.oci import Files, Image, layer
from dev.process import progress, run
from dev.waiting import eventually

_HERE = Path(__file__).parent


def obstacle() -> str | None:
    """Why this machine cannot run the node, if it cannot."""
    if sys.platform != "linux":
        return "the sealed cluster needs Linux"
    if os.geteuid() != 0:
        return "the sealed cluster needs root: run the same command with sudo"
    return None


class SealedNode:
    state = STATE
    kubeconfig = config.KUBECONFIG

    def is_running(self) -> bool:
        return self._init() is not None and (STATE / "ready").exists()

    def start(self) -> None:
        if reason := obstacle():
            raise SetupError(reason)
        self.stop()
        with ThreadPoolExecutor() as pool:
            built = pool.submit(images.build_dependency_image)
            tools.install(*config.PROGRAMS)
            built.result()
        progress(f"starting a sealed one-node cluster; its logs are in {STATE / 'log'}")
        config.write()
        init = self._spawn()
        eventually(lambda: self._ctr("version"), "containerd answers")
        pause, tag = config.PAUSE_IMAGE.split(":")
        self._load(Image(pause, [build_busybox_layer()], ["sleep", "inf"], tag))
        self._load(built.result())
        with self.network():
            api = Api(self.kubeconfig)
            eventually(lambda: api.send("GET", "/readyz"), "the API server is ready")
            os.kill(init, signal.SIGUSR1)
            eventually(lambda: "taints" not in api.send("GET", api.path("Node", name=config.NAME))["spec"])
            eventually(lambda: api.send("GET", api.path("ServiceAccount", "default", "default")))
        (STATE / "ready").touch()

    def stop(self) -> None:
        if init := self._init():
            os.kill(init, signal.SIGTERM)
            eventually(lambda: self._init() is None, "the node has ended")
        shutil.rmtree(STATE, ignore_errors=True)

    def network(self) -> AbstractContextManager[None]:
        return netns.entered(Path(f"/proc/{self._init()}/ns/net"))

    def kill(self, daemon: str) -> None:
        """Ends one of the node's daemons with no warning. It is started again at once."""
        pid = (STATE / f"{daemon}.pid").read_text()
        run("nsenter", "--target", self._init(), "--pid", tools.program("busybox"), "kill", "-KILL", pid)
        eventually(lambda: (STATE / f"{daemon}.pid").read_text() not in ("", pid), f"{daemon} starts again")

    def process_of(self, pod: Json) -> Path:
        """The folder in /proc of the first process of a running Pod's first container."""
        container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        processes = sorted(Path("/proc").glob("[0-9]*"), key=lambda path: int(path.name))
        for process in processes:
            with suppress(OSError):  # It has ended meanwhile.
                if container in (process / "cgroup").read_text():
                    return process
        raise SetupError(f"the Pod {pod['metadata']['name']} has no process")

    def file(self, path: str) -> Path:
        """Where this machine finds what the node has at `path`."""
        return Path(f"/proc/{self._init()}/root{path}")

    def load_operator(self) -> str:
        return self._load(images.build_checkout_image()).tagged

    def load_dockerfile_image(self, context_directory: Path, extra_files: Files | None = None) -> str:
        """Builds and loads `context_directory`/Dockerfile plus `extra_files`. Returns repository:tag."""
        image = images.build_image(context_directory)
        extra_layers = [layer(extra_files)] if extra_files else []
        return self._load(replace(image, layers=[*image.layers, *extra_layers])).tagged

    def load_python(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        base = images.build_dependency_image()
        layers = [*base.layers, layer(files)]
        return self._load(
            replace(base, repository=f"localhost/{name}", layers=layers, entrypoint=entrypoint)
        ).pinned

    def load_busybox(self, name: str, files: Files, entrypoint: Sequence[str]) -> str:
        return self._load(
            Image(f"localhost/{name}", [build_busybox_layer(), layer(files)], entrypoint)
        ).pinned

    def _load(self, image: Image) -> Image:
        loaded = STATE / "images" / image.pinned.replace("/", "_")
        with locked("node-images"):
            if not loaded.exists():
                present = self._ctr("content", "list", "--quiet").split()
                command = [*self._ctr_command(), "images", "import", "-"]
                with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importer:
                    assert importer.stdin
                    with suppress(BrokenPipeError):  # It stops reading at the padding.
                        image.write(importer.stdin, without=present)
                        importer.stdin.close()
                if importer.returncode:
                    raise SetupError(f"containerd refused the image {image.tagged}")
                loaded.parent.mkdir(exist_ok=True)
                loaded.touch()
        return image

    def _spawn(self) -> int:
        with (STATE / "log" / "init.log").open("w") as log:
            outer = subprocess.Popen(
                ["sh", _HERE / "seal.sh", sys.executable, "-I", _HERE / "init.py"],
                cwd=STATE,
                env={"PATH": tools.SYSTEM_PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(lambda: (STATE / "etcd.pid").exists() or outer.poll() is not None)
        if outer.returncode is not None:
            raise SetupError(f"the node did not start: {(STATE / 'log' / 'init.log').read_text()}")
        outer.returncode = 0  # It is meant to outlive this object.
        init = int(run("pgrep", "--parent", outer.pid))
        (STATE / "init").write_text(str(init))
        return init

    def _init(self) -> int | None:
        """The number of the node's first process, if it lives."""
        with suppress(OSError):
            pid = int((STATE / "init").read_text())
            if Path(f"/proc/{pid}/cwd").samefile(STATE):
                return pid
        return None

    def _ctr_command(self) -> list[str]:
        return [
            "nsenter",
            f"--target={self._init()}",
            "--mount",
            str(tools.program("ctr")),
            "--namespace=k8s.io",
        ]

    def _ctr(self, *arguments: str) -> str:
        return run(*self._ctr_command(), *arguments)
