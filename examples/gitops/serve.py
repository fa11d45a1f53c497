"""The model of promotion/: routes a ticket to the first queue in the prompt that has a matching keyword."""

import argparse
import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MATCHERS = {"whole-word": str.__eq__, "prefix": str.startswith}


def route_ticket(model: str, prompt: str, ticket: str) -> str:
    """Each line of `prompt` has the form `queue: keyword keyword ...`."""
    for line in prompt.splitlines():
        queue, _, keywords = line.partition(":")
        if any(MATCHERS[model](word, keyword) for word in ticket.split() for keyword in keywords.split()):
            return queue
    return "unknown"


def run_server(model: str, prompt: str, port: int) -> None:
    class RoutingHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            ticket = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                json.dumps({"model": model, "queue": route_ticket(model, prompt, ticket)}).encode()
            )

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("", port), RoutingHandler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", choices=MATCHERS, required=True)
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    run_server(arguments.model, Path("/etc/prompt/prompt.txt").read_text(), arguments.port)
