"""Records every version of the objects of one kind, so that a test can assert that a state never occurred."""

import json
import threading
import time
from contextlib import suppress

import urllib3

from dev.api import Api, ApiError, Json


class Recorder:
    def __init__(self, api: Api, kind: str, namespace: str | None) -> None:
        self.history: list[tuple[float, Json]] = []
        """Each version, and the time.monotonic() at which it was received."""
        self._api = api
        self._path = api.build_path(kind, namespace)
        self._closed = threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None
        self._resource_version = self._record_list()
        threading.Thread(target=self._run_watch_loop, daemon=True).start()

    @property
    def versions(self) -> list[Json]:
        return [body for _, body in self.history]

    def list_objects(self) -> list[Json]:
        """Returns the last version of each object, including deleted objects, oldest first."""
        current = self._api.send("GET", self._path)["items"]  # The watch may lag.
        return list({body["metadata"]["uid"]: body for body in [*self.versions, *current]}.values())

    def close(self) -> None:
        self._closed.set()
        if self._response:
            with suppress(ValueError, RuntimeError, OSError):
                self._response.shutdown()

    def _record_list(self) -> str | None:
        listing = self._api.send("GET", self._path)
        self.history += [(time.monotonic(), body) for body in listing["items"]]
        return str(listing["metadata"]["resourceVersion"])

    def _run_watch_loop(self) -> None:
        while not self._closed.is_set():
            with suppress(urllib3.exceptions.HTTPError, ApiError, ValueError):
                self._resource_version = self._resource_version or self._record_list()
                self._record_watch()
            self._closed.wait(0.2)

    def _record_watch(self) -> None:
        query = {"watch": "true", "resourceVersion": self._resource_version, "timeoutSeconds": 50}
        with self._api.open("GET", self._path, query, preload_content=False) as self._response:
            for line in self._response if self._response.status == 200 else ():
                event = json.loads(line)
                if event["type"] == "ERROR":  # The resourceVersion has expired.
                    self._resource_version = None
                    return
                self.history.append((time.monotonic(), event["object"]))
                self._resource_version = event["object"]["metadata"]["resourceVersion"]
