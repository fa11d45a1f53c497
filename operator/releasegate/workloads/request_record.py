"""The annotation in which a retained workload records the change that is held.

Three parts move together: the retained fields of `spec`, each manager's ownership of them, and their copy
in last-applied-configuration. With the fields alone, one that the new version removed would come back.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal, Self

import msgspec

from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, set_metadata_entry
from releasegate.names import REQUESTED_ANNOTATION

LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
_OWNED_KEY = f"f:{REQUESTED_ANNOTATION}"


class _Ownership(msgspec.Struct, rename="camel"):
    manager: str
    operation: Literal["Apply", "Update"]
    api_version: str
    fields: Json
    """The entry's fieldsV1 for the retained fields."""

    def matches(self, entry: Json) -> bool:
        identity = (entry.get("manager", ""), entry["operation"], entry.get("subresource"))
        is_same_version = self.operation == "Apply" or entry["apiVersion"] == self.api_version
        return identity == (self.manager, self.operation, None) and is_same_version


class RetainedParts(msgspec.Struct, rename="camel"):
    kind: str
    spec: Json
    managed_fields: list[_Ownership] = []
    last_applied: Json | None = None

    @classmethod
    def extract(cls, resource: Json, keys: Collection[str]) -> Self:
        """`keys` are the retained fields of `spec`."""
        ownerships = [
            _Ownership(entry.get("manager", ""), entry["operation"], entry["apiVersion"], fields)
            for entry in _get_entries(resource)
            if not entry.get("subresource")
            and (fields := _select(entry["fieldsV1"].get("f:spec"), _to_field_keys(keys)))
        ]
        ownerships.sort(key=lambda item: (item.manager, item.operation, item.api_version))
        last_applied = _parse_last_applied(resource)
        return cls(
            resource["kind"],
            _select(resource.get("spec"), keys),
            ownerships,
            last_applied and _select(last_applied.get("spec"), keys),
        )

    def insert(self, resource: Json, keys: Collection[str]) -> Json:
        """Return a copy of `resource` that has these parts in place of its own."""
        entries, field_keys = _get_entries(resource), _to_field_keys(keys)
        entries = entries + [
            {"manager": item.manager, "operation": item.operation, "apiVersion": item.api_version}
            | {"fieldsType": "FieldsV1", "fieldsV1": {}}
            for item in self.managed_fields
            if not any(map(item.matches, entries))
        ]
        for index, entry in enumerate(entries):
            if not entry.get("subresource"):
                owned = next((item.fields for item in self.managed_fields if item.matches(entry)), {})
                spec_fields = _replace(entry["fieldsV1"].get("f:spec"), field_keys, owned)
                entries[index] = entry | {
                    "fieldsV1": _set_or_remove(entry["fieldsV1"], "f:spec", spec_fields)
                }
        resource = _set_entries(resource, entries) | {"spec": _replace(resource.get("spec"), keys, self.spec)}
        if last_applied := _parse_last_applied(resource):
            spec = _replace(last_applied.get("spec"), keys, self.last_applied or {})
            resource = _set_last_applied(resource, last_applied | {"spec": spec})
        return resource


def read_record(resource: Json) -> RetainedParts | None:
    """Return the recorded request. A malformed one, or one inherited from another kind, is none."""
    if (text := get_annotations(resource).get(REQUESTED_ANNOTATION)) is None:
        return None
    try:
        record = msgspec.json.decode(text, type=RetainedParts)
    except msgspec.DecodeError:
        return None
    return record if record.kind == resource["kind"] else None


def write_record(resource: Json, record: RetainedParts) -> Json:
    text = msgspec.json.encode(record, order="sorted").decode()
    return set_metadata_entry(resource, "annotations", REQUESTED_ANNOTATION, text)


def remove_record(resource: Json) -> Json:
    if REQUESTED_ANNOTATION not in get_annotations(resource):
        return resource
    resource = set_metadata_entry(resource, "annotations", REQUESTED_ANNOTATION, None)
    resource = _set_entries(
        resource, [_set_ownership(entry, is_owner=False) for entry in _get_entries(resource)]
    )
    return _mark_last_applied(resource, is_owner=False)


