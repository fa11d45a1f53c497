"""Model identity. Candidates and Pod templates both use `identify_model`, so their ids are comparable."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import ModelIdentity
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.masking import ABSENT_ARGUMENT, mask_secrets
from releasegate.release.redaction import get_value_digest, is_redacted
from releasegate.uris import strip_credentials

type ConfigMaps = Mapping[str, Json | str | None]
"""ConfigMaps by name. For one that does not exist, the value is its recorded digest, or None."""

TEMPLATE_FIELD = "template"
"""The only field of a model whose modelFields cannot be resolved."""
INIT_CONTAINER_FIELDS = ("image", "command", "args", "env")
_DIGEST = re.compile(r"@(sha256:[0-9a-f]{64})$")
_HUB_ADDRESS = re.compile(r'hf://[^\s"]+')
_HUB_COMMIT = re.compile(r"[@:][0-9a-f]{40}\b")
_EXCERPT_LENGTH = 120
_SERVER_DEFAULTS = ("defaultMode", "pullPolicy")  # the API server adds these, which do not select a model


class TemplateModel(ModelIdentity):
    """The model of a template that the ledger may know by another id."""

    alternate_ids: tuple[str, ...] = Field(exclude=True)
    """The template's ids under the other modelFields that the ledger's records have."""
    successor: ModelIdentity | None = Field(default=None, exclude=True)
    """The resolved identity of a model that served while its fields could not be resolved."""


def get_config_map_digests(model: ModelIdentity) -> dict[str, str]:
    """Return, by name, the content digest of each ConfigMap among the model's fields."""
    digests = {}
    for volume, source in model.values.get("volumes", {}).items():
        field = model.fields.get(f"volume:{volume}")
        if field and "configMap" in source and not is_redacted(field):
            digests[source["configMap"]["name"]] = json.loads(field)["configMap"]["sha256"]
    return digests


def compute_content_digest(config_map: Json | str | None) -> str | None:
    """Return the digest of an entry of ConfigMaps, or None if it is absent or mutable."""
    if not isinstance(config_map, dict):
        return config_map
    content = [config_map.get("data") or {}, config_map.get("binaryData") or {}]
    return compute_digest(content) if config_map.get("immutable") else None


def get_config_map_names(values: ModelValues) -> set[str]:
    sources = [volume.get("configMap") for volume in (values.volumes or {}).values()]
    return {str(source["name"]) for source in sources if isinstance(source, dict) and source.get("name")}


def identify_model(values: ModelValues, target: Target, config_maps: ConfigMaps) -> ModelIdentity:
    fields: dict[str, str] = {}
    images: list[str] = []
    for field in sorted(set(target.model_fields_)):
        kind, _, name = field.partition(":")
        value = _get_field_value(values, kind, name)
        if kind == "image":
            value = _normalize_image(value, images)
        elif kind == "path":
            value = _normalize_path(name, value, images)
        elif kind == "volume":
            value = _normalize_volume(name, value, config_maps, images)
        elif kind == "initContainer":
            value = _prune_defaults({key: value.get(key) for key in INIT_CONTAINER_FIELDS})
            value["image"] = _normalize_image(value.get("image", ""), images)
        fields[field] = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    tags = [image for image in images if not _DIGEST.search(image) and not target.allow_mutable_tags]
    unpinned = f"the image {tags[0]} has no digest; write it as name@sha256:…" if tags else None
    addresses = (address for value in fields.values() for address in _HUB_ADDRESS.findall(value))
    if (
        branch := next((item for item in addresses if not _HUB_COMMIT.search(item)), None)
    ) and not target.allow_mutable_tags:
        unpinned = unpinned or f"{strip_credentials(branch)} names no commit; add its 40 hexadecimal digits"
    return ModelIdentity(id=compute_digest(fields), fields=fields, values=values.to_json(), unpinned=unpinned)


def identify_candidate(values: ModelValues, target: Target, config_maps: ConfigMaps) -> ModelIdentity:
    model = identify_model(values, target, config_maps)
    if model.unpinned:
        raise InputError(f"spec.model: {model.unpinned}, or set target.allowMutableTags in the EvalConfig")
    return model


