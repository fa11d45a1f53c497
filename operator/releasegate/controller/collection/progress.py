"""The state of one collection. It is stored on the preview's ReplicaSet, so a restart loses nothing."""

from collections import Counter
from typing import Self

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.evidence import FileRef
from releasegate.controller.jobs.retry import Failure
from releasegate.digests import compute_directory_digest
from releasegate.evaluation.collector.cache_key import STOPPED
from releasegate.evaluation.protocol import STOPPED_FILE, ShardResult
from releasegate.json_types import Json


class StoredShard(ApiModel):
    pod: str
    result: ShardResult


class CollectionProgress(ApiModel):
    """The progress of one benchmark."""

    output_uri: str
    shards: int
    run_count: int
    """How often the Job runs: once for the built-in collector, and once per run for a user's."""
    finished_runs: list[FileRef] = Field(default_factory=list)
    stored_shards: dict[int, StoredShard] = Field(default_factory=dict)
    """The completed shards of the current run, by shard number."""
    row_count: int = 0
    errors: dict[str, int] = Field(default_factory=dict)
    stopped_after: int | None = None

    @property
    def is_done(self) -> bool:
        return len(self.finished_runs) == self.run_count

    @property
    def run_number(self) -> int:
        return len(self.finished_runs) + 1

    @property
    def run_uri(self) -> str:
        return f"{self.output_uri}/run-{self.run_number}" if self.run_count > 1 else self.output_uri

    def get_next_shards(self) -> list[int]:
        """Return the shards for the next Job: all of them if none is stored, else the first missing one."""
        missing = [shard for shard in range(self.shards) if shard not in self.stored_shards]
        return missing[:1] if self.stored_shards else missing

    def apply_shards(self, stored_shards: dict[int, StoredShard]) -> Self:
        """Return a copy with `stored_shards`. If the run has ended, pin it by the reported digests."""
        results = [shard.result for shard in stored_shards.values()]
        if stopped := next((result for result in results if result.stopped_after), None):
            # Pin the file, because another shard can still write to the directory.
            run = FileRef(uri=f"{self.run_uri}/{STOPPED_FILE}", sha256=stopped.files[STOPPED_FILE])
            return self._finish_run(run, [stopped]).replace(stopped_after=stopped.stopped_after)
        if len(stored_shards) < self.shards:
            return self.replace(stored_shards=stored_shards)
        digests = {path: digest for result in results for path, digest in result.files.items()}
        return self._finish_run(FileRef(uri=self.run_uri, sha256=compute_directory_digest(digests)), results)

    def build_details(self) -> Json:
        counts = {"requests": self.row_count, "errors": self.errors} if self.row_count else {}
        return counts | ({STOPPED: {"examples": self.stopped_after}} if self.stopped_after else {})

    def _finish_run(self, run: FileRef, results: list[ShardResult]) -> Self:
        return self.replace(
            finished_runs=[*self.finished_runs, run],
            stored_shards={},
            row_count=self.row_count + sum(result.rows for result in results),
            errors=dict(sum((Counter(result.errors) for result in results), Counter(self.errors))),
        )


class CollectionState(ApiModel):
    progress: dict[str, CollectionProgress]
    """By `CollectionTask.key`, for each task that has started."""
    try_number: int
    model: Json
    job_template_digest: str
    pod_template_digest: str
    """If a user's fix changes either digest, the next try starts with no backoff."""
    restart_counts: dict[str, int] | None = None
    """Those of the preview's Pods when all became ready. None until then."""
    failure: Failure | None = None
    """The failure of this try if the preview has no replicas, else that of the previous try."""
