"""The model server: embeds a ticket, and returns the nearest loop."""

import json
import re
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

DIMENSIONS = 128
type Ticket = dict[str, str]
type Centroids = dict[str, list[float]]


def embed_ticket(ticket: Ticket) -> list[float]:
    """A hashed bag of words. It replaces a sentence encoder, so that the example needs no download."""
    vector = [0.0] * DIMENSIONS
    for token in re.findall(r"\w+", " ".join(ticket.values()).lower()):
        vector[zlib.crc32(token.encode()) % DIMENSIONS] += 1
    return vector


def assign_loop(ticket: Ticket, centroids: Centroids) -> str:
    vector = embed_ticket(ticket)
    return max(centroids, key=lambda loop: sum(x * y for x, y in zip(vector, centroids[loop], strict=True)))


class PredictionHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        ticket = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"loop": assign_loop(ticket, MODEL["centroids"]), "model": MODEL["name"]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    MODEL = json.loads(Path(__file__).with_name("model.json").read_text())
    HTTPServer(("", 8080), PredictionHandler).serve_forever()
