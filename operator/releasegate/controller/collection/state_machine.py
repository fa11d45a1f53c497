"""Advances one model's collection: starts its preview, runs each task's Job, and stops the preview.

Each try has its own ReplicaSet. After it finishes or fails, the ReplicaSet remains with no Pods, as the
record of the try.
"""

import json
from dataclasses import dataclass
from typing import Literal
from uuid import uuid4

from releasegate import clock
from releasegate.controller.collection import preview
from releasegate.controller.collection.job_spec import build_collect_job
from releasegate.controller.collection.progress import CollectionProgress, CollectionState
from releasegate.controller.collection.shards import read_progress_message, read_shards
from releasegate.controller.jobs import retry, runner
from releasegate.controller.jobs.retry import Failure
from releasegate.controller.jobs.spec import build_step_labels, build_step_metadata
from releasegate.controller.jobs.state import get_age_seconds, get_failure
from releasegate.controller.pending import PendingResult, merge_pending_results
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.evaluation.collector.attempts import CollectionTask
from releasegate.evaluation.collector.cache_key import CollectedEvidence, Collections, check_baseline_errors
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import JOB, REPLICA_SET, SERVICE, Kind
from releasegate.kube.objects import get_annotations, get_labels
from releasegate.kube.pod_selectors import NETWORK_POLICY, list_pod_selectors
from releasegate.names import GROUP
from releasegate.release.approvals import ResolvedCandidate
from releasegate.workloads.adapter import PodSet
from releasegate.workloads.network_policies import find_egress_error

type Role = Literal["candidate", "incumbent"]

_STATE_ANNOTATION, _BATCH_ANNOTATION = f"{GROUP}/collection", f"{GROUP}/shards"


@dataclass(frozen=True)
class NextTry:
    """A new preview is due. The caller resolves its Pod template, which can cost API reads, and starts it."""

    previous: CollectionState | None
    pod_template_digest: str


def build_output_uri(candidate: ResolvedCandidate, directory_name: str) -> str:
    collect, ledger = candidate.inputs.policy.spec.collect, candidate.inputs.ledger
    assert collect is not None
    return f"{collect.storage}/{ledger.namespace}/{ledger.deployment}/{directory_name}"


async def stop_previews(context: ReconcileContext) -> None:
    """Scale the workload's previews to zero. Each keeps its state, so its collection can resume."""
    for replica_set in filter(preview.is_using_slot, context.find(REPLICA_SET)):
        await context.patch(REPLICA_SET, replica_set, {"spec": {"replicas": 0}})