def assign_record(resource: Json, managers: Collection[str], *, to_last_applied: bool) -> Json:
    """Make an applier own the annotation, so that its next apply removes it, and no other request does."""
    entries = [
        _set_ownership(entry, is_owner=entry["operation"] == "Apply" and entry.get("manager") in managers)
        for entry in _get_entries(resource)
    ]
    return _mark_last_applied(_set_entries(resource, entries), is_owner=to_last_applied)


def reuse_managed_fields(resource: Json, stored: Json) -> Json:
    """Keep the stored entries if only their order or times differ, so that a re-apply writes nothing."""

    def normalize_entries(item: Json) -> list[str]:
        return sorted(json.dumps(entry | {"time": None}, sort_keys=True) for entry in _get_entries(item))

    is_same = normalize_entries(resource) == normalize_entries(stored)
    return _set_entries(resource, _get_entries(stored)) if is_same else resource


def is_server_side_apply(new: Json, old: Json, manager: str) -> bool:
    """Return whether `manager` applied `new`. Admission is not told the type of a patch."""

    def list_entries(resource: Json, operation: str) -> list[Json]:
        identity = (manager, operation, None)
        return [
            entry
            for entry in _get_entries(resource)
            if (entry.get("manager"), entry["operation"], entry.get("subresource")) == identity
        ]

    # An update sets the time of its entry, or creates it. An apply can only take fields from that entry.
    old_times = [entry.get("time") for entry in list_entries(old, "Update")]
    is_update = any(entry.get("time") not in old_times for entry in list_entries(new, "Update"))
    return bool(list_entries(new, "Apply")) and not is_update


def is_client_side_apply(new: Json, old: Json) -> bool:
    last_applied = _parse_last_applied(new)
    return last_applied is not None and last_applied != _parse_last_applied(old)


def _get_entries(resource: Json) -> list[Json]:
    return resource["metadata"].get("managedFields") or []


def _set_entries(resource: Json, entries: Sequence[Json]) -> Json:
    kept = [entry for entry in entries if entry["fieldsV1"]]
    return resource | {"metadata": _set_or_remove(resource["metadata"], "managedFields", kept)}


def _set_ownership(entry: Json, *, is_owner: bool) -> Json:
    metadata = entry["fieldsV1"].get("f:metadata") or {}
    annotations = metadata.get("f:annotations") or {}
    if entry.get("subresource") or (_OWNED_KEY in annotations) == is_owner:
        return entry
    annotations = _replace(annotations, [_OWNED_KEY], {_OWNED_KEY: {}} if is_owner else {})
    metadata = _set_or_remove(metadata, "f:annotations", annotations)
    return entry | {"fieldsV1": _set_or_remove(entry["fieldsV1"], "f:metadata", metadata)}


def _mark_last_applied(resource: Json, *, is_owner: bool) -> Json:
    last_applied = _parse_last_applied(resource)
    if last_applied is None or (REQUESTED_ANNOTATION in get_annotations(last_applied)) == is_owner:
        return resource
    marked = set_metadata_entry(
        last_applied, "annotations", REQUESTED_ANNOTATION, "held" if is_owner else None
    )
    return _set_last_applied(resource, marked)


def _parse_last_applied(resource: Json) -> Json | None:
    try:
        document = json.loads(get_annotations(resource).get(LAST_APPLIED_ANNOTATION, "null"))
    except ValueError:
        return None
    is_valid = isinstance(document, dict) and isinstance(document.get("metadata"), dict)
    return document if is_valid and isinstance(document.get("spec", {}), dict) else None


def _set_last_applied(resource: Json, document: Json) -> Json:
    """Encode as kubectl does, so that its next apply of the same manifest reports no change."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    text = text.translate({ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})
    return set_metadata_entry(resource, "annotations", LAST_APPLIED_ANNOTATION, f"{text}\n")


def _to_field_keys(keys: Collection[str]) -> list[str]:
    return [f"f:{key}" for key in keys]


def _select(mapping: Json | None, keys: Collection[str]) -> Json:
    return {key: value for key, value in (mapping or {}).items() if key in keys}


def _replace(mapping: Json | None, keys: Collection[str], values: Json) -> Json:
    return {key: value for key, value in (mapping or {}).items() if key not in keys} | _select(values, keys)


def _set_or_remove(mapping: Json, key: str, value: Any) -> Json:
    return _replace(mapping, [key], {key: value} if value else {})
