"""Pure functions that apply a step's traffic split or mirror to the user's HTTPRoute.

The operator writes only a label and an annotation on the route, and the admission webhook derives the
rules from them on every write. So a re-apply keeps the step, a dry run shows no drift, and the user still
owns the rules, with no field conflict. While the webhook is down, a re-apply sends all traffic to the
incumbent.
"""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from releasegate.api.base import ApiModel, Name
from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, get_labels, get_name
from releasegate.names import GROUP

STEERED_LABEL = f"{GROUP}/steered"
_ANNOTATION_PREFIX = f"steer.{GROUP}/"
_FIELD_MANAGER = "releasegate"
"""The API server derives it from the operator's User-Agent."""
_WEIGHT_SCALE = 100
_MAX_WEIGHT = 1_000_000
_MAX_ENTRIES = 16
"""The limits of Gateway API. Exceeding one would get the user's own write rejected."""


class Steering(ApiModel):
    role: Literal["shadow", "canary"]
    percent: Annotated[float, Field(ge=0, le=100)]
    """0 requests the removal of the steering."""
    twins: dict[Name, Name]
    """Maps the name of each of the workload's Services to that of the new model's Service."""


def get_annotation_key(copy_name: str) -> str:
    return _ANNOTATION_PREFIX + copy_name


def parse_steerings(route: Json) -> dict[str, Steering]:
    """Return the steerings in the route's annotations, by the name of their copy."""
    by_copy = {}
    for key, text in get_annotations(route).items():
        if key.startswith(_ANNOTATION_PREFIX):
            try:
                by_copy[key.removeprefix(_ANNOTATION_PREFIX)] = Steering.model_validate_json(text)
            except ValidationError:
                continue  # edited by hand; the operator writes it again
    return by_copy


def build_steering_patch(copy_name: str, steering: Steering) -> Json:
    """Return the merge patch that requests `steering` from the webhook."""
    return {
        "metadata": {
            "labels": {STEERED_LABEL: "true"},
            "annotations": {get_annotation_key(copy_name): steering.model_dump_json()},
        }
    }


