"""Keeps the last served model runnable while its workload is held."""

from collections.abc import Iterator

from releasegate.controller.events import Event
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.errors import InputError
from releasegate.kube.client import ApiError
from releasegate.kube.objects import get_name
from releasegate.release.history import LedgerState, find_recorded_model
from releasegate.release.identity import get_config_map_digests
from releasegate.release.ledger import has_served, is_rollback_target
from releasegate.release.rollback import list_rollback_targets
from releasegate.release.workload import Workload
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.reader import find_served_template, read_models


async def restore_served_revision(
    context: ReconcileContext, state: LedgerState, workload: Workload
) -> Event | None:
    """Create a revision of the last served model for a held workload that has none, as after re-creation.

    Raise InputError if that is needed but impossible.
    """
    ledger = state.ledger
    if (
        not (workload.is_held and workload.rollout.is_observed and ledger.binding)
        or workload.active_revisions
    ):
        return None
    if "deletionTimestamp" in workload.resource["metadata"]:
        return None
    if any(
        item.model.id == ledger.incumbent or is_rollback_target(ledger, item.model)
        for item in workload.revisions
    ):
        return None
    if (model_id := next(iter(list_rollback_targets(workload, ledger, state.history)), None)) is None:
        return None
    target, label = ledger.binding.target, ledger.models[model_id].label
    recorded = find_recorded_model(state.history, model_id)
    served = find_served_template(model_id, workload, target, recorded)
    models = served and await read_models(context.client, context.key.namespace, [served[1]], target, ledger)
    if not served or not models or models[0].id != model_id:
        cause = (models and models[0].unclear) or "its model fields cannot be reconstructed from its receipt"
        raise InputError(
            f"it has no Pods, and {label} cannot be started: {cause}; apply that model's manifest"
        )
    try:
        revision = await context.client.create(
            ADAPTER.revision_kind, ADAPTER.build_revision(workload.resource, served[1])
        )
    except ApiError as error:
        if error.is_conflict:
            return None
        raise
    return Event(
        workload.resource, "Restored", f"{label} runs again in {revision['kind']} {get_name(revision)}"
    )


def get_pinned_config_maps(state: LedgerState, workload: Workload | None) -> dict[str, str] | None:
    """Return, by name, the digest of each ConfigMap that a released model with Pods depends on."""
    if workload is None or workload.eval_config is None:
        return None
    return dict(_iter_pinned_config_maps(state, workload)) or None


def _iter_pinned_config_maps(state: LedgerState, workload: Workload) -> Iterator[tuple[str, str]]:
    ledger = state.ledger
    if incumbent := find_recorded_model(state.history, ledger.incumbent):
        yield from get_config_map_digests(incumbent).items()
    for model in workload.running_models:
        if has_served(ledger, model) or model.id in ledger.approvals:
            yield from get_config_map_digests(model).items()
