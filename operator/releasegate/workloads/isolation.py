"""Copies of a workload's Pod template that its Services and autoscaler do not select."""

from collections.abc import Iterable, Mapping
from copy import deepcopy

from releasegate.json_types import Json
from releasegate.workloads.adapter import PodSet

ROLE_VARIABLE = "RELEASEGATE_ROLE"


def is_selected_by(service: Json, labels: Mapping[str, str]) -> bool:
    """Return whether `service` selects Pods with `labels`. A Service with no selector selects nothing."""
    selector = service["spec"].get("selector")
    return bool(selector) and selector.items() <= labels.items()


def get_pod_labels(template: Json) -> dict[str, str]:
    return dict(template.get("metadata", {}).get("labels", {}))


def find_selecting_services(template: Json, services: Iterable[Json]) -> list[Json]:
    return [service for service in services if is_selected_by(service, get_pod_labels(template))]


def isolate_template(pod_set: PodSet, services: Iterable[Json], extra_labels: Mapping[str, str]) -> Json:
    """Return the Pod template with `extra_labels`, and without the labels that production selects by.

    `services` are those of the namespace. Other labels stay, because they may request a sidecar, an
    identity or a network policy.
    """
    selectors = (
        service["spec"]["selector"] for service in find_selecting_services(pod_set.template, services)
    )
    dropped = pod_set.selector_keys.union(*selectors)
    kept = {key: value for key, value in get_pod_labels(pod_set.template).items() if key not in dropped}
    return relabel_template(pod_set.template, kept | dict(extra_labels))


def relabel_template(template: Json, labels: Mapping[str, str]) -> Json:
    """Return a deep copy of `template` with exactly `labels`."""
    template = deepcopy(template)
    template.setdefault("metadata", {})["labels"] = dict(labels)
    return template


def set_role_variable(pod_spec: Json, role: str) -> None:
    """Set ROLE_VARIABLE in every container, so that a model server can detect that it is a copy."""
    for container in [*(pod_spec.get("initContainers") or []), *pod_spec["containers"]]:
        others = [entry for entry in container.get("env") or [] if entry["name"] != ROLE_VARIABLE]
        container["env"] = [*others, {"name": ROLE_VARIABLE, "value": role}]
