"""Finds the ConfigMaps that a Pod template refers to."""

from releasegate.json_types import Json
from releasegate.workloads.registry import get_adapter


def list_config_map_references(template: Json) -> list[Json]:
    """Return each reference, with its `name` and `optional`, in volumes, projections, env and envFrom."""
    pod_specs = get_adapter(template).list_pod_specs(template)
    return [reference for pod in pod_specs for reference in _list_pod_references(pod)]


def _list_pod_references(pod: Json) -> list[Json]:
    volumes = pod.get("volumes") or []
    projections = [item for volume in volumes for item in volume.get("projected", {}).get("sources") or []]
    references = [source.get("configMap") for source in (*volumes, *projections)]
    for container in (*(pod.get("initContainers") or []), *(pod.get("containers") or [])):
        references += [source.get("configMapRef") for source in container.get("envFrom") or []]
        references += [
            item.get("valueFrom", {}).get("configMapKeyRef") for item in container.get("env") or []
        ]
    return [reference for reference in references if reference and reference.get("name")]
