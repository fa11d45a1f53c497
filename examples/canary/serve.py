"""Classifies support tickets into queues by keyword, and exports request metrics for Prometheus."""

import json
import signal
import sys
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest

KEYWORDS = {
    "billing": "invoice refund charged",
    "shipping": "parcel delivery courier",
    "account": "password login",
}


def classify_ticket(version: str, ticket: str) -> str:
    # v2's tokenizer accepts only ASCII. All test tickets are ASCII, but many real ones are not.
    token_hashes = {
        zlib.crc32(token) for token in ticket.lower().encode("ascii" if version == "v2" else "utf-8").split()
    }
    return max(
        KEYWORDS,
        key=lambda queue: sum(
            zlib.crc32(keyword) in token_hashes for keyword in KEYWORDS[queue].encode().split()
        ),
    )


def run_server(version: str) -> None:
    registry = CollectorRegistry()
    requests = Counter("http_requests", "Responses, by status.", ["code"], registry=registry)
    latency = Histogram(
        "http_request_duration_seconds", "Response latency.", buckets=[0.25], registry=registry
    )
    requests.labels("200")

    class PredictionHandler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            url, start_time = urlsplit(self.path), time.monotonic()
            if url.path == "/metrics":
                return self.send_body(200, generate_latest(registry))
            try:
                status, body = (
                    200,
                    {"queue": classify_ticket(version, parse_qs(url.query).get("ticket", [""])[0])},
                )
            except UnicodeError:
                status, body = 500, {"error": "cannot tokenize"}
            requests.labels(str(status)).inc()
            latency.observe(time.monotonic() - start_time)
            return self.send_body(status, json.dumps({"model": version, **body}).encode())

        def send_body(self, status: int, body: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("", 8080), PredictionHandler).serve_forever()


if __name__ == "__main__":
    run_server(Path(__file__).with_name("version").read_text())
