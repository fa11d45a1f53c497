"""The form in which signed records store a model: large values and credentials are replaced by digests."""

import hashlib
import json
import re

from releasegate.api.ledger import ModelIdentity
from releasegate.json_types import Json
from releasegate.masking import map_strings, mask_secrets
from releasegate.uris import strip_credentials

_MAX_INLINE_LENGTH = 8192
"""Above this total length of the fields or values, each one longer than _MAX_VALUE_LENGTH is abbreviated."""
_MAX_VALUE_LENGTH, _PREFIX_LENGTH = 256, 160
_DIGEST_SUFFIX = re.compile(r" \(sha256:([0-9a-f]{64})\)\Z")


def redact_model(model: ModelIdentity) -> ModelIdentity:
    """Return `model` as a record stores it. The id stays the digest of the original fields."""
    values = _redact_strings(model.values)
    return ModelIdentity(
        id=model.id,
        fields=_redact_strings(model.fields),
        values=values if len(json.dumps(values)) <= 2 * _MAX_INLINE_LENGTH else {},
        unpinned=model.unpinned and strip_credentials(model.unpinned),
        unclear=model.unclear,
    )


def is_redacted(value: str) -> bool:
    return _DIGEST_SUFFIX.search(value) is not None


def get_value_digest(value: str) -> str:
    """Return the digest of the original of `value`, which may be redacted."""
    match = _DIGEST_SUFFIX.search(value)
    return match[1] if match else hashlib.sha256(value.encode()).hexdigest()


def restore_values(recorded: Json, available: Json) -> Json | None:
    """Replace each redacted string of `recorded` by its original in `available`. None if one is absent."""
    originals: dict[str, str] = {}
    map_strings(available, lambda text, _: originals.setdefault(get_value_digest(text), text))
    try:
        restored: Json = map_strings(
            recorded, lambda text, _: originals[get_value_digest(text)] if is_redacted(text) else text
        )
    except KeyError:
        return None
    return restored or None


def _redact_strings(mapping: Json) -> Json:
    is_large = len(json.dumps(mapping)) > _MAX_INLINE_LENGTH

    def redact_string(text: str, name: str) -> str:
        stripped = mask_secrets(text, name)
        is_abbreviated = is_large and len(text) > _MAX_VALUE_LENGTH
        if is_redacted(text) or (stripped == text and not is_abbreviated):
            return text
        prefix = f"{stripped[:_PREFIX_LENGTH]}…" if is_abbreviated else stripped
        return f"{prefix} (sha256:{get_value_digest(text)})"

    redacted: Json = map_strings(mapping, redact_string)
    return redacted
