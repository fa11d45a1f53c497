"""Detect the Pod template fields that probably select the model. An ambiguous field is included."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import ModelIdentity
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.release.identity import ConfigMaps, identify_model
from releasegate.scaffold.model_servers import ServerInvocation, detect_invocation
from releasegate.workloads.arguments import list_arguments, read_argument
from releasegate.workloads.pod_template import get_serving_container, read_model

_MAX_FIELD_COUNT = 32
_MODEL = re.compile(
    r"model|checkpoint|ckpt|weights|adapter|lora|prompt|revision|storage_uri|\b(s3|gs|az|hf)://"
    r"|\.(gguf|onnx|safetensors|pt|pkl|joblib)\b",
    re.IGNORECASE,
)
_HUB_NAME = re.compile(r"(^|\s)\w[\w.-]*/[\w.-]+($|\s)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_CREDENTIAL = re.compile(r"(^|[-_])(key|token|secret|password|credentials?)\b", re.IGNORECASE)
_MODEL_LOCATION = re.compile(
    r"(s3|gs|az|hf)://[\w./-]+|[\w./-]+\.(gguf|onnx|safetensors|pt|pth|ckpt|h5|keras|pkl|joblib|tar\.gz)"
)


@dataclass(frozen=True)
class DetectedModel:
    target: Target
    values: ModelValues
    identity: ModelIdentity
    warnings: list[str]


def detect_model(
    template: Json, container: str | None, fields: list[str] | None, config_maps: ConfigMaps
) -> DetectedModel:
    containers = template["spec"]["containers"]
    if container is None and len(containers) > 1:
        container = max(containers, key=lambda item: _rank_container(template["spec"], item))["name"]

    def build_target(names: list[str]) -> Target:
        return Target.parse({"container": container, "modelFields": names}, "target")

    def compute_identity(names: list[str]) -> ModelIdentity:
        return identify_model(read_model(template, build_target(names)), build_target(names), config_maps)

    server = get_serving_container(template, build_target(["image"]))
    warnings: list[str] = []
    selected, invocation = fields or ["image"], None if fields else detect_invocation(server)
    likely_fields = [] if fields else list(_find_likely_fields(template["spec"], server))
    if invocation:
        likely_fields = _list_server_fields(template["spec"], server, invocation, warnings)
    for field in likely_fields:
        try:
            compute_identity([*selected, field])
            selected.append(field)
        except InputError as error:
            warnings.append(f"{field} may select the model, but cannot be gated: {error}")
    for entry in () if fields else server.get("env") or []:
        if _is_credential(entry) and (
            _MODEL.search(f"{entry['name']} {entry.get('value')}")
            or f"$({entry['name']})" in json.dumps(server)
        ):
            warnings.append(
                f"env:{entry['name']} is not gated, because it is named like a credential; "
                "if it selects the model, list every model field with --model-field"
            )
    if server.get("envFrom") and not fields:
        warnings.append("variables from envFrom are not gated; if one selects the model, move it under env")
    if invocation and {"command", "args"}.isdisjoint(likely_fields):
        absent_flags, free_count = invocation.absent_flags, _MAX_FIELD_COUNT - len(selected)
        selected += [f"arg:{flag}" for flag in absent_flags[:free_count]]
        if omitted := absent_flags[free_count:]:
            warnings.append(
                f"modelFields is limited to {_MAX_FIELD_COUNT}, so adding one of these flags is not held: "
                + ", ".join(omitted)
            )
    identity = compute_identity(selected)
    warnings += _list_server_warnings(invocation, identity) if invocation else []
    arguments = [
        argument for name in ("command", "args") if name in selected for argument in server.get(name) or []
    ]
    if any(_CREDENTIAL.search(argument) for argument in arguments):
        warnings.append(
            "the arguments may contain a credential, which receipts would store; move it to a Secret"
        )
    target = build_target(selected).replace(allow_mutable_tags=identity.unpinned is not None)
    return DetectedModel(target, read_model(template, target), identity, warnings)


def _is_credential(entry: Json) -> bool:
    """A variable such as MODEL_KEY=ranker/v7/model.onnx holds an object key, not a secret."""
    return bool(_CREDENTIAL.search(entry["name"])) and not _MODEL_LOCATION.fullmatch(entry.get("value") or "")


def _rank_container(pod_spec: Json, container: Json) -> tuple[bool, int]:
    return "gpu" in json.dumps(container.get("resources")), len([*_find_likely_fields(pod_spec, container)])


def _list_server_fields(
    pod_spec: Json,
    container: Json,
    invocation: ServerInvocation,
    warnings: list[str],
) -> list[str]:
    """List single arguments if they determine the model. Otherwise list `command` and `args`, and warn."""
    names = [name for name in invocation.argument_names if not _CREDENTIAL.search(name)]
    try:
        values = [read_argument(container, name) for name in (*names, *invocation.absent_flags)]
        if not invocation.has_model_selector:
            raise InputError("no flag, variable or leading argument names the model")
        if len(names) > _MAX_FIELD_COUNT // 2:
            raise InputError(f"{len(names)} arguments may change the model")
        argument_fields, text = [f"arg:{name}" for name in names], json.dumps(values)
        return list(_find_dependent_fields(pod_spec, container, argument_fields, text, invocation.variables))
    except InputError as error:
        warnings.append(f"every argument of {invocation.server.name} is gated, even a tuning flag: {error}")
    text = " ".join(list_arguments(container))
    return list(_find_dependent_fields(pod_spec, container, ["command", "args"], text, invocation.variables))


def _list_server_warnings(invocation: ServerInvocation, identity: ModelIdentity) -> Iterator[str]:
    server = invocation.server
    selectors = [f"arg:{name}" for name in invocation.argument_names if name.isdigit()]
    selectors += [*(f"arg:{flag}" for flag in server.selector_flags.split()), "env:MODEL_ID"]
    revisions = (identity.fields.get(field, "") for field in ("arg:--revision", "env:REVISION"))
    repository = next(
        filter(_HUB_NAME.fullmatch, (identity.fields.get(field, "") for field in selectors)), None
    )
    if repository and "--revision" in server.flags and not any(map(_COMMIT.fullmatch, revisions)):
        yield f"{repository} can change on the Hub with no hold; set --revision to a commit's 40 digits"
    if server.variable_prefix is not None:
        yield (
            f"{server.name} also reads its flags from variables, and only those that are set now are gated; "
            "add env:NAME to modelFields before you set another"
        )


def _find_likely_fields(pod_spec: Json, container: Json) -> Iterator[str]:
    texts = {name: " ".join(container.get(name) or []) for name in ("command", "args")}
    list_fields = [name for name, text in texts.items() if _MODEL.search(text) or _HUB_NAME.search(text)]
    return _find_dependent_fields(
        pod_spec, container, list_fields, " ".join(texts[name] for name in list_fields), []
    )


def _find_dependent_fields(
    pod_spec: Json, container: Json, argument_fields: list[str], model_text: str, variables: list[str]
) -> Iterator[str]:
    """Yield `argument_fields`, whose values are `model_text`, with the likely variables and volumes."""
    names: list[str] = []
    for entry in reversed(container.get("env") or []):  # $(NAME) refers only to earlier variables
        name, value = entry["name"], entry.get("value") or ""
        is_likely = name in variables or _MODEL.search(f"{name} {value}") or f"$({name})" in model_text
        if is_likely and not _is_credential(entry):
            names.insert(0, name)
            model_text += f" {value}"
    yield from (f"env:{name}" for name in dict.fromkeys(names))
    yield from argument_fields
    mounts = {item["name"]: item for item in container.get("volumeMounts") or []}
    for volume in pod_spec.get("volumes") or []:
        mount = mounts.get(volume["name"])
        if not mount or "emptyDir" in volume:
            continue
        if (
            "image" in volume
            or _MODEL.search(json.dumps([volume, mount]))
            or _is_referenced(mount, model_text)
        ):
            yield f"volume:{volume['name']}"
    for init_container in pod_spec.get("initContainers") or []:
        shared_mounts = [
            mounts[item["name"]]
            for item in init_container.get("volumeMounts") or []
            if item["name"] in mounts
        ]
        if any(_is_referenced(mount, model_text) for mount in shared_mounts) or (
            shared_mounts and _MODEL.search(json.dumps([init_container, shared_mounts]))
        ):
            yield f"initContainer:{init_container['name']}"


def _is_referenced(mount: Json, model_text: str) -> bool:
    """Whether `model_text` contains the mount's path, or a path under it."""
    path = re.escape(mount["mountPath"].rstrip("/"))
    return re.search(rf"(?<![\w/.:-]){path}(?![\w.-])", model_text) is not None
