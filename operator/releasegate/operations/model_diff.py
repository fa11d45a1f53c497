"""The word-level difference between two models, with credentials removed."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import takewhile
lazy from difflib import SequenceMatcher

from releasegate.api.candidate import ModelValues
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.json_types import Json
from releasegate.masking import ABSENT_ARGUMENT, is_secret_name, mask_secrets
from releasegate.operations.session import Session
from releasegate.release.identity import TEMPLATE_FIELD, ConfigMaps
from releasegate.release.workload import Workload
from releasegate.workloads.reader import read_config_maps

_MAX_HUNKS, _CONTEXT_TOKENS, _MAX_CHANGE_LENGTH = 20, 6, 300
_MAX_ALIGNED_TOKENS = 10_000
"""SequenceMatcher is quadratic, so a longer changed range is reported as one replacement."""
_TOKEN = re.compile(r"[\w.:/@-]{1,80}|\s{1,80}|.")
_DIGEST = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{52}\b")
type _Change = tuple[int, int, int, int]
"""The start and end index of the removed tokens, and of the added tokens."""


async def read_model_changes(session: Session, workload: Workload, ledger: Ledger | None) -> list[Json]:
    """Compare the incumbent with the requested model. The result is empty if either is unresolved."""
    incumbent_id, new = ledger and ledger.incumbent, workload.model
    old = next((item.model for item in workload.revisions if item.model.id == incumbent_id), None)
    if old is None or old.id == new.id or TEMPLATE_FIELD in old.fields | new.fields:
        return []
    values = [ModelValues.parse(model.values) for model in (old, new)]
    return diff_models(old, new, await read_config_maps(session.client, session.namespace, values))


def diff_models(old: ModelIdentity, new: ModelIdentity, config_maps: ConfigMaps) -> list[Json]:
    """Return `{field, diff}` for each changed field. A ConfigMap in `config_maps` is compared by key."""
    changes = []
    for field in sorted(old.fields.keys() | new.fields.keys()):
        if old.fields.get(field) == new.fields.get(field):
            continue
        old_data, new_data = (_get_config_map_data(model, field, config_maps) for model in (old, new))
        if old_data is None or new_data is None or old_data == new_data:
            old_data, new_data = ({"": _format_field(model, field)} for model in (old, new))
        for key in sorted(old_data.keys() | new_data.keys()):
            if old_data.get(key) != new_data.get(key):
                name = f"{field}/{key}" if key else field
                changes.append(
                    {"field": name, "diff": _diff_values(name, old_data.get(key), new_data.get(key))}
                )
    return changes


def _get_config_map_data(model: ModelIdentity, field: str, config_maps: ConfigMaps) -> Json | None:
    kind, _, name = field.partition(":")
    volume = model.values.get("volumes", {}).get(name, {}) if kind == "volume" else {}
    config_map = config_maps.get(volume.get("configMap", {}).get("name", ""))
    return config_map.get("data", {}) if isinstance(config_map, dict) else None


def _format_field(model: ModelIdentity, field: str) -> str | None:
    value = model.fields.get(field)
    return shlex.join(json.loads(value)) if value and field in ("args", "command") else value


def _diff_values(name: str, old: str | None, new: str | None) -> list[str]:
    texts = [mask_secrets(ABSENT_ARGUMENT if value is None else value) for value in (old, new)]
    if is_secret_name(name) or texts[0] == texts[1]:
        return ["differs in its credentials"]
    return [_DIGEST.sub(r"\1…", hunk) for hunk in diff_words(*texts)]


def diff_words(old: str, new: str) -> list[str]:
    """Return a hunk for each change, with context, in the notation of `git diff --word-diff`."""
    old_tokens, new_tokens = _TOKEN.findall(old), _TOKEN.findall(new)
    changes, hunks = _find_changes(old_tokens, new_tokens), []
    for index, (old_start, old_end, new_start, new_end) in enumerate(changes[:_MAX_HUNKS]):
        # The context ends at the adjacent changes, so it is text that both values contain.
        start = max(old_start - _CONTEXT_TOKENS, changes[index - 1][1] if index else 0)
        next_start = changes[index + 1][0] if index + 1 < len(changes) else len(old_tokens)
        end = min(old_end + _CONTEXT_TOKENS, next_start)
        parts = [
            "…" if start else "",
            *old_tokens[start:old_start],
            _format_change("[-{}-]", old_tokens[old_start:old_end]),
            _format_change("{{+{}+}}", new_tokens[new_start:new_end]),
            *old_tokens[old_end:end],
            "…" if end < len(old_tokens) else "",
        ]
        hunks.append("".join(parts))
    omitted_count = len(changes) - len(hunks)
    return [*hunks, f"({omitted_count} more changes)"] if omitted_count else hunks


def _format_change(template: str, tokens: Sequence[str]) -> str:
    text, half_length = "".join(tokens), _MAX_CHANGE_LENGTH // 2
    if len(text) > _MAX_CHANGE_LENGTH:
        text = f"{text[:half_length]}…{text[-half_length:]}"
    return template.format(text) if text else ""


def _find_changes(old: list[str], new: list[str]) -> list[_Change]:
    """Merge changes that only whitespace separates, so that a rewritten phrase is one change."""
    changes: list[_Change] = []
    for old_start, old_end, new_start, new_end in _align_tokens(old, new):
        if changes and "".join(old[changes[-1][1] : old_start]).isspace():
            changes[-1] = (changes[-1][0], old_end, changes[-1][2], new_end)
        else:
            changes.append((old_start, old_end, new_start, new_end))
    return changes


def _align_tokens(old: list[str], new: list[str]) -> Iterator[_Change]:
    start = _get_common_length(old, new)
    suffix_length = _get_common_length(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - suffix_length], new[start : len(new) - suffix_length]
    if max(len(old), len(new)) > _MAX_ALIGNED_TOKENS:
        yield start, start + len(old), start, start + len(new)
        return
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(a=old, b=new).get_opcodes():
        if tag != "equal":
            yield start + old_start, start + old_end, start + new_start, start + new_end


def _get_common_length(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, (left == right for left, right in zip(first, second, strict=False))))
