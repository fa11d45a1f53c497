"""{{column}} placeholders in prompts and request bodies. Substituted values are never expanded again."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from releasegate.errors import InputError
from releasegate.evaluation.evidence.scorers import format_as_text, get_column_value

type TemplateFields = Mapping[str, Any]

_PLACEHOLDER = re.compile(r"\{\{\s*([^\s{}\"][^{}\"]*?)\s*\}\}")


def compile_template(template: Any) -> Callable[[TemplateFields], Any]:
    """Return a renderer for any JSON value. A string that is a single placeholder keeps the column's type."""
    if isinstance(template, dict):
        members = {key: compile_template(item) for key, item in template.items()}
        return lambda fields: {key: render(fields) for key, render in members.items()}
    if isinstance(template, list):
        items = [compile_template(item) for item in template]
        return lambda fields: [render(fields) for render in items]
    if not isinstance(template, str) or not _PLACEHOLDER.search(template):
        return lambda _: template
    if full_match := _PLACEHOLDER.fullmatch(template):
        return lambda fields: _require_field(fields, full_match[1])
    return lambda fields: _PLACEHOLDER.sub(
        lambda match: format_as_text(_require_field(fields, match[1])), template
    )


def _require_field(fields: TemplateFields, path: str) -> Any:
    if (value := get_column_value(fields, path)) is None:
        available = ", ".join(name for name in fields if fields[name] is not None)
        raise InputError(
            f"there is no value for {{{{{path}}}}}; add that column, or use one of {available[:200]}"
        )
    return value
