"""Container images as OCI archives, written with no container engine."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

Files = Mapping[str, bytes | str]
"""Path in the image: content. All are readable and executable by everyone."""

_MEDIA = "application/vnd.oci.image"
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
USER = "65532:65532"


@dataclass(frozen=True)
class Blob:
    sha256: str
    content: bytes | Path

    @classmethod
    def of(cls, content: bytes) -> Blob:
        return cls(hashlib.sha256(content).hexdigest(), content)

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    def described(self, media: str) -> dict[str, Any]:
        return {"mediaType": f"{_MEDIA}.{media}", "digest": f"sha256:{self.sha256}", "size": self.size}


def layer(files: Files, links: Mapping[str, str] | None = None) -> Blob:
    """The same files always give the same digest."""
    links = links or {}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        folders = {str(folder) for name in [*files, *links] for folder in PurePosixPath(name).parents}
        for folder in sorted(folders - {".", "/"}):
            archive.addfile(_entry(folder, type=tarfile.DIRTYPE))
        for name, content in sorted(files.items()):
            _add(archive, name, content.encode() if isinstance(content, str) else content)
        for name, target in sorted(links.items()):
            archive.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=target))
    return Blob.of(buffer.getvalue())


@dataclass(frozen=True)
class Image:
    repository: str
    layers: Sequence[Blob]
    entrypoint: Sequence[str]
    fixed_tag: str | None = None
    runtime_config: Mapping[str, Any] = field(default_factory=lambda: {"Env": ["PATH=/bin"], "User": USER})
    """The `config` object of the OCI image configuration. `entrypoint` overrides its Entrypoint."""

    @property
    def tagged(self) -> str:
        return f"{self.repository}:{self.fixed_tag or self._manifest.sha256[:12]}"

    @property
    def pinned(self) -> str:
        return f"{self.repository}@sha256:{self._manifest.sha256}"

    def write(self, stream: IO[bytes], without: Collection[str] = ()) -> None:
        """The archive, less the blobs whose digests are in `without`, as the reader has those already.

        It names the image by tag and by digest, since a kubelet looks for the very name in the Pod.
        """
        manifests = [
            self._manifest.described("manifest.v1+json") | {"annotations": {"io.containerd.image.name": name}}
            for name in (self.tagged, self.pinned)
        ]
        with tarfile.open(fileobj=stream, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive:  # type: ignore[call-overload]
            _add(archive, "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')
            _add(archive, "index.json", json.dumps({"schemaVersion": 2, "manifests": manifests}).encode())
            for blob in (*self.layers, self._config, self._manifest):
                if f"sha256:{blob.sha256}" not in without:
                    _add(archive, f"blobs/sha256/{blob.sha256}", blob.content)

    @cached_property
    def _config(self) -> Blob:
        config = {
            "architecture": _ARCHITECTURE,
            "os": "linux",
            "config": {**self.runtime_config, "Entrypoint": self.entrypoint},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each.sha256}" for each in self.layers]},
        }
        return Blob.of(json.dumps(config).encode())

    @cached_property
    def _manifest(self) -> Blob:
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.manifest.v1+json",
            "config": self._config.described("config.v1+json"),
            "layers": [each.described("layer.v1.tar") for each in self.layers],
        }
        return Blob.of(json.dumps(manifest).encode())


def _add(archive: tarfile.TarFile, name: str, content: bytes | Path) -> None:
    if isinstance(content, Path):
        archive.add(content, name)
    else:
        archive.addfile(_entry(name, size=len(content)), io.BytesIO(content))


def _entry(name: str, **fields: Any) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name.lstrip("/"))
    entry.mode = 0o755
    for attribute, value in fields.items():
        setattr(entry, attribute, value)
    return entry
