"""Coverage-guided mutation: an input that reaches a new line or branch joins the corpus."""

import json
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import Any

MAX_INPUT_BYTES = 40_000
_TOOL_ID = 4  # sys.monitoring reserves 0, 1, 2 and 5
_EDGE_VALUES: list[Any] = [None, True, -1, 10**30, 1e308, float("nan"), "", "\0", "\ud800", "^.*$"]
_EDGE_VALUES += [[], [[]], {}, {"": {}}]
_TOKENS = [b"\r", b"\n", b'"', b",", b"\0", b"\xff", b"1e999999", b"9" * 5000, b"[" * 2000]
_TOKENS += [b"&a ", b"*a ", b"<<: "]
_TOKENS += [b"!!%b " % tag for tag in (b"set", b"binary", b"int", b"bool", b"float", b"pairs", b"timestamp")]


@dataclass
class Coverage:
    location_count: int = 0
    """Distinct lines and branches executed."""
    literals: list[str] = field(default_factory=list)
    """Short string constants of the executed functions, which the mutator uses as its dictionary."""


@contextmanager
def measure_coverage(source_directory: Path) -> Iterator[Coverage]:
    """Each event is disabled after its first occurrence, so code that is already covered has no overhead."""
    monitoring, events = sys.monitoring, sys.monitoring.events
    coverage, prefix = Coverage(), f"{source_directory}/"

    def count_location(code: CodeType, *_: int) -> object:
        coverage.location_count += code.co_filename.startswith(prefix)
        return monitoring.DISABLE

    def collect_literals(code: CodeType, _: int) -> object:
        if code.co_filename.startswith(prefix):
            coverage.literals += [each for each in code.co_consts if isinstance(each, str) and len(each) < 32]
        return monitoring.DISABLE

    monitoring.use_tool_id(_TOOL_ID, "fuzz")
    try:
        for event in (events.LINE, events.BRANCH_LEFT, events.BRANCH_RIGHT):
            monitoring.register_callback(_TOOL_ID, event, count_location)
        monitoring.register_callback(_TOOL_ID, events.PY_START, collect_literals)
        monitoring.set_events(
            _TOOL_ID, events.LINE | events.BRANCH_LEFT | events.BRANCH_RIGHT | events.PY_START
        )
        monitoring.restart_events()
        yield coverage
    finally:
        monitoring.free_tool_id(_TOOL_ID)


def fuzz_once(
    execute: Callable[[bytes], None], corpus: list[bytes], coverage: Coverage, generator: random.Random
) -> None:
    """Executes one mutation of an entry of `corpus`, and appends it if `coverage` increased."""
    data = mutate_input(generator.choice(corpus), coverage.literals, generator)[:MAX_INPUT_BYTES]
    previous_count = coverage.location_count
    execute(data)
    if coverage.location_count > previous_count:
        corpus.append(data)


def mutate_input(data: bytes, literals: Sequence[str], generator: random.Random) -> bytes:
    """Byte mutations seldom leave valid JSON, so JSON inputs are also mutated by value."""
    literal = generator.choice(literals or [""])
    if generator.random() < 0.6:
        with suppress(ValueError, RecursionError, IndexError):
            return _mutate_json(data, literal, generator)
    if generator.random() < 0.4:
        index = generator.choice([0, *(index + 1 for index, byte in enumerate(data) if byte in b' ,"\n')])
        token = generator.choice([generator.choice(_TOKENS), literal.encode(errors="surrogatepass")])
        return data[:index] + token + data[index:]
    for _ in range(generator.choice([1, 1, 2, 4])):
        data = _mutate_bytes(data, generator)
    return data


def _mutate_json(data: bytes, literal: str, generator: random.Random) -> bytes:
    document = json.loads(data)
    container, key = generator.choice(list(_walk_members(document)))
    value = generator.choice(_EDGE_VALUES) if generator.random() < 0.8 else literal
    match generator.randrange(6):
        case 0:
            del container[key]
        case 1 if isinstance(container, dict):
            container[literal] = value
        case 1:
            container.append(container[key])
        case _:
            container[key] = value
    return json.dumps(document).encode()


def _walk_members(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _walk_members(value[key])


def _mutate_bytes(data: bytes, generator: random.Random) -> bytes:
    index, length = generator.randint(0, len(data)), 1 << generator.randrange(7)
    head, tail = data[:index], data[index:]
    match generator.randrange(8):
        case 0:
            return head
        case 1:
            return head + tail[length:]
        case 2:
            return head + data[generator.randint(0, len(data)) :][:length] + tail
        case 3:
            return head + generator.randbytes(length) + tail
        case 4 if tail:
            return head + bytes([tail[0] ^ 1 << generator.randrange(8)]) + tail[1:]
        case _:
            return head + generator.randbytes(1) + tail[1:]
