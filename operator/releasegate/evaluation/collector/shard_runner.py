"""Collect one shard of the pinned dataset into a part file. Used by Jobs and by `evaluate --endpoint`."""

import asyncio
import shutil
from pathlib import Path

import msgspec

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.evaluation.collector.cache_key import get_run_count
from releasegate.evaluation.collector.collector import COLLECTORS_BY_SUITE
from releasegate.evaluation.collector.dataset import read_examples
from releasegate.evaluation.collector.pool import ProgressCallback, RequestCounts
from releasegate.evaluation.evidence.dataset import read_dataset
from releasegate.evaluation.protocol import STOPPED_FILE, EarlyStop
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri
lazy from releasegate.evaluation.collector.stop_monitor import StopMonitor, shuffle_examples
lazy from releasegate.evaluation.collector.stop_rule import StopRule, read_baseline_rates


def collect_shard(
    policy: EvalConfigSpec,
    base_url: str,
    fetcher: Fetcher,
    output_directory: Path,
    *,
    shard_index: int = 0,
    shard_count: int = 1,
    wait_seconds: float = 0,
    on_progress: ProgressCallback = lambda _: None,
    early_stop: EarlyStop | None = None,
    stopped_results: FileRef | None = None,
) -> RequestCounts:
    """`stopped_results` are the rows of a collection that stopped early. They are kept and not requested."""
    assert policy.dataset is not None
    path, name = fetcher.fetch(policy.dataset), redact_uri(policy.dataset.uri)
    dataset = read_dataset(path, name, policy.results, with_coverage=False)
    examples, run_count = read_examples(dataset), get_run_count(policy)
    collector = COLLECTORS_BY_SUITE[policy.suite](policy, base_url)
    collector.validate_examples(examples, name)
    shard, monitor = examples[shard_index::shard_count], None
    if early_stop:
        # Shards cannot communicate, so only the first is tested. It is a prefix of the random order.
        start, end = (-(-index * len(examples) // shard_count) for index in (shard_index, shard_index + 1))
        shard = shuffle_examples(examples, early_stop.seed)[start:end]
        if shard_index == 0:
            baseline_rates = read_baseline_rates(policy, early_stop.baseline, dataset, fetcher)
            rule = StopRule(policy, len(examples), baseline_rates, early_stop.benchmark_count)
            monitor = StopMonitor(rule, shard, run_count)
    if stopped_results:
        stopped_path = fetcher.fetch(stopped_results)
        completed_ids = _read_ids(stopped_path, policy.results.id or "id")
        shard = [example for example in shard if example.id not in completed_ids]
        if shard_index == 0:
            shutil.copyfile(stopped_path, output_directory / "part-first.jsonl")
    if not shard:
        return RequestCounts()
    part_name = f"part-{shard_index:05}.jsonl"
    temporary_path = output_directory / f".{part_name}"  # hidden files are excluded from evidence
    counts = asyncio.run(collector.collect_rows(shard, temporary_path, wait_seconds, on_progress, monitor))
    if monitor and monitor.is_stopped and counts.completed < len(examples) * run_count:
        counts.stopped_after, part_name = monitor.tested_count, STOPPED_FILE
    temporary_path.rename(output_directory / part_name)
    return counts


def _read_ids(path: Path, id_column: str) -> set[str]:
    with path.open("rb") as file:
        return {msgspec.json.decode(line)[id_column] for line in file}
