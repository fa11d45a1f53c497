"""POST JSON to one URL, with backoff when the server is overloaded.

Only requests that the server did not accept are retried. Retrying model errors would hide the error rate
of a model that fails intermittently. A judge is not under test, so its transient errors are all retried.
"""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from releasegate import __version__
from releasegate.api.collect import RequestSettings
from releasegate.errors import InputError, UnavailableError
from releasegate.uris import redact_uri

MAX_RESPONSE_BYTES = 16 << 20
MAX_BACKOFF_SECONDS = 600
_RETRYABLE_STATUSES = (429, 503)
_NON_MODEL_STATUSES = {*range(300, 400), 401, 403, 404, 405, 407, 429, 502, 503, 504}
_STARTUP_ERRORS = ("HTTP 502", "HTTP 503", "HTTP 504")


@dataclass(slots=True)
class HttpResult:
    body: bytes = b""
    latency_ms: float | None = None
    error: str | None = None
    """A message that contains no text from the server, and so is safe for a log or a status."""
    detail: str = ""
    """The server's error text. It is written only to the stored row."""
    reached_model: bool = True
    """False if the error is unrelated to the model: no connection, a wrong path or a rejected API key."""
    is_retryable: bool = False
    retry_after: float | None = None


class EndpointClient:
    def __init__(self, url: str, settings: RequestSettings, *, retry_server_errors: bool = False) -> None:
        self.url = url
        self._retry_server_errors = retry_server_errors
        self._settings = settings
        self._api_key = _read_api_key(settings.api_key_env)
        self._resume_at = 0.0
        self._accepted_count = 0

    async def __aenter__(self) -> Self:
        headers = {"Content-Type": "application/json", "User-Agent": f"releasegate/{__version__}"}
        address = urlsplit(self.url)
        uses_proxy = address.scheme == "https" and not proxy_bypass(address.netloc)
        self._session = aiohttp.ClientSession(
            # Close idle connections before any server does, because a POST on a stale one is not retried.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=headers | ({"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}),
            proxy=getproxies().get("https") if uses_proxy else None,
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout_seconds, sock_connect=10),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def post_json(self, payload: bytes) -> HttpResult:
        retry_count, is_first_retry = 0, True
        while True:
            while (delay := self._resume_at - time.monotonic()) > 0:  # noqa: ASYNC110 - _resume_at can increase
                await asyncio.sleep(delay)
            accepted_before = self._accepted_count
            result = await self._send_request("POST", self.url, payload)
            if not result.is_retryable:
                self._accepted_count += 1
                return result
            delay = min(0.25 * 2**retry_count, 30) if result.retry_after is None else result.retry_after
            if delay > MAX_BACKOFF_SECONDS or retry_count == self._settings.retries:
                return result
            # The limit is server-wide, so pause all requests; only once, as this request may be the cause.
            if is_first_retry:
                self._resume_at, is_first_retry = max(self._resume_at, time.monotonic() + delay), False
            await asyncio.sleep(delay)
            # If other requests were accepted meanwhile, this is contention, so reset the retry count.
            retry_count = 0 if self._accepted_count > accepted_before else retry_count + 1

    async def fetch_url(self, url: str) -> HttpResult:
        return await self._send_request("GET", url, None)

    async def wait_until_ready(self, timeout_seconds: float) -> None:
        """Poll the URL, because a Pod with no readiness probe is Ready while its model is still loading."""
        deadline, delay = time.monotonic() + timeout_seconds, 0.05
        while (
            result := await self.fetch_url(self.url)
        ).latency_ms is None or result.error in _STARTUP_ERRORS:
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"{redact_uri(self.url)} does not respond ({result.error}); check its port"
                )
            await asyncio.sleep(delay := min(2 * delay, 2))

    async def _send_request(self, method: str, url: str, payload: bytes | None) -> HttpResult:
        start = time.perf_counter()
        try:
            async with self._session.request(method, url, data=payload, allow_redirects=False) as response:
                result = self._build_result(response, await _read_body(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            is_tls_error = isinstance(error, aiohttp.ClientSSLError)
            return HttpResult(
                error="TLS failed" if is_tls_error else "cannot connect",
                reached_model=False,
                is_retryable=not is_tls_error,
            )
        except TimeoutError:
            result = self._build_interrupted_result(f"no answer in {self._settings.timeout_seconds:g} s")
        except aiohttp.ClientError:
            result = self._build_interrupted_result("the connection broke")
        result.latency_ms = round(1000 * (time.perf_counter() - start), 3)
        return result

    def _build_interrupted_result(self, error: str) -> HttpResult:
        return HttpResult(error=error, reached_model=False, is_retryable=self._retry_server_errors)

    def _build_result(self, response: aiohttp.ClientResponse, body: bytes | None) -> HttpResult:
        if body is None:
            return HttpResult(error=f"the answer is larger than {MAX_RESPONSE_BYTES >> 20} MiB")
        status = response.status
        if status < 300:
            return HttpResult(body)
        detail = "" if status in (401, 403, 407) else body.decode(errors="replace")  # may quote the key
        return HttpResult(
            error=f"HTTP {status}",
            detail=(detail.replace(self._api_key, "***") if self._api_key else detail)[:300],
            reached_model=status not in _NON_MODEL_STATUSES,
            is_retryable=status in _RETRYABLE_STATUSES
            or (self._retry_server_errors and (status >= 500 or status in (408, 409))),
            retry_after=parse_retry_after(response.headers.get("Retry-After", ""), time.time()),
        )


def parse_retry_after(retry_after: str, now: float) -> float | None:
    """Return the delay in seconds. The header is a number of seconds or an HTTP date."""
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - now)
    return None


async def _read_body(response: aiohttp.ClientResponse) -> bytes | None:
    chunks, size = [], 0
    while chunk := await response.content.readany():
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
            return None
    return b"".join(chunks)


def _read_api_key(variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()  # a Secret made from a file ends in a newline
    if not key:
        raise UnavailableError(
            f"apiKeyEnv names {variable}, which is not set; a Job takes it from jobTemplate.env"
        )
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the value of {variable} is not one line of ASCII; set it to the API key alone")
    return key
