"""Detects the model of each kind that the chart has a profile for. `init` reads no cluster."""

from collections.abc import Iterator

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.release.identity import ConfigMaps, identify_model
from releasegate.scaffold.model_fields import DetectedModel, detect_model
from releasegate.workloads.paths import read_path
from releasegate.workloads.pod_template import get_field_names, get_serving_container

POD_SPEC_PATHS = {
    "Deployment": ["spec.template.spec"],
    "StatefulSet": ["spec.template.spec"],
    "Rollout": ["spec.template.spec"],
    "LeaderWorkerSet": [f"spec.leaderWorkerTemplate.{role}Template.spec" for role in ("leader", "worker")],
    "InferenceService": ["spec.predictor"],
    "LLMInferenceService": ["spec.template", "spec.worker", "spec.prefill.template", "spec.prefill.worker"],
}
MODEL_PATHS = {
    "InferenceService": [
        "spec.predictor.model.storageUri",
        "spec.predictor.model.storage",
        "spec.predictor.storageUris",
        "spec.canary",
    ],
    "LLMInferenceService": ["spec.model.uri", "spec.model.lora", "spec.baseRefs"],
}


def detect_workload_model(
    body: Json, container: str | None, fields: list[str] | None, config_maps: ConfigMaps
) -> DetectedModel:
    kind = body["kind"]
    pod_specs = {path: read_path(body, path) or {} for path in POD_SPEC_PATHS.get(kind, [])}
    pod_specs = {path: pod_spec for path, pod_spec in pod_specs.items() if pod_spec.get("containers")}
    if kind != "Deployment" and fields and any(field.startswith("path:") for field in fields):
        return _read_paths(body, fields, [])
    if kind in MODEL_PATHS and not fields:
        paths = [path for path in (*MODEL_PATHS[kind], "spec.predictor.model.image") if read_path(body, path)]
        if paths:
            warning = "only these fields are gated; a runtime or a preset can change what serves them"
            return _read_paths(body, [f"path:{path}" for path in paths], [warning])
    if not pod_specs and kind in POD_SPEC_PATHS and kind not in MODEL_PATHS:
        raise InputError(f"{POD_SPEC_PATHS[kind][-1]} has no containers, so it is not a valid Pod template")
    if not pod_specs:
        raise InputError(f"this {kind} has no Pod template; name its model with --model-field path:PATH")
    models = {
        path: detect_model({"spec": pod_spec}, container, fields, config_maps)
        for path, pod_spec in pod_specs.items()
    }
    first, *others = models.values()
    if all((model.target, model.values) == (first.target, first.values) for model in others):
        return first
    paths = [
        item for path, model in models.items() for item in _iter_paths(path, pod_specs[path], model.target)
    ]
    warnings = [warning for model in models.values() for warning in model.warnings]
    fields = [f"path:{path}" for path in dict.fromkeys(paths) if read_path(body, path) is not None]
    return _read_paths(body, fields, list(dict.fromkeys(warnings)))


def _iter_paths(path: str, pod_spec: Json, target: Target) -> Iterator[str]:
    """Yield the paths that cover the model fields of one of several Pod templates that differ."""
    container = f"{path}.containers.{get_serving_container({'spec': pod_spec}, target)['name']}"
    for field in target.model_fields_:
        kind, _, name = field.partition(":")
        match kind:
            case "arg":
                yield from (f"{container}.command", f"{container}.args")
            case "env":
                yield f"{container}.env.{name}.value"
            case "volume":
                yield from (f"{path}.volumes.{name}", f"{container}.volumeMounts.{name}")
            case "initContainer":
                yield from (
                    f"{path}.initContainers.{name}.{key}" for key in ("image", "command", "args", "env")
                )
            case _:
                yield f"{container}.{kind}"


def _read_paths(body: Json, fields: list[str], warnings: list[str]) -> DetectedModel:
    target = Target.parse({"modelFields": fields}, "target")
    paths = {path: read_path(body, path) for path in get_field_names(target, "path")}
    if len(paths) < len(set(fields)):
        raise InputError("--model-field: init takes either path: fields or others; add the rest afterwards")
    if missing := [path for path, value in paths.items() if value is None]:
        raise InputError(f"{missing[0]} is missing; correct --model-field")
    values = ModelValues(paths=paths)
    identity = identify_model(values, target, {})
    return DetectedModel(
        target.replace(allow_mutable_tags=identity.unpinned is not None), values, identity, warnings
    )
