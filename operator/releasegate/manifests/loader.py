"""Load manifests as kubectl does: from files, directories and standard input, in YAML or JSON."""

import base64
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from releasegate import names
from releasegate.api.base import ApiModel
from releasegate.api.evidence import FileRef, map_file_refs
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.manifests.yaml_parser import get_child, parse_documents
from releasegate.storage.sources import ConfigMaps
from releasegate.uris import get_scheme

STDIN = "-"
SUFFIXES = (".yaml", ".yml", ".json")
MAX_BYTES = 32 << 20


@dataclass(frozen=True)
class KubernetesManifest:
    body: Json
    file: str
    """The path from the command line, or `-`."""
    node: yaml.Node
    """The parsed YAML, with the source position of each value in `body`."""

    @property
    def kind(self) -> str:
        return str(self.body.get("kind"))

    @property
    def name(self) -> str:
        return self._get_metadata("name") or ""

    @property
    def namespace(self) -> str | None:
        return self._get_metadata("namespace")

    @property
    def location(self) -> str:
        line = self.node.start_mark.line + 1
        return f"{_get_display_name(self.file)}:{line}: {self.kind} {self.name}".rstrip()

    def parse_spec[M: ApiModel](self, model: type[M]) -> M:
        """Validate the spec, and make each local path absolute."""
        with prefix_errors(self.location):
            spec = model.parse(self.body.get("spec") or {})
        return map_file_refs(spec, self._resolve_path)

    def _resolve_path(self, file_ref: FileRef) -> FileRef:
        """Resolve a local path against the manifest's directory."""
        if get_scheme(file_ref.uri):
            return file_ref
        return file_ref.replace(uri=str(Path(self.file).absolute().parent / file_ref.uri))

    def _get_metadata(self, key: str) -> str | None:
        metadata = self.body.get("metadata")
        value = metadata.get(key) if isinstance(metadata, dict) else None
        return None if value is None else str(value)


def load_manifests(paths: Iterable[str | Path]) -> list[KubernetesManifest]:
    return [manifest for file in list_files(paths) for manifest in parse_manifests(read_text(file), file)]


def filter_by_kind(manifests: Iterable[KubernetesManifest], kind: str) -> list[KubernetesManifest]:
    """Return the manifests of a releasegate kind. Reject a wrong apiVersion or letter case."""
    matches = [manifest for manifest in manifests if manifest.kind.lower() == kind.lower()]
    for manifest in matches:
        if manifest.kind != kind:
            raise InputError(f"{manifest.location}: kind must be spelt {kind}")
        if manifest.body.get("apiVersion") != names.API_VERSION:
            raise InputError(f"{manifest.location}: apiVersion must be {names.API_VERSION}")
    return matches


def get_config_maps(manifests: Iterable[KubernetesManifest], namespace: str | None = None) -> ConfigMaps:
    """Return the content that configmap:// URIs resolve to in `namespace`, for `Fetcher(config_maps=...)`."""
    config_maps: dict[str, dict[str, bytes]] = {}
    for manifest in manifests:
        if manifest.kind == "ConfigMap" and (not namespace or manifest.namespace in (None, namespace)):
            content = _decode_config_map(manifest)
            if config_maps.setdefault(manifest.name, content) != content:
                raise InputError(
                    f"{manifest.location}: another ConfigMap has this name; pass only one of them"
                )
    return config_maps


def list_files(paths: Iterable[str | Path]) -> list[str]:
    """List each file once. A directory expands to its manifests, without recursion."""
    files: dict[Path, str] = {}
    for path in map(Path, paths):
        entries = sorted(filter(_is_manifest, path.iterdir())) if path.is_dir() else [path]
        if not entries:
            raise InputError(f"{path}: the directory has no {', '.join(SUFFIXES)} manifest")
        files |= {file.resolve(): str(file) for file in entries}
    return list(files.values())


def read_text(file: str) -> str:
    """Read the text with its line endings and byte order mark, so that `pin` can write it back."""
    try:
        with nullcontext(sys.stdin.buffer) if file == STDIN else Path(file).open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(
                f"{_get_display_name(file)}: larger than the limit of {MAX_BYTES >> 20} MiB for manifests"
            )
        return content.decode()
    except OSError as error:
        raise InputError(f"{_get_display_name(file)}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{_get_display_name(file)}: not UTF-8 text; save it as UTF-8") from None


def parse_manifests(text: str, file: str) -> list[KubernetesManifest]:
    return [
        manifest
        for node, body in parse_documents(text, _get_display_name(file))
        for manifest in _flatten_lists(body, node, file)
    ]


def _flatten_lists(body: Any, node: yaml.Node, file: str) -> Iterator[KubernetesManifest]:
    if body is None:
        return
    if not isinstance(body, dict) or not isinstance(body.get("kind"), str):
        raise InputError(
            f"{_get_display_name(file)}:{node.start_mark.line + 1}: not a Kubernetes manifest; it needs "
            "apiVersion and kind"
        )
    if body["kind"].endswith("List") and isinstance(body.get("items"), list):
        for item, item_node in zip(body["items"], get_child(node, "items").value, strict=True):
            yield from _flatten_lists(item, item_node, file)
    else:
        yield KubernetesManifest(body, file, node)


def _is_manifest(path: Path) -> bool:
    """Check the content too, because JSON evidence files are often in the same directory."""
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"apiVersion" in file.read(MAX_BYTES)


def _decode_config_map(config_map: KubernetesManifest) -> dict[str, bytes]:
    try:
        text, binary = (config_map.body.get(key) or {} for key in ("data", "binaryData"))
        return {str(key): value.encode() for key, value in text.items()} | {
            str(key): base64.b64decode(value) for key, value in binary.items()
        }
    except AttributeError, TypeError, ValueError:
        raise InputError(f"{config_map.location}: data must hold strings, and binaryData base64") from None


def _get_display_name(file: str) -> str:
    return "standard input" if file == STDIN else file
