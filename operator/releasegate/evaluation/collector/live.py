"""Live probes of a clustering model: variants of a record that must all get the same assignment."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from releasegate.errors import InputError
from releasegate.tables.streams import open_stream

PROBES = ("original", "duplicate", "shuffled", "reformatted")


@dataclass(frozen=True)
class LiveCall:
    id: str
    probe: str
    output: str | None
    """The assigned loop, or None if the record is unassigned."""
    latency_ms: float | None
    """None only if the connection failed, in which case `error` is set."""
    error: str | None


def reverse_keys(value: Any) -> Any:
    """Reverse the key order recursively. Unlike a random order, it always differs from the original."""
    if isinstance(value, dict):
        return {key: reverse_keys(value[key]) for key in reversed(value)}
    return [reverse_keys(item) for item in value] if isinstance(value, list) else value


def reformat_strings(value: Any) -> Any:
    """Swap the letter case of each string, and add whitespace."""
    if isinstance(value, dict):
        return {key: reformat_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [reformat_strings(item) for item in value]
    if isinstance(value, str) and value.strip():
        # Swap ASCII letters only: other case mappings can change the spelling (ß, SS).
        return f" {value.encode().swapcase().decode().replace(' ', '  ')} "
    return value


def read_live_calls(directory: Path) -> list[LiveCall]:
    decoder = msgspec.json.Decoder(LiveCall)
    try:
        return [decoder.decode(line) for line in _iter_lines(directory)]
    except (ValueError, OSError) as error:
        raise InputError(
            f"{directory.name}: not the live probes that releasegate collects: {error}"
        ) from None


def _iter_lines(directory: Path) -> Iterator[bytes]:
    for part in sorted(directory.iterdir()):
        with open_stream(part, part.name) as file:
            yield from file
