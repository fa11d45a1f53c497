"""Times `evaluate` on a small and a large log of each tool against a minimal script that counts passes."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks._logs import LOGS, TRANSCRIPT_BYTES
from benchmarks._timing import (
    build_evaluate_command,
    format_comparison,
    print_metric,
    print_speedup,
    run_in_subprocess,
    time_fastest,
    time_process,
)

SMALL_SAMPLE_COUNT = 40
_SCRIPT = """import hashlib, json, sys, zipfile, xml.etree.ElementTree as xml, pandas as pd
path = sys.argv[1]
hashlib.file_digest(open(path, "rb"), "sha256")
print(int(pd.Series({}).sum()))"""
_INSPECT_SCORE = '[sample["scores"]["always"]["value"] == "C" for sample in {}]'
PASS_EXPRESSIONS = {
    "table.csv": 'pd.read_csv(path, engine="pyarrow", usecols=["id", "passed"])["passed"]',
    "lm-eval.jsonl": '[(row := json.loads(line))[row["metrics"][0]] for line in open(path)]',
    "inspect.eval": _INSPECT_SCORE.format('json.load(zipfile.ZipFile(path).open("summaries.json"))'),
    "inspect.json": _INSPECT_SCORE.format('json.load(open(path))["samples"]'),
    "promptfoo.json": '[sample["success"] for sample in json.load(open(path))["results"]["results"]]',
    "tau-bench.json": '[sample["reward"] for sample in json.load(open(path))]',
    "junit.xml": '[sample.find("failure") is None for sample in xml.parse(path).iter("testcase")]',
}
INSPECT_READER = """import sys
from inspect_ai.log import read_eval_log_sample_summaries as read
print(sum(sample.scores["always"].value == "C" for sample in read(sys.argv[1])))"""


def benchmark_reader(directory: Path, name: str, megabytes: int, inspect_python: str | None) -> None:
    (log_format, write_log), path, large_sample_count = (
        LOGS[name],
        directory / name,
        megabytes * 10**6 // TRANSCRIPT_BYTES,
    )
    command = build_evaluate_command(directory, {"results": {"uri": path}}, results={"format": log_format})
    run_in_subprocess(write_log, path, large_sample_count // 10)
    tenth_size_run = time_process(command)
    for sample_count in (SMALL_SAMPLE_COUNT, large_sample_count):
        run_in_subprocess(write_log, path, sample_count)
        subject, reference = time_fastest(
            command, [sys.executable, "-c", _SCRIPT.format(PASS_EXPRESSIONS[name]), path]
        )
        assert subject.measured["passRate"]["passed"] == int(reference.output) == sample_count, name
        print_speedup(f"{name}, {sample_count:,} samples: speed over the script", subject, reference)
    ratio = subject.peak_mib / tenth_size_run.peak_mib
    print_metric(
        f"{name}: memory / memory at 10% of the size",
        ratio,
        "x",
        at_most=1.5,
        note=format_comparison(subject, tenth_size_run),
    )
    if log_format == "inspect" and inspect_python:
        (reference,) = time_fastest([inspect_python, "-c", INSPECT_READER, path], repeats=2)
        assert int(reference.output) == large_sample_count
        print_speedup(f"{name}: speed over Inspect's own reader", subject, reference, at_least=2)
    path.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use logs of 500 MB instead of 100 MB")
    parser.add_argument(
        "--inspect", metavar="PYTHON", help="an interpreter with inspect-ai, to also time its reader"
    )
    parser.add_argument("--only", choices=LOGS, action="append")
    options = parser.parse_args()
    print(f"Logs with {TRANSCRIPT_BYTES:,} bytes of transcript per sample")
    with TemporaryDirectory() as directory_name:
        for log_name in options.only or LOGS:
            benchmark_reader(Path(directory_name), log_name, 500 if options.full else 100, options.inspect)
