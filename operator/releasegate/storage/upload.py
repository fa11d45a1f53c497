"""Upload a local directory to the EvalConfig's storage."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from releasegate.errors import InputError, UnavailableError
from releasegate.storage.files import FileStream, is_hidden, list_within_limits
from releasegate.storage.remote import build_store_error, open_store
from releasegate.uris import get_scheme, split_uri


def upload_directory(directory: Path, uri: str, mounts: Path) -> dict[str, str]:
    """Return the digests by relative path. Skip hidden and empty files, as `open_bucket_files` does."""
    digests = {}
    with _translate_write_errors(uri):
        listing = (FileStream(name, path.stat().st_size, ()) for name, path in _iter_files(directory))
        files = list_within_limits(
            (file for file in listing if file.size and not is_hidden(file.relative_path)), uri
        )
        store, key = (None, "") if get_scheme(uri) == "pvc" else open_store(uri)
        for relative_path, _, _ in files:
            source = directory / relative_path
            with source.open("rb") as file:
                digests[relative_path] = hashlib.file_digest(file, "sha256").hexdigest()
            if store:
                store.put(f"{key}/{relative_path}", source)
            else:
                target = mounts.joinpath("pvc", *split_uri(uri), relative_path)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
    return digests


def remove_stale_files(uri: str, current_paths: Collection[str], mounts: Path) -> None:
    """Delete the files under `uri` that are not in `current_paths`. An interrupted upload can leave some."""
    with _translate_write_errors(uri):
        if get_scheme(uri) == "pvc":
            for relative_path, path in _iter_files(mounts.joinpath("pvc", *split_uri(uri))):
                if relative_path not in current_paths:
                    path.unlink()
            return
        store, key = open_store(uri)
        for entry in store.list(f"{key}/").collect():
            if entry["path"].removeprefix(f"{key}/") not in current_paths:
                store.delete(entry["path"])


def _iter_files(directory: Path) -> Iterator[tuple[str, Path]]:
    # Skip symlinks: one in a user's output could point to the credentials in this container.
    for path in sorted(directory.iterdir()):
        if path.is_symlink():
            continue
        if path.is_dir():
            yield from ((f"{path.name}/{relative_path}", file) for relative_path, file in _iter_files(path))
        elif path.is_file():
            yield path.name, path


@contextmanager
def _translate_write_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # obstore raises many built-in exception types as well as its own
        if get_scheme(uri) != "pvc":
            raise build_store_error(uri, error, "written") from None
        remedy = "check the volume, and jobTemplate.supplementalGroups"
        raise UnavailableError(f"{uri}: cannot be written: {error}; {remedy}") from None
