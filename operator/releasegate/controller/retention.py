"""Keeps the ConfigMaps of the serving Pods, the rollback target and the baseline from being pruned.

A tool prunes in the same sync that starts a hold, so they are annotated while they serve. A label puts them
in the cache, and so an idle workload needs no reads, and a stripped annotation causes a reconcile.
"""

import contextlib
import logging
from collections.abc import Iterator

from releasegate.controller.events import Event
from releasegate.controller.prune_annotations import (
    PRUNE_ANNOTATIONS,
    build_retention_patch,
    list_permissive_annotations,
)
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import CONFIG_MAP
from releasegate.kube.objects import get_name
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import LedgerState, find_recorded_model, get_recorded_digests, get_target
from releasegate.release.identity import get_config_map_digests
from releasegate.release.rollback import list_rollback_targets
from releasegate.release.workload import Workload
from releasegate.uris import get_scheme, split_uri
from releasegate.workloads.reader import find_served_template, read_workload
from releasegate.workloads.references import list_config_map_references
from releasegate.workloads.registry import get_adapter

log = logging.getLogger(__name__)
RELEASE_DELAY_SECONDS = 300
"""How long the ConfigMaps outlast their workload, which a tool may be creating again."""
_POLL_SECONDS, _POLL_TIMEOUT_SECONDS = 2, 60
"""For a missing ConfigMap. After the timeout it is read only when the workload changes."""
_CLUSTER_CA = "kube-root-ca.crt"


class ConfigMapRetention:
    def __init__(self, context: ReconcileContext) -> None:
        self._context, self._memory = context, context.memory.retention
        self._retained = {get_name(item): item for item in context.find(CONFIG_MAP)}
        self.requeue_delays: list[float] = []
        self.warnings: list[Event] = []

    async def reconcile(
        self, workload: Workload | None, state: LedgerState, policy: ResolvedPolicy | None
    ) -> None:
        if workload is None or workload.eval_config is None:
            await self._release_after_delay()
            return
        self._memory.absent_since = None
        needed = await self._get_needed_names(workload, state, policy)
        version = workload.resource["metadata"]["resourceVersion"]
        has_changed, self._memory.workload_version = version != self._memory.workload_version, version
        self._memory.missing_since = {
            name: since for name, since in self._memory.missing_since.items() if name in needed
        }
        for name in sorted(needed):
            await self._retain(name, workload, has_changed=has_changed)
        # During a hold or a rollout the revisions can be incomplete, as after a re-creation.
        if policy and workload.rollout.has_single_revision:
            for name in sorted(self._retained.keys() - needed):
                await self._update(name, retain=False)

    async def _get_needed_names(
        self, workload: Workload, state: LedgerState, policy: ResolvedPolicy | None
    ) -> set[str]:
        memory, ledger = self._memory, state.ledger
        requested = _get_referenced_names(get_adapter(workload.resource).get_template(workload.resource))
        inputs = (requested, ledger.revision, policy and policy.id, workload.rollout.has_single_revision)
        if not workload.revisions and inputs == memory.inputs:
            return memory.needed_names
        if not workload.revisions and (requested or self._retained):
            workload = await read_workload(
                self._context.client,
                workload.resource,
                get_target(policy, ledger),
                ledger,
                revisions=True,
                recorded_digests=get_recorded_digests(state.history),
            )
        model_ids = _list_protected_models(workload, state)
        names = set(_iter_pod_config_maps(workload, state, model_ids))
        if policy:
            names.update(_iter_baseline_config_maps(state, policy, model_ids))
        memory.inputs, memory.needed_names = inputs, names - {_CLUSTER_CA}
        return memory.needed_names

    async def _retain(self, name: str, workload: Workload, *, has_changed: bool) -> None:
        context, missing_since = self._context, self._memory.missing_since
        if cached := self._retained.get(name):
            missing_since.pop(name, None)
            for key in list_permissive_annotations(cached):
                message = f"the ConfigMap {name} can be pruned; add {PRUNE_ANNOTATIONS[key]} to its {key}"
                self.warnings.append(Event(workload.resource, "ConfigMapNotRetained", message, warning=True))
            if build_retention_patch(cached, context.key.deployment, retain=True) is None:
                return
        is_polled = (
            context.now - missing_since.get(name, context.now)
        ).total_seconds() < _POLL_TIMEOUT_SECONDS
        if not (is_polled or has_changed):
            return
        if await self._update(name, retain=True):
            missing_since.pop(name, None)
        elif is_polled:
            missing_since.setdefault(name, context.now)
            self.requeue_delays.append(_POLL_SECONDS)

    async def _release_after_delay(self) -> None:
        if not self._retained:
            return
        now = self._context.now
        since = self._memory.absent_since = self._memory.absent_since or now
        if (remaining := RELEASE_DELAY_SECONDS - (now - since).total_seconds()) > 0:
            self.requeue_delays.append(remaining)
            return
        for name in self._retained:
            await self._update(name, retain=False)

    async def _update(self, name: str, *, retain: bool) -> bool:
        """Return False if the ConfigMap is missing, or is managed by a controller and not by a manifest."""
        client, (namespace, workload) = self._context.client, self._context.key
        try:
            config_map = await client.get(CONFIG_MAP, namespace, name)
            owners = config_map["metadata"].get("ownerReferences", []) if config_map else []
            if config_map is None or (retain and any(owner.get("controller") for owner in owners)):
                return False
            if patch := build_retention_patch(config_map, workload, retain=retain):
                await client.patch(CONFIG_MAP, config_map, patch)
        except ApiError as error:
            if not error.is_stale:
                log.warning(
                    "cannot annotate the ConfigMap %s: %s", name, error, extra=self._context.key._asdict()
                )
            self.requeue_delays.append(_POLL_SECONDS if error.is_stale else UNWATCHED_RETRY_SECONDS)
        return True


