"""Times `evaluate` with each gate outside class C2 against an equivalent pandas and scikit-learn script.

benchmarks.responses covers the four gates of class C2, and benchmarks.clustering the clustering suite.
"""

import argparse
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import _tables
from benchmarks._timing import build_evaluate_command, print_speedup, run_in_subprocess, time_fastest

SMALL, LARGE = 400, 1_000_000
_HYBRID_COMPONENTS = [
    {"kind": "deterministic", "weight": 0.7, "column": "passed"},
    {"kind": "judge", "weight": 0.3},
]


def _build_metric_policy(name: str, label: str, prediction: str) -> dict[str, Any]:
    entry = {"metric": name, "min" if name in ("macroF1", "rocAuc") else "max": 0.5}
    return {
        "gates": {"metrics": [entry]},
        "results": {"score": "passed", "label": label, "prediction": prediction},
    }


POLICIES: dict[str, dict[str, Any]] = {
    "latency": {"gates": {"latency": {}}},
    "costPerOutcome": {"gates": {"costPerOutcome": {"max": "0.01"}}},
    "hybridScore": {"gates": {"hybridScore": {"components": _HYBRID_COMPONENTS}}},
    "judgeGoverned": {"gates": {"judgeGoverned": {}}},
    "goldenCoverage": {"gates": {"goldenCoverage": {}}},
    "macroF1": _build_metric_policy("macroF1", "intent", "guess"),
    "rocAuc": _build_metric_policy("rocAuc", "spam", "odds"),
    "mae": _build_metric_policy("mae", "price", "estimate"),
    "rmse": _build_metric_policy("rmse", "price", "estimate"),
}


def benchmark_gates(directory: Path, row_count: int, gate_names: list[str]) -> None:
    results = run_in_subprocess(_tables.write_results, directory / "results.csv", row_count)
    examples = run_in_subprocess(
        _tables.write_examples, directory / "examples.csv", row_count // _tables.RUNS_PER_EXAMPLE
    )
    for name in gate_names:
        evidence, policy = {"results": {"uri": results}}, POLICIES[name]
        if name == "judgeGoverned":
            evidence["judgePairs"] = {"uri": examples, "judge": "judge", "generator": "bot"}
        if name == "goldenCoverage":
            policy = policy | {"dataset": {"uri": examples}}
        peer = [sys.executable, "-m", "benchmarks._gates_peer", name, results, examples]
        is_slow = row_count > SMALL and "metrics" in policy["gates"]
        subject, reference = time_fastest(
            build_evaluate_command(directory, evidence, **policy), peer, repeats=1 if is_slow else 3
        )
        assert math.isclose(float(subject.measured[name]["value"]), float(reference.output), rel_tol=1e-6), (
            name
        )
        print_speedup(name, subject, reference, at_least=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="use 1,000,000 rows instead of 200,000")
    parser.add_argument("--only", choices=POLICIES, action="append")
    options = parser.parse_args()
    for table_size in (SMALL, LARGE if options.full else LARGE // 5):
        print(f"Speed over the script, {table_size:,} rows")
        with TemporaryDirectory() as directory_name:
            benchmark_gates(Path(directory_name), table_size, options.only or list(POLICIES))
