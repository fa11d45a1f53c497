"""Streaming decompression of files, with size limits."""

import codecs
import decimal
import gzip
import io
import math
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

lazy import charset_normalizer

from releasegate.errors import InputError

MAX_RECORD_BYTES = 128 << 20
MAX_RATIO = 250
RATIO_FREE_BYTES = 64 << 20
BLOCK_BYTES = 4 << 20
MAX_TRANSCODED_BYTES = 256 << 20
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


class NotUtf8Error(InputError):
    """The content is not valid UTF-8."""


@contextmanager
def open_stream(path: Path, name: str) -> Iterator[io.BufferedReader]:
    """Open the content of a plain, gzip or zstd file. Compression and encoding errors become InputError."""
    if path.is_dir():
        raise InputError(f"{name}: a directory, where one file is needed; name the file")
    with path.open("rb") as file, translate_decode_errors(name):
        if not file.peek().startswith((_GZIP_MAGIC, _ZSTD_MAGIC)):
            yield file
            return
        with gzip.open(file) if file.peek().startswith(_GZIP_MAGIC) else zstd.open(file) as decompressed:
            yield open_chunk_reader(limit_decompression(read_chunks(decompressed), path.stat().st_size, name))


@contextmanager
def translate_decode_errors(name: str) -> Iterator[None]:
    """Convert to InputError the errors that any value of the file `name` can raise when it is first used."""
    try:
        yield
    except UnicodeDecodeError:
        raise NotUtf8Error(f"{name}: not UTF-8 text; save it as UTF-8") from None
    except UnicodeEncodeError:
        raise InputError(f"{name}: a value holds half of a surrogate pair; write valid Unicode") from None
    except RecursionError:
        raise InputError(f"{name}: a value is nested too deeply; flatten it") from None
    except decimal.Overflow:
        raise InputError(f"{name}: a number is too large to work with; fix it") from None
    except EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError:
        raise InputError(f"{name}: the compressed data is cut short or corrupt; write it again") from None


@contextmanager
def transcode_to_utf8(path: Path, name: str, encodings: list[str]) -> Iterator[Path]:
    """Yield a temporary copy in UTF-8 of a file that is in one of `encodings`."""
    with open_stream(path, name) as file:
        content = file.read(MAX_TRANSCODED_BYTES + 1)
    if len(content) > MAX_TRANSCODED_BYTES:
        raise NotUtf8Error(
            f"{name}: not UTF-8 text, and larger than the limit of {MAX_TRANSCODED_BYTES >> 20} MiB for "
            "other encodings; save it as UTF-8"
        )
    match = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=math.inf).best()
    if match is None:
        raise NotUtf8Error(f"{name}: not UTF-8 text; save it as UTF-8")
    with TemporaryDirectory() as directory:
        copy = Path(directory, path.name)
        copy.write_bytes(str(match).encode())
        yield copy


def peek_head(file: io.BufferedReader) -> bytes:
    """Return the start of the content, without a BOM or leading whitespace. Nothing is consumed."""
    return file.peek().removeprefix(codecs.BOM_UTF8).lstrip()


def read_chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    while chunk := file.read(1 << 20):
        yield chunk


def open_chunk_reader(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks), 1 << 16)


def get_decompression_limit(compressed_bytes: int) -> int:
    return max(RATIO_FREE_BYTES, compressed_bytes * MAX_RATIO)


def limit_decompression(chunks: Iterator[bytes], compressed_bytes: int, name: str) -> Iterator[bytes]:
    remaining_bytes = get_decompression_limit(compressed_bytes)
    for chunk in chunks:
        remaining_bytes -= len(chunk)
        if remaining_bytes < 0:
            raise build_ratio_error(name)
        yield chunk


def build_ratio_error(name: str) -> InputError:
    return InputError(
        f"{name}: unpacks to more than the limit of {MAX_RATIO} times its size; if that is meant, "
        "store it uncompressed"
    )


def build_record_size_error(name: str) -> InputError:
    return InputError(
        f"{name}: one record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB; check the file's "
        "format, and that every quote is closed"
    )


def read_line_blocks(
    file: IO[bytes], name: str, block_bytes: int, quote: bytes | None = None
) -> Iterator[bytes]:
    """Yield about `block_bytes` of complete lines at a time, to bound memory. No block ends inside quotes."""
    while start := file.read(block_bytes):
        parts, remaining_bytes = [start], MAX_RECORD_BYTES
        quote_count = start.count(quote) if quote and quote in start else 0
        while (quote_count % 2 or not parts[-1].endswith(b"\n")) and (
            line := file.readline(remaining_bytes + 1)
        ):
            remaining_bytes -= len(line)
            if remaining_bytes < 0:
                raise build_record_size_error(name)
            quote_count += line.count(quote) if quote else 0
            parts.append(line)
        yield b"".join(parts)


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._pending = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size
