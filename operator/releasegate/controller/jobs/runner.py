"""Runs one Job to its result: creates it when a slot is free, reads its Pod, and retries with backoff."""

import hashlib
import re
import socket

from pydantic import ValidationError

from releasegate.controller.jobs import retry
from releasegate.controller.jobs import state as job_state
from releasegate.controller.jobs.image_identity import ImageIdentity, get_image_identity
from releasegate.controller.jobs.retry import Failure
from releasegate.controller.jobs.spec import SPEC_ANNOTATION, STEP_LABEL
from releasegate.controller.jobs.state import (
    FAILURE_ANNOTATION,
    PREVIOUS_FAILURE_ANNOTATION,
    RESULT_ANNOTATION,
    BlockedPod,
    CompletedPod,
    get_failure,
)
from releasegate.controller.pending import PendingResult
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.evaluation.compression import compress_json, decompress_json
from releasegate.evaluation.protocol import MAX_LOG_BYTES, JobResult
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import EVENT, JOB, POD
from releasegate.kube.objects import get_annotations, get_labels, get_name, is_owned_by
from releasegate.names import REQUEST_LABEL

_OPERATOR_CONTAINER = "operator"
_SLOW_START_SECONDS = 15
_LOG_RETRY_SECONDS, _LOG_TIMEOUT_SECONDS = 5, 600
_DIGEST = re.compile(r"[0-9a-f]{64}")
_MAX_RESULT_BYTES = 240_000  # the annotations of an object are limited to 256 KiB
_STOP_PATCH: Json = {"spec": {"activeDeadlineSeconds": 1}}
"""An expired deadline terminates the containers that still run in a Job."""
_JOB_DELETED = Failure(
    reason="job_deleted", message="the Job was deleted before it gave a result", try_count=0
)


async def run_job(
    context: ReconcileContext, manifest: Json, request_id: str, *, store_result: bool = False
) -> JobResult | PendingResult:
    """Advance the Job `manifest`.

    Set `store_result` if other steps follow. It copies the result to the Job, as the Pod may be deleted.
    """
    job = await _prune_jobs(context, manifest)
    name, observed_names = get_name(manifest), _get_observed_names(context, manifest)
    if job is None:
        return await start_job(context, manifest, _JOB_DELETED if name in observed_names else None)
    if stored_result := get_annotations(job).get(RESULT_ANNOTATION):
        return JobResult.model_validate_json(decompress_json(stored_result))
    failure = get_failure(job)
    if failure is None:
        observed_names.add(name)
        pod = next(iter(find_owned_pods(context, job)), None)
        outcome = await read_pod_outcome(context, job, pod, request_id)
        if isinstance(outcome, JobResult) and store_result:
            await _store_result(context, job, pod, outcome)
        if not isinstance(outcome, Failure):
            return outcome
        previous = get_failure(job, PREVIOUS_FAILURE_ANNOTATION)
        with retry.record_failure(outcome, previous, context.now) as failure:
            await stop_job(context, job, failure)
    observed_names.discard(name)
    pending = retry.check_backoff(failure, retry.JOB_BACKOFF, context.now)
    return pending or await start_job(context, manifest, failure)


async def _store_result(context: ReconcileContext, job: Json, pod: Json | None, result: JobResult) -> None:
    """Annotate `job` with `result`. One that is too large is read from the log again instead."""
    text = compress_json(result.model_dump_json(exclude_none=True), _MAX_RESULT_BYTES)
    if len(text) <= _MAX_RESULT_BYTES:
        has_sidecar = pod and len(pod["spec"]["containers"]) > 1
        metadata = {"annotations": {RESULT_ANNOTATION: text}}
        await context.patch(JOB, job, {"metadata": metadata} | (_STOP_PATCH if has_sidecar else {}))


