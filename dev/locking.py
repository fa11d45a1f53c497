"""Inter-process locks. The kernel releases them when the holder exits, even after a crash."""

import fcntl
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dev import CACHE
from dev.process import log_progress

LOCK_DIRECTORY = CACHE / "locks"


@contextmanager
def acquire_lock(name: str, *, shared: bool = False) -> Iterator[None]:
    LOCK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with (LOCK_DIRECTORY / name).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


@contextmanager
def acquire_fair_lock(name: str) -> Iterator[None]:
    """Acquires an exclusive lock in FIFO order, which flock alone does not guarantee."""
    queue = LOCK_DIRECTORY / f"{name}.queue"
    queue.mkdir(parents=True, exist_ok=True)
    ticket = queue / f"{time.time_ns()}-{os.getpid()}"
    with ticket.open("w") as ticket_file:
        fcntl.flock(ticket_file, fcntl.LOCK_EX)
        print(f"process {os.getpid()}:", *sys.argv[1:], file=ticket_file, flush=True)
        for predecessor in sorted(path for path in queue.iterdir() if path < ticket):
            with suppress(FileNotFoundError), predecessor.open() as predecessor_file:
                try:
                    fcntl.flock(predecessor_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    log_progress(
                        f"waiting for the {name} lock, queued behind {predecessor_file.read().strip()}"
                    )
                    fcntl.flock(predecessor_file, fcntl.LOCK_SH)
                predecessor.unlink()
        with acquire_lock(name):
            yield
