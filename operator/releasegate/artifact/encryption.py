"""Envelope encryption: each artifact has a data key of its own, wrapped by the key in a Secret."""

import base64
import os
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from releasegate.api.clustering import KEY_VARIABLE
from releasegate.artifact.manifest import Encryption
from releasegate.errors import UnavailableError

KEY_BYTES = 32
NONCE_BYTES = 12
_ASSOCIATED_DATA = b"wm@2 data key"
_KEY_SOURCE = f"{KEY_VARIABLE} (in a cluster, the Secret in spec.encryptionKey)"


def generate_data_key(keys: str | None) -> tuple[bytes, Encryption]:
    """Return a new data key, and that key wrapped by the first of `keys`."""
    data_key, nonce = os.urandom(KEY_BYTES), os.urandom(NONCE_BYTES)
    wrapped = nonce + AESGCM(_parse_keys(keys, "cannot encrypt")[0]).encrypt(
        nonce, data_key, _ASSOCIATED_DATA
    )
    return data_key, Encryption(wrapped_key=wrapped.hex())


def unwrap_data_key(encryption: Encryption, keys: str | None, location: str) -> bytes:
    """Try each of `keys`, so that an incumbent stays readable after key rotation."""
    wrapped = bytes.fromhex(encryption.wrapped_key)
    for key in _parse_keys(keys, f"{location} is encrypted"):
        with suppress(InvalidTag):
            return AESGCM(key).decrypt(wrapped[:NONCE_BYTES], wrapped[NONCE_BYTES:], _ASSOCIATED_DATA)
    raise UnavailableError(f"{location}: wrong key; add the key that it was packed with to {_KEY_SOURCE}")


def _parse_keys(keys: str | None, error_prefix: str) -> list[bytes]:
    # These errors are Unavailable because a Secret can be fixed without a new request.
    if not keys or keys.isspace():
        raise UnavailableError(f"{error_prefix}: no key is given; set {_KEY_SOURCE}")
    with suppress(ValueError):
        parsed = [
            bytes.fromhex(key) if len(key) == 2 * KEY_BYTES else base64.b64decode(key, validate=True)
            for key in keys.split()
        ]
        if all(len(key) == KEY_BYTES for key in parsed):
            return parsed
    raise UnavailableError(
        f"{error_prefix}: {_KEY_SOURCE} must hold 32 bytes in base64 or hex, "
        "as `openssl rand -base64 32` prints"
    )
