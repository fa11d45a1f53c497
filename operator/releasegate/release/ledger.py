"""Queries on a ledger, and the application of history entries to it."""

from collections.abc import Iterable
from typing import Any

from releasegate.api.ledger import Approval, DecisionRecord, Ledger, ModelEntry, ModelIdentity
from releasegate.api.receipt import HistoryEntry, HistoryEntryType, Sealed
from releasegate.masking import mask_secrets
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.identity import TEMPLATE_FIELD, TemplateModel, have_same_values
from releasegate.release.redaction import redact_model


def get_model_entry(ledger: Ledger, model: ModelIdentity) -> ModelEntry:
    return ledger.models.get(model.id) or ModelEntry(label=model.label)


def find_rejection(ledger: Ledger, model: ModelIdentity) -> DecisionRecord | None:
    """Return the rejection that applies to `model`, unless a later override lifted it.

    A rejection made under other modelFields applies to a template that has the rejected values, and to a
    model whose common fields equal them. The exception to the latter is a model that served in a rollout
    of its own and lacks some of the rejected fields: those fields were what distinguished the two.
    """
    own = ledger.models.get(model.id)
    ids = (model.id, *model.alternate_ids) if isinstance(model, TemplateModel) else (model.id,)
    for model_id, entry in ledger.models.items():
        if entry.rejected is None:
            continue
        overrides = (record.overridden for record in (own, entry) if record)
        if any(override and override.sequence > entry.rejected.sequence for override in overrides):
            continue
        fields = entry.fields or {}
        has_own_rollout = own is not None and own.served not in (None, entry.served)
        is_distinct = has_own_rollout and not fields.keys() <= model.fields.keys()
        if model_id in ids or (have_same_values(fields, model.fields) and not is_distinct):
            return entry.rejected
    return None


def has_served(ledger: Ledger, model: ModelIdentity) -> bool:
    return get_model_entry(ledger, model).served is not None


def is_rollback_target(ledger: Ledger, model: ModelIdentity) -> bool:
    return has_served(ledger, model) and not find_rejection(ledger, model)


def is_identified_by_template(entry: ModelEntry) -> bool:
    """Return whether the entry is of a model whose fields could not be resolved."""
    return entry.label.startswith(f"{TEMPLATE_FIELD}=")


def find_rollout_approval(ledger: Ledger, model: ModelIdentity) -> Approval | None:
    """Return the approval under which `model` may finish its rollout, even after a policy change."""
    approval = ledger.approvals.get(model.id)
    return approval if approval and not approval.withdrawn and not find_rejection(ledger, model) else None


def get_hold_reason(ledger: Ledger | None, model: ModelIdentity, policy: ResolvedPolicy | None) -> str | None:
    """Return the reason that `model` is not released, or None if it is."""
    if ledger is not None:
        if rejection := find_rejection(ledger, model):
            attribution = f"{rejection.by} ({rejection.reason})"
            return f"{model.label} was rejected by {attribution}; only an override lifts that"
        if has_served(ledger, model):
            return None
        approval = ledger.approvals.get(model.id)
        if approval and policy and approval.basis == policy.compute_basis(ledger) and not model.unpinned:
            return None
    if model.unclear:
        return f"target.modelFields cannot be resolved: {model.unclear}"
    return model.unpinned or f"{model.label} is not released; it needs a ModelCandidate that passes"


def build_next_entry(
    ledger: Ledger,
    entry_type: HistoryEntryType,
    at: str,
    reason: str,
    model: ModelIdentity | None = None,
    **fields: Any,
) -> HistoryEntry:
    chain_fields = {"sequence": ledger.sequence + 1, "previous": ledger.head, "binding": ledger.binding}
    location = {"namespace": ledger.namespace, "deployment": ledger.deployment}
    model = model and redact_model(model)
    return HistoryEntry(
        type=entry_type, at=at, reason=reason, model=model, **(location | chain_fields | fields)
    )


