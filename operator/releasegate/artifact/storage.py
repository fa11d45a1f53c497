"""Stored files: compressed, then encrypted. Both directions stream, and write no plaintext to disk."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from releasegate.artifact.encryption import NONCE_BYTES
from releasegate.artifact.manifest import FileEntry
from releasegate.errors import InputError

CHUNK_BYTES = 1 << 20
TAG_BYTES = 16


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def write_file(
    directory: Path, name: str, chunks: Iterable[bytes], compress: bool, key: bytes | None
) -> FileEntry:
    compress = compress and not name.endswith(".zst")
    path = name + (".zst" if compress else "") + (".enc" if key else "")
    plaintext_hash, stored_hash, size = hashlib.sha256(), hashlib.sha256(), 0

    def hash_chunks() -> Iterator[bytes]:
        nonlocal size
        for chunk in chunks:
            plaintext_hash.update(chunk)
            size += len(chunk)
            yield chunk

    encoded = _compress_chunks(hash_chunks()) if compress else hash_chunks()
    with (directory / path).open("xb") as output:
        for chunk in _encrypt_chunks(encoded, key, name) if key else encoded:
            stored_hash.update(chunk)
            output.write(chunk)
    return FileEntry(
        name=name,
        sha256=plaintext_hash.hexdigest(),
        size=size,
        path=path,
        stored_sha256=stored_hash.hexdigest(),
        compression="zstd" if compress else None,
    )


def _compress_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zstd.ZstdCompressor()
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def _encrypt_chunks(chunks: Iterable[bytes], key: bytes, name: str) -> Iterator[bytes]:
    nonce = os.urandom(NONCE_BYTES)
    encryptor = Cipher(algorithms.AES(key), modes.GCM(nonce)).encryptor()
    encryptor.authenticate_additional_data(name.encode())
    yield nonce
    yield from map(encryptor.update, chunks)
    yield encryptor.finalize() + encryptor.tag


@contextmanager
def open_plaintext(path: Path, entry: FileEntry, key: bytes | None, location: str) -> Iterator[Readable]:
    """The content is verified only on exit, which reads the remainder and checks the digest."""
    try:
        with path.open("rb") as stored:
            source: Any = _DecryptingReader(stored, key, entry.name) if key else stored
            if entry.compression:
                source = zstd.ZstdFile(source)
            reader = _VerifyingReader(source, entry)
            yield reader
            while reader.read(CHUNK_BYTES):
                pass
            reader.verify()
    except _ContentMismatchError, InvalidTag, EOFError, zstd.ZstdError:
        raise InputError(f"{location}: its content is not what the manifest lists; pack it again") from None


class _ContentMismatchError(Exception):
    pass


class _VerifyingReader:
    def __init__(self, source: Readable, entry: FileEntry) -> None:
        self._source, self._entry = source, entry
        self._sha256, self._remaining_bytes = hashlib.sha256(), entry.size

    def read(self, size: int, /) -> bytes:
        chunk = self._source.read(min(size, self._remaining_bytes + 1))
        self._sha256.update(chunk)
        self._remaining_bytes -= len(chunk)
        if self._remaining_bytes < 0:  # fail early, because a small file can decompress to a very large one
            raise _ContentMismatchError
        return chunk

    def verify(self) -> None:
        if self._remaining_bytes or self._sha256.hexdigest() != self._entry.sha256:
            raise _ContentMismatchError


class _DecryptingReader:
    def __init__(self, stored: BinaryIO, key: bytes, name: str) -> None:
        self._stored = stored
        self._remaining_bytes = os.fstat(stored.fileno()).st_size - NONCE_BYTES - TAG_BYTES
        if self._remaining_bytes < 0:
            raise _ContentMismatchError
        self._decryptor = Cipher(algorithms.AES(key), modes.GCM(stored.read(NONCE_BYTES))).decryptor()
        self._decryptor.authenticate_additional_data(name.encode())
        self._is_authenticated = False

    def read(self, size: int, /) -> bytes:
        if self._is_authenticated:
            return b""
        chunk = self._decryptor.update(self._stored.read(min(size, self._remaining_bytes)))
        self._remaining_bytes -= len(chunk)
        if not self._remaining_bytes:
            self._decryptor.finalize_with_tag(self._stored.read(TAG_BYTES))
            self._is_authenticated = True
        return chunk
