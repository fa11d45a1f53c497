"""The operator's cache, which treats the retained ConfigMaps differently from the other watched kinds."""

from typing import override

from releasegate.json_types import Json
from releasegate.kube.cache import ObjectCache
from releasegate.kube.kinds import CONFIG_MAP, Kind


class OperatorCache(ObjectCache):
    @override
    def put(self, kind: Kind, item: Json, *, skip_notification: bool = False) -> Json:
        """Store only the metadata of a ConfigMap, whose data can be a megabyte."""
        stored = {"metadata": item["metadata"]} if kind is CONFIG_MAP else item
        super().put(kind, stored, skip_notification=skip_notification)
        return item

    @override
    def drop(self, kind: Kind, item: Json, *, is_deleted: bool) -> None:
        """A ConfigMap may only have lost the watched label, which the operator then restores."""
        super().drop(kind, item, is_deleted=is_deleted and kind is not CONFIG_MAP)
