"""Render manifests as YAML with comments."""

import base64
import re
import textwrap
from collections.abc import Mapping

import yaml

from releasegate.json_types import Json
from releasegate.names import API_VERSION
from releasegate.text import escape_control_characters

_PLAIN_SCALAR = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z][\w./@:-]*", re.IGNORECASE | re.ASCII
)


class _QuotingDumper(yaml.SafeDumper):
    """Quotes strings such as y and 1e3, which PyYAML leaves plain and kubectl parses as other types."""

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, None if _PLAIN_SCALAR.fullmatch(text) else '"'
        )


_QuotingDumper.add_representer(str, _QuotingDumper.represent_text)


def render_manifest(kind: str, metadata: Json, header: str, spec: Json, comments: Mapping[str, str]) -> str:
    """`comments` maps a field of `spec` to the comment above it."""
    preamble = _dump_yaml({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata})
    fields = (
        _format_comment(comments.get(key, "")) + _dump_yaml({key: value}) for key, value in spec.items()
    )
    return f"{_format_comment(header)}{preamble}spec:\n{textwrap.indent(''.join(fields), '  ')}"


def render_config_map(metadata: Json, header: str, files: Mapping[str, bytes]) -> str:
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    body = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "immutable": True,
        "binaryData": data,
    }
    return _format_comment(header) + _dump_yaml(body)


def _dump_yaml(value: Json) -> str:
    return yaml.dump(value, Dumper=_QuotingDumper, sort_keys=False, width=1 << 30, allow_unicode=True)


def _format_comment(text: str) -> str:
    return "".join(
        f"# {line}\n" for line in textwrap.wrap(escape_control_characters(text), 100, break_on_hyphens=False)
    )
