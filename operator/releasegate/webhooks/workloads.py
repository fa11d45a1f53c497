"""The hold. A mutating webhook places it, and a validating webhook that fails closed verifies it."""

import asyncio
import contextlib
import json
from dataclasses import dataclass

from releasegate.api.ledger import Ledger
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import EVAL_CONFIG, LEDGER, Kind
from releasegate.kube.objects import get_annotations, get_labels, get_name, set_metadata_entry
from releasegate.names import EVAL_CONFIG_LABEL, HELD_LABEL, ORIGIN_ANNOTATION, Origin
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import get_target
from releasegate.release.hold import can_hold_from_cache, decide_hold_on_admission, is_rolling_back
from releasegate.release.ledger import get_hold_reason
from releasegate.release.workload import Hold, Workload
from releasegate.webhooks.references import deny_if_referenced
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse
from releasegate.workload_keys import get_resource_key
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.hold_status import HoldStatus, apply_hold_status, get_hold_status
from releasegate.workloads.reader import read_workload
from releasegate.workloads.registry import get_adapter
from releasegate.workloads.requester import get_requester, set_requester


@dataclass(frozen=True)
class WorkloadChange:
    old: Workload | None
    new: Workload
    ledger: Ledger | None
    policy: ResolvedPolicy | None

    @property
    def required_hold(self) -> Hold:
        return decide_hold_on_admission(self.old, self.new, self.ledger, self.policy)

    @property
    def hold_reason(self) -> str | None:
        return get_hold_reason(self.ledger, self.new.model, self.policy)


async def mutate_workload(review: AdmissionRequest) -> AdmissionResponse:
    if EVAL_CONFIG_LABEL not in get_labels(review.new):
        return AdmissionResponse()
    change = await _read_cached_change(review) or await _read_live_change(review)
    hold, old = change.required_hold, change.old
    if hold.owner and old and change.ledger and is_rolling_back(old, change.ledger, change.policy):
        raise InputError(
            f"a rollback to {old.model.label} is under way, and holding this change would freeze the "
            "rejected Pods in place; apply it again once the rollback has finished"
        )
    if hold.is_held and not (old and old.model.id == change.new.model.id):
        await deny_if_referenced(review, change.hold_reason)
    warnings = _build_warnings(change) if hold.paused and hold.owner else []
    mutated = review.new if hold == change.new.hold else ADAPTER.apply_hold(review.new, hold, review.old)
    return AdmissionResponse(set_hold_metadata(review, mutated, change), warnings)


def set_hold_metadata(review: AdmissionRequest, resource: Json, change: WorkloadChange) -> Json:
    origin = _get_origin(review) if get_adapter(resource).get_hold(resource).owner else None
    if origin != change.new.origin:
        resource = set_metadata_entry(resource, "annotations", ORIGIN_ANNOTATION, origin)
    is_restored = review.old is None and origin == Origin.RESTORED
    return _set_hold_status(resource, change, None if is_restored else review.user)


def _set_hold_status(resource: Json, change: WorkloadChange, user: str | None) -> Json:
    """Set the hold status and the requester. For an unchanged model both are copied: a replace omits them."""
    old, model_id, status, requester = change.old, change.new.model.id, HoldStatus(), None
    is_held, collect = (
        get_adapter(resource).get_hold(resource).is_held,
        change.policy and change.policy.spec.collect,
    )
    if old and old.model.id == model_id:
        if is_held and old.is_held and old.eval_config:
            status, requester = get_hold_status(old.resource), get_requester(old.resource, model_id)
    elif is_held and collect and collect.create_candidates:
        requester = user
    return set_requester(apply_hold_status(resource, status), model_id, requester)


def _get_origin(review: AdmissionRequest) -> str | None:
    """Return how a held workload came to exist, so that it is not adopted, and a restore is awaited."""
    if review.old:
        return get_annotations(review.old).get(ORIGIN_ANNOTATION)
    # A field manager owns the label if the client sent it, but not if this webhook added it.
    was_held = f'"f:{HELD_LABEL}"' in json.dumps(review.new["metadata"].get("managedFields", []))
    return Origin.RESTORED if was_held or get_adapter(review.new).is_copy(review.new) else Origin.CREATED


