"""Times `evaluate` and `init` on a directory of small files against the same rows in one file."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import _tables
from benchmarks._timing import (
    RELEASEGATE,
    ProcessRun,
    build_evaluate_command,
    print_metric,
    run_in_subprocess,
    time_fastest,
    time_process,
)
from dev import builders

ROWS_PER_FILE = 10


def write_inputs(directory: Path, file_count: int, suffix: str) -> tuple[Path, Path]:
    """Returns a directory of `file_count` files, and one file with the same rows."""
    table = _tables.write_sorted_results(directory / f"results.{suffix}", file_count * ROWS_PER_FILE, 0)
    lines = table.read_text().splitlines(keepends=True)
    header = lines.pop(0) if suffix == "csv" else ""
    (shards := directory / "shards").mkdir()
    for index in range(file_count):
        rows = lines[index * ROWS_PER_FILE : (index + 1) * ROWS_PER_FILE]
        (shards / f"{index:05}.{suffix}").write_text(header + "".join(rows))
    return shards, table


def print_ratios(
    name: str, subject: ProcessRun, reference: ProcessRun, hashing: ProcessRun, copying: ProcessRun
) -> None:
    """The second ratio also excludes a copy of the files, because releasegate reads a verified copy."""
    assert {subject.exit_code, reference.exit_code} <= {0, 3}, name
    seconds = subject.cpu_seconds - hashing.cpu_seconds
    print_metric(
        f"{name}: CPU time, minus sha256sum / one file",
        seconds / reference.cpu_seconds,
        "x",
        at_most=3,
        note=f"{subject.cpu_seconds:.2f} s against {reference.cpu_seconds:.2f} s; "
        f"sha256sum {hashing.cpu_seconds:.2f} s",
    )
    print_metric(
        f"{name}: also minus cp and rm",
        (seconds - copying.cpu_seconds) / reference.cpu_seconds,
        "x",
        note=f"cp and rm {copying.cpu_seconds:.2f} s",
    )


def benchmark_directory(directory: Path, file_count: int, suffix: str, repeats: int) -> None:
    print(f"{file_count:,} {suffix} files of {ROWS_PER_FILE} rows", flush=True)
    paths = run_in_subprocess(write_inputs, directory, file_count, suffix)
    commands = [build_evaluate_command(directory, {"results": {"uri": path}}) for path in paths]
    hash_command = ["find", paths[0], "-type", "f", "-exec", "sha256sum", "{}", "+"]
    copy_command = ["sh", "-c", 'cp -r "$0" "$1" && rm -r "$1"', paths[0], directory / "copy"]
    subject, reference, *overheads = time_fastest(*commands, hash_command, copy_command, repeats=repeats)
    for field in ("value", "passed"):
        assert subject.measured["passRate"][field] == reference.measured["passRate"][field]
    print_ratios("evaluate", subject, reference, *overheads)
    (deployment := directory / "deployment.json").write_text(json.dumps(builders.build_deployment("bot:7")))
    subject, reference = (
        min(
            time_process([RELEASEGATE, "init", deployment, path, "--out", directory / f"{path.stem}-{index}"])
            for index in range(repeats)
        )
        for path in paths
    )
    print_ratios("init", subject, reference, *overheads)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for file_suffix in ("csv", "jsonl"):
        with TemporaryDirectory() as directory_name:
            benchmark_directory(Path(directory_name), 10_000, file_suffix, options.repeats)
