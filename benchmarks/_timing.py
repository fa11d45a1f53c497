"""Times whole processes, and prints each metric with its target."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from dev import builders

RELEASEGATE = Path(sys.executable).with_name("releasegate")
Command = list[Any]

# An installed package has its bytecode, so no timed process should recompile its sources.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class ProcessRun(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float
    exit_code: int
    output: str

    @property
    def measured(self) -> dict[str, Any]:
        """The `measured` values of `evaluate -o json`, by gate name."""
        return {gate["name"]: gate["measured"] for gate in json.loads(self.output)["gates"]}


def time_process(command: Command, **options: Any) -> ProcessRun:
    start = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True, **options) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return ProcessRun(seconds, cpu_seconds, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), output)


def time_fastest(*commands: Command, repeats: int = 3) -> list[ProcessRun]:
    """Returns each command's fastest run. Runs are interleaved so that system load affects all equally."""
    rounds = [[time_process(command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps this process small, because a child's peak RSS starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def build_evaluate_command(directory: Path, evidence: dict[str, Any], **policy: Any) -> Command:
    """Writes the manifests to `directory`, and returns the `releasegate evaluate` command for them."""
    candidate = builders.build_candidate("bot", f"bot@sha256:{'0' * 64}", evidence=evidence)
    text = json.dumps(
        {"kind": "List", "items": [builders.build_eval_config(**policy), candidate]}, default=str
    )
    (manifest := directory / f"{hash(text):x}.yaml").write_text(text)
    return [RELEASEGATE, "evaluate", "-o", "json", manifest]


def print_metric(
    name: str,
    value: float,
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    note: str = "",
) -> None:
    formatted_value, target = f"{value:,}" if isinstance(value, int) else f"{value:,.2f}", ""
    if at_least is not None:
        target = f">= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        target = f"<= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"  {name:<54} {formatted_value:>8} {unit:<4} {target:<15} {note}".rstrip(), flush=True)


def format_comparison(subject: ProcessRun, reference: ProcessRun) -> str:
    return " against ".join(
        f"{result.seconds:.2f} s in {result.peak_mib:.0f} MiB" for result in (subject, reference)
    )


def print_speedup(
    name: str, subject: ProcessRun, reference: ProcessRun, at_least: float | None = None
) -> None:
    print_metric(
        name,
        reference.seconds / subject.seconds,
        "x",
        at_least=at_least,
        note=format_comparison(subject, reference),
    )
