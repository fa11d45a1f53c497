"""PID 1 of the node: starts the daemons, restarts any that exits, and reaps orphans.

It runs as a script in the state directory. SIGUSR1 starts the second stage, and SIGTERM stops the node.
"""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def main() -> None:
    signals = {signal.SIGCHLD, signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    first_stage, second_stage = json.loads(Path("stages.json").read_text())
    commands = first_stage | second_stage
    running = {start_daemon(name, commands[name]): name for name in first_stage}
    while (received := signal.sigwait(signals)) != signal.SIGTERM:
        if received == signal.SIGUSR1:
            running |= {start_daemon(name, commands[name]): name for name in second_stage}
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            if name := running.pop(pid, None):
                time.sleep(0.2)  # Limits the CPU use of a daemon in a crash loop.
                running[start_daemon(name, commands[name])] = name
    stop_node()


def start_daemon(name: str, command: list[str]) -> int:
    log = (os.POSIX_SPAWN_OPEN, 1, f"log/{name}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    actions = [log, (os.POSIX_SPAWN_DUP2, 1, 2)]
    pid = os.posix_spawn(command[0], command, os.environ, file_actions=actions, setsigmask=())
    Path(f"{name}.pid").write_text(str(pid))
    return pid


def stop_node() -> None:
    """Kills all processes and removes the cgroups, which would outlive the namespaces."""
    os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    for root in [*CGROUPS.glob("k8s.io"), *CGROUPS.glob("*/k8s.io")]:
        for group, _, _ in os.walk(root, topdown=False):
            with suppress(OSError):
                Path(group).rmdir()
    if (CGROUPS / "cgroup.subtree_control").exists():
        # Otherwise the next node could not join the cgroup.
        controllers = (CGROUPS / "cgroup.subtree_control").read_text().split()
        (CGROUPS / "cgroup.subtree_control").write_text(" ".join(f"-{name}" for name in controllers))


if __name__ == "__main__" and os.getpid() == 1:
    main()
