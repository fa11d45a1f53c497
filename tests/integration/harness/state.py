"""Exact change detection. etcd's revisions tell which kinds changed, and the API server lists only those.

Custom resources are stored as JSON, so they are decoded from etcd's events and need no list.
"""

import http.client
import json
from base64 import b64decode, b64encode
from collections import defaultdict
from urllib.parse import urlsplit

import urllib3

from dev.polling import DEFAULT_TIMEOUT_SECONDS
from releasegate.controller.indexes import WATCHED_KINDS
from releasegate.kube.kinds import CONFIG_MAP, STATEFUL_SET

_CUSTOM_PREFIX = "/registry/releasegate.dev/"
_CUSTOM_KINDS = {kind.name for kind in WATCHED_KINDS if "/releasegate.dev/" in kind.build_path("default")}


def encode_key(key):
    return b64encode(key.encode()).decode()


class ClusterState:
    """Only `interrupt_wait` may be called from another thread."""

    def __init__(self, server):
        self._etcd = urllib3.connection_from_url(server.etcd_url, maxsize=2, timeout=DEFAULT_TIMEOUT_SECONDS)
        self.kinds = {kind.plural: kind for kind in (*WATCHED_KINDS, CONFIG_MAP, STATEFUL_SET)}
        """The tracked kinds, by plural."""
        self._objects = defaultdict(dict)
        self._custom_resources = defaultdict(lambda: defaultdict(dict))
        self._directories = defaultdict(set)
        self._versions = defaultdict(int)
        self._connection = http.client.HTTPConnection(
            urlsplit(server.etcd_url).netloc, timeout=DEFAULT_TIMEOUT_SECONDS
        )
        # The watch covers every key, so each revision produces at least one event.
        every_key = {"key": encode_key("\0"), "range_end": encode_key("\0")}
        self._connection.request("POST", "/v3/watch", json.dumps({"create_request": every_key}))
        self._events = self._connection.getresponse()
        self._revision = int(json.loads(self._events.readline())["result"]["header"]["revision"])

    def close(self):
        self._connection.close()
        self._etcd.close()

    def sync(self):
        """Process the events of every write that was committed before this call."""
        revision = int(
            self._call_etcd("range", {"key": encode_key("-"), "serializable": True})["header"]["revision"]
        )
        while self._revision < revision:
            self.read_events()

    def read_events(self):
        """Block until etcd reports a write. Raise TimeoutError if there is none."""
        for event in json.loads(self._events.readline())["result"]["events"]:
            self._revision = int(event["kv"]["mod_revision"])
            directory, _, name = b64decode(event["kv"]["key"]).decode().rpartition("/")
            plural, namespace = ["", *directory.split("/")][-2:]
            if directory.count("/") > 2:  # /registry/[GROUP/]PLURAL/NAMESPACE
                self._directories[namespace].add(directory)
            if plural in self.kinds:
                self._objects[namespace].pop(self.kinds[plural].name, None)
                self._versions[namespace] = self._revision
            if directory.startswith(_CUSTOM_PREFIX):
                resources = self._custom_resources[namespace][self.kinds[plural].name]
                if event.get("type") == "DELETE":
                    del resources[name]
                else:
                    resources[name] = json.loads(b64decode(event["kv"]["value"]))
                    resources[name]["metadata"]["resourceVersion"] = str(self._revision)

    def interrupt_wait(self):
        """Write an unrelated key, so that a blocked `read_events` returns."""
        self._call_etcd("put", {"key": encode_key("harness-interrupt")})

    def get_version(self, ns):
        """Return the revision of the latest processed write to a tracked kind in `ns`."""
        return self._versions[ns.name]

    def list_objects(self, ns, kind):
        """Return the objects of `kind`, at least as recent as the last `sync`. Do not mutate them."""
        if kind in _CUSTOM_KINDS:
            return [item for _, item in sorted(self._custom_resources[ns.name][kind].items())]
        objects = self._objects[ns.name]
        if kind not in objects:
            objects[kind] = ns.list(kind)
        return objects[kind]

    def is_listed(self, ns, kind):
        """Whether `list_objects` can answer without a request."""
        return kind in _CUSTOM_KINDS or kind in self._objects[ns.name]

    def purge_namespace(self, ns):
        """Delete `ns` and its contents from etcd in one transaction, with no admission and no finalizers."""
        self.sync()
        self._delete_keys(self._directories[ns.name], f"/registry/namespaces/{ns.name}")
        for by_namespace in (self._objects, self._custom_resources, self._directories, self._versions):
            by_namespace.pop(ns.name, None)

    def erase_custom_resources(self, ns):
        """Delete releasegate's objects in `ns` from etcd, with no admission."""
        self.sync()
        self._delete_keys(item for item in self._directories[ns.name] if item.startswith(_CUSTOM_PREFIX))

    def _delete_keys(self, directories, *keys):
        ranges = [{"key": encode_key(key)} for key in keys] + [
            {"key": encode_key(f"{directory}/"), "range_end": encode_key(f"{directory}0")}
            for directory in directories
        ]
        self._call_etcd("txn", {"success": [{"request_delete_range": key_range} for key_range in ranges]})
        self.sync()

    def _call_etcd(self, method, body):
        response = self._etcd.request("POST", f"/v3/kv/{method}", json=body)
        assert response.status == 200, response.data
        return response.json()
