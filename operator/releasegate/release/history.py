"""Derives the history entries that describe what has happened to a workload and are not sealed yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from releasegate.api.decision import DecisionSpec, DecisionType
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import Binding, Ledger, ModelIdentity
from releasegate.api.receipt import Evaluation, HistoryEntry, HistoryEntryType, Sealed
from releasegate.release.evaluation_inputs import ResolvedPolicy, build_evaluation_ref
from releasegate.release.identity import TemplateModel, get_config_map_digests
from releasegate.release.ledger import (
    apply_history,
    build_next_entry,
    find_rejection,
    find_rollout_approval,
    get_model_entry,
    has_served,
)
from releasegate.release.redaction import redact_model
from releasegate.release.references import add_references
from releasegate.release.workload import Workload

_MAX_PREDECESSORS = 10


@dataclass(frozen=True)
class LedgerState:
    """A workload's ledger with its verified receipts."""

    ledger: Ledger
    history: Sequence[HistoryEntry] = ()
    """In sequence order."""
    evaluations: Sequence[Sealed[Evaluation]] = ()

    def find_evaluation(self, request_id: str | None) -> Sealed[Evaluation] | None:
        return next((sealed for sealed in self.evaluations if sealed.record.request_id == request_id), None)

    def add_entry(self, sealed: Sealed[HistoryEntry]) -> Self:
        ledger = apply_history(self.ledger, [sealed])
        return replace(self, ledger=ledger, history=[*self.history, sealed.record])

    def add_evaluation(self, sealed: Sealed[Evaluation]) -> Self:
        return replace(self, evaluations=[*self.evaluations, sealed])


@dataclass(frozen=True)
class ClusterSnapshot:
    """The objects of one workload, as a reconcile read them."""

    workload: Workload | None
    """None if the workload does not exist, or has never had the label."""
    policy: ResolvedPolicy | None
    """The policy of the EvalConfig that the label names."""
    decisions: Sequence[DecisionSpec] = ()
    former_ids: dict[str, str] = field(default_factory=dict)
    """After a change of modelFields: each revision's former model id by its current one, oldest first."""


def get_target(policy: ResolvedPolicy | None, ledger: Ledger | None) -> Target | None:
    """Return the policy's target, or the ledger's, so that a rollback works with no valid EvalConfig."""
    if policy:
        return policy.spec.target
    return ledger.binding.target if ledger and ledger.binding else None


def find_recorded_model(history: Sequence[HistoryEntry], model_id: str | None) -> ModelIdentity | None:
    """Return the most recent record of a model that has served."""
    return next((model for model in reversed(_list_served_models(history)) if model.id == model_id), None)


def list_replaced_ids(history: Sequence[HistoryEntry], target: Target) -> set[str]:
    """Return the ids, under other modelFields than `target`'s, of the models that have several ids."""
    aliased = {model_id for entry in history for pair in (entry.aliases or {}).items() for model_id in pair}
    models = (model for model in _list_served_models(history) if model.id in aliased)
    return {model.id for model in models if model.fields.keys() != set(target.model_fields_)}


def get_recorded_digests(history: Sequence[HistoryEntry]) -> dict[str, str]:
    """Return, by name, the content digest that each ConfigMap had when it last served."""
    models = _list_served_models(history)
    return {name: digest for model in models for name, digest in get_config_map_digests(model).items()}


def _list_served_models(history: Sequence[HistoryEntry]) -> list[ModelIdentity]:
    models: list[ModelIdentity] = []
    for entry in history:
        models += reversed(entry.predecessors or [])
        if entry.model and (entry.type.sets_incumbent or entry.type is HistoryEntryType.BINDING):
            models.append(entry.model)
    return models


def get_binding(snapshot: ClusterSnapshot, ledger: Ledger) -> Binding | None:
    if snapshot.workload is None:
        return ledger.binding
    if snapshot.workload.eval_config is None:
        return ledger.binding and ledger.binding.replace(enforced=False)
    if snapshot.policy is None:
        return ledger.binding
    return Binding(eval_config=snapshot.policy.name, target=snapshot.policy.spec.target)


def find_unsealed_entry(snapshot: ClusterSnapshot, state: LedgerState, at: str) -> HistoryEntry | None:
    """Return the next entry to seal. Call it again with that entry in `state`, until it returns None."""
    entry = (
        _find_decision_entry(snapshot, state)
        or _find_binding_entry(snapshot, state.ledger, at)
        or _find_successor_entry(snapshot.workload, state.ledger, at)
        or _find_serving_entry(snapshot.workload, state, at)
    )
    return entry and add_references(entry, state.ledger, state.history)


def _find_decision_entry(snapshot: ClusterSnapshot, state: LedgerState) -> HistoryEntry | None:
    # Timestamps have a resolution of one second. On a tie a rejection is applied last, so that it prevails.
    ordered = sorted(snapshot.decisions, key=lambda spec: (spec.decided_at, spec.type is DecisionType.REJECT))
    for decision in ordered:
        evaluation = state.find_evaluation(decision.request_id)
        if decision.id not in state.ledger.decisions and (evaluation or decision.type is DecisionType.REJECT):
            return build_next_entry(
                state.ledger,
                HistoryEntryType(decision.type),
                decision.decided_at or "",
                decision.reason,
                by=decision.decided_by,
                decision=decision.id,
                model=decision.model,
                evaluation=evaluation and build_evaluation_ref(evaluation),
                overridden=decision.type is DecisionType.OVERRIDE or None,
            )
    return None


