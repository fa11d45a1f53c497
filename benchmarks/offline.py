"""Times the commands that need no cluster against reference commands, on a small and a large table."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import _tables
from benchmarks._timing import (
    RELEASEGATE,
    Command,
    build_evaluate_command,
    format_comparison,
    print_metric,
    run_in_subprocess,
    time_fastest,
    time_process,
)
from dev import builders

WILSON_SCRIPT = (
    "from statsmodels.stats.proportion import proportion_confint as f; f(95, 100, method='wilson')"
)


def compare_commands(name: str, command: Command, reference_command: Command) -> None:
    subject, reference = time_fastest(command, reference_command)
    assert subject.exit_code in (0, 3), name
    print_metric(name, subject.seconds / reference.seconds, "x", note=format_comparison(subject, reference))


def benchmark_table_commands(directory: Path, row_count: int) -> None:
    print(f"{row_count:,} rows")
    results, baseline = (
        run_in_subprocess(_tables.write_results, directory / f"{seed}.csv", row_count, seed)
        for seed in (0, 1)
    )
    evaluate_command = build_evaluate_command(
        directory, {"results": {"uri": results}, "baseline": {"uri": baseline}}, riskClass="C2"
    )
    compare_commands(
        "pin / sha256sum", [RELEASEGATE, "pin", evaluate_command[-1]], ["sha256sum", results, baseline]
    )
    compare_commands(
        "evaluate --report / evaluate",
        [*evaluate_command, "--report", directory / "report.html"],
        evaluate_command,
    )
    (deployment := directory / "deployment.json").write_text(json.dumps(builders.build_deployment("bot:7")))
    init_command = [RELEASEGATE, "init", deployment, results, "--out"]
    subject = min(
        time_process([*init_command, directory / f"draft-{row_count}-{round_index}"])
        for round_index in range(3)
    )
    (reference,) = time_fastest([RELEASEGATE, "evaluate", directory / f"draft-{row_count}-0"])
    assert subject.exit_code == 0
    print_metric(
        "init / evaluate of its draft",
        subject.seconds / reference.seconds,
        "x",
        note=format_comparison(subject, reference),
    )


def benchmark_what_if(slice_count: int) -> None:
    counts = [
        {"slice": f"topic {index}", "passed": 90 + index % 10, "total": 100} for index in range(slice_count)
    ]
    with TemporaryDirectory() as directory:
        (counts_path := Path(directory, "counts.json")).write_text(json.dumps({"slices": counts}))
        command = ["sh", "-c", f"exec {RELEASEGATE} what-if worst-slice < {counts_path}"]
        compare_commands(
            f"what-if, {slice_count:,} slices / one statsmodels interval",
            command,
            [sys.executable, "-c", WILSON_SCRIPT],
        )


if __name__ == "__main__":
    print("Start-up")
    print_metric("--help", time_fastest([RELEASEGATE, "--help"])[0].seconds, "s", at_most=0.25)
    for size in (2, 5000):
        benchmark_what_if(size)
    with TemporaryDirectory() as directory_name:
        for size in (400, 1_000_000):
            benchmark_table_commands(Path(directory_name), size)
