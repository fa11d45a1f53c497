"""The retain strategy: which model the kind's controller may see."""

from enum import Enum, auto

from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.ledger import (
    find_rejection,
    find_rollout_approval,
    get_hold_reason,
    get_model_entry,
)


class Action(Enum):
    NONE = auto()
    RELEASE = auto()
    """Store the recorded request."""
    UNGATE = auto()
    """Remove the scheduling gate from the stored template, and keep any recorded request."""
    REVERT = auto()
    """Store the model that served last, and record the stored one as the request."""


def may_store(
    model: ModelIdentity, running: ModelIdentity | None, ledger: Ledger | None, policy: ResolvedPolicy | None
) -> bool:
    """Return whether `model` may be stored with no gate. `running` is the model that is stored so now."""
    if get_hold_reason(ledger, model, policy) is None:
        return True
    if running is None or running.id != model.id:
        return False
    # A template can match a rejection in fields that the id omits.
    return not (ledger and find_rejection(ledger, model) and not find_rejection(ledger, running))


def decide_action(
    stored: ModelIdentity,
    requested: ModelIdentity | None,
    ledger: Ledger | None,
    policy: ResolvedPolicy | None,
    *,
    is_gated: bool,
) -> Action:
    """Return what the ledger calls for on a stored workload. `requested` is the recorded request's model."""
    if requested and get_hold_reason(ledger, requested, policy) is None:
        return Action.RELEASE
    is_released = get_hold_reason(ledger, stored, policy) is None
    if is_gated:
        return Action.UNGATE if is_released else Action.NONE
    if is_released or ledger is None or ledger.incumbent is None or find_rollout_approval(ledger, stored):
        return Action.NONE
    entry = get_model_entry(ledger, stored)
    # It failed or was rejected during its rollout. A model that has served or bypassed keeps its Pods.
    is_withdrawn = stored.id in ledger.approvals or find_rejection(ledger, stored)
    return Action.REVERT if is_withdrawn and not (entry.served or entry.bypassed) else Action.NONE