def _get_referenced_names(template: Json) -> set[str]:
    return {reference["name"] for reference in list_config_map_references(template)}


def _list_protected_models(workload: Workload, state: LedgerState) -> list[str]:
    """Return the ids of the incumbent and of the model that a rollback returns to."""
    incumbent = state.ledger.incumbent
    earlier = [
        item for item in list_rollback_targets(workload, state.ledger, state.history) if item != incumbent
    ]
    return list(filter(None, [incumbent, *earlier[:1]]))


def _iter_pod_config_maps(workload: Workload, state: LedgerState, model_ids: list[str]) -> Iterator[str]:
    templates = [revision.template for revision in workload.active_revisions]
    if not workload.is_paused:
        templates.append(get_adapter(workload.resource).get_template(workload.resource))
    for model_id in model_ids:
        recorded, binding = find_recorded_model(state.history, model_id), state.ledger.binding
        served = None
        with contextlib.suppress(InputError):  # the current template cannot take the recorded fields
            served = binding and find_served_template(
                model_id, workload, binding.target, recorded, state.ledger
            )
        if served:
            templates.append(served[1])
        elif recorded:
            yield from get_config_map_digests(recorded)
    for template in templates:
        yield from _get_referenced_names(template)


def _iter_baseline_config_maps(
    state: LedgerState, policy: ResolvedPolicy, model_ids: list[str]
) -> Iterator[str]:
    """Include the evidence that becomes the baseline after a rollback."""
    ledger = state.ledger
    sequences = {ledger.models[model_id].served for model_id in model_ids}
    evaluations = [
        ledger.incumbent_evaluation,
        *(entry.evaluation for entry in state.history if entry.sequence in sequences),
    ]
    for evaluation in evaluations:
        for ref in policy.get_baseline(ledger.replace(incumbent_evaluation=evaluation)):
            if get_scheme(ref.uri) == "configmap":
                yield split_uri(ref.uri)[0]
