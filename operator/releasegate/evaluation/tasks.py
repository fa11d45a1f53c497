"""Job tasks other than gates: collection, and the steps before and after a user's container."""

import asyncio
import json
import os
import shutil
import time
from pathlib import Path
from uuid import uuid4

from releasegate.api.collect import RequestSettings
from releasegate.api.evidence import FileRef
from releasegate.errors import InputError, UnavailableError
from releasegate.evaluation.protocol import (
    OUTPUT_DIRECTORY,
    PROGRESS_PREFIX,
    SHARD_VARIABLE,
    ShardResult,
    Task,
    get_input_paths,
)
from releasegate.names import EVIDENCE_MOUNTS
from releasegate.release.request import Findings
from releasegate.storage import upload
from releasegate.storage.fetch import Fetcher
lazy from releasegate.artifact.manifest import MANIFEST
lazy from releasegate.artifact.reader import open_artifact
lazy from releasegate.evaluation.collector.client import EndpointClient
lazy from releasegate.evaluation.collector.custom import read_custom_result
lazy from releasegate.evaluation.collector.pool import RequestCounts
lazy from releasegate.evaluation.collector.shard_runner import collect_shard

MAX_LISTING_BYTES = 160_000
"""The operator stores the file listings of all shards in one annotation."""
_MOUNTS = Path(EVIDENCE_MOUNTS)


def run_task(task: Task, fetcher: Fetcher) -> Findings:
    match task.action:
        case "prepare":
            _prepare_inputs(task, fetcher)
            return Findings()
        case "custom":
            return Findings(measurements={task.gate: read_custom_result(Path(OUTPUT_DIRECTORY))})
        case "twin":
            return Findings(details=_upload_twin(task).to_json())
        case "keep":
            return Findings(details=_upload_results(task).to_json())
        case "collect":
            return Findings(details=_collect_results(task, fetcher).to_json())


def _prepare_inputs(task: Task, fetcher: Fetcher) -> None:
    """Copy verified inputs for the user's container, so that it never receives the storage credentials."""
    for name, file_refs in task.inputs.items():
        for file_ref, path in zip(file_refs, map(Path, get_input_paths(name, file_refs)), strict=True):
            _copy_path(fetcher.fetch(file_ref), path)
            if name in task.artifacts:
                _copy_artifact_files(file_ref, path.parent, fetcher)
    if task.endpoint:
        asyncio.run(_wait_for_endpoint(task))


def _copy_path(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)


def _copy_artifact_files(manifest_ref: FileRef, directory: Path, fetcher: Fetcher) -> None:
    reader = open_artifact(manifest_ref, fetcher)
    for file in reader.manifest.files if reader else ():
        _copy_path(fetcher.fetch_sibling(manifest_ref, file.path, file.stored_sha256), directory / file.path)


async def _wait_for_endpoint(task: Task) -> None:
    async with EndpointClient(task.endpoint, RequestSettings()) as client:
        await client.wait_until_ready(task.wait_seconds)


def _collect_results(task: Task, fetcher: Fetcher) -> ShardResult:
    assert task.policy is not None
    output_directory = fetcher.create_directory()
    counts = collect_shard(
        task.policy,
        task.endpoint,
        fetcher,
        output_directory,
        shard_index=int(os.environ[SHARD_VARIABLE]),
        shard_count=task.shards,
        wait_seconds=task.wait_seconds,
        on_progress=_ProgressLogger(),
        early_stop=task.early_stop,
        stopped_results=task.stopped_results,
    )
    files = upload.upload_directory(output_directory, task.output_uri, _MOUNTS)
    return ShardResult(
        files=files, rows=counts.completed, errors=dict(counts.errors), stopped_after=counts.stopped_after
    )


class _ProgressLogger:
    """Logs request counts but no scores, or a submitter could cancel a failing run and resample."""

    def __init__(self) -> None:
        self._started_at, self._next_log_seconds = time.monotonic(), 0.0

    def __call__(self, counts: RequestCounts) -> None:
        if (elapsed := time.monotonic() - self._started_at) >= self._next_log_seconds:
            self._next_log_seconds = elapsed + min(elapsed / 20, 15)
            print(PROGRESS_PREFIX, counts.completed, counts.total, counts.errors.total(), flush=True)


def _upload_results(task: Task) -> ShardResult:
    prefix = f"shard-{os.environ[SHARD_VARIABLE]}/" if task.shards > 1 else ""
    shard_uri = f"{task.output_uri}/{prefix}".rstrip("/")
    files = upload.upload_directory(Path(OUTPUT_DIRECTORY), shard_uri, _MOUNTS)
    if not files:
        raise InputError("collect.container left no result; it must write into $RELEASEGATE_OUTPUT")
    if len(json.dumps(files)) * task.shards > MAX_LISTING_BYTES:
        raise InputError(
            f"collect.container left too many files ({len(files):,}); write only its result files"
        )
    upload.remove_stale_files(shard_uri, files, _MOUNTS)
    return ShardResult(files={prefix + path: sha256 for path, sha256 in files.items()})


def _upload_twin(task: Task) -> FileRef:
    if not Path(OUTPUT_DIRECTORY, MANIFEST).is_file():
        raise InputError(f"collect.twin left no {MANIFEST}; it must pack into $RELEASEGATE_OUTPUT")
    twin_uri = (
        f"{task.output_uri}-{uuid4().hex[:12]}"  # unique, so no file of a sealed receipt is overwritten
    )
    if (sha256 := upload.upload_directory(Path(OUTPUT_DIRECTORY), twin_uri, _MOUNTS).get(MANIFEST)) is None:
        raise UnavailableError(
            f"collect.twin left a {MANIFEST} that is empty or a link; write a regular file"
        )
    return FileRef(uri=f"{twin_uri}/{MANIFEST}", sha256=sha256)
