"""Parse JSON of any size one value at a time, with exact decimals and the bare NaN that Python writes."""

import codecs
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

from releasegate.errors import InputError
from releasegate.tables import streams
from releasegate.tables.record_conversion import truncate_text

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_READ_BYTES = 1 << 20
_MAX_TOKEN_LENGTH = 64


class NotJsonError(InputError):
    """The message names the line."""


class _DuplicateKeyError(Exception):
    pass


def _build_unique_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if repr(mapping[key]) != repr(value):
                raise _DuplicateKeyError(key)
    return mapping


class JsonStream:
    """An incremental parser of an array's items, an object's keys, or one complete value."""

    def __init__(self, file: IO[bytes], name: str, exact: bool = True, strict: bool = False) -> None:
        """`strict` rejects a key with two values. It costs time, so it is off for logs that tools write."""
        self._parse = json.JSONDecoder(
            parse_float=Decimal if exact else None, object_pairs_hook=_build_unique_object if strict else None
        ).raw_decode
        self._file = file
        self._name = name
        self._decode = codecs.getincrementaldecoder("utf-8-sig")().decode
        self._text = ""
        self._position = 0
        self._line = 1

    def peek(self) -> str:
        """Return the first character of the next token, or an empty string at the end of the file."""
        while not (match := _NOT_SPACE.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._read_more():
                return ""
        self._position = match.start()
        return match[0]

    def read_value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._position)
            except json.JSONDecodeError as error:
                is_at_buffer_end = error.msg.startswith("Unterminated") or self._is_near_buffer_end(error.pos)
                if not (is_at_buffer_end and self._read_more()):
                    raise self._build_error(
                        error.msg.removesuffix(" at"), error.pos, is_at_buffer_end
                    ) from None
            except _DuplicateKeyError as error:
                raise self._build_error(
                    f"the key {truncate_text(str(error))!r} has two values", self._position
                ) from None
            except RecursionError, ValueError, ArithmeticError:
                raise self._build_error(
                    "nested too deeply, or a number is too long", self._position
                ) from None
            else:
                if not (
                    self._is_near_buffer_end(end) and self._read_more()
                ):  # a number may continue in the next chunk
                    self._position = end
                    return value

    def skip(self, levels: int = 2) -> None:
        """Skip a value that may not fit in memory, member by member for the first `levels` levels."""
        character = self.peek() if levels else ""
        if character not in ("[", "{"):
            self.read_value()
            return
        for _ in self._iter_members("[", "]") if character == "[" else self.iter_keys():
            self.skip(levels - 1)

    def iter_items(self) -> Iterator[Any]:
        for _ in self._iter_members("[", "]"):
            yield self.read_value()

    def iter_keys(self) -> Iterator[str]:
        """Yield an object's keys. The caller must read or skip each key's value before the next key."""
        for _ in self._iter_members("{", "}"):
            key = str(self.read_value())
            self._consume(":")
            yield key

    def iter_records(self) -> Iterator[dict[str, Any]]:
        """Yield the objects of an array, or of JSON Lines. An array among objects is an invalid row."""
        is_array = self.peek() == "["
        while self.peek():
            if is_array and self.peek() != "[":
                raise self._build_error("each row must be an object, in an array or not", self._position)
            for record in self.iter_items() if is_array else [self.read_value()]:
                if not isinstance(record, dict):
                    raise self._build_error("each row must be an object", self._position)
                yield record

    def expect_end(self) -> None:
        if self.peek():
            raise self._build_error("more follows the end of the document", self._position)

    def _iter_members(self, opening: str, closing: str) -> Iterator[None]:
        self._consume(opening)
        if self.peek() == closing:
            self._consume(closing)
            return
        yield
        while self._consume("," + closing) == ",":
            yield

    def _consume(self, allowed: str) -> str:
        character = self.peek()
        if not character or character not in allowed:
            raise self._build_error(
                f"expecting {' or '.join(map(repr, allowed))}", self._position, not character
            )
        self._position += 1
        return character

    def _is_near_buffer_end(self, position: int) -> bool:
        return position > len(self._text) - _MAX_TOKEN_LENGTH

    def _read_more(self) -> bool:
        buffered_length = len(self._text) - self._position
        if buffered_length > streams.MAX_RECORD_BYTES:
            raise streams.build_record_size_error(self._name)
        chunk = self._file.read(max(_READ_BYTES, min(buffered_length, streams.MAX_RECORD_BYTES // 4)))
        text = self._decode(chunk, not chunk)
        if chunk:
            self._line += self._text.count("\n", 0, self._position)
            self._text, self._position = self._text[self._position :] + text, 0
        return bool(chunk)

    def _build_error(self, cause: str, position: int, is_at_end: bool = False) -> InputError:
        line = self._line + self._text.count("\n", 0, position)
        remedy = "fix that line, unless the file was cut short" if is_at_end else "fix that line"
        return NotJsonError(f"{self._name}, line {line}: not valid JSON ({cause}); {remedy}")
