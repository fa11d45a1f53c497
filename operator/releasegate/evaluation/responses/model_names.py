"""Recognize one model under the names that different providers give it."""

import re

_VENDORS = (
    "ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(ai)?|nvidia|openai|qwen"
)
_AFFIXES = tuple(
    re.compile(pattern)
    for pattern in (
        r"^.*/",  # openai/, a Vertex resource path, a Bedrock ARN
        r"^([a-z_-]+:)+(?=[a-z].*\d)(?!(v|q|fp)\d)",  # openai:chat:, bedrock:
        rf"^([a-z-]+\.)?({_VENDORS})\.",  # a Bedrock region and vendor
        r"^(azure|databricks|meta)[-_]",
        r"(-v\d+)?(?<!:v):\d+(:\d+k)?$|-v\d+(?=@)",  # a Bedrock or Vertex revision
        r"([-@:](latest|default|maas|\d{4}-?\d\d-?\d\d|00\d|[01]\d[0-3]\d|2\d[01]\d))+(-v\d+)?$",  # a date
        r"[\W_]",  # gpt-35-turbo is gpt-3.5-turbo
    )
)


def is_same_model(first: str, second: str) -> bool:
    """Compare model names, ignoring case, punctuation, provider, region, date and revision."""
    shorter, longer = sorted((name.strip().casefold() for name in (first, second)), key=len)
    return longer.endswith(f":{shorter}") or _normalize_name(shorter) == _normalize_name(longer)


def _normalize_name(name: str) -> str:
    for affix in _AFFIXES:
        name = affix.sub("", name) or name
    return name
