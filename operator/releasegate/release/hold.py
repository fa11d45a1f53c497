"""The hold: when a workload must be paused, and who owns the pause."""

from releasegate.api.ledger import Ledger
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.ledger import (
    find_rejection,
    find_rollout_approval,
    get_hold_reason,
    is_rollback_target,
)
from releasegate.release.workload import Hold, PauseOwner, Revision, Workload


def decide_hold_on_admission(
    old: Workload | None, new: Workload, ledger: Ledger | None, policy: ResolvedPolicy | None
) -> Hold:
    """Return the hold with which a created or updated workload may be stored."""
    # The old object's owner comes first, because a replace drops the label. On the new object it was set
    # by an earlier invocation of this webhook.
    owners = (workload.hold.owner for workload in (old, new) if workload and workload.is_held)
    owner = next(filter(None, owners), None)
    is_paused_by_user = new.is_paused and owner != PauseOwner.GATE
    if get_hold_reason(ledger, new.model, policy) is None:
        return Hold(is_paused_by_user)
    if old and not old.is_paused and _is_same_model(old, new, ledger) and _was_admitted(old, ledger):
        return new.hold
    return Hold(True, PauseOwner.USER if is_paused_by_user else PauseOwner.GATE)


def _is_same_model(old: Workload, new: Workload, ledger: Ledger | None) -> bool:
    """Equal ids are not sufficient: a template can match a rejection in fields that the id omits."""
    is_newly_rejected = ledger and find_rejection(ledger, new.model) and not find_rejection(ledger, old.model)
    return old.model.id == new.model.id and not is_newly_rejected


def _was_admitted(old: Workload, ledger: Ledger | None) -> bool:
    """Return whether `old` already runs under the label, or is about to be adopted."""
    return old.eval_config is not None or ledger is None or ledger.binding is None


def can_hold_from_cache(old: Workload, new: Workload, ledger: Ledger) -> bool:
    """Return whether a possibly stale `ledger` is sufficient to hold this change.

    If the model has been released since, the operator lifts the hold as if the change had come earlier.
    That is safe only for an unknown model on a workload with no rollout in progress, because the hold can
    then neither delay a rollback nor freeze one.
    """
    is_unknown = new.model.id not in ledger.models and new.model.id not in ledger.approvals
    is_idle = old.is_held or old.rollout.is_complete
    return is_unknown and is_idle and old.model.id != new.model.id and old.eval_config == new.eval_config


def decide_hold_on_reconcile(workload: Workload, ledger: Ledger, policy: ResolvedPolicy | None) -> Hold:
    """Return the hold that the operator requests for a stored workload."""
    model = workload.model
    if get_hold_reason(ledger, model, policy) is None:
        return decide_hold_on_admission(workload, workload, ledger, policy)
    if workload.is_paused:
        return workload.hold
    if model.id == ledger.incumbent or model.unclear or find_rollout_approval(ledger, model):
        return Hold()
    return Hold(True, PauseOwner.GATE)  # it failed or was rejected during its rollout, or bypassed admission


def is_rolling_back(old: Workload, ledger: Ledger, policy: ResolvedPolicy | None) -> bool:
    """Return whether a released model is replacing a rejected one, whose Pods a hold would freeze."""
    if old.is_paused or old.rollout.is_stuck or not old.rollout.replicas:
        return False
    # With the Recreate strategy, no revision is active between the scale-down and the scale-up.
    revisions = old.active_revisions or old.revisions
    is_released = get_hold_reason(ledger, old.model, policy) is None
    return is_released and any(find_rejection(ledger, revision.model) for revision in revisions)


def find_unsafe_revisions(workload: Workload, ledger: Ledger) -> list[Revision]:
    """Return the idle revisions to delete. Scaled up from zero, a paused workload starts its newest."""
    if ledger.binding is None:  # one of them may be about to be adopted
        return []
    # The incumbent keeps its revision even if it is rejected, because a rejection does not stop a model.
    incumbent = [revision for revision in workload.revisions if revision.model.id == ledger.incumbent]
    released = [revision for revision in workload.revisions if is_rollback_target(ledger, revision.model)]
    kept = max(
        incumbent or released,
        key=lambda revision: (revision in released, ledger.models[revision.model.id].served, revision.number),
        default=None,
    )
    idle = [revision for revision in workload.revisions if not revision.replicas and revision is not kept]
    rejected = [revision for revision in idle if find_rejection(ledger, revision.model)]
    if not workload.is_paused:  # the revision of the current template would be created again
        return [revision for revision in rejected if revision.model.id != workload.model.id]
    if not workload.is_held:
        return rejected
    return [
        revision
        for revision in idle
        if revision not in released or (kept and revision.creation_order > kept.creation_order)
    ]
