"""Error messages for incomplete answers. They contain no text from the server, so a status may show them."""

from typing import Any

from releasegate.json_types import Json

_TOKEN_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
_TOKEN_LIMIT_ERRORS = {name: f"truncation at {name}; raise it in body" for name in _TOKEN_LIMIT_FIELDS}
_CONTEXT_ERROR = "truncation at the server's context length; raise it, or shorten the prompt"
_DEFAULT_LIMIT_ERROR = "truncation at the server's default limit; set max_tokens in body"
TRUNCATION_ERRORS = (*_TOKEN_LIMIT_ERRORS.values(), _CONTEXT_ERROR, _DEFAULT_LIMIT_ERROR)


def describe_finish_reason(finish_reason: str, request: Any, usage: Any) -> str:
    """Return the error for an answer to `request` that ended early with `finish_reason`."""
    if finish_reason in ("abort", "error", "repetition", "content_filter"):
        return f"finish_reason {finish_reason}"
    if finish_reason.lower() not in ("length", "max_tokens", "model_length"):
        return "an unknown finish_reason"
    body: Json = request if isinstance(request, dict) else {}
    token_count = usage.get("completion_tokens") if isinstance(usage, dict) else None
    for name, error in _TOKEN_LIMIT_ERRORS.items():
        if isinstance(limit := body.get(name), int):
            # Servers also report `length` when the prompt and the answer fill the context.
            return _CONTEXT_ERROR if isinstance(token_count, int) and token_count < limit else error
    return _DEFAULT_LIMIT_ERROR