async def _prune_jobs(context: ReconcileContext, manifest: Json) -> Json | None:
    """Return the latest try of the step of `manifest`. Delete earlier tries, and Jobs with another spec."""

    def get_step_key(job: Json) -> list[str | None]:
        return [get_labels(job).get(key) for key in (REQUEST_LABEL, STEP_LABEL)]

    jobs = [job for job in context.find(JOB) if get_step_key(job) == get_step_key(manifest)]
    spec_digest = get_annotations(manifest)[SPEC_ANNOTATION]
    tries = [job for job in jobs if get_annotations(job).get(SPEC_ANNOTATION) == spec_digest]
    latest = max(tries, key=lambda job: int(get_name(job).rpartition("-")[2]), default=None)
    for job in jobs:
        if job is not latest:
            await context.delete(JOB, job)
    return latest


async def start_job(context: ReconcileContext, manifest: Json, previous: Failure | None) -> PendingResult:
    """Create the try that follows the failure `previous`, if a slot is free."""
    name = f"{get_name(manifest)}-{retry.get_try_number(previous)}"
    failure_annotation = {PREVIOUS_FAILURE_ANNOTATION: previous.model_dump_json()} if previous else {}
    annotations = get_annotations(manifest) | failure_annotation
    job = manifest | {"metadata": manifest["metadata"] | {"name": name, "annotations": annotations}}
    with context.operator.limiters[JOB].claim(context.key) as granted:
        if not granted and job_state.is_using_slot(job):
            message = "waiting for a free Job slot (maxRunningJobs)"
            return retry.build_retry_result(previous) if previous else PendingResult(message)
        try:
            await context.create(JOB, job)
        except ApiError as error:
            existing = error.is_conflict and await context.client.get(JOB, context.key.namespace, name)
            if existing and REQUEST_LABEL in get_labels(existing):  # the operator's, but not yet cached
                return PendingResult(f"the Job {name} is running", requeue_after=1)
            if error.status not in (400, 403, 409, 422):
                raise
            message = f"the Job cannot be created: {error}"
            return PendingResult(message, "job_refused", final=True, requeue_after=30)
    _get_observed_names(context, manifest).add(get_name(manifest))
    return _build_running_result(job, _SLOW_START_SECONDS)


async def stop_job(context: ReconcileContext, job: Json, failure: Failure) -> None:
    """Terminate the Pods of `job`. The Job remains until the next try, annotated with `failure`."""
    metadata = {"annotations": {FAILURE_ANNOTATION: failure.model_dump_json()}}
    await context.patch(JOB, job, {"metadata": metadata} | _STOP_PATCH)


def find_owned_pods(context: ReconcileContext, owner: Json) -> list[Json]:
    return [pod for pod in context.find(POD) if is_owned_by(pod, owner)]


def _get_observed_names(context: ReconcileContext, manifest: Json) -> set[str]:
    return context.memory.jobs.setdefault(get_labels(manifest)[REQUEST_LABEL], set())


def _build_running_result(job: Json, requeue_after: float | None) -> PendingResult:
    if previous := get_failure(job, PREVIOUS_FAILURE_ANNOTATION):
        return retry.build_retry_result(previous, requeue_after)
    activity = "waits in its Kueue queue" if job["spec"].get("suspend") else "is running"
    return PendingResult(f"the Job {get_name(job)} {activity}", requeue_after=requeue_after)


async def read_pod_outcome(
    context: ReconcileContext, job: Json, pod: Json | None, request_id: str
) -> JobResult | Failure | PendingResult:
    is_rewritten = pod is not None and job_state.has_rewritten_image(job, pod)
    state = job_state.get_job_state(job, pod, await _fetch_operator_image(context) if is_rewritten else None)
    if isinstance(state, CompletedPod):
        return await _read_result(context, state, request_id)
    if isinstance(state, Failure):
        return state
    age = job_state.get_age_seconds(pod or job, context.now)  # a shard's Pod may be much newer than its Job
    is_starting = not job["spec"].get("suspend") and not (pod and job_state.has_started(pod))
    if state is None and is_starting and age >= _SLOW_START_SECONDS:
        state = await _read_startup_warning(context, pod or job)
    if state is None:
        return _build_running_result(job, _SLOW_START_SECONDS if is_starting else None)
    if age >= state.timeout_seconds:
        return Failure(reason=state.reason, message=state.message, is_stalled=True)
    previous = get_failure(job, PREVIOUS_FAILURE_ANNOTATION)
    is_final = bool(previous and previous.is_final)
    return PendingResult(state.message, state.reason, is_final, state.timeout_seconds - age)


