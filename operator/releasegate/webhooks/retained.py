"""The hold of a kind with a profile: the API server never stores an unreleased model that could start."""

import contextlib
from dataclasses import dataclass, replace

from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.api.receipt import HistoryEntry
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import RECEIPT
from releasegate.kube.objects import get_annotations, get_labels
from releasegate.names import DEPLOYMENT_LABEL, EVAL_CONFIG_LABEL, RELEASE_FIELD_MANAGER, to_label_value
from releasegate.receipts.keys import SealError
from releasegate.receipts.seal import open_receipt
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import find_recorded_model, get_target
from releasegate.release.ledger import get_hold_reason
from releasegate.release.retain import Action, decide_action, may_store
from releasegate.release.rollback import list_rollback_targets
from releasegate.release.workload import Hold, PauseOwner
from releasegate.webhooks import workloads
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse
from releasegate.workload_keys import format_key, get_resource_key
from releasegate.workloads import request_record, scheduling_gate
from releasegate.workloads.hold_status import HoldStatus, apply_hold_status
from releasegate.workloads.pod_schema import validate_pod_spec
from releasegate.workloads.reader import find_served_template, parse_workload, read_models
from releasegate.workloads.registry import get_adapter
from releasegate.workloads.request_record import RetainedParts, read_record, remove_record, write_record
from releasegate.workloads.retained import RetainAdapter

_HELD = Hold(True, PauseOwner.GATE)
_KUBECTL_APPLY_MANAGER = "kubectl-client-side-apply"
_MAX_ANNOTATION_BYTES = 256 << 10


async def mutate_retained(review: AdmissionRequest) -> AdmissionResponse:
    adapter = _get_retain_adapter(review)
    if EVAL_CONFIG_LABEL not in get_labels(review.new):  # the break-glass
        released = scheduling_gate.remove_gate(remove_record(review.new), adapter.profile)
        return AdmissionResponse(apply_hold_status(released, HoldStatus()))
    admission = await _Admission.read(review, cached=True) if review.old else None
    if not (admission and admission.can_hold_from_cache):
        admission = await _Admission.read(review, cached=False)
    return await admission.build_response(await admission.mutate())


async def validate_retained(review: AdmissionRequest) -> AdmissionResponse:
    if not await workloads.authorize_label_change(review):
        return AdmissionResponse()
    adapter = _get_retain_adapter(review)
    admission = await _Admission.read(review, cached=False)
    adapter.validate_workload(review.new)
    await workloads.authorize_binding(review, admission.ledger)
    if not (admission.may_store or scheduling_gate.is_fully_gated(review.new, adapter.profile)):
        raise InputError(
            f"this {adapter.kind.name} must be held, as {admission.hold_reason}; but the hold is not in "
            "place; try again"
        )
    return AdmissionResponse()


def _get_retain_adapter(review: AdmissionRequest) -> RetainAdapter:
    with contextlib.suppress(KeyError):
        if isinstance(adapter := get_adapter(review.new), RetainAdapter):
            return adapter
    raise InputError(f"this replica of releasegate has no profile for {review.new['kind']} yet; try again")


