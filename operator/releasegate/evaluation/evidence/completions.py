"""The parts of a completion other than its answer: the finish reason, reasoning blocks and tool calls."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from releasegate.json_types import Json

# An allowlist, so that a reason that a server adds later is not mistaken for a complete answer.
_COMPLETE_REASONS = frozenset(
    {"stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use", "eos", "eos_token"}
    | {"complete", "completed", "", "none", "null", "nan", "na", "n/a"}
)
_REASONING_TAG = re.compile(
    r"(?P<start><(?:seed:)?(?:think|thinking|thought|reasoning)>|\[THINK\]|◁think▷|<\|channel\|>analysis)"
    r"|</(?:seed:)?(?:think|thinking|thought|reasoning)>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)


def is_complete(finish_reason: object) -> bool:
    """Return whether the model ended its answer itself. A missing `finish_reason` counts as complete."""
    return finish_reason is None or str(finish_reason).strip().lower().rpartition(".")[2] in _COMPLETE_REASONS


def remove_reasoning(output: str) -> str:
    """Return `output` without its reasoning blocks, or an empty string if a block is not closed."""
    if not _REASONING_TAG.search(output):
        return output
    parts: list[str] = []
    offset, is_in_block = 0, False
    for tag in _REASONING_TAG.finditer(output):
        if not is_in_block and tag["start"]:
            parts.append(output[offset : tag.start()])
        elif not is_in_block:
            parts.clear()  # many chat templates put the start tag in the prompt
        offset, is_in_block = tag.end(), bool(tag["start"])
    return "" if is_in_block else "".join(parts) + output[offset:]


def append_tool_calls(content: str, tool_calls: list[Json]) -> str:
    """Return `content`, then `tool_calls` without their random ids as one line of JSON."""
    calls = [{key: call[key] for key in call if key not in ("id", "index")} for call in tool_calls]
    line = msgspec.json.format(msgspec.json.encode(calls), indent=0).decode()
    return f"{content}\n{line}" if content.strip() else line


def normalize_tool_calls(text: str) -> bytes | None:
    """Return the canonical names and arguments of the calls in `text`, or None if it is not tool calls."""
    if text.startswith(("[", "{")):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            value = msgspec.json.decode(text)
            functions = [call["function"] for call in (value if isinstance(value, list) else [value])]
            calls = [(function["name"], _decode_arguments(function["arguments"])) for function in functions]
            return msgspec.json.encode(calls, order="sorted") if calls else None
    return None


def _decode_arguments(arguments: Any) -> Any:
    return msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
