"""How long a model has served in another workload, by that workload's history."""

from collections.abc import Mapping
from datetime import datetime

from releasegate.api.ledger import ModelIdentity
from releasegate.api.receipt import HistoryEntryType
from releasegate.release.history import LedgerState
from releasegate.release.identity import have_same_values, is_same_model
from releasegate.release.ledger import find_rejection


def get_serving_seconds(
    state: LedgerState,
    model: ModelIdentity,
    until: datetime | None,
    outages: Mapping[int, datetime] | None = None,
) -> float | None:
    """Return the longest time for which `model` served without interruption, under an enforced policy.

    A period that has not ended counts up to `until`, or not at all if that is None. Return None if the model
    never served, was overridden, or is rejected. `outages` has, by sequence number, the last time after that
    entry at which no Pod was available. A period starts again then.
    """
    durations, started_at = [], None
    for entry in state.history:
        at = datetime.fromisoformat(entry.at)
        if entry.model and entry.type is HistoryEntryType.OVERRIDE and is_same_model(entry.model, model):
            return None
        is_model = entry.model is not None and _has_all_fields(entry.model, model)
        is_replaced = entry.type is HistoryEntryType.BYPASS or (entry.type.sets_incumbent and not is_model)
        if started_at and is_replaced:
            durations.append(max((at - started_at).total_seconds(), 0))
            started_at = None
        elif entry.type.sets_incumbent and is_model:
            started_at = started_at or at
        if started_at and outages:
            started_at = outages.get(entry.sequence, started_at)
    if started_at and until:
        durations.append(max((until - started_at).total_seconds(), 0))
    # The models that served there can have more fields than `model`, and be rejected by those.
    served = [entry.model for entry in state.history if entry.model and _has_all_fields(entry.model, model)]
    is_rejected = any(find_rejection(state.ledger, item) for item in [model, *served])
    return None if is_rejected else max(durations, default=None)


def _has_all_fields(upstream: ModelIdentity, model: ModelIdentity) -> bool:
    """A field that the upstream policy does not gate could have had any value there."""
    return model.fields.keys() <= upstream.fields.keys() and have_same_values(model.fields, upstream.fields)
