"""Select the workload to gate from a manifest file, and detect its model."""

from typing import NamedTuple

from releasegate.errors import InputError, prefix_errors
from releasegate.manifests.loader import KubernetesManifest, load_manifests
from releasegate.names import EVAL_CONFIG_LABEL, to_label_value
from releasegate.scaffold.model_fields import DetectedModel
from releasegate.scaffold.workload_kinds import POD_SPEC_PATHS, detect_workload_model
from releasegate.tables.record_conversion import format_values
from releasegate.workload_keys import build_key, format_key


class DetectedWorkload(NamedTuple):
    manifest: KubernetesManifest
    model: DetectedModel
    config_name: str
    has_config_label: bool


def detect_workload(
    file: str, name: str | None, container: str | None, model_fields: list[str] | None
) -> DetectedWorkload:
    """`name`, `container` and `model_fields` override the detection."""
    manifests = load_manifests([file])
    workload = _select_deployment(manifests, name, file)
    config_maps = {manifest.name: manifest.body for manifest in manifests if manifest.kind == "ConfigMap"}
    with prefix_errors(workload.location):
        try:
            model = detect_workload_model(workload.body, container, model_fields, config_maps)
        except KeyError, TypeError, AttributeError, ValueError:  # no API server has validated this manifest
            raise InputError(
                "spec.template is not a valid Pod template; each container needs a name, and each variable "
                "and argument must be a string"
            ) from None
    labels = workload.body["metadata"].get("labels") or {}
    config_name = str(labels.get(EVAL_CONFIG_LABEL) or to_label_value(workload.name))
    return DetectedWorkload(workload, model, config_name, EVAL_CONFIG_LABEL in labels)


def _select_deployment(
    manifests: list[KubernetesManifest], name: str | None, file: str
) -> KubernetesManifest:
    kind, _, bare_name = (name or "").rpartition("/")
    deployments = [
        manifest
        for manifest in manifests
        if manifest.kind in POD_SPEC_PATHS or manifest.kind.lower() == kind.lower()
    ]
    if not deployments:
        raise InputError(
            f"{file}: it contains no Deployment or other known workload; pass the manifest as the first "
            "argument, or name another kind with --deployment KIND/NAME"
        )
    matches = [
        deployment
        for deployment in deployments
        if bare_name in ("", deployment.name) and kind.lower() in ("", deployment.kind.lower())
    ]
    if len(matches) != 1:
        names = format_values(format_key(build_key(item.kind, item.name)) for item in deployments)
        raise InputError(f"{file}: its workloads are {names}; choose one with --deployment")
    return matches[0]
