"""Masks the credentials in model fields: those in URLs, and the values of flags and variables by name."""

import re
from collections.abc import Callable
from typing import Any

from releasegate.uris import strip_credentials

ABSENT_ARGUMENT = "(absent)"
_MASK = "***"
_SECRET_NAME = r"(?:(?:api|access|secret|private)[-_]?key|secret|token|password|passwd)"
_SECRET_FIELD = re.compile(rf"{_SECRET_NAME}(?:\.value)?\Z", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    rf"""({_SECRET_NAME}(?:": "|", "value": "))(?:[^"\\]|\\.)+"""  # a JSON member or an env entry
    rf"""|(--[\w-]{{0,40}}{_SECRET_NAME}", ")(?!--)(?:[^"\\]|\\.)+"""  # two items of a JSON list
    rf"""|(--[\w-]{{0,40}}{_SECRET_NAME} +(?!--)|{_SECRET_NAME}=|Authorization: \w+ )"""
    r"""(?:'[^']*'|\\?"[^"\s,\]][^"]*"|[^\s"']+)""",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    """Return whether the flag, variable or model field `name` has a credential as its value."""
    return bool(_SECRET_FIELD.search(name)) and not name.startswith(("volume:", "initContainer:"))


def mask_secrets(text: str, name: str = "") -> str:
    """Mask the credentials in `text`, or all of it if it is the value of a secret's `name`."""
    if is_secret_name(name) and text not in ("", ABSENT_ARGUMENT):
        return _MASK
    return _SECRET_VALUE.sub(
        lambda match: (match[1] or match[2] or match[3]) + _MASK, strip_credentials(text)
    )


def map_strings(value: Any, function: Callable[[str, str], str], name: str = "") -> Any:
    """Apply `function` to each string in the JSON `value`, and to the key, variable or flag that names it."""
    if isinstance(value, dict):
        return {
            key: map_strings(item, function, str(value.get("name", key)) if key == "value" else key)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            map_strings(item, function, previous if _is_flag(previous) and not _is_flag(item) else name)
            for previous, item in zip(["", *value], value, strict=False)
        ]
    return function(value, name) if isinstance(value, str) else value


def _is_flag(item: object) -> bool:
    return isinstance(item, str) and item.startswith("--") and "=" not in item
