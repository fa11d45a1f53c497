"""Live reads of a workload and its models, shared by the controller, the webhooks and the commands."""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import CONFIG_MAP, DEPLOYMENT, STATEFUL_SET, Kind
from releasegate.kube.objects import get_annotations, get_name, is_owned_by
from releasegate.names import ORIGIN_ANNOTATION
from releasegate.release.identity import (
    TEMPLATE_FIELD,
    ConfigMaps,
    TemplateModel,
    get_config_map_names,
    identify_model,
)
from releasegate.release.ledger import find_rejection, has_served, is_identified_by_template
from releasegate.release.redaction import restore_values
from releasegate.release.workload import Revision, RolloutState, Workload
from releasegate.workloads.children import get_parent_rollout
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.registry import get_adapter, get_eval_config, list_adapters
from releasegate.workloads.retained import RetainAdapter


async def read_config_maps(client: KubeClient, namespace: str, models: Sequence[ModelValues]) -> ConfigMaps:
    """Return the ConfigMaps that `models` name. One that the user may not read is omitted."""

    async def read_config_map(name: str) -> dict[str, Json | None]:
        try:
            return {name: await client.get(CONFIG_MAP, namespace, name)}
        except ApiError as error:
            if error.status != 403:
                raise
            return {}

    names = sorted({name for values in models for name in get_config_map_names(values)})
    return {
        name: item
        for entry in await asyncio.gather(*map(read_config_map, names))
        for name, item in entry.items()
    }


def identify_template(template: Json, target: Target | None, config_maps: ConfigMaps) -> ModelIdentity:
    """Return the template's model. If it cannot be resolved, identify it by the whole template."""
    adapter = get_adapter(template)
    try:
        if target is None:
            raise InputError("its EvalConfig is missing or invalid; apply it")
        return identify_model(adapter.read_model(template, target), target, config_maps)
    except InputError as error:
        parts = adapter.get_identifying_parts(template)
        fields = {TEMPLATE_FIELD: f"sha256:{compute_digest(json.dumps(parts, sort_keys=True))}"}
        return ModelIdentity(id=compute_digest(fields), fields=fields, unclear=str(error))


async def read_models(
    client: KubeClient,
    namespace: str,
    templates: Sequence[Json],
    target: Target | None,
    ledger: Ledger | None = None,
    recorded_digests: Mapping[str, str] | None = None,
) -> list[ModelIdentity]:
    """Return the model of each template.

    A missing ConfigMap is identified by its digest in the ledger or in `recorded_digests`, so that a model
    that has served keeps its id.
    """
    other_targets = _list_rejection_targets(target, ledger)
    models = []
    for template in templates:
        for any_target in [target, *other_targets] if target else []:
            with contextlib.suppress(InputError):  # identify_template reports the error
                models.append(get_adapter(template).read_model(template, any_target))
    existing = {
        name: item for name, item in (await read_config_maps(client, namespace, models)).items() if item
    }
    config_maps: ConfigMaps = {
        **(recorded_digests or {}),
        **((ledger and ledger.config_maps) or {}),
        **existing,
    }
    has_unresolved = ledger is not None and any(map(is_identified_by_template, ledger.models.values()))
    if ledger is None or not (other_targets or has_unresolved):
        return [identify_template(template, target, config_maps) for template in templates]
    return [
        _identify_in_ledger(template, target, other_targets, config_maps, ledger) for template in templates
    ]


def _list_rejection_targets(target: Target | None, ledger: Ledger | None) -> list[Target]:
    """Return a target for each other set of modelFields under which a model was rejected."""
    if target is None or ledger is None:
        return []
    field_sets = {
        frozenset(entry.fields) for entry in ledger.models.values() if entry.rejected and entry.fields
    }
    field_sets -= {frozenset(target.model_fields_), frozenset([TEMPLATE_FIELD])}
    return [target.replace(model_fields_=sorted(fields)) for fields in field_sets]


def _identify_in_ledger(
    template: Json,
    target: Target | None,
    other_targets: list[Target],
    config_maps: ConfigMaps,
    ledger: Ledger,
) -> TemplateModel:
    model, unresolved = (identify_template(template, option, config_maps) for option in (target, None))
    alternates = [
        model,
        unresolved,
        *(identify_template(template, other, config_maps) for other in other_targets),
    ]
    alternate_ids = tuple(alternate.id for alternate in alternates)
    if not model.unclear and has_served(ledger, unresolved) and not has_served(ledger, model):
        return TemplateModel(
            id=unresolved.id, fields=unresolved.fields, alternate_ids=alternate_ids, successor=model
        )
    return TemplateModel(**dict(model), alternate_ids=alternate_ids)


