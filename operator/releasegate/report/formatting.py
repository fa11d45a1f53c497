"""Format JSON values as report text."""

import json
from typing import Any, TypeGuard

from releasegate.evaluation.responses.formatting import format_number


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def format_value(value: Any, threshold: float | None = None) -> str:
    """Format any JSON value on one line. A number that differs from `threshold` is never rounded to it."""
    if is_number(value):
        is_integer = value == int(value) and abs(value) < 1e15
        return f"{int(value):,}" if is_integer else format_number(value, threshold)
    if isinstance(value, list):
        return ", ".join(map(format_value, value)) or "none"
    if isinstance(value, dict):
        return f"({'; '.join(f'{key}: {format_value(item)}' for key, item in value.items())})"
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value)


def format_signed(value: float, threshold: float | None = None) -> str:
    return ("+" if value > 0 else "") + format_value(value, threshold)


def sanitize_text(text: object) -> str:
    """Replace line breaks, characters that XML forbids, and characters that reorder or hide nearby text."""
    return "".join(
        char if char.isprintable() else " " if char.isspace() else "\N{REPLACEMENT CHARACTER}"
        for char in str(text)
    )
