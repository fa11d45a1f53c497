"""Selects the template that a rollback restores: by the ledger or, for a break-glass, by the revisions."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

from releasegate import clock
from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.api.receipt import HistoryEntry, HistoryEntryType
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import CANDIDATE
from releasegate.operations.history import read_history
from releasegate.operations.session import Session
from releasegate.operations.workloads import read_resource
from releasegate.release.history import find_recorded_model, get_recorded_digests, get_target
from releasegate.release.identity import compute_content_digest, get_config_map_digests
from releasegate.release.ledger import find_rejection
from releasegate.release.rollback import plan_rollback, select_previous_revision
from releasegate.release.workload import Revision, Workload
from releasegate.workload_keys import format_key, get_resource_key
from releasegate.workloads.reader import find_served_template, read_config_maps, read_models, read_workload
from releasegate.workloads.registry import get_adapter
from releasegate.workloads.retained import RetainAdapter


@dataclass(frozen=True)
class RollbackTarget:
    workload: Workload
    ledger: Ledger | None
    """None if the target was selected without it."""
    model: ModelIdentity
    template: Json
    label: str
    model_to_reject: ModelIdentity | None = None

    @property
    def model_fields(self) -> Target | None:
        return get_target(None, self.ledger)


async def select_target(
    session: Session, name: str, to: str | None, *, break_glass: bool, has_plan_pods: bool
) -> RollbackTarget:
    """The ledger is not verified here, because admission verifies it for the patch."""
    resource, ledger = await asyncio.gather(read_resource(session, name), session.read_ledger(name))
    try:
        return await _select_by_ledger(session, resource, ledger, to)
    except InputError:
        if not break_glass:
            raise
    workload = await read_workload(session.client, resource, get_target(None, ledger), ledger, revisions=True)
    numbers = {item.number for item in workload.revisions if _is_denoted(item, to)} if to else None
    revision = select_previous_revision(workload, ledger, numbers, has_plan_pods=has_plan_pods)
    # With no target, a model is its whole template, which distinguishes this revision from the others.
    workload = await read_workload(session.client, resource, None, None, revisions=True)
    model = next(item.model for item in workload.revisions if item.number == revision.number)
    return RollbackTarget(workload, None, model, revision.template, f"revision {revision.number}")


async def _select_by_ledger(
    session: Session, resource: Json, ledger: Ledger | None, to: str | None
) -> RollbackTarget:
    name = get_resource_key(resource)
    if ledger is None or ledger.binding is None:
        raise InputError(
            f"{format_key(name)} has no ledger, so no model is known to have served; use --break-glass"
        )
    target, history = ledger.binding.target, None
    workload = await read_workload(session.client, resource, target, ledger, revisions=True)
    if any(revision.model.unclear for revision in workload.revisions):
        history = await read_entries(session, name)
        digests = get_recorded_digests(history)
        workload = await read_workload(
            session.client, resource, target, ledger, revisions=True, recorded_digests=digests
        )
    if isinstance(get_adapter(resource), RetainAdapter):
        history = history or await read_entries(session, name)
        workload = replace(
            workload, revisions=[*_list_past_revisions(workload, ledger, history), *workload.revisions]
        )
    requested_ids = await _resolve_model_ids(session, to, workload, ledger) if to else None
    plan = plan_rollback(workload, ledger, clock.get_now(), requested_ids)
    served = find_served_template(plan.target_id, workload, target, None, ledger)
    if served is None:
        history = history or await read_entries(session, name)
        plan = plan_rollback(workload, ledger, clock.get_now(), requested_ids, history)
        recorded = find_recorded_model(history, plan.target_id)
        served = find_served_template(plan.target_id, workload, target, recorded, ledger)
        if served and await _is_template_rejected(session, served[1], target, ledger):
            excluded = {plan.target_id: ledger.models[plan.target_id].replace(served=None)}
            ledger = ledger.replace(models=ledger.models | excluded)
            return await _select_by_ledger(session, resource, ledger, to)
    if served is None:
        raise InputError(
            f"the template of {ledger.models[plan.target_id].label} is gone, and no verified receipt "
            "has its values for the current modelFields; apply its manifest again, or use --to"
        )
    return RollbackTarget(workload, ledger, *served, served[0].label, plan.model_to_reject)


async def _is_template_rejected(session: Session, template: Json, target: Target, ledger: Ledger) -> bool:
    """A reconstructed template can match a rejection under other modelFields, which its id does not show."""
    [model] = await read_models(session.client, session.namespace, [template], target, ledger)
    return find_rejection(ledger, model) is not None


def _list_past_revisions(workload: Workload, ledger: Ledger, history: list[HistoryEntry]) -> list[Revision]:
    """Reconstruct the revisions that a retained kind does not keep, to detect a rollback in progress."""
    assert ledger.binding
    stored_ids, revisions = [revision.model.id for revision in workload.revisions], []
    if not stored_ids:
        return []
    for model_id in sorted(ledger.models.keys() - stored_ids):
        recorded = find_recorded_model(history, model_id)
        with contextlib.suppress(InputError):  # the stored template cannot take the recorded fields
            if served := find_served_template(model_id, workload, ledger.binding.target, recorded):
                revisions.append(Revision(served[0], 0, ("", ""), 0, 0, served[1]))
    last = next(
        (entry for entry in reversed(history) if entry.type.sets_incumbent or _is_rejection(entry)), None
    )
    is_replacing = last and _is_rejection(last) and not workload.rollout.has_single_revision
    if is_replacing and last and last.model and last.model.id not in stored_ids:
        revisions.append(Revision(last.model, 0, ("", ""), 1, 0, workload.revisions[-1].template))
    return revisions


def _is_rejection(entry: HistoryEntry) -> bool:
    return entry.type is HistoryEntryType.REJECT


async def read_entries(session: Session, name: str) -> list[HistoryEntry]:
    """Return the entries that verify. There are none if the operator or its keys are gone."""
    with contextlib.suppress(InputError):
        return [sealed.record for sealed in (await read_history(session, name))[0]]
    return []


async def find_missing_config_map(session: Session, model: ModelIdentity) -> str | None:
    """Describe a ConfigMap of `model` that is absent or has other content."""
    if not (digests := get_config_map_digests(model)):
        return None
    config_maps = await read_config_maps(session.client, session.namespace, [ModelValues.parse(model.values)])
    for name, config_map in config_maps.items():
        if name in digests and compute_content_digest(config_map) != digests[name]:
            state = "has other content or is not immutable" if config_map else "does not exist"
            return f"the ConfigMap {name} of {model.label} {state}; create it again as it was"
    return None


def _is_denoted(revision: Revision, to: str) -> bool:
    return to in (str(revision.number), *get_adapter(revision.template).list_images(revision.template))


async def _resolve_model_ids(session: Session, to: str, workload: Workload, ledger: Ledger) -> set[str]:
    """Return the ids that `to` denotes as a revision number, an image, an id prefix or a candidate's name."""
    candidate = None if "/" in to else await session.client.get(CANDIDATE, session.namespace, to)
    ids = {revision.model.id for revision in workload.revisions if _is_denoted(revision, to)}
    ids |= {model_id for model_id in ledger.models if len(to) >= 6 and model_id.startswith(to)}
    return ids | ({candidate.get("status", {}).get("model", "")} if candidate else set())
