"""Evidence in object stores and on web servers. Credentials come from the environment or an AWS profile."""

from collections.abc import Iterator
from datetime import timedelta
from http.client import HTTPException
from urllib.request import Request, urlopen

lazy from obstore.store import ObjectStore, from_url

from releasegate import __version__
from releasegate.errors import InputError, UnavailableError
from releasegate.storage import aws_profile
from releasegate.storage.files import (
    CHUNK_BYTES,
    SINGLE_FILE_PATH,
    FileStream,
    FileStreams,
    check_size,
    is_hidden,
)
from releasegate.uris import get_scheme, redact_uri, split_uri

READ_TIMEOUT_SECONDS = 60


def open_https_file(uri: str) -> FileStreams:
    if "@" in uri.split("/")[2]:
        raise InputError(f"{redact_uri(uri)}: the uri contains a user name or password; remove it")
    return [FileStream(SINGLE_FILE_PATH, 0, _download_chunks(uri))]


def _download_chunks(uri: str) -> Iterator[bytes]:
    try:
        request = Request(uri, headers={"User-Agent": f"releasegate/{__version__}"})
        with urlopen(request, timeout=READ_TIMEOUT_SECONDS) as response:
            check_size(response.length or 0, uri)
            while chunk := response.read(CHUNK_BYTES):
                yield chunk
            if response.length:
                raise UnavailableError(f"{redact_uri(uri)}: the download was truncated; try again")
    except OSError as error:
        raise UnavailableError(f"{redact_uri(uri)}: cannot be fetched: {redact_uri(str(error))}") from None
    except (HTTPException, ValueError) as error:  # their messages can contain the query string
        raise UnavailableError(f"{redact_uri(uri)}: cannot be fetched: {type(error).__name__}") from None


def open_store(uri: str) -> tuple[ObjectStore, str]:
    """Return the bucket's store and the object key for an s3://, gs:// or az:// `uri`."""
    bucket, key = split_uri(uri)
    store = from_url(
        f"{get_scheme(uri)}://{bucket}",
        client_options={
            "allow_http": True,  # applies only if the environment sets an http:// endpoint
            "timeout": timedelta(days=1),
            "read_timeout": timedelta(seconds=READ_TIMEOUT_SECONDS),
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=READ_TIMEOUT_SECONDS)},
        **(aws_profile.get_store_options(uri) if get_scheme(uri) == "s3" else {}),
    )
    return store, key


def open_bucket_files(uri: str) -> FileStreams:
    try:
        store, path = open_store(uri)
        if path and not path.endswith("/") and (size := _get_object_size(store, path)):
            yield FileStream(SINGLE_FILE_PATH, size, _read_object(store, path, uri))
            return
        prefix = path.rstrip("/") + "/" if path else ""
        for batch in store.list(prefix):
            # Skip empty objects, which some stores use as directory markers.
            for key, size in ((entry["path"], entry["size"]) for entry in batch if entry["size"]):
                if key.startswith(prefix) and not is_hidden(relative_path := key.removeprefix(prefix)):
                    yield FileStream(relative_path, size, _read_object(store, key, uri))
    except InputError:
        raise
    except Exception as error:  # obstore raises many built-in exception types as well as its own
        raise build_store_error(uri, error) from None


def _get_object_size(store: ObjectStore, path: str) -> int:
    """Return 0 if there is no such object."""
    try:
        return store.head(path)["size"]
    except FileNotFoundError:
        return 0


def _read_object(store: ObjectStore, key: str, uri: str) -> Iterator[bytes]:
    try:
        for chunk in store.get(key).stream(CHUNK_BYTES):
            yield bytes(chunk)
    except Exception as error:
        raise build_store_error(uri, error) from None


def build_store_error(uri: str, error: Exception, action: str = "fetched") -> UnavailableError:
    # Omit the response body, which can contain the access key id.
    cause = redact_uri(str(error).partition("\n")[0].partition("<")[0]).strip(": ")[:400]
    hint = aws_profile.get_error_hint() if get_scheme(uri) == "s3" else ""
    return UnavailableError(
        f"{uri}: cannot be {action}; check the bucket, and the credentials and endpoint in the "
        f"environment (a Job's come from spec.jobTemplate): {cause}{hint}"
    )