async def _fetch_operator_image(context: ReconcileContext) -> ImageIdentity | None:
    """Return the image of this replica's Pod. During an upgrade, other replicas run another version."""
    selector = f"metadata.name={socket.gethostname()}"  # the operator may list Pods, but not get one
    for pod in await context.client.list(POD, context.operator.settings.namespace, fieldSelector=selector):
        for container in pod["spec"]["containers"]:
            if container["name"] == _OPERATOR_CONTAINER:
                return get_image_identity(pod, container)
    return None


async def _read_startup_warning(context: ReconcileContext, resource: Json) -> BlockedPod | None:
    """Read the last Warning Event. Only Events report a quota, a missing service account or a mount error."""
    selector = f"involvedObject.uid={resource['metadata']['uid']},type=Warning"
    if events := await context.client.list(EVENT, context.key.namespace, fieldSelector=selector):
        return BlockedPod("cannot_start", f"the Job's Pod cannot start: {events[-1]['message']}", 600)
    return None


async def read_pod_log(context: ReconcileContext, pod: Json, **parameters: str) -> bytes:
    """Return the log of the gate container. `parameters` are the query parameters that limit it."""
    path = f"{POD.build_path(context.key.namespace, get_name(pod))}/log"
    return await context.client.request("GET", path, None, container=job_state.GATE_CONTAINER, **parameters)


def _wait_for_log(context: ReconcileContext, pod: Json, cause: str) -> Failure | PendingResult:
    """Keep a finished Pod while its log is unreadable, because its kubelet may only be restarting."""
    pod_uids = {item["metadata"]["uid"] for item in context.find(POD)}
    first_errors = {uid: at for uid, at in context.memory.unreadable_logs.items() if uid in pod_uids}
    first_error = first_errors.setdefault(pod["metadata"]["uid"], context.now)
    context.memory.unreadable_logs = first_errors
    message = f"the Job's log cannot be read: {cause}"
    if (context.now - first_error).total_seconds() >= _LOG_TIMEOUT_SECONDS:
        return Failure(reason="log_unreadable", message=message)
    return PendingResult(f"{message} (reading it again)", "log_unreadable", requeue_after=_LOG_RETRY_SECONDS)


async def _read_result(
    context: ReconcileContext, state: CompletedPod, request_id: str
) -> JobResult | Failure | PendingResult:
    try:
        log = await read_pod_log(context, state.pod, tailLines="200", limitBytes=str(MAX_LOG_BYTES))
    except ApiError as error:
        if error.status == 0:
            raise
        return _wait_for_log(context, state.pod, str(error))
    lines = (line for line in log.split(b"\n") if hashlib.sha256(line).hexdigest() == state.result_digest)
    line = next(lines, b"")
    # A kubelet that cannot reach its container runtime responds with 200 and an error text.
    if not line and _DIGEST.fullmatch(state.result_digest):
        return _wait_for_log(context, state.pod, "it lacks the line with the result")
    try:
        result = JobResult.model_validate_json(line)
    except ValidationError:
        return Failure(reason="no_result", message="the Job ended with exit code 0 but gave no result")
    if result.request_id != request_id:
        return Failure(reason="no_result", message="the Job gave the result of another request")
    if result.error is not None:
        reason = "evidence_unavailable" if result.retry else "bad_evidence"
        return Failure(reason=reason, message=result.error[:2000], is_retryable=result.retry)
    return result
