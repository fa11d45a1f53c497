"""Open the file or directory at a URI as byte streams, with the backend for its scheme."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from releasegate.errors import InputError, UnavailableError
from releasegate.storage.files import CHUNK_BYTES, SINGLE_FILE_PATH, FileStream, FileStreams, is_hidden
from releasegate.uris import SCHEMES, get_scheme, redact_uri, split_uri
lazy from releasegate.storage import remote

type ConfigMaps = Mapping[str, Mapping[str, bytes]]


def open_files(uri: str, mounts: Path | None, config_maps: ConfigMaps) -> FileStreams:
    scheme = get_scheme(uri)
    if scheme is None:
        return _open_local_files(Path(uri), uri, volume_root=None)
    if scheme not in SCHEMES:
        supported = ", ".join(f"{name}://" for name in SCHEMES)
        raise InputError(f"{redact_uri(uri)}: {scheme}:// is not supported; use one of {supported}")
    if scheme not in ("pvc", "configmap"):
        return remote.open_https_file(uri) if scheme == "https" else remote.open_bucket_files(uri)
    volume_name, path = split_uri(uri)
    if mounts is not None:
        root = mounts / scheme / volume_name
        return _open_local_files(root / path, uri, volume_root=root.resolve())
    if scheme == "pvc":
        raise UnavailableError(f"{uri}: a volume can be read only in the cluster; use a local copy's path")
    return _open_config_map_files(config_maps.get(volume_name), path, uri)


def _open_config_map_files(data: Mapping[str, bytes] | None, key: str, uri: str) -> FileStreams:
    if data is None:
        raise UnavailableError(f"{uri}: that ConfigMap is not among the manifests; pass its file too")
    if not key:
        return [
            FileStream(name, len(content), [content]) for name, content in data.items() if not is_hidden(name)
        ]
    if key not in data:
        raise UnavailableError(f"{uri}: the ConfigMap has no such key; it has {', '.join(data) or 'none'}")
    return [FileStream(SINGLE_FILE_PATH, len(data[key]), [data[key]])]


def _open_local_files(path: Path, uri: str, volume_root: Path | None) -> FileStreams:
    root = _resolve_path(path, uri, volume_root)
    if not root.is_dir():
        yield _open_resolved_file(root, SINGLE_FILE_PATH, uri)
        return
    directories = [(str(root), "")]
    while directories:
        directory, prefix = directories.pop()
        with os.scandir(directory) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                relative_path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    directories.append((entry.path, f"{relative_path}/"))
                elif entry.is_file(follow_symlinks=False):
                    yield FileStream(relative_path, entry.stat().st_size, _read_chunks(entry.path))
                else:  # A symlink to a directory is rejected here. Skipping it would drop evidence.
                    entry_uri = f"{uri.rstrip('/')}/{relative_path}"
                    target = _resolve_path(Path(entry.path), entry_uri, volume_root)
                    yield _open_resolved_file(target, relative_path, entry_uri)


def _resolve_path(path: Path, uri: str, volume_root: Path | None) -> Path:
    if not path.exists():
        hint = "the ConfigMap and its key" if get_scheme(uri) == "configmap" else "the path"
        raise UnavailableError(f"{uri}: not found; check {hint}")
    path = path.resolve()
    if volume_root and not path.is_relative_to(volume_root):
        raise InputError(f"{uri}: the symlink points outside its volume; replace it with the file")
    return path


def _open_resolved_file(path: Path, relative_path: str, uri: str) -> FileStream:
    if not path.is_file():
        raise InputError(f"{uri}: not a regular file; replace it with the file or directory itself")
    return FileStream(relative_path, path.stat().st_size, _read_chunks(str(path)))


def _read_chunks(path: str) -> Iterator[bytes]:
    # O_NOFOLLOW rejects a file that was replaced by a symlink after it was listed.
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk
