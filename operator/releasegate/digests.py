"""One canonical form (RFC 8785) and one digest for everything that is compared or signed."""

import hashlib
from typing import Any

import rfc8785


def encode_canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def compute_digest(value: Any) -> str:
    return hashlib.sha256(encode_canonical(value)).hexdigest()


def compute_directory_digest(digests: dict[str, str]) -> str:
    """Return the digest of the output of `sha256sum` for the files, sorted by path."""
    listing = "".join(f"{digests[path]}  {path}\n" for path in sorted(digests))
    return hashlib.sha256(listing.encode()).hexdigest()
