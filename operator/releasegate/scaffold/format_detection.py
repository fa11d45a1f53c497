"""Detect the tool that wrote a results file, and the path of its rows in a JSON document."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from releasegate.errors import InputError
from releasegate.tables import streams
from releasegate.tables.json_stream import JsonStream

_MAX_ROWS_DEPTH = 3
_SIGNATURES = [
    ("lm-eval", {"doc_id", "doc"}),
    ("lm-eval", {"doc_id", "filtered_resps"}),
    ("inspect", {"eval", "status"}),
    ("tau-bench", {"task_id", "reward", "trial"}),
    ("tau-bench", {"simulations", "tasks"}),
    ("promptfoo", {"success", "prompt", "provider"}),
]
_PROMPTFOO_ROW_KEYS = {"vars", "provider", "testCase", "gradingResult"}


class FileLayout(NamedTuple):
    results_format: str
    row_lists: dict[str, list[str]]
    """The keys of the first row of each list of objects, by path. Empty unless the file is one document."""


def detect_layout(files: list[Path]) -> FileLayout:
    def rank_file(path: Path) -> tuple[bool, bool]:
        """Rank sample files first: the other files in a directory are summaries, listings and notes."""
        has_samples = path.name.startswith("samples_") or path.suffix == ".eval"
        return has_samples, path.suffix not in ("", ".txt", ".log")

    path = max(files, key=rank_file)
    row_lists: dict[str, list[str]] = {}
    with streams.open_stream(path, str(path)) as file:
        head = file.peek().lstrip(b"\xef\xbb\xbf \t\r\n")
        if path.suffix == ".eval" or head.startswith(b"<"):
            return FileLayout("inspect" if path.suffix == ".eval" else "junit", {})
        if not head.startswith((b"{", b"[")) or path.suffix.lower() in (".csv", ".tsv"):
            return FileLayout("table", {})
        stream = JsonStream(file, str(path))
        if stream.peek() == "[":
            keys = set(next(stream.iter_records(), {}))
        else:
            keys = set(_scan_object(stream, "", row_lists, _MAX_ROWS_DEPTH))
            if stream.peek() or ".jsonl" in path.suffixes:  # the object is the first row of JSON Lines
                row_lists = {}
    if {"results", "configs"} <= keys:
        raise InputError(f"{path}: is lm-eval's summary; pass the samples_*.jsonl that --log_samples writes")
    result_keys = {*row_lists.get("results", ()), *row_lists.get("results.results", ())}
    if "evalId" in keys or ("success" in result_keys and result_keys & _PROMPTFOO_ROW_KEYS):
        return FileLayout("promptfoo", {})
    return FileLayout(next((name for name, required in _SIGNATURES if required <= keys), "table"), row_lists)


def _scan_object(
    stream: JsonStream, prefix: str, row_lists: dict[str, list[str]], depth: int
) -> Iterator[str]:
    """Yield the dotted path of each key down to `depth`, and add each list of objects to `row_lists`."""
    for key in stream.iter_keys():
        yield prefix + key
        if stream.peek() == "{" and depth > 1:
            yield from _scan_object(stream, f"{prefix}{key}.", row_lists, depth - 1)
        elif stream.peek() == "[":
            for item in stream.iter_items():
                if isinstance(item, dict) and item and prefix + key not in row_lists:
                    row_lists[prefix + key] = list(item)
        else:
            stream.skip()