def _find_binding_entry(snapshot: ClusterSnapshot, ledger: Ledger, at: str) -> HistoryEntry | None:
    previous, binding = ledger.binding, get_binding(snapshot, ledger)
    if binding is None or binding == previous or snapshot.workload is None:
        return None
    if previous is None:
        return _find_adoption_entry(snapshot.workload, ledger, binding, at)
    entry_type = HistoryEntryType.BYPASS
    if not binding.enforced:
        reason = "the label was removed, so nothing is held"
    elif binding.eval_config != previous.eval_config:
        reason = f"the label was changed from {previous.eval_config} to {binding.eval_config}"
    else:
        entry_type = HistoryEntryType.BINDING
        reason = "the target was changed" if previous.enforced else "the label is back"
    # One former id can map to several current ones. Only the newest inherits its record.
    successors = {old: new for new, old in snapshot.former_ids.items()}
    running_ids = {model.id for model in snapshot.workload.running_models}
    aliases = {
        new: old
        for old, new in successors.items()
        if new != old and (old in ledger.models or (old in ledger.approvals and new in running_ids))
    }
    served_ids = {model_id for model_id, record in ledger.models.items() if record.served}
    # Recording the values of the new fields lets a model be restored once its revision is gone.
    served = {
        revision.model.id: redact_model(revision.model)
        for revision in reversed(snapshot.workload.revisions)
        if aliases.get(revision.model.id) in served_ids
    }
    predecessors = list(served.values())[: _MAX_PREDECESSORS + 1] or None
    return build_next_entry(
        ledger, entry_type, at, reason, binding=binding, aliases=aliases or None, predecessors=predecessors
    )


def _find_adoption_entry(
    workload: Workload, ledger: Ledger, binding: Binding, at: str
) -> HistoryEntry | None:
    """A workload that was created with the label has run nothing, whatever revisions it has acquired."""
    model = workload.established_model
    if model is None or (workload.origin and workload.is_held):
        return None
    number = max(
        (revision.number for revision in workload.revisions if revision.model.id == model.id), default=0
    )
    # If the adopted model is resolved, an unresolved predecessor may lack a ConfigMap of unknown content.
    earlier = {
        revision.model.id: redact_model(revision.model)
        for revision in reversed(workload.revisions)
        if revision.number < number
        and revision.model.id != model.id
        and (model.unclear or not revision.model.unclear)
    }
    predecessors = list(earlier.values())[:_MAX_PREDECESSORS] or None
    reason = "it was running when the label was first added"
    return build_next_entry(
        ledger, HistoryEntryType.ADOPTION, at, reason, model, binding=binding, predecessors=predecessors
    )


def _find_successor_entry(workload: Workload | None, ledger: Ledger, at: str) -> HistoryEntry | None:
    """Give a served model its proper id once its fields can be resolved."""
    for model in [workload.model, *(revision.model for revision in workload.revisions)] if workload else []:
        if isinstance(model, TemplateModel) and model.successor and not has_served(ledger, model.successor):
            reason, aliases = "its model fields can now be resolved", {model.successor.id: model.id}
            return build_next_entry(
                ledger, HistoryEntryType.BINDING, at, reason, model.successor, aliases=aliases
            )
    return None


def _find_serving_entry(workload: Workload | None, state: LedgerState, at: str) -> HistoryEntry | None:
    ledger = state.ledger
    if workload is None or workload.eval_config is None or ledger.binding is None:
        return None
    for model in workload.running_models:
        record = get_model_entry(ledger, model)
        if not (record.served or record.bypassed or model.id in ledger.approvals or model.unclear):
            reason = "it ran without being released"
            return build_next_entry(ledger, HistoryEntryType.BYPASS, at, reason, model=model)
    rolled_out = workload.rolled_out_model
    return _find_rollout_entry(rolled_out, state, at) if rolled_out else None


def _find_rollout_entry(model: ModelIdentity, state: LedgerState, at: str) -> HistoryEntry | None:
    ledger = state.ledger
    overridden = get_model_entry(ledger, model).overridden is not None or None
    if approval := find_rollout_approval(ledger, model):
        evaluation = state.find_evaluation(approval.evaluation.request_id)
        return build_next_entry(
            ledger,
            HistoryEntryType.PROMOTION,
            at,
            "a person overrode its verdict" if overridden else "it passed its gates",
            by=evaluation and evaluation.record.submitter,
            model=model,
            evaluation=approval.evaluation,
            overridden=overridden,
        )
    if model.id != ledger.incumbent and has_served(ledger, model) and not find_rejection(ledger, model):
        served = ledger.models[model.id].served
        last = next((entry for entry in state.history if entry.sequence == served), None)
        fields = {"evaluation": last and last.evaluation, "overridden": overridden}
        return build_next_entry(
            ledger, HistoryEntryType.ROLLBACK, at, "it has served before", model, **fields
        )
    return None
