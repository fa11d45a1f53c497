from releasegate.controller.collection.progress import CollectionProgress, StoredShard
from releasegate.evaluation.protocol import ShardResult
from releasegate.storage import upload
from releasegate.storage.fetch import Fetcher


def write_directory(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


def test_symlinks_and_hidden_and_empty_files_are_not_uploaded(tmp_path):
    private = write_directory(tmp_path / "private", {"key": "secret"})
    output = write_directory(tmp_path / "output", {"a/rows.csv": "abc", ".cache/x": "x", "empty": ""})
    (output / "file").symlink_to(private / "key")
    (output / "directory").symlink_to(private)
    digests = upload.upload_directory(output, "pvc://claim/results", tmp_path)
    # The SHA-256 of "abc", from FIPS 180.
    assert digests == {"a/rows.csv": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}
    assert [path.name for path in (tmp_path / "pvc").rglob("*") if path.is_file()] == ["rows.csv"]


def test_digest_from_shard_results_matches_the_directory_after_a_retry(tmp_path):
    progress, stored_shards = CollectionProgress(output_uri="pvc://claim/results", shards=2, run_count=1), {}
    for shard, name in ((1, "lost.csv"), (0, "a.csv"), (1, "retried.csv")):
        uri = f"{progress.output_uri}/{shard}"
        files = upload.upload_directory(write_directory(tmp_path / name, {name: name}), uri, tmp_path)
        upload.remove_stale_files(uri, files, tmp_path)
        stored_shards[shard] = StoredShard(
            pod=name, result=ShardResult(files={f"{shard}/{name}": files[name]})
        )
    assert progress.get_next_shards() == [0, 1]
    assert progress.apply_shards({0: stored_shards[0]}).get_next_shards() == [1]
    with Fetcher(mounts=tmp_path) as fetcher:
        fetched = fetcher.fetch(progress.apply_shards(stored_shards).finished_runs[0])
        assert sorted(path.name for path in fetched.rglob("*.csv")) == ["a.csv", "retried.csv"]