async def read_workload(
    client: KubeClient,
    resource: Json,
    target: Target | None,
    ledger: Ledger | None,
    *,
    revisions: bool,
    recorded_digests: Mapping[str, str] | None = None,
) -> Workload:
    """Return `resource` as plain data. Its revisions cost a list request, so they are optional.

    `recorded_digests` apply only to revisions: nothing keeps such a ConfigMap from returning with other
    content, so the requested template must not be admitted by one.
    """
    if isinstance(adapter := get_adapter(resource), RetainAdapter):
        return await _read_retained_workload(client, adapter, resource, target, ledger)
    namespace, items = resource["metadata"]["namespace"], []
    if revisions:
        selector = ADAPTER.get_revision_selector(resource)
        matching = await client.list(ADAPTER.revision_kind, namespace, labelSelector=selector)
        items = [item for item in matching if is_owned_by(item, resource)]
    [model] = await read_models(client, namespace, [ADAPTER.get_template(resource)], target, ledger)
    if not items:
        return parse_workload(resource, model)
    templates = [ADAPTER.get_revision_template(item) for item in items]
    models = await read_models(client, namespace, templates, target, ledger, recorded_digests)
    parsed = map(ADAPTER.parse_revision, items, models, strict=True)
    return parse_workload(resource, model, sorted(parsed, key=lambda revision: revision.number))


async def _read_retained_workload(
    client: KubeClient, adapter: RetainAdapter, resource: Json, target: Target | None, ledger: Ledger | None
) -> Workload:
    """The stored template is the only revision, unless it has the scheduling gate and so has never run."""
    templates = [adapter.get_template(resource), adapter.get_stored_template(resource)]
    requested, stored = await read_models(
        client, resource["metadata"]["namespace"], templates, target, ledger
    )
    rollout = await read_rollout_state(client, resource)
    available_replicas = rollout.available_replicas if rollout.has_single_revision else 0
    revision = Revision(stored, 1, ("", ""), rollout.replicas, available_replicas, templates[1], resource)
    workload = parse_workload(resource, requested, [] if adapter.has_gate(resource) else [revision])
    return replace(workload, rollout=rollout)


async def read_rollout_state(client: KubeClient, resource: Json) -> RolloutState:
    adapter = get_adapter(resource)
    if not (isinstance(adapter, RetainAdapter) and (selector := adapter.profile.rollout.child_selector)):
        return adapter.get_rollout_state(resource)
    namespace, selector = resource["metadata"]["namespace"], selector.replace("{name}", get_name(resource))
    kinds = [item.kind for item in list_adapters() if item.kind in (DEPLOYMENT, STATEFUL_SET)]
    listings = await asyncio.gather(*(client.list(kind, namespace, labelSelector=selector) for kind in kinds))
    return get_parent_rollout(adapter, resource, [child for children in listings for child in children])


async def list_if_installed(
    client: KubeClient, kind: Kind, namespace: str | None, **params: str
) -> list[Json]:
    """Return the objects of `kind`, or none if its CRD is not installed."""
    try:
        return await client.list(kind, namespace, **params)
    except ApiError as error:
        if error.status != 404:
            raise
        return []


def parse_workload(resource: Json, model: ModelIdentity, revisions: Sequence[Revision] = ()) -> Workload:
    adapter = get_adapter(resource)
    return Workload(
        model=model,
        eval_config=get_eval_config(resource),
        hold=adapter.get_hold(resource),
        rollout=adapter.get_rollout_state(resource),
        revisions=list(revisions),
        resource=resource,
        origin=get_annotations(resource).get(ORIGIN_ANNOTATION),
    )


def find_served_template(
    model_id: str,
    workload: Workload,
    target: Target,
    recorded: ModelIdentity | None,
    ledger: Ledger | None = None,
) -> tuple[ModelIdentity, Json] | None:
    """Return a model with the template that it last ran with, preferring one that `ledger` does not reject.

    If no revision has that template any more, the `recorded` model fields are written into the current one.
    That fails if a value is recorded only by digest, and the current template does not contain it.
    """

    def get_preference(revision: Revision) -> tuple[bool, int, int]:
        return (
            not (ledger and find_rejection(ledger, revision.model)),
            revision.available_replicas,
            revision.number,
        )

    revisions = [revision for revision in workload.revisions if revision.model.id == model_id]
    if latest := max(revisions, key=get_preference, default=None):
        return latest.model, latest.template
    if recorded is None or recorded.id != model_id or recorded.fields.keys() != set(target.model_fields_):
        return None
    adapter = get_adapter(workload.resource)
    is_retained = isinstance(adapter, RetainAdapter) and workload.revisions  # held edits are not stored
    template = workload.revisions[-1].template if is_retained else adapter.get_template(workload.resource)
    if (values := restore_values(recorded.values, template)) is None:
        return None
    return recorded.replace(values=values), adapter.write_model(template, target, ModelValues.parse(values))
