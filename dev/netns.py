"""Switches the network namespace of the calling thread and of the processes that it starts."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

_CLONE_NEWNET = 0x40000000
_THREAD_NAMESPACE = Path("/proc/thread-self/ns/net")
_HOST_DESCRIPTOR = os.open(_THREAD_NAMESPACE, os.O_RDONLY) if _THREAD_NAMESPACE.exists() else None


@contextmanager
def enter_namespace(namespace: Path) -> Iterator[None]:
    with _THREAD_NAMESPACE.open() as previous, namespace.open() as target:
        _set_namespace(target.fileno())
        try:
            yield
        finally:
            _set_namespace(previous.fileno())


def enter_host_namespace() -> AbstractContextManager[None]:
    """Enters this process's initial network namespace, where package registries are reachable."""
    return (
        nullcontext()
        if _HOST_DESCRIPTOR is None
        else enter_namespace(Path(f"/proc/self/fd/{_HOST_DESCRIPTOR}"))
    )


def _set_namespace(descriptor: int) -> None:
    if os.path.samestat(os.fstat(descriptor), _THREAD_NAMESPACE.stat()):
        return  # Skipping setns avoids its privilege requirement.
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter the network namespace")
