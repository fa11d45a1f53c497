"""Inspect's .eval files: a zip of a header, sample summaries, and one transcript per sample."""

import copy
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import ReadOptions, get_list
from releasegate.evaluation.evidence.readers.inspect_sample import list_target_indexes
from releasegate.json_types import Json
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream
from releasegate.tables.record_conversion import get_by_path, to_text

_BUILT_IN_TEXT_SCORERS = ("answer", "choice", "exact", "f1", "includes", "match", "pattern")
_SCORING_START = re.compile(rb'"type":\s*"scorers?"')
_MODEL_CALL = re.compile(rb'"event":\s*"model"')
_CACHE_HIT = re.compile(rb'"cache":\s*"read"')
_TRUNCATION_MARKER = re.compile(r"\.\.\.|Key removed from summary|\(content truncated\)")


def read_header(path: Path, name: str) -> Json:
    with _open_archive(path, name) as archive:
        return archive.read_header()


def read_samples(path: Path, name: str, header: Json, options: ReadOptions) -> Iterator[Any]:
    """Yield each sample's summary, or its transcript if the summary lacks a requested value."""
    with _open_archive(path, name) as archive:
        header |= archive.read_header()
        summaries = (
            archive.open_json("summaries.json").iter_records() if "summaries.json" in archive.entries else ()
        )
        summaries_by_entry = {
            f"samples/{summary.get('id')}_epoch_{summary.get('epoch')}.json": summary for summary in summaries
        }
        sample_entries = [
            entry for entry in archive.entries if entry.startswith("samples/") and entry[-1] != "/"
        ]
        paths = [*options.get_configured_paths().values()]
        scorers = [get_by_path(scorer, "name") for scorer in get_list(header, "eval.scorers")]
        # Any other scorer can call a model or run for a long time, which only the transcript shows.
        has_custom_scorer = not scorers or any(scorer not in _BUILT_IN_TEXT_SCORERS for scorer in scorers)
        needs_transcripts = options.rescore or (has_custom_scorer and "latency_ms" in options.roles)
        needs_cache_status = "cached" in options.roles
        for entry in dict.fromkeys([*summaries_by_entry, *sample_entries]):
            summary = summaries_by_entry.get(entry)
            if entry not in archive.entries:
                yield summary
            elif summary is None or needs_transcripts or not _is_summary_sufficient(summary, paths, options):
                yield archive.open_json(entry).read_value()
            elif has_custom_scorer or needs_cache_status:
                content = archive.read_bytes(entry)
                is_needed = _has_grader_call(content) or (needs_cache_status and _CACHE_HIT.search(content))
                yield (
                    JsonStream(io.BytesIO(content), f"{name}: {entry}").read_value() if is_needed else summary
                )
            else:
                yield summary


@contextmanager
def _open_archive(path: Path, name: str) -> Iterator[_EvalArchive]:
    try:
        with zipfile.ZipFile(path) as file:
            yield _EvalArchive(file, name, path.stat().st_size)
    except zipfile.BadZipFile, RuntimeError, OSError, ValueError:
        raise InputError(f"{name}: the .eval file is cut short or corrupt; copy it again") from None


def _has_grader_call(transcript: bytes) -> bool:
    scoring_start = _SCORING_START.search(transcript)
    return bool(scoring_start and _MODEL_CALL.search(transcript, scoring_start.end()))


def _is_summary_sufficient(summary: Json, paths: list[str], options: ReadOptions) -> bool:
    """Older summaries have fewer fields, and every summary truncates long values."""
    scores = summary.get("scores")
    required_fields = {"cost": "model_usage", "latency_ms": "total_time"}
    if any(role in options.roles and field not in summary for role, field in required_fields.items()):
        return False
    if "choices" not in summary and list_target_indexes(summary):
        return False
    non_score_paths = (
        path for path in paths if not (isinstance(scores, dict) and path.partition(".")[0] in scores)
    )
    return all(
        (text := to_text(get_by_path(summary, path))) and not _TRUNCATION_MARKER.search(text)
        for path in non_score_paths
    )


class _EvalArchive:
    def __init__(self, file: zipfile.ZipFile, name: str, size: int) -> None:
        self.entries = {entry.filename: entry for entry in file.infolist()}  # a retry repeats a name
        self._file = file
        self._name = name
        self._remaining_bytes = streams.get_decompression_limit(size)

    def read_header(self) -> Json:
        if "header.json" not in self.entries:
            raise InputError(f"{self._name}: has no header, so the evaluation did not finish; run it again")
        return next(self.open_json("header.json").iter_records(), {})

    def open_json(self, entry: str) -> JsonStream:
        return JsonStream(streams.open_chunk_reader(self._read_chunks(entry)), f"{self._name}: {entry}")

    def read_bytes(self, entry: str) -> bytes:
        if self.entries[entry].file_size > streams.MAX_RECORD_BYTES:
            raise streams.build_record_size_error(self._name)
        return b"".join(self._read_chunks(entry))

    def _read_chunks(self, entry: str) -> Iterator[bytes]:
        info = self.entries[entry]
        self._remaining_bytes -= info.file_size
        if self._remaining_bytes < 0:
            raise streams.build_ratio_error(self._name)
        if info.compress_type == zipfile.ZIP_ZSTANDARD:
            yield from self._decompress_frames(info)
        elif info.compress_type in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            with self._file.open(info) as file:  # zipfile stops at info.file_size and verifies the CRC
                yield from streams.read_chunks(file)
        else:
            raise zipfile.BadZipFile

    def _decompress_frames(self, info: zipfile.ZipInfo) -> Iterator[bytes]:
        """Inspect splits an entry over 200 MiB into Zstandard frames, and zipfile decodes only the first."""
        stored = copy.copy(info)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, info.compress_size
        del stored.CRC  # it covers the decompressed bytes
        remaining_bytes, checksum = info.file_size, 0
        with self._file.open(stored) as compressed, zstd.open(compressed) as file:
            while chunk := file.read(min(remaining_bytes + 1, 1 << 20)):
                remaining_bytes -= len(chunk)
                checksum = zlib.crc32(chunk, checksum)
                # Verify before the last chunk is yielded: a JSON parser need not read to the end.
                if remaining_bytes < 0 or (not remaining_bytes and checksum != info.CRC):
                    raise zipfile.BadZipFile
                yield chunk
        if remaining_bytes:
            raise zipfile.BadZipFile
