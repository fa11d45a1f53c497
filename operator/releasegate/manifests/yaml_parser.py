"""Parse YAML as Kubernetes does, and keep the source position of every node."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from releasegate.errors import InputError

MAX_DEPTH = 100
MAX_NODES = 2_000_000
MAX_DIGITS = 200
BYTE_ORDER_MARK = "\ufeff"


class _KubernetesLoader(yaml.CSafeLoader):
    """As in JSON, a date is a string and 1e-3 is a number."""


_KubernetesLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_KubernetesLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]{1,3}$"), "-+0123456789"
)


def find_entry(mapping: yaml.Node, key: str) -> tuple[yaml.Node, yaml.Node] | None:
    """Return the key and value nodes of `key`. The last entry wins, because merged keys come first."""
    return next((entry for entry in reversed(mapping.value) if entry[0].value == key), None)


def get_child(mapping: yaml.Node, key: str) -> yaml.Node:
    entry = find_entry(mapping, key)
    assert entry is not None
    return entry[1]


def parse_documents(text: str, source_name: str) -> Iterator[tuple[yaml.Node, Any]]:
    """Yield each document's root node and value. Positions exclude any byte order mark."""
    text = text.removeprefix(BYTE_ORDER_MARK)
    loader = _KubernetesLoader(text)
    try:
        _check_size(text, source_name)
        while loader.check_node():
            node = loader.get_node()
            assert node is not None
            _check_keys(node, source_name)
            yield node, loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; indent with spaces, not tabs" if re.search(r"(?m)^ *\t", text) else ""
        raise InputError(f"{source_name}:{line}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, LookupError, ArithmeticError) as error:
        raise InputError(f"{source_name}: not valid YAML: {str(error).splitlines()[0]}") from None


def _check_size(text: str, source_name: str) -> None:
    """Limit size and depth, with aliases expanded, before a tree is built: the C parser has no limit."""
    node_count = 0
    anchor_sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _KubernetesLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, node_count))
            anchor_sizes[event.anchor] = MAX_NODES  # a recursive alias expands without bound
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            anchor_sizes[anchor] = node_count - start
        node_count += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if node_count > MAX_NODES or len(open_nodes) > MAX_DEPTH:
            raise InputError(
                f"{source_name}: exceeds the limit of {MAX_NODES:,} values, or {MAX_DEPTH} levels"
            )


def _check_keys(node: yaml.Node, source_name: str) -> None:
    """Reject duplicate keys, which would silently drop a threshold, and keys that are not scalars."""
    if node.tag.endswith(":int") and len(node.value) > MAX_DIGITS:  # str() may raise ValueError
        raise InputError(
            f"{source_name}:{node.start_mark.line + 1}: the number is too long; put it in quotes"
        )
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item, source_name)
    elif isinstance(node, yaml.MappingNode):
        key_names = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(
                    f"{source_name}:{key.start_mark.line + 1}: not valid YAML: a key must be text; "
                    "if this is a template, render it first"
                )
            _check_keys(key, source_name)
            if (name := str(key.value)) in key_names:
                remedy = "put a line of --- between manifests" if name == "apiVersion" else "keep one"
                raise InputError(
                    f"{source_name}:{key.start_mark.line + 1}: {name!r} is a duplicate key; {remedy}"
                )
            key_names.add(name)
            _check_keys(value, source_name)
