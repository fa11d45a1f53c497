"""Pool a model's sealed collections as runs, so that another attempt adds evidence and replaces none. No I/O.

A collection that stopped early is never an entry of the pool. The next one continues it to the last example,
so a pool has the same distribution with or without early stopping.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.api.receipt import Evaluation, Sealed
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.evaluation.collector.cache_key import (
    STOPPED,
    CollectedEvidence,
    get_collection,
    get_run_count,
)
from releasegate.evaluation.protocol import EarlyStop
from releasegate.json_types import Json

MAX_ENTRIES = 64


@dataclass(frozen=True)
class CollectionTask:
    """What to collect for one benchmark."""

    benchmark: str
    policy: EvalConfigSpec
    """The benchmark's plain policy."""
    early_stop: EarlyStop | None = None
    stopped_results: FileRef | None = None
    """The rows of a stopped collection, which this one continues."""

    @property
    def key(self) -> str:
        """Identifies the task within one evaluation. It changes if another candidate seals a collection."""
        stopped_digest = self.stopped_results and self.stopped_results.sha256
        return compute_digest([self.benchmark, self.early_stop is not None, stopped_digest])[:12]

    @property
    def entry_count(self) -> int:
        """The number of entries of `evidence.results`: one, or one per run of a user's container."""
        return get_run_count(self.policy) if self.policy.collect and self.policy.collect.container else 1


def allows_early_stop(policy: EvalConfigSpec) -> bool:
    """Return whether the collector's `passed` is the figure that the gates use, and stopping is enabled."""
    collect = policy.collect
    if collect is None or collect.container or collect.stop_early is False:
        return False
    return policy.suite_traits.gates_results and policy.results.pass_at is None


def find_pool(
    key: Json, benchmark: str, evaluations: Iterable[Sealed[Evaluation]]
) -> CollectedEvidence | None:
    """Return the complete collections that match `key`, or else the one that stopped early.

    Each receipt lists the whole pool, so the pool outlives candidates and all receipts but the latest.
    """
    records = sorted((sealed.record for sealed in evaluations), key=lambda record: record.attempts)
    collections = (get_collection(record, benchmark) for record in records)
    matching = [collection for collection in collections if key.items() <= collection.details.items()]
    if not (complete := [collection for collection in matching if not collection.is_stopped]):
        return matching[-1] if matching else None
    entries = {ref.uri: ref for collection in complete for ref in collection.results}
    latest = max(complete, key=lambda collection: collection.details["attempt"])
    return replace(latest, results=[*entries.values()])


def plan_task(task: CollectionTask, pool: CollectedEvidence | None, attempt: int) -> CollectionTask | None:
    """Return `task` as it must run after `pool`, or None if `pool` is the evidence of `attempt`."""
    if pool is None:
        return task
    is_collected = attempt <= pool.details["attempt"]
    if pool.is_stopped:
        if is_collected and pool.details[STOPPED]["rule"] == _compute_rule_digest(task):
            return None
        return replace(task, early_stop=None, stopped_results=pool.results[0])
    if is_collected:
        return None
    if len(pool.results) + task.entry_count > MAX_ENTRIES:
        raise InputError(
            f"this model has {len(pool.results)} pooled results, and another attempt would exceed "
            f"{MAX_ENTRIES}; set spec.attempt back to {pool.details['attempt']}, or submit another model"
        )
    return replace(task, early_stop=None)  # the verdict also depends on the earlier runs


def extend_pool(
    pool: CollectedEvidence | None, task: CollectionTask, collected: CollectedEvidence
) -> CollectedEvidence:
    """Return `pool` with `collected`, the output of `task`. The request and error counts are cumulative."""
    details = dict(collected.details)
    if collected.is_stopped:
        details[STOPPED] = details[STOPPED] | {"rule": _compute_rule_digest(task)}
    if pool is None:
        return replace(collected, details=details)
    details["attempt"] = max(details["attempt"], pool.details["attempt"])
    if request_count := pool.details.get("requests"):
        errors = Counter[str](pool.details["errors"]) + Counter(details.get("errors", {}))
        details |= {"requests": request_count + details.get("requests", 0), "errors": dict(errors)}
    earlier = [] if pool.is_stopped else pool.results
    return replace(collected, results=[*earlier, *collected.results], details=details)


def _compute_rule_digest(task: CollectionTask) -> str:
    """Hash the inputs of the decision to stop."""
    stop = task.early_stop
    stop_inputs = stop and [stop.benchmark_count, [ref.sha256 for ref in stop.baseline]]
    return compute_digest([task.policy.gates.to_json(), task.policy.results.to_json(), stop_inputs])[:12]