@dataclass(frozen=True)
class _Admission:
    review: AdmissionRequest
    adapter: RetainAdapter
    policy: ResolvedPolicy | None
    ledger: Ledger | None
    model: ModelIdentity
    """The model in the spec of the request."""
    old_model: ModelIdentity | None
    """The model in the stored spec."""

    @classmethod
    async def read(cls, review: AdmissionRequest, *, cached: bool) -> _Admission:
        adapter = _get_retain_adapter(review)
        policy, ledger = await workloads.read_policy_and_ledger(review, cached=cached)
        templates = [adapter.get_stored_template(item) for item in (review.new, review.old) if item]
        target = get_target(policy, ledger)
        models = await read_models(review.context.client, review.namespace, templates, target, ledger)
        return cls(review, adapter, policy, ledger, models[0], models[1] if review.old else None)

    @property
    def running_model(self) -> ModelIdentity | None:
        return self.old_model if self.review.old and not self.adapter.has_gate(self.review.old) else None

    @property
    def may_store(self) -> bool:
        return may_store(self.model, self.running_model, self.ledger, self.policy)

    @property
    def hold_reason(self) -> str | None:
        return get_hold_reason(self.ledger, self.model, self.policy)

    @property
    def field_manager(self) -> str:
        return str((self.review.request.get("options") or {}).get("fieldManager", ""))

    @property
    def can_hold_from_cache(self) -> bool:
        """If the model has been released since, the operator lifts the hold. A refusal needs a live read."""
        ledger, running = self.ledger, self.running_model
        if not (ledger and running and self.policy and running.id != self.model.id):
            return False
        is_unknown = self.model.id not in ledger.models and self.model.id not in ledger.approvals
        return is_unknown and any(self._find_appliers())

    async def mutate(self) -> Json:
        review, adapter = self.review, self.adapter
        if review.old and self.field_manager == RELEASE_FIELD_MANAGER:
            return await self._apply_ledger()
        if self.may_store:
            return scheduling_gate.remove_gate(self._drop_outdated_record(), adapter.profile)
        if review.old and self.running_model:
            return self._record_request(review.old)
        if review.old is None and (restored := await self._restore_served_model()):
            return restored
        gated = adapter.apply_hold(self._drop_outdated_record(), _HELD, None)
        if not adapter.has_gate(gated):
            raise InputError(
                f"{self.hold_reason}, and this {adapter.kind.name} has no Pod spec for a scheduling gate; "
                "create it without the label, and then add the label"
            )
        return gated

    def _drop_outdated_record(self) -> Json:
        """A dry run drops it, so that a server-side diff shows a revert that another manager must apply."""
        is_changed = self.old_model and self.old_model.id != self.model.id
        is_outdated = is_changed or (self.review.old and self.review.request.get("dryRun"))
        return remove_record(self.review.new) if is_outdated else self.review.new

    def _find_appliers(self) -> tuple[bool, bool]:
        """Return whether the request is a server-side apply, and whether it is a client-side apply."""
        new, old = self.review.new, self.review.old or {}
        # `kubectl diff` sends the patch of a client-side apply, without the last-applied-configuration.
        is_diff = bool(self.review.request.get("dryRun")) and self.field_manager == _KUBECTL_APPLY_MANAGER
        return (
            request_record.is_server_side_apply(new, old, self.field_manager),
            is_diff or request_record.is_client_side_apply(new, old),
        )

    def _record_request(self, old: Json) -> Json:
        is_server_side, is_client_side = self._find_appliers()
        if not (is_server_side or is_client_side):
            raise InputError(
                f"{self.hold_reason}. Only `kubectl apply` or a server-side apply can be held on a "
                f"{self.adapter.kind.name}; use one, or repeat this change once the model is released"
            )
        for pod_spec in self.adapter.list_pod_specs(self.review.new):
            validate_pod_spec(pod_spec)
        held = self.adapter.apply_hold(self.review.new, _HELD, old)
        record, old_record = read_record(held), read_record(old)
        if self.review.request.get("dryRun") and record and old_record and record.spec == old_record.spec:
            held = write_record(held, old_record)
        managers = [self.field_manager] if is_server_side else []
        held = request_record.assign_record(held, managers, to_last_applied=is_client_side)
        return request_record.reuse_managed_fields(held, old)

    async def _apply_ledger(self) -> Json:
        """Answer the operator's empty patch."""
        new, adapter = self.review.new, self.adapter
        requested = await self._identify(adapter.get_template(new)) if read_record(new) else None
        match decide_action(self.model, requested, self.ledger, self.policy, is_gated=adapter.has_gate(new)):
            case Action.RELEASE:
                return adapter.apply_hold(new, Hold(), self.review.old)
            case Action.UNGATE:
                return scheduling_gate.remove_gate(new, adapter.profile)
            case Action.REVERT:
                return await self._restore_served_model() or new
        return new

    async def _restore_served_model(self) -> Json | None:
        """Store the model that served last, and record the request. Return None if that is impossible."""
        adapter, ledger, target = self.adapter, self.ledger, get_target(self.policy, self.ledger)
        if ledger is None or ledger.incumbent is None or target is None:
            return None
        new = scheduling_gate.remove_gate(self.review.new, adapter.profile)
        workload, history = parse_workload(remove_record(new), self.model), await self._read_history(ledger)
        model_id = next(iter(list_rollback_targets(workload, ledger, history)), "")
        try:
            served = find_served_template(model_id, workload, target, find_recorded_model(history, model_id))
        except InputError:
            return None
        if served is None or (await self._identify(served[1])).id != model_id:
            return None
        parts = RetainedParts.extract(new, adapter.keys)
        stored = RetainedParts(parts.kind, served[1]["spec"], parts.managed_fields, parts.last_applied)
        held = write_record(stored.insert(new, adapter.keys), read_record(new) or parts)
        return request_record.assign_record(
            held, [item.manager for item in parts.managed_fields], to_last_applied=True
        )

    async def _read_history(self, ledger: Ledger) -> list[HistoryEntry]:
        context, entries = self.review.context, []
        selector = f"{DEPLOYMENT_LABEL}={to_label_value(ledger.deployment)}"
        for receipt in await context.client.list(RECEIPT, self.review.namespace, labelSelector=selector):
            with contextlib.suppress(SealError):
                if isinstance(record := open_receipt(receipt, context.keys.keyring).record, HistoryEntry):
                    entries.append(record)
        return sorted(entries, key=lambda entry: entry.sequence)

    async def _identify(self, template: Json) -> ModelIdentity:
        review, target = self.review, get_target(self.policy, self.ledger)
        for resource, model in ((review.new, self.model), (review.old, self.old_model)):
            if resource and model and template == self.adapter.get_stored_template(resource):
                return model
        return (await read_models(review.context.client, review.namespace, [template], target, self.ledger))[
            0
        ]

    async def build_response(self, resource: Json) -> AdmissionResponse:
        review, adapter = self.review, self.adapter
        new, old = [
            parse_workload(item, await self._identify(adapter.get_template(item))) if item else None
            for item in (resource, review.old)
        ]
        assert new is not None
        change = workloads.WorkloadChange(old, new, self.ledger, self.policy)
        is_gated = adapter.has_gate(resource)
        if adapter.can_report_hold or is_gated or new.origin:
            # Only the origin is written where metadata would restart the Pods, and only while none can run.
            reported = change if adapter.can_report_hold else replace(change, policy=None)
            resource = workloads.set_hold_metadata(review, resource, reported)
        size = sum(len(f"{key}{value}".encode()) for key, value in get_annotations(resource).items())
        if size > _MAX_ANNOTATION_BYTES:  # the API server would return 422
            raise InputError(
                f"with the held change, the annotations would exceed {_MAX_ANNOTATION_BYTES} bytes; "
                "apply it once the model is released"
            )
        if not (new.is_held and change.hold_reason):
            return AdmissionResponse(resource)
        name = format_key(get_resource_key(resource))
        effect = (
            "its Pods are not scheduled"
            if is_gated
            else f"the previous model serves, and other edits of {', '.join(adapter.profile.subtrees)} wait"
        )
        warnings = [
            f"releasegate: {name} is held: {change.hold_reason}",
            f"releasegate: while {name} is held, {effect}; see `releasegate status {name}`",
        ]
        return AdmissionResponse(resource, warnings)
