"""The cache of watched objects, stored as compressed JSON to save memory."""

import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from releasegate.json_types import Json
from releasegate.kube.kinds import Kind
from releasegate.kube.objects import get_name

IndexKey = tuple[str, str]
"""The name of an index and a value in it, such as ("deployment", "bot")."""
_ObjectKey = tuple[Kind, str, str]


class _Entry(NamedTuple):
    uid: str
    version: int
    index_keys: tuple[IndexKey, ...]
    compressed: bytes


class ObjectCache:
    def __init__(
        self,
        get_index_keys: Callable[[Kind, Json], Iterable[IndexKey]],
        on_change: Callable[[Kind, str, IndexKey], None],
    ) -> None:
        """`on_change` is called with the kind, namespace and each index key of an object that changes."""
        self._get_index_keys, self._on_change = get_index_keys, on_change
        self._entries: dict[Kind, dict[tuple[str, str], _Entry]] = defaultdict(dict)
        self._index: dict[tuple[Kind, str, IndexKey], set[str]] = {}
        self.listed_kinds: set[Kind] = set()
        """The kinds for which a complete list has been loaded."""
        self._deleted_uids: OrderedDict[str, None] = OrderedDict()

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        entry = self._entries[kind].get((namespace, name))
        return msgspec.json.decode(zlib.decompress(entry.compressed)) if entry else None

    def find_encoded(self, kind: Kind, namespace: str, index_key: IndexKey) -> list[bytes]:
        names = sorted(self._index.get((kind, namespace, index_key), ()))
        return [zlib.decompress(self._entries[kind][namespace, name].compressed) for name in names]

    def find(self, kind: Kind, namespace: str, index_key: IndexKey) -> list[Json]:
        return [msgspec.json.decode(text) for text in self.find_encoded(kind, namespace, index_key)]

    def list_index_keys(self, kind: Kind) -> list[tuple[str, IndexKey]]:
        """Return the namespace and each index key of every object of `kind`."""
        return [
            (namespace, index_key)
            for (namespace, _), entry in self._entries[kind].items()
            for index_key in entry.index_keys
        ]

    def put(self, kind: Kind, item: Json, *, skip_notification: bool = False) -> Json:
        """Store a watch event or a write response. They arrive in any order, so the newer version is kept."""
        metadata = item["metadata"]
        namespace, name, version = metadata["namespace"], get_name(item), int(metadata["resourceVersion"])
        cached = self._entries[kind].get((namespace, name))
        if metadata["uid"] in self._deleted_uids or (cached and cached.version >= version):
            return item
        self._remove_entry((kind, namespace, name), skip_notification)
        trimmed = {
            **item,
            "metadata": {key: value for key, value in metadata.items() if key != "managedFields"},
        }
        compressed = zlib.compress(msgspec.json.encode(trimmed), level=1)
        entry = _Entry(metadata["uid"], version, tuple(self._get_index_keys(kind, item)), compressed)
        self._entries[kind][namespace, name] = entry
        for index_key in entry.index_keys:
            self._index.setdefault((kind, namespace, index_key), set()).add(name)
            if not skip_notification:
                self._on_change(kind, namespace, index_key)
        return item

    def drop(self, kind: Kind, item: Json, *, is_deleted: bool) -> None:
        """Remove an object. `is_deleted` is False if it may only have lost the watched label."""
        namespace, uid = item["metadata"]["namespace"], item["metadata"]["uid"]
        if is_deleted:  # so that a late write response does not restore it
            self._deleted_uids[uid] = None
            if len(self._deleted_uids) > 4096:
                self._deleted_uids.popitem(last=False)
        cached = self._entries[kind].get((namespace, get_name(item)))
        if cached and cached.uid == uid:
            self._remove_entry((kind, namespace, get_name(item)), False)

    def drop_unlisted(self, kind: Kind, uids: set[str], as_of: int) -> None:
        """After a list at version `as_of`, remove the objects that were deleted while no watch was open."""
        self.listed_kinds.add(kind)
        for (namespace, name), entry in list(self._entries[kind].items()):
            if entry.uid not in uids and entry.version <= as_of:
                self._remove_entry((kind, namespace, name), False)

    def _remove_entry(self, object_key: _ObjectKey, skip_notification: bool) -> None:
        kind, namespace, name = object_key
        entry = self._entries[kind].pop((namespace, name), None)
        for index_key in set(entry.index_keys) if entry else ():
            names = self._index[kind, namespace, index_key]
            names.discard(name)
            if not names:
                del self._index[kind, namespace, index_key]
            if not skip_notification:
                self._on_change(kind, namespace, index_key)
