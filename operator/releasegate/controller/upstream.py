"""Seals whether a model meets the `upstream` gate, from the history of another workload in this cluster."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from releasegate.api.gate import Outcome
from releasegate.api.ledger import ModelIdentity
from releasegate.api.plans import parse_duration
from releasegate.api.receipt import HistoryEntryType
from releasegate.api.upstream import Upstream
from releasegate.controller.ledger_store import LedgerStore
from releasegate.controller.reconcile_context import ReconcileContext, ReconcileMemory
from releasegate.kube.work_queue import WorkloadKey
from releasegate.receipts.keys import SealError
from releasegate.release.evaluation_inputs import ResolvedPolicy, build_evaluation_ref
from releasegate.release.history import LedgerState
from releasegate.release.ledger import build_next_entry, has_served
from releasegate.release.restore import is_history_complete
from releasegate.release.upstream import get_serving_seconds
from releasegate.workloads.registry import get_adapter

_POLL_SECONDS = 5
"""The upstream is read from the cache. Its changes do not enqueue this workload."""


async def record_upstream(
    context: ReconcileContext, store: LedgerStore, policy: ResolvedPolicy | None
) -> float | None:
    """Seal each change of the gate's outcome for a model that has not rolled out here.

    Return the seconds until the next check. No entry or message says more of the upstream than the outcome.
    """
    settings = policy.spec.gates.upstream if policy else None
    if policy is None or settings is None or settings.public_key or settings.namespace is None:
        return None
    waiting = [
        sealed
        for sealed in store.state.evaluations
        if sealed.record.policy_id == policy.id and not has_served(store.ledger, sealed.record.model)
    ]
    if not waiting:
        return None
    key = WorkloadKey(settings.namespace, settings.deployment or context.key.deployment)
    upstream_context, state = replace(context, key=key, memory=ReconcileMemory()), None
    with contextlib.suppress(SealError):
        state = LedgerStore(upstream_context).state
    # The history has no entry for a workload that is deleted or has no available Pod.
    outages = context.memory.upstream_outages.setdefault(key, {})
    until = context.now if _has_available_pods(upstream_context) else None
    if state and until is None:
        outages[state.ledger.sequence] = context.now
    delays: list[float] = [_POLL_SECONDS]
    for sealed in waiting:
        outcomes = [
            entry.outcome
            for entry in store.state.history
            if entry.type is HistoryEntryType.UPSTREAM
            and entry.evaluation
            and entry.evaluation.sha256 == sealed.sha256
        ]
        # An outage after the duration must not stop a rollout here. A rejection or an override does.
        if was_met := outcomes[-1:] == [Outcome.PASSED]:
            remaining = _get_remaining_seconds(state, sealed.record.model, settings, context.now)
        else:
            remaining = _get_remaining_seconds(state, sealed.record.model, settings, until, outages)
        delays += [remaining] if remaining else []
        if (is_met := remaining == 0) != was_met:
            condition = f"served in {key.namespace}/{key.deployment} for {settings.min_duration}"
            entry = build_next_entry(
                store.ledger,
                HistoryEntryType.UPSTREAM,
                context.timestamp,
                f"the model has {condition}"
                if is_met
                else f"the model no longer counts as having {condition}",
                sealed.record.model,
                evaluation=build_evaluation_ref(sealed),
                outcome=Outcome.PASSED if is_met else Outcome.INCONCLUSIVE,
            )
            await store.seal_entry(entry)
    return min(delays)


def _has_available_pods(context: ReconcileContext) -> bool:
    resource = context.get_cached_workload()
    return resource is not None and get_adapter(resource).get_rollout_state(resource).available_replicas > 0


def _get_remaining_seconds(
    state: LedgerState | None,
    model: ModelIdentity,
    settings: Upstream,
    until: datetime | None,
    outages: Mapping[int, datetime] | None = None,
) -> float | None:
    """Return 0 if the gate is met, the seconds that are missing if the model has served, and else None."""
    if state is None or not is_history_complete(state):
        return None
    seconds = get_serving_seconds(state, model, until, outages)
    return None if seconds is None else max(parse_duration(settings.min_duration) - seconds, 0)
