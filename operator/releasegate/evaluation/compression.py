"""Compression of a JSON object that is too large for an environment variable or an annotation."""

import base64
lazy import zlib


def compress_json(text: str, max_bytes: int) -> str:
    """Return `text` itself if it has at most `max_bytes`. The compressed form can also exceed that."""
    encoded = text.encode()
    return text if len(encoded) <= max_bytes else base64.b64encode(zlib.compress(encoded)).decode()


def decompress_json(text: str) -> str:
    return text if text.startswith("{") else zlib.decompress(base64.b64decode(text)).decode()
