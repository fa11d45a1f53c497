"""Serves one digit classifier: POST {"pixels": [64 numbers]} and get {"digit": 8, "model": "v1"}."""

import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

MODEL = json.loads(Path(__file__).with_name("model.json").read_text())


def classify_digit(pixels: list[float]) -> int:
    *hidden, (weights, bias) = MODEL["layers"]
    values = np.array(pixels)
    for hidden_weights, hidden_bias in hidden:
        values = np.maximum(values @ hidden_weights + hidden_bias, 0)
    return int(np.argmax(values @ weights + bias))


class PredictionHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"digit": classify_digit(request["pixels"]), "model": MODEL["name"]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingHTTPServer(("", 8080), PredictionHandler).serve_forever()