def apply_history(ledger: Ledger, history: Iterable[Sealed[HistoryEntry]]) -> Ledger:
    """Apply the entries that `ledger` lacks, after a crash between the two writes or its loss."""
    for sealed in sorted(history, key=lambda item: item.record.sequence):
        entry = sealed.record
        if (entry.sequence, entry.previous) == (ledger.sequence + 1, ledger.head):
            ledger = apply_entry(ledger, entry).replace(sequence=entry.sequence, head=sealed.sha256)
    return ledger


def redact_ledger(ledger: Ledger) -> Ledger:
    """Remove the credentials that release 0.1.0 copied into a ledger."""
    models = {}
    for model_id, entry in ledger.models.items():
        fields = entry.fields and redact_model(ModelIdentity(id=model_id, fields=entry.fields)).fields
        label = mask_secrets(entry.label)
        is_unchanged = (label, fields) == (entry.label, entry.fields)
        models[model_id] = entry if is_unchanged else entry.replace(label=label, fields=fields)
    return ledger.replace(models=models, serving=ledger.serving and mask_secrets(ledger.serving))


def apply_entry(ledger: Ledger, entry: HistoryEntry) -> Ledger:
    """Apply the content of `entry`, but not its position in the history."""
    ledger = _apply_aliases(ledger, entry.aliases or {}).replace(binding=entry.binding)
    if entry.references is not None:
        ledger = ledger.replace(references=entry.references or None)
    if entry.decision:
        ledger = ledger.replace(decisions=[*ledger.decisions, entry.decision])
    for position, model in enumerate(entry.predecessors or [], 1):
        record = get_model_entry(ledger, model).replace(label=model.label)
        record = record.replace(served=-position) if entry.type is HistoryEntryType.ADOPTION else record
        ledger = ledger.replace(models=ledger.models | {model.id: record})
    if entry.model is None:
        return ledger
    model, record = entry.model, get_model_entry(ledger, entry.model)
    decision = DecisionRecord(by=entry.by or "", at=entry.at, reason=entry.reason, sequence=entry.sequence)
    if entry.type.sets_incumbent:
        record = record.replace(served=entry.sequence)
        ledger = ledger.replace(
            incumbent=model.id,
            serving=model.label,
            incumbent_evaluation=entry.evaluation,
            approvals={key: value for key, value in ledger.approvals.items() if key != model.id},
        )
    elif entry.type is HistoryEntryType.REJECT:
        record = record.replace(rejected=decision, fields=model.fields)
    elif entry.type is HistoryEntryType.OVERRIDE:
        record = record.replace(overridden=decision)
    elif entry.type is HistoryEntryType.BYPASS:
        record = record.replace(bypassed=True)
    elif entry.type is HistoryEntryType.BINDING:
        record = record.replace(label=model.label)
        ledger = ledger.replace(serving=model.label if ledger.incumbent == model.id else ledger.serving)
    else:
        return ledger
    return ledger.replace(models=ledger.models | {model.id: record})


def _apply_aliases(ledger: Ledger, aliases: dict[str, str]) -> Ledger:
    """Merge each model's record into that of its current id. A rejection applies by fields, and stays."""
    models, approvals = dict(ledger.models), dict(ledger.approvals)
    for new_id, old_id in aliases.items():
        if approval := ledger.approvals.get(old_id):  # with no basis, it only lets an admitted rollout finish
            approvals.setdefault(new_id, approval.replace(basis=None))
        if (old := ledger.models.get(old_id)) is None:
            continue
        new = models.get(new_id) or ModelEntry(label=old.label)
        overrides = filter(None, (old.overridden, new.overridden))
        models[new_id] = new.replace(
            served=max(filter(None, (old.served, new.served)), default=None),
            overridden=max(overrides, key=lambda override: override.sequence, default=None),
            bypassed=old.bypassed or new.bypassed,
        )
        if is_identified_by_template(old) and not old.rejected:
            # Otherwise the same template could inherit the record again, with other ConfigMap content.
            models[old_id] = old.replace(served=None)
    successors = [new_id for new_id, old_id in aliases.items() if old_id == ledger.incumbent]
    incumbent = successors[0] if successors else ledger.incumbent
    return ledger.replace(models=models, approvals=approvals, incumbent=incumbent)
