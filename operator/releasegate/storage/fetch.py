"""Private copies of evidence, hashed during the copy, so that the verified bytes are the bytes read."""

import hashlib
import posixpath
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple, Self
lazy from urllib.parse import quote

from releasegate.api.evidence import FileRef
from releasegate.digests import compute_directory_digest
from releasegate.errors import InputError, UnavailableError
from releasegate.storage.files import SINGLE_FILE_PATH, check_size, list_within_limits
from releasegate.storage.sources import ConfigMaps, open_files
from releasegate.uris import get_scheme, redact_uri

_MAX_CONCURRENT_DOWNLOADS = 8


class _LocalCopy(NamedTuple):
    path: Path
    sha256: str


class Fetcher:
    """Fetches each uri once, into a temporary directory that is deleted when the `with` block exits.

    A Job passes `mounts`, the root of its ConfigMap and volume mounts. The command line passes the
    `config_maps` from its manifests.
    """

    def __init__(self, mounts: Path | None = None, config_maps: ConfigMaps | None = None) -> None:
        self._mounts = mounts
        self._config_maps = config_maps or {}
        self._scratch_directory = TemporaryDirectory(prefix="releasegate-")
        self._is_closed = False
        self._pool = ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS)
        self._copies: dict[str, Future[_LocalCopy]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._pool.shutdown(cancel_futures=True)
        self._scratch_directory.cleanup()

    def fetch(self, file_ref: FileRef) -> Path:
        """Return a local copy with the same base name, verified against `file_ref.sha256` if that is set."""
        copy = self._get_copy(file_ref.uri)
        if file_ref.sha256 not in (None, copy.sha256):
            raise UnavailableError(
                f"{redact_uri(file_ref.uri)}: its sha256 is {copy.sha256}, not the pinned {file_ref.sha256}; "
                "restore the evidence, or run `releasegate pin` if the change is intended"
            )
        return copy.path

    def get_digest(self, uri: str) -> str:
        return self._get_copy(uri).sha256

    def prefetch(self, uris: Iterable[str]) -> None:
        """Start copying `uris` concurrently. An error is raised when its copy is first used."""
        for uri in uris:
            if uri not in self._copies:
                self._copies[uri] = self._pool.submit(self._download_copy, uri)

    def fetch_sibling(self, file_ref: FileRef, relative_path: str, sha256: str | None = None) -> Path:
        return self.fetch(FileRef(uri=get_sibling_uri(file_ref.uri, relative_path), sha256=sha256))

    def create_directory(self) -> Path:
        """Create an empty directory that is deleted with the copies."""
        return Path(mkdtemp(dir=self._scratch_directory.name))

    def _get_copy(self, uri: str) -> _LocalCopy:
        self.prefetch([uri])
        try:
            return self._copies[uri].result()
        except OSError as error:
            raise UnavailableError(f"{redact_uri(uri)}: cannot be copied: {error.strerror}") from None

    def _download_copy(self, uri: str) -> _LocalCopy:
        files = list_within_limits(open_files(uri, self._mounts, self._config_maps), uri)
        if not files:
            raise UnavailableError(f"{redact_uri(uri)}: not found, or empty; check the uri")
        for relative_path, _, _ in files:
            if relative_path != SINGLE_FILE_PATH and not _is_safe_relative_path(relative_path):
                raise InputError(f"{redact_uri(uri)}: invalid file name {relative_path!r}; rename it")
        name = PurePosixPath(redact_uri(uri)).name
        target = self.create_directory() / (name if _is_safe_relative_path(name) else "evidence")
        for directory in {posixpath.dirname(file.relative_path) for file in files if file.relative_path}:
            (target / directory).mkdir(parents=True, exist_ok=True)
        digests: dict[str, str] = {}
        total_bytes = 0
        for relative_path, _, chunks in files:
            sha256 = hashlib.sha256()
            with (target / relative_path).open("wb") as file:
                for chunk in chunks:
                    # Stop on close, so that an exception or Ctrl-C does not wait for an unused download.
                    if self._is_closed:
                        raise CancelledError
                    total_bytes += len(chunk)
                    check_size(total_bytes, uri)  # a file can grow, and a response can omit its length
                    sha256.update(chunk)
                    file.write(chunk)
            digests[relative_path] = sha256.hexdigest()
        return _LocalCopy(target, digests.get(SINGLE_FILE_PATH) or compute_directory_digest(digests))


def get_sibling_uri(uri: str, relative_path: str) -> str:
    """Resolve `relative_path` against the parent directory of `uri`."""
    if not _is_safe_relative_path(relative_path):
        raise InputError(
            f"{redact_uri(uri)}: names {relative_path!r}, which is not a path inside its directory"
        )
    if get_scheme(uri) == "https":
        base_url, separator, query = uri.partition("?")
        return f"{posixpath.dirname(base_url)}/{quote(relative_path)}{separator}{query}"
    return posixpath.join(posixpath.dirname(uri), relative_path)


def _is_safe_relative_path(relative_path: str) -> bool:
    return relative_path.isprintable() and not {"", ".", ".."} & set(relative_path.split("/"))
