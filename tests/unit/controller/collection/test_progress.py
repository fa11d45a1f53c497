"""The collection state that is stored on a preview's ReplicaSet."""

from releasegate.api.evidence import FileRef
from releasegate.controller.collection.progress import CollectionProgress, StoredShard
from releasegate.evaluation.protocol import ShardResult

PROGRESS = CollectionProgress(output_uri="pvc://claim/run", shards=3, run_count=1)
FINISHED = StoredShard(pod="shard-1", result=ShardResult(files={"part-00001.jsonl": "1" * 64}, rows=40))


def test_stored_progress_resumes_at_the_missing_shard():
    stored = PROGRESS.apply_shards({1: FINISHED}).model_dump_json()
    progress = CollectionProgress.model_validate_json(stored)
    assert (progress.is_done, progress.get_next_shards()) == (False, [0])


def test_a_stopped_shard_ends_the_collection_with_only_its_own_file():
    result = ShardResult(files={"stopped.jsonl": "0" * 64}, rows=16, stopped_after=9)
    progress = PROGRESS.apply_shards({0: StoredShard(pod="shard-0", result=result), 1: FINISHED})
    assert progress.is_done
    assert progress.finished_runs == [FileRef(uri="pvc://claim/run/stopped.jsonl", sha256="0" * 64)]
    assert progress.build_details() == {"requests": 16, "errors": {}, "stopped": {"examples": 9}}
