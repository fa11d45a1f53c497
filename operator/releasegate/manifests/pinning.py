"""Compute the sha256 of every file reference in manifests, and write it without reformatting the text."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml

from releasegate.api.base import ApiModel
from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import find_file_refs
from releasegate.errors import InputError
from releasegate.manifests import loader
from releasegate.manifests.loader import KubernetesManifest
from releasegate.manifests.yaml_parser import BYTE_ORDER_MARK, find_entry, get_child
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri

SPECS: dict[str, type[ApiModel]] = {"EvalConfig": EvalConfigSpec, "ModelCandidate": CandidateSpec}


class Pin(NamedTuple):
    """A file reference in a manifest, with the digest of the content that it refers to."""

    file: str
    uri: str
    sha256: str
    node: yaml.Node
    is_checked: bool = True

    @property
    def is_stale(self) -> bool:
        return _get_declared_digest(self.node) != self.sha256


class _TextEdit(NamedTuple):
    start: int
    end: int
    text: str


def compute_pins(texts: dict[str, str]) -> list[Pin]:
    """`texts` maps each file's path to its text."""
    manifests = [manifest for file, text in texts.items() for manifest in loader.parse_manifests(text, file)]
    pinnable = [manifest for kind in SPECS for manifest in loader.filter_by_kind(manifests, kind)]
    if not pinnable:
        raise InputError("the files contain no EvalConfig or ModelCandidate")
    return [pin for manifest in pinnable for pin in _compute_manifest_pins(manifest, manifests)]


def apply_pins(file: str, text: str, pins: list[Pin]) -> str:
    """Return `text` with the stale digests of `file` replaced, and every other character unchanged."""
    body = text.removeprefix(BYTE_ORDER_MARK)
    prefix = text[: len(text) - len(body)]
    # A set, because a YAML alias repeats a node.
    edits = {_build_edit(body, pin) for pin in pins if pin.file == file and pin.is_stale}
    for start, end, replacement in sorted(edits, reverse=True):
        body = body[:start] + replacement + body[end:]
    return prefix + body


def replace_file(path: Path, text: str) -> None:
    """Replace the file atomically, so that a full disk cannot leave a truncated manifest."""
    path = path.resolve()
    try:
        with TemporaryDirectory(dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.write_bytes(text.encode())
            shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _compute_manifest_pins(
    manifest: KubernetesManifest, manifests: list[KubernetesManifest]
) -> Iterator[Pin]:
    body = {**manifest.body, "spec": _strip_digests(manifest.body.get("spec"))}
    with Fetcher(config_maps=loader.get_config_maps(manifests, manifest.namespace)) as fetcher:
        spec = KubernetesManifest(body, manifest.file, manifest.node).parse_spec(SPECS[manifest.kind])
        for path, file_ref in find_file_refs(spec, "spec"):
            if (node := _find_node(manifest.node, path)) is None:
                continue  # a benchmark inherits this reference, which is pinned where it is written
            uri, declared = get_child(node, "uri").value, _get_declared_digest(node)
            if file_ref.uri.startswith("pvc://") and re.fullmatch("[0-9a-f]{64}", declared):
                yield Pin(manifest.file, uri, declared, node, is_checked=False)  # only a Job can read it
                continue
            try:
                yield Pin(manifest.file, redact_uri(uri), fetcher.get_digest(file_ref.uri), node)
            except InputError as error:
                raise InputError(f"{manifest.location}: {path}: {error}") from None


def _find_node(node: yaml.Node, path: str) -> yaml.Node | None:
    """Return the mapping at a path such as spec.benchmarks[0].dataset, or None if it is absent or null."""
    for key, index in re.findall(r"([^.\[\]]+)|\[(\d+)]", path):
        entry = find_entry(node, key) if key else (node, node.value[int(index)])
        if entry is None or isinstance(node := entry[1], yaml.ScalarNode):
            return None
    return node


def _strip_digests(value: object) -> object:
    """Remove `sha256` from each file reference, so that a placeholder such as `TODO` passes validation."""
    if isinstance(value, dict):
        return {
            key: _strip_digests(item) for key, item in value.items() if key != "sha256" or "uri" not in value
        }
    return [_strip_digests(item) for item in value] if isinstance(value, list) else value


def _get_declared_digest(mapping: yaml.Node) -> str:
    entry = find_entry(mapping, "sha256")
    return str(entry[1].value).lower() if entry else ""


def _build_edit(text: str, pin: Pin) -> _TextEdit:
    digest_entry, uri_entry = find_entry(pin.node, "sha256"), find_entry(pin.node, "uri")
    assert uri_entry is not None
    key, value = digest_entry or uri_entry
    start, end = value.start_mark.index, value.end_mark.index
    is_inline = pin.node.start_mark.index <= key.start_mark.index < pin.node.end_mark.index
    if not is_inline or start < key.end_mark.index:
        raise InputError(
            f"{pin.file}:{pin.node.start_mark.line + 1}: this uri or sha256 comes from an anchor; "
            "write the value here, so that it can be pinned separately"
        )
    # JSON quotes every string, and YAML would parse an unquoted digest of only digits as a number.
    quote = '"' if text[key.start_mark.index] == '"' else ""
    digest = f'"{pin.sha256}"' if quote or re.fullmatch(r"[0-9e]+|0b[01]+", pin.sha256) else pin.sha256
    trimmed_end = start + len(text[start:end].rstrip())
    if digest_entry:
        if text[start:end].startswith(("'", '"')):
            return _TextEdit(start + 1, end - 1, pin.sha256)
        return _TextEdit(start, trimmed_end, digest if text[start - 1] == " " else f" {digest}")
    entry = f"{quote}sha256{quote}: {digest}"
    newline = ("\r\n" if "\r\n" in text else "\n") + " " * key.start_mark.column
    if getattr(pin.node, "flow_style", False):
        is_on_own_line = key.start_mark.line > pin.node.start_mark.line
        return _TextEdit(end, end, f",{newline if is_on_own_line else ' '}{entry}")
    line_end = trimmed_end + len(re.split(r"[\r\n]", text[trimmed_end:], maxsplit=1)[0])
    return _TextEdit(line_end, line_end, newline + entry)
