"""Times `evaluate` with risk class C2 against a pandas and statsmodels script of the same four gates."""

import argparse
import csv
import itertools
import json
import math
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import _tables
from benchmarks._timing import (
    Command,
    ProcessRun,
    build_evaluate_command,
    format_comparison,
    print_metric,
    print_speedup,
    run_in_subprocess,
    time_fastest,
)
from releasegate.stats import paired, proportions

MILLION = 1_000_000
SWE_BENCH = Path(__file__).resolve().parents[2] / "shared/data/swe-bench/verified.reduced.csv"
type TableWriter = Callable[[Path, int, int], Path]


def build_commands(
    directory: Path, write_table: TableWriter, row_count: int, suffix: str
) -> tuple[Command, Command]:
    """Writes results and a baseline of `row_count` rows each. Returns the releasegate and peer commands."""
    files = [
        run_in_subprocess(write_table, directory / f"{seed}.{suffix}", row_count, seed) for seed in (0, 1)
    ]
    evidence = {"results": {"uri": files[0]}, "baseline": {"uri": files[1]}}
    return build_evaluate_command(directory, evidence, riskClass="C2"), [
        sys.executable,
        "-m",
        "benchmarks._responses_peer",
        *files,
    ]


def compare_with_peer(directory: Path, write_table: TableWriter, row_count: int, suffix: str) -> ProcessRun:
    subject, reference = time_fastest(*build_commands(directory, write_table, row_count, suffix))
    for gate, measured in subject.measured.items():
        if gate != "worstSlice" or row_count > 300:  # the script does not exclude small slices
            assert math.isclose(measured["value"], json.loads(reference.output)[gate], abs_tol=1e-9), gate
    print_speedup(
        f"{row_count:,} rows per table, {suffix}: speed over pandas", subject, reference, at_least=2
    )
    return subject


def benchmark_class_c2(directory: Path, full: bool) -> None:
    print("Five sorted columns, with short ids")
    small = compare_with_peer(directory, _tables.write_sorted_results, 300, "csv")
    print_metric("300 rows", small.seconds, "s", at_most=0.8)
    (imports,) = time_fastest([sys.executable, "-c", "import pandas, statsmodels.api"])
    print_speedup("300 rows: speed over importing pandas and statsmodels", small, imports, at_least=1)
    for suffix in ("jsonl", "csv"):
        subject = compare_with_peer(directory, _tables.write_sorted_results, MILLION, suffix)
        print_metric("peak memory", subject.peak_mib, "MiB", at_most=500)
    (scaled_run,) = time_fastest(
        build_commands(
            directory, _tables.write_sorted_results, 10 * MILLION if full else MILLION // 10, "csv"
        )[0]
    )
    smaller_run, larger_run = sorted([subject, scaled_run])
    print_metric(
        "ten times the rows: time",
        larger_run.seconds / smaller_run.seconds,
        "x",
        at_most=12,
        note=format_comparison(larger_run, smaller_run),
    )
    print("Fourteen shuffled columns, with ids of 32 characters")
    for suffix in ("csv", "jsonl", "parquet"):
        compare_with_peer(directory, _tables.write_results, 300, suffix)
        print_metric(
            "peak memory",
            compare_with_peer(directory, _tables.write_results, MILLION, suffix).peak_mib,
            "MiB",
            at_most=500,
        )
    for row_count in (300, MILLION // 5):
        compare_with_peer(directory, _tables.write_results, row_count, "json")


def benchmark_pairing() -> None:
    """Compares the paired and unpaired sample sizes for an equal candidate, at real discordance rates."""
    with SWE_BENCH.open() as file:
        systems = [
            [int(value) for value in column[1:]] for column in list(zip(*csv.reader(file), strict=True))[2:]
        ]
    ratios = []
    for first_system, second_system in itertools.combinations(systems, 2):
        discordant_count = sum(
            first != second for first, second in zip(first_system, second_system, strict=True)
        )
        rate = statistics.mean(first_system + second_system)
        paired_size = paired.compute_required_sample_size(
            Counter(
                {
                    -1.0: discordant_count,
                    1.0: discordant_count,
                    0.0: 2 * (len(first_system) - discordant_count),
                }
            ),
            -0.05,
        )
        unpaired_size = proportions.compute_required_sample_size(rate, rate, -0.05)
        assert paired_size and unpaired_size
        ratios.append(unpaired_size / paired_size)
    detail = f"median of {len(ratios)} pairs of systems; {min(ratios):.2f} to {max(ratios):.2f}"
    print_metric(
        "SWE-bench Verified: examples unpaired over paired",
        statistics.median(ratios),
        "x",
        at_least=2,
        note=detail,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="also 10,000,000 rows")
    with TemporaryDirectory() as directory_name:
        benchmark_class_c2(Path(directory_name), parser.parse_args().full)
    if SWE_BENCH.exists():
        benchmark_pairing()
