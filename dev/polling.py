"""Polling for asynchronous state changes."""

import os
import time
from collections.abc import Callable
from http.client import HTTPException
from ssl import SSLError
from urllib.error import URLError

import urllib3

from dev import SetupError
from dev.api import ApiError

DEFAULT_TIMEOUT_SECONDS = 150 if os.environ.get("CI") == "true" else 60
"""Longer in CI, where a slow machine must not fail a test. Shorter locally, to report failures sooner."""
_CONNECTION_ERRORS = (
    ConnectionError,
    TimeoutError,
    SSLError,
    URLError,
    HTTPException,
    urllib3.exceptions.HTTPError,
)
_RETRYABLE_ERRORS = (ApiError, AssertionError, SetupError, *_CONNECTION_ERRORS)


def wait_until[T](
    condition: Callable[[], T | None], description: str = "", timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> T:
    """Polls `condition` and returns its first truthy value. `description` completes "waiting for ...".

    API errors, connection errors, AssertionError and SetupError are retried, and the last one is the cause
    of the timeout error. Any other exception, including KeyError, is a bug and propagates immediately.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    interval = 0.02
    while True:
        cause = None
        try:
            if value := condition():
                return value
        except _RETRYABLE_ERRORS as error:
            cause = error
        if time.monotonic() > deadline:
            description = description or f"{condition} to return a truthy value"
            raise AssertionError(f"timed out after {timeout:g} s waiting for {description}") from cause
        time.sleep(interval)
        interval = min(interval * 1.5, 0.25)


def assert_consistently(condition: Callable[[], object], description: str = "", seconds: float = 2) -> None:
    """Fails unless `condition` returns a truthy value at every poll for `seconds`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if not condition():
            raise AssertionError(f"condition became false within {seconds:g} s: {description or condition}")
        time.sleep(0.2)
