"""Selects the model that a rollback returns to, and the model that it rejects."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.api.receipt import HistoryEntry
from releasegate.errors import InputError
from releasegate.release.history import find_recorded_model, list_replaced_ids
from releasegate.release.ledger import find_rejection, has_served
from releasegate.release.workload import Revision, Workload

_RECENT_PLAN_SECONDS = 600
"""For this long after a plan has failed, a rollback rejects the plan's model and not the incumbent."""


@dataclass(frozen=True)
class RollbackPlan:
    target_id: str
    model_to_reject: ModelIdentity | None


def plan_rollback(
    workload: Workload,
    ledger: Ledger,
    now: datetime,
    requested_ids: Collection[str] | None = None,
    history: Sequence[HistoryEntry] = (),
) -> RollbackPlan:
    """Plan a rollback. `requested_ids` are the model ids that the value of --to can denote."""
    valid_ids = list_rollback_targets(workload, ledger, history)
    may_target_incumbent = requested_ids is None or ledger.incumbent in requested_ids
    stops_plan = may_target_incumbent and _has_recent_plan(workload, ledger, now)
    faulty = workload.model if stops_plan else _find_faulty_model(workload, ledger)
    if requested_ids is not None:
        choices = [model_id for model_id in valid_ids if model_id in requested_ids]
        if len(choices) != 1:
            labels = "; ".join(f"{key[:12]} ({ledger.models[key].label})" for key in valid_ids[:10])
            raise InputError(
                f"--to must name one model that has served here and is not rejected: {labels or 'none'}"
            )
    else:
        choices = [model_id for model_id in valid_ids if faulty is None or model_id != faulty.id]
        # A rollback that is in progress is completed first.
        choices.sort(key=lambda model_id: workload.is_paused or model_id != workload.model.id)
        # With no earlier model, a held workload can still return to the one that serves.
        choices = choices or (valid_ids[:1] if workload.is_held else [])
    if not choices:
        raise InputError("no other model has served here that is not rejected, so there is none to return to")
    must_reject = faulty and faulty.id != choices[0] and not find_rejection(ledger, faulty)
    return RollbackPlan(choices[0], faulty if must_reject else None)


def select_previous_revision(
    workload: Workload,
    ledger: Ledger | None,
    requested_numbers: Collection[int] | None,
    *,
    has_plan_pods: bool,
) -> Revision:
    """Select the target of a break-glass from the revisions alone, avoiding any that `ledger` rejects."""
    revisions = [item for item in workload.revisions if not (ledger and find_rejection(ledger, item.model))]
    if requested_numbers is not None:
        choices = [revision for revision in revisions if revision.number in requested_numbers]
    elif workload.is_paused and has_plan_pods and workload.active_revisions:
        choices = workload.active_revisions
    else:
        serving = (workload.active_revisions or workload.revisions)[-1:]
        earlier = [item for item in revisions for current in serving if item.number < current.number]
        other_models = [item for item in earlier if item.model.id != serving[0].model.id]
        choices = other_models or (serving if workload.is_paused else [])
    if not choices:
        numbers = ", ".join(str(revision.number) for revision in revisions)
        raise InputError(f"there is no earlier revision to return to; --to takes one of: {numbers or 'none'}")
    return choices[-1]


def list_rollback_targets(
    workload: Workload, ledger: Ledger, history: Sequence[HistoryEntry] = ()
) -> list[str]:
    """Return the ids of the models that served and are not rejected, most recent first.

    After a change of modelFields one model has several ids. The one that a revision has is the current one.
    Without `history`, an id that no revision has may be a former id of a model that is also listed.
    """
    current = [workload.model, *(revision.model for revision in workload.revisions)]
    current_ids = {model.id for model in current}
    replaced_ids = list_replaced_ids(history, ledger.binding.target) if ledger.binding else set()
    ids_by_sequence: dict[int, list[str]] = {}
    for model_id, entry in ledger.models.items():
        if entry.served and (model_id in current_ids or model_id not in replaced_ids):
            ids_by_sequence.setdefault(entry.served, []).append(model_id)
    targets = []
    for _, ids in sorted(ids_by_sequence.items(), reverse=True):
        model_id = max(ids, key=current_ids.__contains__)
        if templates := [model for model in current if model.id == model_id]:
            is_rejected = all(find_rejection(ledger, model) for model in templates)
        else:
            is_rejected = any(_is_rejected(ledger, history, alias) for alias in ids)
        if not is_rejected:
            targets.append(model_id)
    return targets


def _has_recent_plan(workload: Workload, ledger: Ledger, now: datetime) -> bool:
    if not (workload.is_held and ledger.plan):
        return False
    ended_at = max((step.ended_at or 0 for step in ledger.plan.steps), default=0)
    return ledger.plan.outcome is None or now.timestamp() - ended_at < _RECENT_PLAN_SECONDS


def _find_faulty_model(workload: Workload, ledger: Ledger) -> ModelIdentity | None:
    """Return the serving model or, during a rollout, the incoming one. A held model has no Pods."""
    newest = workload.running_models[-1] if workload.running_models else workload.established_model
    if newest is None or not has_served(ledger, newest):
        return newest
    # A model that has served is rolling out again. That rollback is completed, not reversed or extended.
    incumbent = [revision for revision in workload.revisions if revision.model.id == ledger.incumbent]
    outgoing = (revision.model for revision in [*workload.active_revisions, *incumbent])
    return next((model for model in outgoing if model.id != newest.id), newest)


def _is_rejected(ledger: Ledger, history: Sequence[HistoryEntry], model_id: str) -> bool:
    recorded = find_recorded_model(history, model_id)
    fields = recorded.fields if recorded else ledger.models[model_id].fields
    return bool(fields and find_rejection(ledger, ModelIdentity(id=model_id, fields=fields)))
