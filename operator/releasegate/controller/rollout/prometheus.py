"""A client of the Prometheus query API. Its URL comes from the chart, never from a tenant."""

import json
import re
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from releasegate.controller.settings import PrometheusAccess
from releasegate.errors import UnavailableError

HISTORY_SECONDS = 600
"""The furthest back that one query reads."""
_TIMEOUT_SECONDS = 5
_MAX_RESPONSE_BYTES = 16 * 2**20
_INFO_PREFIX = "PromQL info:"
"""Thanos, and Prometheus before 2.54, return these annotations as warnings. The result is complete."""


class Series(NamedTuple):
    labels: Mapping[str, str]
    samples: list[tuple[float, float]]
    """(time, value), oldest first."""


class QueryResponse(NamedTuple):
    result_type: str
    series: list[Series]


def format_matcher(label: str, operator: str, text: str) -> str:
    """Return a label matcher. PromQL escapes strings as JSON does, so `text` cannot end the quotes."""
    return f"{label}{operator}{json.dumps(text, ensure_ascii=False)}"


def format_pod_matchers(namespace: str, replica_set_names: Iterable[str]) -> str:
    """Return matchers for the past and current Pods of the ReplicaSets, by their generated names."""
    prefixes = "|".join(re.escape(f"{name}-"[:58]) for name in sorted(replica_set_names))
    pod_matcher = format_matcher("pod", "=~", f"({prefixes})[a-z0-9]{{5}}")
    return f"{format_matcher('namespace', '=', namespace)},{pod_matcher}"


@dataclass(frozen=True)
class Prometheus:
    session: aiohttp.ClientSession
    url: str
    namespace: str
    """Sent with each query, so that a tenancy proxy in front of Prometheus can confine it."""
    access: PrometheusAccess = field(default_factory=PrometheusAccess)

    async def read_time(self) -> float:
        """Return the time of the Prometheus server, which timestamps the samples."""
        for series in (await self.query("time()")).series:
            return series.samples[0][1]
        raise UnavailableError("Prometheus returned no numeric result for time()")

    async def query(self, promql: str, at: float | None = None) -> QueryResponse:
        form = {"query": promql, "timeout": f"{_TIMEOUT_SECONDS}s"} | (
            {} if at is None else {"time": f"{at:.3f}"}
        )
        token = _read_token(self.access.token_file) if self.access.token_file else None
        status, body = await self._post_query(form, token)
        if status in (401, 403):
            raise UnavailableError(
                f"Prometheus refused the credentials ({status}); check the chart's values "
                "prometheus.bearerToken and prometheus.tenant"
            )
        try:
            payload = json.loads(body)
            if payload["status"] != "success" or status != 200:
                raise UnavailableError(
                    f"Prometheus refused a query ({status}): {_redact(payload['error'], token)}"
                )
            for warning in payload.get("warnings") or []:
                if not warning.startswith(_INFO_PREFIX):
                    raise UnavailableError(f"Prometheus's response may be partial: {_redact(warning, token)}")
            return _parse_response(payload["data"]["resultType"], payload["data"]["result"])
        except ValueError, LookupError, TypeError, AttributeError:
            raise UnavailableError(f"Prometheus returned {status}, with no numeric result") from None

    async def _post_query(self, form: Mapping[str, str], token: str | None) -> tuple[int, bytearray]:
        if not self.url:
            raise UnavailableError("the checks need Prometheus; set the chart's value prometheus.url")
        body = bytearray()
        try:
            async with self.session.post(
                f"{self.url.rstrip('/')}/api/v1/query",
                params={"namespace": self.namespace},
                data=form,
                headers=self.access.headers | ({"Authorization": f"Bearer {token}"} if token else {}),
                ssl=_load_ssl_context(self.access.ca_file) if self.access.ca_file else True,
                timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
                allow_redirects=False,
            ) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_RESPONSE_BYTES:
                        raise UnavailableError("a query returned over 16 MiB; count with fewer series")
                return response.status, body
        except (aiohttp.ClientError, TimeoutError) as error:
            # The error's message contains the URL, which can contain a password.
            raise UnavailableError(f"Prometheus cannot be reached ({type(error).__name__})") from None


def _read_token(path: str) -> str:
    try:
        token = Path(path).read_bytes().strip()
    except OSError:
        token = b""
    if not re.fullmatch(rb"[!-~]+", token):
        raise UnavailableError("the Secret in the chart's value prometheus.bearerToken has no valid token")
    return token.decode()


def _load_ssl_context(path: str) -> ssl.SSLContext:
    try:
        return _create_ssl_context(Path(path).read_text())
    except OSError, ValueError:
        raise UnavailableError("the chart's value prometheus.ca names no PEM certificate") from None


@lru_cache(maxsize=1)
def _create_ssl_context(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=pem)
    return context


def _redact(message: object, token: str | None) -> str:
    """Return the start of a server's message for a status. A proxy can quote the request's headers."""
    return (str(message).replace(token, "[redacted]") if token else str(message))[:200]


def _parse_response(result_type: str, result: Any) -> QueryResponse:
    if result_type == "scalar":
        result = [{"metric": {}, "value": result}]
    series = [
        Series(
            entry["metric"],
            [
                (float(timestamp), float(value))
                for timestamp, value in entry.get("values") or [entry["value"]]
            ],
        )
        for entry in result
    ]
    return QueryResponse(result_type, series)
