"""Drops a held change of model: restores the incumbent's model fields, and rejects nothing."""

import json

from releasegate.api.candidate import ModelValues
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.objects import get_name
from releasegate.masking import map_strings, mask_secrets
from releasegate.operations.rollback_target import find_missing_config_map, read_entries
from releasegate.operations.session import Session
from releasegate.operations.workloads import read_resource, resolve_key
from releasegate.release.history import find_recorded_model, get_target
from releasegate.release.ledger import find_rejection
from releasegate.release.workload import Workload
from releasegate.workload_keys import format_key
from releasegate.workloads.reader import find_served_template, read_models, read_workload
from releasegate.workloads.registry import get_adapter


async def cancel_change(session: Session, reference: str) -> Json:
    """Cancel the held change of the workload `[KIND/]NAME`, and return the result that `-o json` prints."""
    key = await resolve_key(session, reference)
    resource, ledger = await read_resource(session, key), await session.read_ledger(key)
    adapter, name = get_adapter(resource), format_key(key)
    if not adapter.get_hold(resource).is_held:
        raise InputError(f"{name} is not held, so there is nothing to cancel; see `releasegate rollback`")
    if ledger is None or ledger.binding is None or ledger.incumbent is None:
        raise InputError(f"no model has served in {name}, so there is none to restore; delete it instead")
    target = ledger.binding.target
    workload = await read_workload(session.client, resource, target, ledger, revisions=True)
    incumbent = await _find_incumbent(session, workload, ledger)
    requested = adapter.get_template(resource)
    template = adapter.write_model(requested, target, ModelValues.parse(incumbent.values))
    await _verify_template(session, template, incumbent, ledger)
    path, patch = (
        adapter.kind.build_path(session.namespace, get_name(resource)),
        adapter.build_template_patch(resource, template),
    )
    try:
        patched = json.loads(await session.client.request("PATCH", path, patch))
    except ApiError as error:
        hint = f"; if {name} has just changed, run this command again" if error.status == 422 else ""
        raise InputError(f"{error}{hint}") from None
    return {
        "deployment": name,
        "cancelled": workload.model.label,
        "model": map_strings(incumbent.values, mask_secrets),
        "modelId": incumbent.id,
        "held": adapter.get_hold(patched).is_held,
        "paused": adapter.get_hold(patched).paused,
    }


async def _find_incumbent(session: Session, workload: Workload, ledger: Ledger) -> ModelIdentity:
    assert ledger.binding and ledger.incumbent
    model_id, target = ledger.incumbent, ledger.binding.target
    served = find_served_template(model_id, workload, target, None, ledger)
    if served is None:
        recorded = find_recorded_model(await read_entries(session, ledger.deployment), model_id)
        served = find_served_template(model_id, workload, target, recorded, ledger)
    if served is None or served[0].unclear or not served[0].values:
        raise InputError(f"the model fields of {ledger.serving} are not known; {_describe_remedy(ledger)}")
    if find_rejection(ledger, served[0]):
        raise InputError(f"the serving model {ledger.serving} is rejected; run `releasegate rollback`")
    if missing := await find_missing_config_map(session, served[0]):
        raise InputError(missing)
    return served[0]


async def _verify_template(
    session: Session, template: Json, incumbent: ModelIdentity, ledger: Ledger
) -> None:
    """Another edit of the template, such as a removed mount, can keep it from running the incumbent."""
    [model] = await read_models(
        session.client, session.namespace, [template], get_target(None, ledger), ledger
    )
    if model.id != incumbent.id:
        cause = model.unclear or f"it would run {model.label}"
        raise InputError(f"the template cannot run {incumbent.label}: {cause}; {_describe_remedy(ledger)}")


def _describe_remedy(ledger: Ledger) -> str:
    command = f"releasegate rollback {format_key(ledger.deployment)} --to {(ledger.incumbent or '')[:12]}"
    return f"`{command}` restores its whole template"
