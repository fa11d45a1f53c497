"""An object store that blocks each GET until `release`, to pause an evaluation."""

import hashlib
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dev.node.config import ADDRESS
from dev.polling import wait_until
from dev.s3 import S3


class SlowStore(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((ADDRESS, 0), _Handler)
        self.objects = {}
        self.request_counts = defaultdict(int)
        self.released = defaultdict(threading.Event)
        variables = S3(f"http://{ADDRESS}:{self.server_port}", "key", "secret").env
        self.job_template = {"env": [{"name": name, "value": value} for name, value in variables.items()]}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def store_evidence(self, name, text):
        self.objects[name] = text.encode()
        return {"uri": f"s3://evals/{name}", "sha256": hashlib.sha256(self.objects[name]).hexdigest()}

    def wait_for_request(self, name, times=1):
        wait_until(lambda: self.request_counts[name] >= times, f"a Job to request {name}")

    def release(self, name):
        self.released[name].set()

    def __exit__(self, *_):
        for name in self.objects:
            self.release(name)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.objects[self._name])))
        self.send_header("Last-Modified", self.date_time_string(0))
        self.send_header("ETag", '"1"')
        self.end_headers()

    def do_GET(self):
        self.server.request_counts[self._name] += 1
        self.server.released[self._name].wait()
        with suppress(ConnectionError):  # The Job may have been deleted.
            self.do_HEAD()
            self.wfile.write(self.server.objects[self._name])

    def log_message(self, *_):
        pass

    @property
    def _name(self):
        return self.path.removeprefix("/evals/")
