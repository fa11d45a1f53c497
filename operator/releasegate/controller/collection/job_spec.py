"""Builds the Indexed Job that collects results from a preview. No I/O."""

from releasegate.api.evidence import find_file_refs
from releasegate.controller.collection.progress import CollectionProgress
from releasegate.controller.jobs.spec import JobOptions, build_job
from releasegate.controller.jobs.task_spec import build_task_container, build_user_job
from releasegate.controller.settings import Settings
from releasegate.evaluation.collector.attempts import CollectionTask
from releasegate.evaluation.protocol import SHARD_VARIABLE, Task
from releasegate.json_types import Json
from releasegate.release.approvals import ResolvedCandidate

INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
_MAX_SHARD_RETRIES = 2


def build_collect_job(
    candidate: ResolvedCandidate,
    step: str,
    collection: CollectionTask,
    progress: CollectionProgress,
    model: Json,
    endpoint: str,
    settings: Settings,
) -> Json:
    """Return the Job for the next shards of `collection`. `model` has the values that the preview runs."""
    policy = collection.policy
    assert policy.collect is not None
    shards = progress.get_next_shards()
    index = {"valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX_ANNOTATION}']"}}}
    env: list[Json] = [{"name": SHARD_VARIABLE, **(index if len(shards) > 1 else {"value": str(shards[0])})}]
    # All shards run in parallel, because a sidecar that never exits would keep a later one from starting.
    indexed = {"completionMode": "Indexed", "completions": len(shards), "parallelism": len(shards)}
    retries = {"backoffLimit": None, "backoffLimitPerIndex": _MAX_SHARD_RETRIES}
    options = JobOptions(spec_overrides=indexed | retries, output_uri=progress.output_uri)
    task = Task(
        action="collect",
        inputs={"dataset": [policy.dataset]} if policy.dataset else {},
        endpoint=endpoint,
        wait_seconds=policy.collect.preview.timeout_seconds,
        output_uri=progress.run_uri,
        shards=progress.shards,
        early_stop=collection.early_stop,
        stopped_results=collection.stopped_results,
    )
    if policy.collect.container is None:
        collector = build_task_container(candidate, task.replace(policy=policy), settings, env)
        file_refs = [
            ref for _, ref in find_file_refs([policy.dataset, task.early_stop, task.stopped_results])
        ]
        return build_job(candidate, step, collector, file_refs, options, settings)
    variables = {
        "ENDPOINT": endpoint,
        **({"BENCHMARK": collection.benchmark} if collection.benchmark else {}),
        "RUN": progress.run_number,
        "SHARDS": progress.shards,
        "CONCURRENCY": policy.collect.concurrency,
    }
    env += [{"name": f"RELEASEGATE_{name}", "value": str(value)} for name, value in variables.items()]
    container, task = policy.collect.container, task.replace(action="keep")
    return build_user_job(candidate, step, container, model, task, env, options, settings)
