"""Warns about a label that does not gate what it seems to, and denies the ways around a gated workload."""

from releasegate.errors import InputError
from releasegate.kube.kinds import DEPLOYMENT, EVAL_CONFIG
from releasegate.kube.objects import get_labels
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse
from releasegate.workload_keys import build_key
from releasegate.workloads.paths import read_path
from releasegate.workloads.registry import (
    find_adapter,
    find_controller,
    find_parent,
    get_adapter,
    get_eval_config,
)
from releasegate.workloads.retained import RetainAdapter


async def warn_about_label(review: AdmissionRequest) -> AdmissionResponse:
    label = get_labels(review.new).get(EVAL_CONFIG_LABEL)
    warnings = await _list_warnings(review, label) if label else []
    return AdmissionResponse(warnings=[f"releasegate: {warning}" for warning in warnings])


async def _list_warnings(review: AdmissionRequest, label: str) -> list[str]:
    client, kind, warnings = review.context.client, review.new["kind"], []
    if parent := find_parent(review.new):
        adapter, name = parent
        resource = await client.get(adapter.kind, review.namespace, name)
        if resource and EVAL_CONFIG_LABEL in get_labels(resource):
            return []
        return [f"this {kind} is NOT gated: it belongs to the {adapter.kind.name} {name}; label that instead"]
    if find_adapter(build_key(kind, "name")) is None:
        return [f"this {kind} is NOT gated: its kind is not enabled under `workloads` in the chart's values"]
    if owner := find_controller(review.new):
        warnings.append(
            f"the {owner['kind']} {owner['name']} controls this {kind}, and is NOT gated: it can select "
            "a model outside the model fields, or replace this object"
        )
    if await client.get(EVAL_CONFIG, review.namespace, label) is None:
        warnings.append(
            f"there is no EvalConfig {label}; no model of this {kind} is released until it exists"
        )
    return warnings


async def deny_reparenting(review: AdmissionRequest) -> AdmissionResponse:
    """Require the verb override. The chart routes here only requests that make a gated workload a child."""
    assert review.old is not None
    label = get_labels(review.old)[EVAL_CONFIG_LABEL]
    await review.require_permission("override", label, "make a gated workload the child of another")
    return AdmissionResponse()


async def validate_workload_ref(review: AdmissionRequest) -> AdmissionResponse:
    """Deny a reference through which a controller would copy the held template of a Deployment."""
    adapter = get_adapter(review.new)
    assert isinstance(adapter, RetainAdapter) and adapter.profile.workload_ref
    path, kind = adapter.profile.workload_ref, adapter.kind.name
    reference = read_path(review.new, path) or {}
    if reference.get("kind") != DEPLOYMENT.name or not (name := reference.get("name")):
        return AdmissionResponse()
    deployment = await review.context.client.get(DEPLOYMENT, review.namespace, name)
    if deployment is None or get_eval_config(deployment) is None:
        return AdmissionResponse()
    if not adapter.profile.enabled:
        raise InputError(
            f"{path}: the Deployment {name} is gated, and this {kind} would run its held models; "
            f"enable workloads.{kind} in the chart's values"
        )
    if get_adapter(deployment).get_hold(deployment).is_held:
        raise InputError(
            f"{path}: the Deployment {name} is held, and this {kind} would run its unreleased model; "
            "apply it again after the release"
        )
    return AdmissionResponse()