class CollectionStateMachine:
    def __init__(
        self, context: ReconcileContext, candidate: ResolvedCandidate, role: Role, tasks: list[CollectionTask]
    ) -> None:
        policy = candidate.inputs.policy.spec
        assert policy.collect is not None
        self._context, self._candidate, self._role, self._tasks = context, candidate, role, tasks
        self._policy, self._collect = policy, policy.collect
        self._job_template_digest = compute_digest(policy.job_template.model_dump_json())

    @property
    def is_done(self) -> bool:
        tries = self._list_tries()
        return self._find_next_task(_parse_state(tries[-1]).progress if tries else {}) is None

    async def finish(self) -> Collections:
        """Stop whatever still runs, and return the results of the tasks. Requires `is_done`."""
        await self.suspend()
        if not self._tasks:
            return {}
        state, collections = _parse_state(self._list_tries()[-1]), {}
        for task in self._tasks:
            progress = state.progress[task.key]
            # The previews are counted because the model may have crashed in some.
            details = {"previews": state.try_number, **progress.build_details()}
            collections[task.benchmark] = CollectedEvidence(progress.finished_runs, details)
        return collections

    async def advance(self, pod_template_digest: str) -> PendingResult | NextTry | None:
        """Run the next step. Return None when every task is done."""
        if not (tries := self._list_tries()):
            return NextTry(None, pod_template_digest)
        *earlier_tries, self._replica_set = tries
        for replica_set in earlier_tries:
            await self._context.delete(REPLICA_SET, replica_set)
        state = self._state = _parse_state(self._replica_set)
        if (task := self._find_next_task(state.progress)) is None:
            return None
        is_stopped = not self._replica_set["spec"]["replicas"]
        is_collecting = not is_stopped and state.restart_counts
        needs_new_pods = state.pod_template_digest != pod_template_digest and not is_collecting
        if needs_new_pods or state.job_template_digest != self._job_template_digest:
            if not is_stopped:  # stop it first, because the next preview may be refused
                await self._save_state(stop=True)
            return NextTry(state.replace(failure=None), pod_template_digest)
        if is_stopped:
            return await self._advance_stopped() or NextTry(state, pod_template_digest)
        outcome = await self._advance_running(task)
        if isinstance(outcome, PendingResult):
            return self._add_previous_failure(outcome)
        if outcome:
            with retry.record_failure(outcome, state.failure, self._context.now) as failure:
                await self._save_state(failure=failure, stop=True)
        return await self.advance(pod_template_digest)

    async def start_try(self, next_try: NextTry, pod_set: PodSet, model: Json) -> PendingResult:
        """Create a preview from `pod_set`, which runs the model values `model`, if a slot is free."""
        context, previous = self._context, next_try.previous
        self._state = CollectionState(
            progress=previous.progress if previous else {},
            try_number=previous.try_number + 1 if previous else 1,
            model=model,
            job_template_digest=self._job_template_digest,
            pod_template_digest=next_try.pod_template_digest,
            failure=previous.failure if previous else None,
        )
        # The name is deterministic, so a create request whose response was lost makes no second preview.
        suffix = compute_digest([self._candidate.inputs.request_id, self._state.try_number])[:10]
        metadata = build_step_metadata(self._candidate, self._role, suffix)
        metadata["annotations"] |= {_STATE_ANNOTATION: self._state.model_dump_json()}
        await self._delete_jobs()
        with context.operator.limiters[REPLICA_SET].claim(context.key) as granted:
            if granted:
                return await self._create_preview(metadata, pod_set)
        message = "waiting for a free preview slot (maxRunningPreviews)"
        return self._add_previous_failure(PendingResult(message))

    async def suspend(self) -> None:
        """Delete the Jobs and scale the preview to zero. Finished shards are kept for the next try."""
        await self._delete_jobs()
        for replica_set in self._find_objects(REPLICA_SET):
            if replica_set["spec"]["replicas"]:
                await self._context.patch(REPLICA_SET, replica_set, {"spec": {"replicas": 0}})

    async def cancel(self) -> None:
        """Delete the Jobs and any running preview of a collection that cannot continue."""
        await self._delete_jobs()
        for replica_set in self._find_objects(REPLICA_SET):
            if replica_set["spec"]["replicas"]:
                await self._context.delete(REPLICA_SET, replica_set)

    async def _create_preview(self, metadata: Json, pod_set: PodSet) -> PendingResult:
        context, settings, target = self._context, self._collect.preview, self._policy.target
        services = await list_pod_selectors(context.client, context.key.namespace)
        policies = await context.client.list(NETWORK_POLICY, context.key.namespace)
        try:
            replica_set = preview.build_replica_set(metadata, pod_set, services, settings, target)
            if egress_error := find_egress_error(policies, pod_set.template, replica_set["spec"]["template"]):
                raise InputError(egress_error)
            await context.create(REPLICA_SET, replica_set)
        except InputError as error:
            if _is_refusal(error):
                return PendingResult(f"the preview cannot be created: {error}", "preview_refused", True, 30)
        return self._add_previous_failure(PendingResult("its preview is starting", requeue_after=1))

    def _create_progress(self, task: CollectionTask) -> CollectionProgress:
        # The directory is unique, so the files of a sealed receipt are never overwritten.
        name = f"{self._context.now:%Y%m%d-%H%M%S}-{uuid4().hex[:12]}-{task.benchmark}".rstrip("-")
        uri = build_output_uri(self._candidate, name)
        return CollectionProgress(output_uri=uri, shards=self._collect.shards, run_count=task.entry_count)

    async def _advance_stopped(self) -> PendingResult | None:
        """Return None if the next try is due. A preview that was scaled down externally has no failure."""
        if (failure := self._state.failure) is None:
            return None
        for job in self._find_objects(JOB):
            if not get_failure(job):  # the Job remains until the next try, for its log
                await runner.stop_job(self._context, job, failure)
        return retry.check_backoff(failure, retry.PREVIEW_BACKOFF, self._context.now)

    async def _advance_running(self, task: CollectionTask) -> PendingResult | Failure | None:
        """Return None if the state has changed, and the next step can run immediately."""
        state, pods = self._state, runner.find_owned_pods(self._context, self._replica_set)
        if state.restart_counts is None:
            return preview.detect_crash_loop(pods) or await self._check_readiness(pods)
        if failure := preview.detect_interruption(pods, state.restart_counts):
            return failure
        if (progress := state.progress.get(task.key)) is None:
            await self._save_state(progress=state.progress | {task.key: self._create_progress(task)})
            return None
        for job in self._find_objects(JOB):
            batch = json.loads(get_annotations(job)[_BATCH_ANNOTATION])
            if [batch["try"], batch["run"]] == [state.try_number, progress.run_uri]:
                return await self._read_job(task, job, batch["shards"])
            await self._context.delete(JOB, job)
        return await self._start_job(task)

    async def _check_readiness(self, pods: list[Json]) -> PendingResult | Failure | None:
        context, replica_set = self._context, self._replica_set
        if preview.is_ready(replica_set, pods):
            try:
                await context.client.create(SERVICE, preview.build_service(replica_set))
            except ApiError as error:
                if _is_refusal(error):
                    return Failure(reason="preview_refused", message=f"its Service is refused: {error}")
            await self._save_state(restart_counts=preview.count_restarts(pods))
            return None
        timeout = self._collect.preview.timeout_seconds
        cause = preview.describe_unready_cause(replica_set, pods)
        age = clock.get_seconds_since(replica_set["metadata"]["creationTimestamp"], context.now)
        if age < timeout:
            return PendingResult(f"its preview is not ready yet: {cause}", requeue_after=timeout - age)
        message = f"the preview was not ready in {timeout} s ({cause}); see collect.preview.timeoutSeconds"
        return Failure(reason="preview_not_ready", message=message, is_stalled=True)

    async def _start_job(self, task: CollectionTask) -> PendingResult | Failure:
        state, settings = self._state, self._context.operator.settings
        progress, endpoint = state.progress[task.key], preview.get_endpoint(self._replica_set)
        try:
            job = build_collect_job(
                self._candidate, self._role, task, progress, state.model, endpoint, settings
            )
        except InputError as error:
            return Failure(reason="refused", message=str(error), is_retryable=False)
        batch = {"try": state.try_number, "run": progress.run_uri, "shards": progress.get_next_shards()}
        job["metadata"]["annotations"][_BATCH_ANNOTATION] = json.dumps(batch)
        pending = await runner.start_job(self._context, job, None)
        return Failure(reason=pending.cause, message=pending.message) if pending.cause else pending

    async def _read_job(
        self, task: CollectionTask, job: Json, shards: list[int]
    ) -> PendingResult | Failure | None:
        context, request_id = self._context, self._candidate.inputs.request_id
        others = dict(self._state.progress)
        progress = others.pop(task.key)
        prefix = f"benchmark {task.benchmark}: " if task.benchmark else ""
        states = await read_shards(context, job, shards, progress.stored_shards, request_id)
        if states.stored != progress.stored_shards:
            progress = progress.apply_shards(states.stored)
            if self._role == "incumbent" and (error := check_baseline_errors(progress.build_details())):
                self._state = self._state.replace(progress=others)
                return Failure(reason="baseline_in_doubt", message=prefix + error)
            updated = others | {task.key: progress}
            await self._save_state(progress=updated, stop=self._find_next_task(updated) is None)
        # A failure is reported after the other shards finish, so that their results are kept.
        if states.pending and not progress.is_done:
            pending = merge_pending_results(states.pending)
            message = None if pending.cause else await read_progress_message(context, states)
            prefix += f"run {progress.run_number} of {progress.run_count}: " if progress.run_count > 1 else ""
            # The built-in collector reports progress in its log, which cannot be watched.
            poll_interval = min(max(get_age_seconds(job, context.now) / 10, 2), 30)
            delay = pending.requeue_after if self._collect.container else poll_interval
            return PendingResult(prefix + (message or pending.message), pending.cause, requeue_after=delay)
        if states.failures and not progress.is_done:
            return states.failures[0].replace(message=prefix + states.failures[0].message)
        await context.delete(JOB, job)  # this also terminates any sidecar or shard that still runs
        return None

    async def _save_state(self, stop: bool = False, **changes: object) -> None:
        """Store `changes`. With `stop`, scale the preview to zero in the same write."""
        self._state = self._state.replace(**changes)
        patch: Json = {"metadata": {"annotations": {_STATE_ANNOTATION: self._state.model_dump_json()}}}
        patch |= {"spec": {"replicas": 0}} if stop else {}
        self._replica_set = await self._context.patch(REPLICA_SET, self._replica_set, patch)

    def _add_previous_failure(self, pending: PendingResult) -> PendingResult:
        if (previous := self._state.failure) is None:
            return pending
        suffix = f"(try {retry.get_try_number(previous)}; previous failure: {previous.message})"
        message = f"{pending.message} {suffix}"
        return PendingResult(message, previous.reason, previous.is_final, pending.requeue_after)

    def _find_next_task(self, progress: dict[str, CollectionProgress]) -> CollectionTask | None:
        finished_keys = {key for key, item in progress.items() if item.is_done}
        return next((task for task in self._tasks if task.key not in finished_keys), None)

    def _list_tries(self) -> list[Json]:
        return sorted(self._find_objects(REPLICA_SET), key=lambda item: _parse_state(item).try_number)

    def _find_objects(self, kind: Kind) -> list[Json]:
        labels = build_step_labels(self._candidate, self._role)
        return [item for item in self._context.find(kind) if labels.items() <= get_labels(item).items()]

    async def _delete_jobs(self) -> None:
        for job in self._find_objects(JOB):
            await self._context.delete(JOB, job)


def _is_refusal(error: InputError) -> bool:
    """Return False if the object already exists. Re-raise a transient error, so that it is retried."""
    if not isinstance(error, ApiError) or error.status in (400, 403, 422):
        return True
    if error.is_conflict:
        return False
    raise error


def _parse_state(replica_set: Json) -> CollectionState:
    return CollectionState.model_validate_json(get_annotations(replica_set)[_STATE_ANNOTATION])
