"""The form in which every storage backend lists its files, and the limits of a listing."""

from collections.abc import Iterable
from typing import NamedTuple

from releasegate.errors import InputError
from releasegate.uris import redact_uri

MAX_BYTES = 64 << 30
MAX_FILES = 100_000
CHUNK_BYTES = 1 << 20
SINGLE_FILE_PATH = ""
"""The relative path of the only entry, if the URI names a file and not a directory."""


class FileStream(NamedTuple):
    relative_path: str
    size: int
    """The size that the listing states, or 0 if it is unknown before the download."""
    chunks: Iterable[bytes]
    """The content. The file is not opened before the first iteration."""


type FileStreams = Iterable[FileStream]


def is_hidden(relative_path: str) -> bool:
    """Hidden paths, such as .DS_Store or the ..data of a mounted ConfigMap, are not evidence."""
    return relative_path.startswith(".") or "/." in relative_path


def list_within_limits(files: FileStreams, uri: str) -> list[FileStream]:
    """Consume the listing, and raise InputError at the first entry that exceeds MAX_FILES or MAX_BYTES."""
    listed: list[FileStream] = []
    total_bytes = 0
    for file in files:
        if len(listed) == MAX_FILES:
            raise InputError(f"{redact_uri(uri)}: more than {MAX_FILES:,} files; use a subdirectory")
        total_bytes += file.size
        check_size(total_bytes, uri)
        listed.append(file)
    return listed


def check_size(total_bytes: int, uri: str) -> None:
    if total_bytes > MAX_BYTES:
        raise InputError(
            f"{redact_uri(uri)}: larger than the limit of {MAX_BYTES >> 30} GiB; "
            "compress it, or remove the columns and files that no gate reads"
        )
