"""The Pod scheduling gate of a workload that was created with an unreleased model, and has none to retain."""

import copy

from releasegate.api.profile import PodSpecLocation, WorkloadProfile
from releasegate.json_types import Json
from releasegate.names import GROUP, to_label_value
from releasegate.workloads.paths import expand_path, read_path, write_path


def build_gate_name(key: str) -> str:
    """The name identifies the workload, whose Pods may have other owners."""
    return f"{GROUP}/{to_label_value(key)}"


def list_gate_names(pod_spec: Json) -> list[str]:
    names = (str(gate.get("name")) for gate in pod_spec.get("schedulingGates") or [])
    return [name for name in names if name.startswith(f"{GROUP}/")]


def has_gate(resource: Json, profile: WorkloadProfile) -> bool:
    return any(
        list_gate_names(read_path(resource, item.path) or {}) for item in _list_locations(resource, profile)
    )


def is_fully_gated(resource: Json, profile: WorkloadProfile) -> bool:
    """Return whether no Pod of `resource` can be scheduled."""
    pod_specs = _find_pod_specs(resource, profile).values()
    return bool(pod_specs) and all(map(list_gate_names, pod_specs))


def add_gate(resource: Json, profile: WorkloadProfile, key: str) -> Json:
    resource = _copy_spec(remove_gate(resource, profile))
    for path, pod_spec in _find_pod_specs(resource, profile).items():
        gates = [*(pod_spec.get("schedulingGates") or []), {"name": build_gate_name(key)}]
        write_path(resource, path, pod_spec | {"schedulingGates": gates})
    return resource


def remove_gate(resource: Json, profile: WorkloadProfile) -> Json:
    if not has_gate(resource, profile):
        return resource
    resource = _copy_spec(resource)
    for location in _list_locations(resource, profile):
        pod_spec = read_path(resource, location.path) or {}
        if names := list_gate_names(pod_spec):
            others = [gate for gate in pod_spec["schedulingGates"] if gate.get("name") not in names]
            write_path(pod_spec, "schedulingGates", others or None)
            if _prune_empty(pod_spec) == location.default:
                write_path(resource, location.path, None)
    return resource


def _list_locations(resource: Json, profile: WorkloadProfile) -> list[PodSpecLocation]:
    return [
        location if path == location.path else location.replace(path=path)
        for location in profile.pod_specs
        for path in expand_path(resource, location.path)
    ]


def _find_pod_specs(resource: Json, profile: WorkloadProfile) -> dict[str, Json]:
    """Return, by path, each Pod spec from which the controller starts Pods."""
    pod_specs = {}
    for location in _list_locations(resource, profile):
        has_parent = read_path(resource, location.path.rpartition(".")[0]) is not None
        pod_spec = read_path(resource, location.path)
        pod_spec = location.default if pod_spec is None and has_parent else pod_spec
        if pod_spec is not None:
            pod_specs[location.path] = pod_spec
    return pod_specs


def _prune_empty(value: object) -> object:
    """A controller's webhook that decodes and encodes the object adds values such as `resources: {}`."""
    if isinstance(value, dict):
        return {key: _prune_empty(item) for key, item in value.items() if item}
    return list(map(_prune_empty, value)) if isinstance(value, list) else value


def _copy_spec(resource: Json) -> Json:
    return resource | {"spec": copy.deepcopy(resource.get("spec") or {})}
