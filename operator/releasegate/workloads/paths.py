"""Reads and writes a value by its dotted path."""

from typing import Any

from releasegate.errors import InputError
from releasegate.json_types import Json


def read_path(root: Any, path: str) -> Any:
    """Return the value at `path`, or None if it is absent."""
    for segment in path.split("."):
        key = _find_key(root, segment)
        if key is None:
            return None
        root = root[key]
    return root


def expand_path(root: Json, path: str) -> list[str]:
    """Return `path` with each * replaced by each index of its list."""
    prefix, wildcard, suffix = path.partition(".*")
    if not wildcard:
        return [path]
    indexes = range(len(read_path(root, prefix) or []))
    return [expanded for index in indexes for expanded in expand_path(root, f"{prefix}.{index}{suffix}")]


def write_path(root: Json, path: str, value: Any) -> None:
    """Set the value at `path` in place, or remove it if `value` is None. Missing mappings are created."""
    parent_path, _, segment = path.rpartition(".")
    parent: Any = read_path(root, parent_path) if parent_path else root
    key = _find_key(parent, segment)
    if value is None:
        if key is not None:
            del parent[key]
    elif parent is None:
        write_path(root, parent_path, {segment: value})
    elif key is not None or isinstance(parent, dict):
        parent[segment if key is None else key] = value
    else:
        raise InputError(f"{parent_path} has no item {segment}; add it")


def _find_key(parent: Any, segment: str) -> str | int | None:
    if isinstance(parent, dict):
        return segment if segment in parent else None
    if not isinstance(parent, list):
        return None
    indexes = [
        index
        for index, item in enumerate(parent)
        if segment == str(index) or (isinstance(item, dict) and segment == item.get("name", item.get("type")))
    ]
    return indexes[0] if len(indexes) == 1 else None
