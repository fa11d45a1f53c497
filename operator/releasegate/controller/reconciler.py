"""Reconciles one workload with all of its candidates. It is level-triggered: no step depends on an event."""

import logging
from collections.abc import Collection

from releasegate.api.candidate import CandidateStatus
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import HistoryEntryType
from releasegate.controller import events, metrics, pod_health, status
from releasegate.controller.blocked_metrics import build_blocked_samples
from releasegate.controller.collection.state_machine import stop_previews
from releasegate.controller.evaluator import Evaluator
from releasegate.controller.events import Event
from releasegate.controller.generated_candidates import Candidate, sync_generated_candidates
from releasegate.controller.hold_status import Blocking, HoldCause, find_hold_cause, write_hold_status
from releasegate.controller.incumbent import get_pinned_config_maps, restore_served_revision
from releasegate.controller.ledger_store import LedgerStore
from releasegate.controller.plans import abandon_plan, run_plan
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.controller.restore import check_restore
from releasegate.controller.retained_hold import RetainedHold
from releasegate.controller.retention import ConfigMapRetention
from releasegate.controller.snapshot import (
    InvalidCandidate,
    list_candidates,
    read_snapshot,
    resolve_candidate,
)
from releasegate.controller.upstream import record_upstream
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import CANDIDATE
from releasegate.kube.objects import get_name
from releasegate.names import ORIGIN_ANNOTATION
from releasegate.receipts.keys import SealError
from releasegate.release.approvals import (
    ResolvedCandidate,
    compute_approvals,
    find_governing_candidates,
    find_original_evaluation,
    find_plan_candidate,
    get_candidate_state,
)
from releasegate.release.history import ClusterSnapshot, LedgerState, find_unsealed_entry, get_binding
from releasegate.release.hold import decide_hold_on_reconcile, find_unsafe_revisions
from releasegate.release.ledger import get_hold_reason
from releasegate.release.workload import Workload
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.pod_template import get_field_names
from releasegate.workloads.reader import parse_workload
from releasegate.workloads.registry import get_adapter
from releasegate.workloads.retained import RetainAdapter

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, context: ReconcileContext) -> None:
        self._context = context
        self._events: list[Event] = []
        self._warnings: list[Event] = []
        """The persistent conditions. Each is posted once, when it begins."""
        self._requeue_delays: list[float | None] = []
        self.metrics = metrics.MetricsSnapshot()

    async def run(self) -> float | None:
        """Reconcile once, and return the seconds after which to reconcile again without a change."""
        memory = self._context.memory
        try:
            await self._reconcile(LedgerStore(self._context))
        except SealError as error:
            await self._handle_untrusted_ledger(str(error))
        finally:
            new_warnings = [event for event in self._warnings if event.message not in memory.warnings]
            memory.warnings.update(event.message for event in new_warnings)
            await events.post_events(self._context, [*self._events, *new_warnings])
        memory.warnings = {event.message for event in self._warnings}
        return min((delay for delay in self._requeue_delays if delay is not None), default=None)

    async def _reconcile(self, store: LedgerStore) -> None:
        context, at = self._context, self._context.timestamp

        snapshot, resources = await read_snapshot(context, store.state), list_candidates(context)
        if await self._wait_for_restore(store, snapshot, resources):
            return

        # The history comes first, because every later step depends on the ledger.
        snapshot = await self._record_history(store, snapshot)
        workload = snapshot.workload

        resolved = await self._resolve_candidates(snapshot, store.state, resources)
        valid = [candidate for candidate in resolved if isinstance(candidate, ResolvedCandidate)]
        evaluator = Evaluator(context, store, workload)
        for candidate in sorted(valid, key=lambda candidate: candidate.created_at):
            await evaluator.evaluate(candidate)
        self._requeue_delays.append(await record_upstream(context, store, snapshot.policy))
        candidates = [get_candidate_state(candidate, store.state, workload) for candidate in valid]
        governing = find_governing_candidates(candidates, workload, evaluator.stalled_request_ids)

        requested = governing.get(workload.model.id) if workload else None
        planned = find_plan_candidate(requested, store.ledger, workload)
        plan = await run_plan(context, store, snapshot, requested, planned)
        if plan.outcome:  # it has added a history entry
            planned = None
            candidates = [get_candidate_state(candidate, store.state, workload) for candidate in valid]

        await store.write_ledger(
            approvals=compute_approvals(governing, store.state, snapshot),
            config_maps=get_pinned_config_maps(store.state, workload),
            plan=plan.state,
        )
        workload = await self._enforce_hold(snapshot, store.ledger, governing.keys())
        await self._maintain_revisions(snapshot, workload, store.state)
        await self._retain_config_maps(snapshot, workload, store.state)

        reported = []
        for state in candidates:
            request_id = state.inputs.request_id
            progress = plan if planned and planned.inputs.request_id == request_id else None
            pending = evaluator.pending.get(request_id)
            new_status = status.build_status(state, pending, progress, store.ledger, workload, at)
            reported.append(await self._write_status(state.resource, new_status, workload))
        for invalid in (candidate for candidate in resolved if isinstance(candidate, InvalidCandidate)):
            new_status = status.build_invalid_status(invalid, workload, at)
            reported.append(await self._write_status(invalid.resource, new_status, workload))
            self._requeue_delays.append(invalid.requeue_after)
        if workload:
            governing_resource = requested.resource if requested else None
            cause = find_hold_cause(workload, store.ledger, snapshot.policy, reported, governing_resource)
            self._requeue_delays.append(await write_hold_status(context, workload.resource, cause))
            self.metrics.samples += build_blocked_samples(context, workload.resource, cause)
            await self._report_start_failures(workload)
        self._requeue_delays += [
            plan.requeue_after,
            *(item.requeue_after for item in evaluator.pending.values()),
        ]
        self.metrics.samples += metrics.build_workload_samples(workload, store.ledger)
        self.metrics.plan = plan.state

        await evaluator.delete_finished_objects()
        in_use = [item.approval_state.sealed for item in candidates if item.approval_state]
        originals = [find_original_evaluation(store.state, sealed) for sealed in in_use]
        await store.prune_evaluations({sealed.name for sealed in [*in_use, *originals]})

    async def _wait_for_restore(
        self, store: LedgerStore, snapshot: ClusterSnapshot, candidates: list[Json]
    ) -> bool:
        """During a restore, seal and evaluate nothing. A restored ledger still decides the hold."""
        workloads = [snapshot.workload.resource] if snapshot.workload else []
        if (delay := check_restore(self._context, store, [*workloads, *candidates])) is None:
            return False
        self._requeue_delays.append(delay)
        if store.ledger_object:
            await self._enforce_hold(snapshot, store.ledger)
        message = (
            "waiting for the receipts and the ledger of a restore; if this is not one, remove the annotation "
            f"{ORIGIN_ANNOTATION} from the workload and its candidates"
        )
        await self._report_suspension("Restoring", message, final=False)
        return True

    async def _handle_untrusted_ledger(self, message: str) -> None:
        """Stop plans and previews, and set reason `LedgerNotTrusted` on every candidate."""
        self._requeue_delays += [UNWATCHED_RETRY_SECONDS, await abandon_plan(self._context)]
        await stop_previews(self._context)
        await self._report_suspension("LedgerNotTrusted", message, final=True)

    async def _report_suspension(self, reason: str, message: str, *, final: bool) -> None:
        context = self._context
        if workload := context.get_cached_workload():
            self._warnings.append(Event(workload, reason, message, warning=True))
            is_held = get_adapter(workload).get_hold(workload).owner is not None
            self.metrics.samples.append(metrics.Sample("deployment_held", (), is_held))
            blocking = Blocking.IMMEDIATELY if final else Blocking.NEVER
            cause = HoldCause(message, blocking, reason=reason) if is_held else None
            self.metrics.samples += build_blocked_samples(context, workload, cause)
            self._requeue_delays.append(await write_hold_status(context, workload, cause))
        for resource in list_candidates(context):
            invalid = InvalidCandidate(resource, reason, message, final)
            await self._write_status(
                resource, status.build_invalid_status(invalid, None, context.timestamp), None
            )

    async def _record_history(self, store: LedgerStore, snapshot: ClusterSnapshot) -> ClusterSnapshot:
        while entry := find_unsealed_entry(snapshot, store.state, self._context.timestamp):
            await store.seal_entry(entry)
            self._events += events.build_history_events(entry, snapshot.workload)
            if (
                entry.aliases or entry.type is HistoryEntryType.REJECT
            ):  # these change how models are identified
                snapshot = await read_snapshot(self._context, store.state)
        # A workload that was created held is bound with no entry, so that nothing is adopted later.
        await store.write_ledger(binding=get_binding(snapshot, store.ledger))
        self._context.memory.has_ledger = store.ledger_object is not None
        return snapshot

    async def _resolve_candidates(
        self, snapshot: ClusterSnapshot, state: LedgerState, resources: list[Json]
    ) -> list[Candidate]:
        context, workload, policy = self._context, snapshot.workload, snapshot.policy
        candidates = [await resolve_candidate(context, resource, state.ledger) for resource in resources]
        if workload is None or policy is None:
            return candidates
        candidates, warning = await sync_generated_candidates(context, workload, policy, state, candidates)
        if warning:
            self._warnings.append(warning)
            self._requeue_delays.append(UNWATCHED_RETRY_SECONDS)
        return candidates

    async def _enforce_hold(
        self, snapshot: ClusterSnapshot, ledger: Ledger, candidate_ids: Collection[str] = ()
    ) -> Workload | None:
        """Lift or place the hold, and return the stored workload. Admission can overrule the request."""
        workload = snapshot.workload
        if workload and isinstance(adapter := get_adapter(workload.resource), RetainAdapter):
            retained = RetainedHold(self._context, adapter)
            workload = await retained.enforce(workload, ledger, snapshot.policy, candidate_ids)
            self._events += retained.events
            self._warnings += retained.warnings
            self._requeue_delays += retained.requeue_delays
            return workload
        if workload is None or workload.eval_config is None:
            return workload
        if (hold := decide_hold_on_reconcile(workload, ledger, snapshot.policy)) == workload.hold:
            return workload
        patch = ADAPTER.build_hold_patch(hold)
        patch["metadata"]["resourceVersion"] = workload.resource["metadata"]["resourceVersion"]
        patched = await self._context.patch(ADAPTER.kind, workload.resource, patch)
        workload = parse_workload(patched, workload.model, workload.revisions)
        if not workload.hold.owner:
            self._events.append(Event(patched, "Released", f"the hold on {workload.model.label} is lifted"))
        return workload

    async def _maintain_revisions(
        self, snapshot: ClusterSnapshot, workload: Workload | None, state: LedgerState
    ) -> None:
        """Delete the revisions that must not start, restore the served one, and report a hold."""
        context, ledger = self._context, state.ledger
        if workload is None or workload.eval_config is None:
            return
        has_revisions = get_adapter(workload.resource) is ADAPTER
        for revision in find_unsafe_revisions(workload, ledger) if has_revisions else []:
            await context.client.delete(ADAPTER.revision_kind, revision.resource, if_unchanged=True)
        reason = workload.is_held and get_hold_reason(ledger, workload.model, snapshot.policy)
        try:
            if has_revisions and (event := await restore_served_revision(context, state, workload)):
                self._events.append(event)
        except InputError as error:
            reason = f"{reason}; {error}"
            self._requeue_delays.append(UNWATCHED_RETRY_SECONDS)
        if reason:
            self._warnings.append(Event(workload.resource, "Held", reason, warning=True))
        has_volume_field = ledger.binding and get_field_names(ledger.binding.target, "volume")
        if reason and workload.model.unclear and has_volume_field:
            self._requeue_delays.append(UNWATCHED_RETRY_SECONDS)  # its ConfigMap may be created later

    async def _retain_config_maps(
        self, snapshot: ClusterSnapshot, workload: Workload | None, state: LedgerState
    ) -> None:
        retention = ConfigMapRetention(self._context)
        await retention.reconcile(workload, state, snapshot.policy)
        self._requeue_delays += retention.requeue_delays
        self._warnings += retention.warnings

    async def _report_start_failures(self, workload: Workload) -> None:
        for revision in pod_health.list_degraded_revisions(workload):
            self._requeue_delays.append(pod_health.POLL_SECONDS)
            if cause := await pod_health.find_start_failure(self._context, workload, revision):
                message = f"a Pod of {revision.model.label} cannot start during the hold: {cause}"
                self._warnings.append(Event(workload.resource, "PodsCannotStart", message, warning=True))

    async def _write_status(self, candidate: Json, new: CandidateStatus, workload: Workload | None) -> Json:
        """Return `candidate` with the status `new`."""
        self.metrics.samples += metrics.build_candidate_samples(get_name(candidate), new)
        updated = candidate | {"status": new.to_json()}
        if updated == candidate:
            return updated
        try:
            written = await self._context.client.replace(CANDIDATE, updated, "status")
        except ApiError as error:  # one candidate that cannot be stored must not stop the others
            if error.is_stale or error.status == 0:
                raise
            log.error(
                "cannot write the status of %s: %s",
                get_name(candidate),
                error,
                extra=self._context.key._asdict(),
            )
            self._requeue_delays.append(UNWATCHED_RETRY_SECONDS)
            return updated
        self._context.cache.put(CANDIDATE, written, skip_notification=True)
        self._events += events.build_status_events(candidate, updated, workload)
        return updated
