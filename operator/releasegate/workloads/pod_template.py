"""Reads and writes the model fields of a Pod template."""

import copy
import re

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.release.identity import INIT_CONTAINER_FIELDS
from releasegate.workloads.arguments import read_argument, reject_other_spellings, write_argument

_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")  # $$ is an escaped dollar


def get_field_names(target: Target, kind: str) -> list[str]:
    """Return the NAME of each model field of the form `kind`:NAME."""
    return [field.partition(":")[2] for field in target.model_fields_ if field.startswith(f"{kind}:")]


def get_serving_container(template: Json, target: Target) -> Json:
    containers: list[Json] = template["spec"].get("containers") or []
    if target.container is not None:
        return _get_named_item(containers, target.container, "container")
    if len(containers) != 1:
        raise InputError("the Pod has several containers; name one in the EvalConfig's target.container")
    return containers[0]


def read_model(template: Json, target: Target) -> ModelValues:
    """Return the values of the model fields. Raise InputError if `template` does not determine them."""
    if paths := get_field_names(target, "path"):
        raise InputError(f"path:{paths[0]} does not apply to a Deployment; use image, arg:, env: or volume:")
    pod, container = template["spec"], get_serving_container(template, target)
    env = _read_literal_env(container, get_field_names(target, "env"))
    lists = {name: container.get(name) or [] for name in ("command", "args") if name in target.model_fields_}
    for name, values in lists.items():
        _reject_references(name, values, env)
    arguments = {name: read_argument(container, name) for name in get_field_names(target, "arg")}
    flags = {name: value for name, value in arguments.items() if value is not None}
    for flag, value in flags.items():
        _reject_references(f"arg:{flag}", [value] if isinstance(value, str) else value, env)
    return ModelValues(
        image=container.get("image") if "image" in target.model_fields_ else None,
        command=lists.get("command"),
        args=lists.get("args"),
        flags=flags or None,
        env=env or None,
        volumes={name: _read_volume(pod, container, name) for name in get_field_names(target, "volume")}
        or None,
        init_containers={
            name: _read_init_container(pod, name) for name in get_field_names(target, "initContainer")
        }
        or None,
    )


def resolve_model(template: Json, target: Target) -> ModelValues:
    """Like `read_model`, for a complete `target`: a flag that it omits must not set one that it lists."""
    values = read_model(template, target)
    reject_other_spellings(get_serving_container(template, target), get_field_names(target, "arg"))
    return values


def write_model(template: Json, target: Target, values: ModelValues) -> Json:
    """Return a copy of `template` that runs the model `values`."""
    template = copy.deepcopy(template)
    pod, container = template["spec"], get_serving_container(template, target)
    for name in ("image", "command", "args"):
        if name in target.model_fields_:
            container[name] = getattr(values, name)
    for name in get_field_names(target, "arg"):
        write_argument(container, name, (values.flags or {}).get(name))
    for name in get_field_names(target, "env"):
        _upsert_item(container.setdefault("env", []), {"name": name, "value": (values.env or {})[name]})
    for name in get_field_names(target, "volume"):
        source = dict((values.volumes or {})[name])
        sub_path = source.pop("subPath", "")
        _upsert_item(pod.setdefault("volumes", []), {"name": name, **source})
        for mount in _find_mounts(container, name):
            mount["subPath"] = sub_path
    for name in get_field_names(target, "initContainer"):
        init = _get_named_item(pod.get("initContainers"), name, "init container")
        init.update({key: (values.init_containers or {})[name].get(key) for key in INIT_CONTAINER_FIELDS})
    return template


def _get_named_item(items: list[Json] | None, name: str, description: str) -> Json:
    matches = [item for item in items or [] if item.get("name") == name]
    if len(matches) != 1:
        raise InputError(
            f"the {description} {name} is {'listed twice' if matches else 'missing'}; list it once"
        )
    return matches[0]


def _upsert_item(items: list[Json], entry: Json) -> None:
    """Replace or append `entry`. Its index is kept, because a later variable may refer to it."""
    position = next((index for index, item in enumerate(items) if item["name"] == entry["name"]), len(items))
    items[position:] = [entry, *(item for item in items[position:] if item["name"] != entry["name"])]


def _read_literal_env(container: Json, names: list[str]) -> dict[str, str]:
    entries = container.get("env") or []
    for name in names:
        if container.get("envFrom") and all(entry["name"] != name for entry in entries):
            raise InputError(f"the variable {name} can only come from envFrom; give its value under env")
        if _get_named_item(entries, name, "variable").get("valueFrom"):
            raise InputError(f"the variable {name} uses valueFrom; give its value in the template")
    env: dict[str, str] = {}
    for entry in entries:  # in order: a reference resolves only to earlier variables
        if entry["name"] in names:
            _reject_references(f"the variable {entry['name']}", [entry.get("value", "")], env)
            env[entry["name"]] = entry.get("value", "")
    return env


def _reject_references(location: str, values: list[str], bound: dict[str, str]) -> None:
    for name in (name for value in values for name in _REFERENCE.findall(value)):
        if name and name not in bound:
            raise InputError(
                f"{location} refers to $({name}), which is not a model field above it; make it one"
            )


def _find_mounts(container: Json, volume: str) -> list[Json]:
    return [mount for mount in container.get("volumeMounts") or [] if mount["name"] == volume]


def _read_volume(pod: Json, container: Json, name: str) -> Json:
    source = {
        key: value
        for key, value in _get_named_item(pod.get("volumes"), name, "volume").items()
        if key != "name"
    }
    if not any(_find_mounts(item, name) for item in [container, *(pod.get("initContainers") or [])]):
        raise InputError(f"the volume {name} is not mounted; mount it in the container {container['name']}")
    # A subPath selects one of several models in a volume, so it is part of the identity.
    mounts = _find_mounts(container, name)
    sub_paths = {mount.get("subPath", "") for mount in mounts}
    if len(sub_paths) > 1 or any(mount.get("subPathExpr") for mount in mounts):
        raise InputError(
            f"the volume {name} is mounted by subPathExpr or by several subPaths; use one subPath"
        )
    return source | ({"subPath": sub_paths.pop()} if any(sub_paths) else {})


def _read_init_container(pod: Json, name: str) -> Json:
    container = _get_named_item(pod.get("initContainers"), name, "init container")
    if container.get("envFrom"):
        raise InputError(f"the init container {name} uses envFrom; give its variables under env")
    env = _read_literal_env(container, [entry["name"] for entry in container.get("env") or []])
    values = [*(container.get("command") or []), *(container.get("args") or [])]
    _reject_references(f"the init container {name}", values, env)
    return {key: container[key] for key in INIT_CONTAINER_FIELDS if container.get(key)}