def is_same_model(first: ModelIdentity, second: ModelIdentity) -> bool:
    """Return whether all common fields are equal. The two models may have different modelFields."""
    if first.id == second.id or first.fields.keys() == second.fields.keys():
        return first.id == second.id
    return have_same_values(first.fields, second.fields)


def have_same_values(first: Mapping[str, str], second: Mapping[str, str]) -> bool:
    """Return whether two sets of fields have some in common, and all of those are equal."""
    shared = first.keys() & second.keys()
    return bool(shared) and all(
        get_value_digest(first[name]) == get_value_digest(second[name]) for name in shared
    )


def describe_differences(candidate: ModelIdentity, requested: ModelIdentity) -> str:
    """Describe each field in which a candidate's model differs from the one that its workload requests."""
    if requested.unclear:
        return f"target.modelFields cannot be resolved in the workload: {requested.unclear}"
    descriptions = []
    for name in sorted(candidate.fields.keys() | requested.fields.keys()):
        if candidate.fields.get(name) != requested.fields.get(name):
            values = [mask_secrets(model.fields.get(name, ""), name) for model in (candidate, requested)]
            start = max(_get_common_length(*values) - _EXCERPT_LENGTH // 2, 0)
            here, there = (json.dumps(_get_excerpt(value, start), ensure_ascii=False) for value in values)
            difference = f"is {here} in the candidate, and {there} in the workload"
            descriptions.append(f"{name} {difference if here != there else 'differs in its credentials'}")
    return "; ".join(descriptions)


def _get_common_length(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(first), len(second)))


def _get_excerpt(value: str, start: int) -> str:
    end = start + _EXCERPT_LENGTH
    return f"{'…' if start else ''}{value[start:end]}{'…' if end < len(value) else ''}"


def _get_field_value(values: ModelValues, kind: str, name: str) -> Any:
    if kind == "path":
        return (values.paths or {}).get(name, ABSENT_ARGUMENT)
    if kind == "arg":
        if (flag := (values.flags or {}).get(name)) == ABSENT_ARGUMENT:
            raise InputError(f"arg:{name} has the reserved value {ABSENT_ARGUMENT}; omit it instead")
        return (
            ABSENT_ARGUMENT
            if flag is None
            else flag[0]
            if isinstance(flag, list) and len(flag) == 1
            else flag
        )
    key = {"volume": "volumes", "initContainer": "initContainers"}.get(kind, kind)
    value = values.to_json().get(key)
    value = (value or {}).get(name) if name else value
    if value is None:
        path = f"spec.model.{key}.{name}".rstrip(".")
        raise InputError(f"{path} is missing; the EvalConfig's target.modelFields needs a value for it")
    return value


def _normalize_image(reference: Any, images: list[str]) -> str:
    """Return the digest of `reference` if it has one, and append `reference` to `images`."""
    images.append(str(reference))
    match = _DIGEST.search(images[-1])
    return match[1] if match else images[-1]


def _normalize_path(path: str, value: Any, images: list[str]) -> Any:
    is_image = isinstance(value, str) and (path.endswith(".image") or value.startswith("oci://"))
    return _normalize_image(value, images) if is_image and value != ABSENT_ARGUMENT else value


def _normalize_volume(name: str, volume: Json, config_maps: ConfigMaps, images: list[str]) -> Json:
    source: Json = _prune_defaults(volume)
    if indirect := source.keys() & {"secret", "projected", "downwardAPI"}:
        raise InputError(f"the volume {name} is {indirect.pop()}, which cannot be pinned; use another kind")
    if isinstance(source.get("image"), dict):
        source["image"] = _normalize_image(source["image"].get("reference", ""), images)
    if isinstance(source.get("configMap"), dict):
        config_map_name = source["configMap"].pop("name", None)
        config_map = config_maps.get(str(config_map_name))
        if (digest := compute_content_digest(config_map)) is None:
            state = "is not immutable; set immutable: true" if config_map else "does not exist; create it"
            raise InputError(f"the ConfigMap {config_map_name} of the volume {name} {state}")
        source["configMap"]["sha256"] = digest
    return source


def _prune_defaults(value: Any) -> Any:
    """Remove the values that the API server adds or drops, so that a manifest equals its stored form."""
    if isinstance(value, list):
        return [_prune_defaults(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if item or item == {}}
    return {key: _prune_defaults(item) for key, item in kept.items() if key not in _SERVER_DEFAULTS}
