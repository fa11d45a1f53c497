"""A model server for previews. It doubles a number, and the words of $MODEL select its failure modes.

bad: every response is wrong. crashes: exits at startup. unready: never listens. exits: exits on input 7.
flaky: returns 500 for input 7. slow: blocks on odd inputs until GET /resume.
POST /assign maps a record's text to a loop, and a case-sensitive model does not lowercase it.
"""

import json
import os
import signal
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = os.environ["MODEL"].split()
request_counts, resumed = Counter(), threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/resume":
            resumed.set()
        self.send_json(200, request_counts)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/assign":
            token = body["text"].split()[0]
            return self.send_json(200, {"loop": token if "case-sensitive" in MODEL else token.lower()})
        if (key := os.environ.get("KEY")) and self.headers["Authorization"] != f"Bearer {key}":
            return self.send_json(401, {"error": f"not {self.headers['Authorization']}"})
        number = int(body["messages"][-1]["content"])
        request_counts[number] += 1
        if number == 7 and "exits" in MODEL:
            os._exit(9)
        if number == 7 and "flaky" in MODEL:
            return self.send_json(500, {"error": f"failed for {self.headers['Authorization']}"})
        if number % 2 and "slow" in MODEL:
            resumed.wait()
        message = {"content": f"It is {2 * number + ('bad' in MODEL)}."}
        usage = {"prompt_tokens": 5, "completion_tokens": 4}
        return self.send_json(200, {"choices": [{"index": 0, "message": message}], "usage": usage})

    def send_json(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if "crashes" in MODEL:
        sys.exit(7)
    if "unready" in MODEL:
        signal.pause()
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("", 8080), Handler).serve_forever()
