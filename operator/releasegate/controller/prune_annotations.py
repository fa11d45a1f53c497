"""Pure functions on the annotations that keep Argo CD, Flux and Helm from pruning a ConfigMap."""

import contextlib
import json

from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, get_labels
from releasegate.names import ADDED_ANNOTATIONS_ANNOTATION, RETAINED_FOR_ANNOTATION, RETAINED_LABEL

_COMPARE_OPTIONS = "argocd.argoproj.io/compare-options"
PRUNE_ANNOTATIONS = {
    "argocd.argoproj.io/sync-options": "Prune=false",
    _COMPARE_OPTIONS: "IgnoreExtraneous",
    "helm.sh/resource-policy": "keep",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def list_retaining_workloads(config_map: Json) -> list[str]:
    return _split_annotation(config_map, RETAINED_FOR_ANNOTATION)


def build_retention_patch(config_map: Json, workload: str, *, retain: bool) -> Json | None:
    """Return the merge patch that retains or releases `config_map` for `workload`, or None for no change.

    A user's value is never changed, because the tool that applied it would report drift and revert it.
    """
    annotations, others = get_annotations(config_map), set(list_retaining_workloads(config_map)) - {workload}
    workloads = others | {workload} if retain else others
    recorded = _split_annotation(config_map, ADDED_ANNOTATIONS_ANNOTATION)
    added = [
        key
        for key, value in PRUNE_ANNOTATIONS.items()
        if key not in annotations or (key in recorded and annotations[key] == value)
    ]
    expected: dict[str, str | None]
    if workloads:
        expected = {key: PRUNE_ANNOTATIONS[key] for key in added}
    else:
        expected, added = dict.fromkeys(set(added) - _list_applied_keys(config_map)), []
    expected[RETAINED_FOR_ANNOTATION] = ",".join(sorted(workloads)) or None
    expected[ADDED_ANNOTATIONS_ANNOTATION] = ",".join(added) or None
    changes = {key: value for key, value in expected.items() if annotations.get(key) != value}
    if not changes and (RETAINED_LABEL in get_labels(config_map)) == bool(workloads):
        return None
    labels, version = (
        {RETAINED_LABEL: "true" if workloads else None},
        config_map["metadata"]["resourceVersion"],
    )
    return {"metadata": {"resourceVersion": version, "labels": labels, "annotations": changes}}


def list_permissive_annotations(config_map: Json) -> list[str]:
    """Return the keys whose value, set by a user, allows pruning."""
    return [
        key
        for key, value in PRUNE_ANNOTATIONS.items()
        if key != _COMPARE_OPTIONS
        and key in get_annotations(config_map)
        and value not in _split_annotation(config_map, key)
    ]


def _list_applied_keys(config_map: Json) -> set[str]:
    """Return the annotation keys in applied manifests, which a user may have added after the operator."""
    key_sets = [
        {key.removeprefix("f:") for key in entry["fieldsV1"].get("f:metadata", {}).get("f:annotations", {})}
        for entry in config_map["metadata"].get("managedFields", [])
        if entry["operation"] == "Apply"
    ]
    with contextlib.suppress(KeyError, TypeError, ValueError):
        key_sets.append(
            set(json.loads(get_annotations(config_map)[_LAST_APPLIED])["metadata"]["annotations"])
        )
    # A manifest with the operator's own record is a copy of the live object.
    return {key for keys in key_sets if RETAINED_FOR_ANNOTATION not in keys for key in keys}


def _split_annotation(config_map: Json, key: str) -> list[str]:
    return list(filter(None, map(str.strip, get_annotations(config_map).get(key, "").split(","))))