async def authorize_label_change(review: AdmissionRequest) -> bool:
    """Raise InputError if the user may not remove or change the label. Return whether it has one."""
    old_label = get_labels(review.old).get(EVAL_CONFIG_LABEL) if review.old else None
    label = get_labels(review.new).get(EVAL_CONFIG_LABEL) if review.new else None
    if old_label is not None and label != old_label:
        await review.require_permission(
            "override", old_label, f"remove or change the label {EVAL_CONFIG_LABEL}"
        )
    return label is not None


async def authorize_binding(review: AdmissionRequest, ledger: Ledger | None) -> None:
    """Creating a workload again under another label is a change of label too."""
    label = get_labels(review.new)[EVAL_CONFIG_LABEL]
    bound = ledger.binding.eval_config if ledger and ledger.binding else label
    if bound != label and not (review.old and EVAL_CONFIG_LABEL in get_labels(review.old)):
        action = f"move this {review.new['kind']} from {bound} to the EvalConfig {label}"
        await review.require_permission("override", bound, action)


async def validate_workload(review: AdmissionRequest) -> AdmissionResponse:
    if not await authorize_label_change(review):
        return AdmissionResponse()
    change = await _read_live_change(review)
    ADAPTER.validate_workload(review.new)
    await authorize_binding(review, change.ledger)
    hold = change.required_hold
    if hold.paused and hold.owner and not change.new.is_held:
        raise InputError(
            f"this Deployment must be held, as {change.hold_reason}; but the hold is not in place; try again"
        )
    return AdmissionResponse()


async def _read_cached_change(review: AdmissionRequest) -> WorkloadChange | None:
    """Return the change if the cache is sufficient to hold it. A release always needs a live read."""
    change = await _build_change(review, cached=True)
    can_hold = change.old and change.ledger and can_hold_from_cache(change.old, change.new, change.ledger)
    return change if can_hold and change.policy else None


async def _read_live_change(review: AdmissionRequest) -> WorkloadChange:
    """Read from the API server, because the cache can still contain a withdrawn approval."""
    return await _build_change(review, cached=False)


def _get_object_names(review: AdmissionRequest) -> dict[Kind, str]:
    names = {
        EVAL_CONFIG: get_labels(review.new)[EVAL_CONFIG_LABEL],
        LEDGER: review.new["metadata"].get("name"),
    }
    if not all(names.values()):
        raise InputError(f"a gated workload needs a name, and its label {EVAL_CONFIG_LABEL} needs a value")
    return names | {LEDGER: get_resource_key(review.new)}


async def read_policy_and_ledger(
    review: AdmissionRequest, *, cached: bool
) -> tuple[ResolvedPolicy | None, Ledger | None]:
    """Either is None if it is missing, invalid or not trusted."""
    context, names, policy, ledger = review.context, _get_object_names(review).items(), None, None
    config, ledger_object = (
        [context.cache.get(kind, review.namespace, name) for kind, name in names]
        if cached
        else await asyncio.gather(*(context.client.get(kind, review.namespace, name) for kind, name in names))
    )
    with contextlib.suppress(InputError):
        policy = context.resolve_policy(config) if config else None
    with contextlib.suppress(InputError):
        ledger = context.verify_ledger(ledger_object) if ledger_object else None
    return policy, ledger


async def _build_change(review: AdmissionRequest, *, cached: bool) -> WorkloadChange:
    policy, ledger = await read_policy_and_ledger(review, cached=cached)
    context, target, old = review.context, get_target(policy, ledger), None
    new = await read_workload(context.client, review.new, target, ledger, revisions=False)
    if review.old:
        has_rejection = ledger is not None and any(entry.rejected for entry in ledger.models.values())
        may_be_rolling_back = not cached and has_rejection and not ADAPTER.get_hold(review.old).paused
        old = await read_workload(context.client, review.old, target, ledger, revisions=may_be_rolling_back)
    return WorkloadChange(old, new, ledger, policy)


def _build_warnings(change: WorkloadChange) -> list[str]:
    name, effect = get_name(change.new.resource), "it has no Pods until its model is released"
    if change.ledger and change.ledger.incumbent:
        effect = "the model that served last is started again"
    if change.old:
        effect = (
            "the old Pods serve on, other edits of the template wait, and `rollout undo` and `restart` refuse"
        )
    cancel_hint = f"releasegate: `releasegate cancel {name}` drops this change of model, and rejects nothing"
    return [
        f"releasegate: {name} is held: {change.hold_reason}",
        f"releasegate: while {name} is held, {effect}; see `releasegate status {name}`",
        *([cancel_hint] if change.ledger and change.ledger.incumbent else []),
    ]