def build_ownership_release_patch(route: Json) -> Json | None:
    """Return the merge patch that drops the operator's ownership of the rules, if it has any.

    Otherwise the user's next server-side apply would conflict.
    """
    entries = route["metadata"].get("managedFields", [])
    retained = [
        entry for entry in entries if entry["manager"] != _FIELD_MANAGER or "f:spec" not in entry["fieldsV1"]
    ]
    if retained == entries:
        return None
    # An empty list would leave managedFields unchanged.
    version = route["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "managedFields": retained or [{}]}}


def apply_steerings(route: Json, old: Json | None, deleted_copies: Collection[str] = ()) -> Json:
    """Return the route to store, with no backend for `deleted_copies`. The function is idempotent."""
    # A `kubectl replace` drops the annotation, so the old object's still counts.
    steerings = (parse_steerings(old) if old else {}) | parse_steerings(route)
    active = {
        copy_name: steering
        for copy_name, steering in sorted(steerings.items())
        if steering.percent and copy_name not in deleted_copies
    }
    route = deepcopy(route)
    metadata, namespace = route["metadata"], route["metadata"].get("namespace")
    for rule in _get_rules(route):
        _restore_rule(rule, {name for steering in steerings.values() for name in steering.twins.values()})
        for shadow in (steering for steering in active.values() if steering.role == "shadow"):
            _add_mirror(rule, shadow, namespace)
        _split_weights(
            rule, [steering for steering in active.values() if steering.role == "canary"], namespace
        )
    annotations = {
        get_annotation_key(copy_name): steering.model_dump_json() for copy_name, steering in active.items()
    }
    metadata["annotations"] = (
        _omit_keys(get_annotations(route), {get_annotation_key(copy_name) for copy_name in steerings})
        | annotations
    )
    metadata["labels"] = _omit_keys(get_labels(route), {STEERED_LABEL}) | (
        {STEERED_LABEL: "true"} if active else {}
    )
    return route


def is_steering_applied(route: Json, copy_name: str, steering: Steering) -> bool:
    """Return whether the stored rules are those that `steering` produces."""
    return (
        parse_steerings(route).get(copy_name) == steering
        and apply_steerings(route, None)["spec"] == route["spec"]
    )


def compute_routed_percent(route: Json, copy_services: Collection[str]) -> float:
    """Return the percentage that the stored rules send to the new model, whatever was requested."""
    shares = [0.0]
    for rule in _get_rules(route):
        for stable_ref, ref in pairwise(rule.get("backendRefs", [])):
            if ref["name"] in copy_services and ref["weight"]:
                shares.append(ref["weight"] / (stable_ref["weight"] + ref["weight"]))
        for rule_filter in rule.get("filters", []):
            if _get_mirror_target(rule_filter).get("name") in copy_services:
                fraction = rule_filter["requestMirror"].get("fraction", {"numerator": 1, "denominator": 1})
                shares.append(fraction["numerator"] / fraction["denominator"])
    return round(100 * max(shares), 4)


def can_apply_steering(route: Json, copy_name: str, steering: Steering) -> bool:
    """Return whether `steering` would send any of this route's requests to the new model."""
    steered = apply_steerings(
        {**route, "metadata": route["metadata"] | build_steering_patch(copy_name, steering)["metadata"]},
        route,
    )
    return compute_routed_percent(steered, steering.twins.values()) > 0


def get_required_mirror_features(route: Json, copy_services: Collection[str]) -> set[str]:
    """Return the features that a GatewayClass must support for the shadow's mirror on `route`."""
    has_other_mirrors = any(
        ref["name"] not in copy_services
        for rule in _get_rules(route)
        for ref in _iterate_mirror_targets(rule)
    )
    features = {"HTTPRouteRequestMirror", "HTTPRouteRequestPercentageMirror"}
    return features | ({"HTTPRouteRequestMultipleMirrors"} if has_other_mirrors else set())


def is_accepted(route: Json) -> bool:
    """Return whether a gateway has accepted the current generation of `route`."""
    return any(
        parent.get("Accepted", {}).get("status") == "True" for parent in _get_current_conditions(route)
    )


def find_gateway_error(route: Json) -> str | None:
    """Return why the gateways fail requests of the route's current generation, if they report that."""
    parents = _get_current_conditions(route)
    serving = [parent for parent in parents if parent.get("Accepted", {}).get("status") != "False"]
    conditions = [parent.get("ResolvedRefs", {}) for parent in serving] or [
        parent["Accepted"] for parent in parents
    ]
    for condition in conditions:
        if condition.get("status") == "False":
            cause = f"{condition.get('reason')}: {condition.get('message', '')[:200]}"
            return f"HTTPRoute {get_name(route)} has {condition['type']}=False ({cause})"
    return None


def is_generation_observed(route: Json, generation: int) -> bool:
    """Return whether every gateway that serves `route` has observed at least `generation`."""
    return all(
        condition.get("observedGeneration", generation) >= generation
        for parent in route.get("status", {}).get("parents", [])
        for condition in parent.get("conditions", [])
        if (condition["type"], condition["status"]) == ("Accepted", "True")
    )


def _get_current_conditions(route: Json) -> list[dict[str, Json]]:
    """Return each parent's conditions by type, without those of an earlier generation."""
    generation = route["metadata"]["generation"]
    return [
        {
            condition["type"]: condition
            for condition in parent.get("conditions", [])
            if condition.get("observedGeneration", generation) == generation
        }
        for parent in route.get("status", {}).get("parents", [])
    ]


def _omit_keys(mapping: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    return {key: text for key, text in mapping.items() if key not in keys}


def _get_rules(route: Json) -> list[Json]:
    return route.get("spec", {}).get("rules") or []


def _iterate_mirror_targets(rule: Json) -> Iterator[Json]:
    return (target for rule_filter in rule.get("filters", []) if (target := _get_mirror_target(rule_filter)))


def _get_mirror_target(rule_filter: Json) -> Json:
    target: Json = rule_filter.get("requestMirror", {}).get("backendRef", {})
    return target


def _is_local_service(ref: Json, namespace: str | None) -> bool:
    return (ref.get("group", ""), ref.get("kind", "Service"), ref.get("namespace", namespace)) == (
        "",
        "Service",
        namespace,
    )


def _restore_rule(rule: Json, copy_services: Collection[str]) -> None:
    if any(ref.get("name") in copy_services for ref in _iterate_mirror_targets(rule)):
        rule["filters"] = [
            rule_filter
            for rule_filter in rule["filters"]
            if _get_mirror_target(rule_filter).get("name") not in copy_services
        ]
        if not rule["filters"]:
            del rule["filters"]
    if any(ref.get("name") in copy_services for ref in rule.get("backendRefs", [])):
        stable_refs: list[Json] = []
        for ref in rule["backendRefs"]:
            if ref.get("name") not in copy_services:
                stable_refs.append(ref)
            elif stable_refs:  # a copy's Service follows the backend whose weight it shares
                stable_refs[-1]["weight"] = stable_refs[-1].get("weight", 1) + ref.get("weight", 1)
        rule["backendRefs"] = [
            ref | {"weight": -(-ref.get("weight", 1) // _WEIGHT_SCALE)} for ref in stable_refs
        ]


def _find_copy_service(ref: Json, steering: Steering, namespace: str | None) -> str | None:
    is_eligible = _is_local_service(ref, namespace) and ref.get("weight", 1)
    return steering.twins.get(ref.get("name", "")) if is_eligible else None


def _add_mirror(rule: Json, shadow: Steering, namespace: str | None) -> None:
    """A mirror copies all requests of a rule, so the rule must route only to this workload."""
    serving = [ref for ref in rule.get("backendRefs", []) if ref.get("weight", 1)]
    service_names = [_find_copy_service(ref, shadow, namespace) for ref in serving]
    if service_names and all(service_names) and len(rule.get("filters", [])) < _MAX_ENTRIES:
        target = {"group": "", "kind": "Service", "name": service_names[0], "port": serving[0].get("port")}
        fraction = {"numerator": max(1, round(shadow.percent * 10_000)), "denominator": 1_000_000}
        mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": target, "fraction": fraction}}
        rule["filters"] = [*rule.get("filters", []), mirror]


def _split_weights(rule: Json, canaries: Collection[Steering], namespace: str | None) -> None:
    """Scale the weights by 100, so that one splits in whole percents and the other shares are kept."""
    refs, split = rule.get("backendRefs", []), []
    for ref in refs:
        weight = ref.get("weight", 1)
        split.append(ref | {"weight": weight * _WEIGHT_SCALE})
        for canary in canaries:
            if service_name := _find_copy_service(ref, canary, namespace):
                split[-1]["weight"] -= weight * round(canary.percent)
                split.append(ref | {"name": service_name, "weight": weight * round(canary.percent)})
                break
    if len(refs) < len(split) <= _MAX_ENTRIES and all(ref["weight"] <= _MAX_WEIGHT for ref in split):
        rule["backendRefs"] = split
