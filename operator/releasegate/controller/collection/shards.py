"""Reads a collection's Indexed Job: the completed shards, the failed ones, and the progress of the rest."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field

from releasegate.controller.collection.job_spec import INDEX_ANNOTATION
from releasegate.controller.collection.progress import StoredShard
from releasegate.controller.jobs.retry import Failure
from releasegate.controller.jobs.runner import find_owned_pods, read_pod_log, read_pod_outcome
from releasegate.controller.pending import PendingResult
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.evaluation.protocol import PROGRESS_PREFIX, ShardResult
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.objects import get_annotations, get_name

_PROGRESS_LINE = re.compile(rf"^{PROGRESS_PREFIX} (\d+) (\d+) (\d+)$".encode(), re.MULTILINE)
_POD_DELETED = Failure(reason="pod_deleted", message="a shard's Pod was deleted before its result was read")


@dataclass
class ShardStates:
    stored: dict[int, StoredShard]
    failures: list[Failure] = field(default_factory=list)
    pending: list[PendingResult] = field(default_factory=list)
    pending_pods: list[Json] = field(default_factory=list)


async def read_shards(
    context: ReconcileContext, job: Json, shards: list[int], stored: dict[int, StoredShard], request_id: str
) -> ShardStates:
    """Read the shards that `job` runs. `shards` maps each completion index to its shard number."""
    pods = sorted(find_owned_pods(context, job), key=lambda pod: pod["metadata"]["creationTimestamp"])
    latest_pods = {int(get_annotations(pod)[INDEX_ANNOTATION]): pod for pod in pods}
    states = ShardStates(dict(stored))
    for index, shard in enumerate(shards):
        pod = latest_pods.get(index)
        if shard in stored and (pod is None or get_name(pod) == stored[shard].pod):
            continue
        states.stored.pop(shard, None)  # a replacement Pod overwrites the files of the previous one
        is_deleted = pod is None and _is_index_finished(job, index)
        outcome = _POD_DELETED if is_deleted else await read_pod_outcome(context, job, pod, request_id)
        if isinstance(outcome, Failure):
            states.failures.append(outcome)
        elif isinstance(outcome, PendingResult):
            states.pending.append(outcome)
            states.pending_pods += [pod] if pod else []
        elif pod and outcome.findings:
            result = ShardResult.parse(outcome.findings.details)
            states.stored[shard] = StoredShard(pod=get_name(pod), result=result)
    return states


async def read_progress_message(context: ReconcileContext, states: ShardStates) -> str | None:
    """Return the request counts of all shards as text, or None until a running collector has logged any."""
    logged = await asyncio.gather(*(_read_request_counts(context, pod) for pod in states.pending_pods))
    if not (counts := [shard_counts for shard_counts in logged if shard_counts]):
        return None
    unreported_count = len(states.pending) - len(counts)
    results = (shard.result for shard in states.stored.values())
    counts += [(result.rows, result.rows, sum(result.errors.values())) for result in results]
    completed, total, failed = map(sum, zip(*counts, strict=True))
    estimate = total + unreported_count * total // len(counts)
    total_text = f"about {estimate:,}" if unreported_count else f"{total:,}"
    return f"{completed:,} of {total_text} requests made" + (f", {failed:,} failed" if failed else "")


async def _read_request_counts(context: ReconcileContext, pod: Json) -> tuple[int, ...] | None:
    """Return the completed, total and failed request counts in the last log line of `pod`."""
    if pod["status"].get("phase") != "Running":
        return None
    with contextlib.suppress(ApiError, TimeoutError):
        async with asyncio.timeout(2):  # an unreachable kubelet must not delay a rollback
            log = await read_pod_log(context, pod, tailLines="1")
        if match := _PROGRESS_LINE.search(log):
            return tuple(map(int, match.groups()))
    return None


def _is_index_finished(job: Json, index: int) -> bool:
    """Return whether Kubernetes will not run `index` again. It lists such indexes in the form `1,3-5`."""
    status = job.get("status", {})
    spans = f"{status.get('completedIndexes', '')},{status.get('failedIndexes', '')}".split(",")
    ranges = (span.split("-") for span in spans if span)
    return any(int(bounds[0]) <= index <= int(bounds[-1]) for bounds in ranges)
