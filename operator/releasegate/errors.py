"""User-facing errors. Any other uncaught exception is a bug."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Invalid input. The message names the file, the position and the remedy. A retry fails again."""


class UnavailableError(InputError):
    """A referenced resource is missing, unreachable or has another digest.

    A retry may succeed, so this error is never sealed.
    """


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        error.args = (f"{prefix}: {error}",)
        raise
