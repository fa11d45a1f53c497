"""The clustering suite against a scikit-learn script of the same formulas.

python -m benchmarks.clustering          5,000 and 100,000 records
python -m benchmarks.clustering --full   5,000 and 500,000, where the targets are set: about 6 minutes
"""

import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import yaml
lazy from sklearn.metrics import silhouette_score

from benchmarks._timing import (
    RELEASEGATE,
    ProcessRun,
    print_metric,
    print_speedup,
    run_in_subprocess,
    time_fastest,
    time_process,
)
from dev import builders
from releasegate.artifact.centroids import compute_centroids, compute_silhouettes
from releasegate.artifact.neighbours import find_nearest_neighbours
from releasegate.artifact.pack import pack
from releasegate.artifact.parallel import count_usable_cpus
from releasegate.artifact.vectors import Indices, Vectors, iter_slices

DIMENSIONS, LOOPS = 384, 1000
SMALL, MEDIUM, LARGE = 5000, 100_000, 500_000
_HASH_AND_COMPRESS = """import hashlib, sys, numpy
from compression import zstd
vectors = numpy.load(sys.argv[1])
packed = zstd.compress(vectors)
hashlib.sha256(vectors), hashlib.sha256(packed), open(sys.argv[2], "wb").write(packed)"""


def generate_corpus(record_count: int) -> tuple[Vectors, Indices]:
    """Generates overlapping loops in groups of ten, so that holdout votes and margins are not trivial."""
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.standard_normal((LOOPS // 10, DIMENSIONS), np.float32), 10, axis=0)
    centres += 0.35 * rng.standard_normal(centres.shape, np.float32)
    labels = rng.permutation(record_count) % LOOPS
    vectors = rng.standard_normal((record_count, DIMENSIONS), np.float32)
    for block in iter_slices(record_count, 10_000):
        vectors[block] += centres[labels[block]]
        vectors[block] /= np.linalg.norm(vectors[block], axis=1, keepdims=True)
    return vectors, labels


def write_inputs(directory: Path, record_count: int) -> None:
    """Writes a retrained model, its twin and an incumbent, as plain files and as packed artifacts."""
    vectors, true_labels = generate_corpus(record_count)
    ids = [f"ticket-{row}" for row in range(record_count)]
    candidate_labels, incumbent_labels = (
        np.where(np.arange(record_count) % interval == 0, np.roll(true_labels, 1), true_labels)
        for interval in (97, 89)
    )
    table = pl.DataFrame({"id": ids, "loop": candidate_labels, "crosscheck": true_labels})
    np.save(directory / "embeddings.npy", vectors)
    table.write_csv(directory / "assignments.csv")
    (directory / "twin-inputs").mkdir()
    for name in ("embeddings.npy", "assignments.csv"):
        shutil.copy(directory / name, directory / "twin-inputs")
    pl.DataFrame({"id": ids, "loop": incumbent_labels}).write_csv(directory / "incumbent.csv")
    pl.DataFrame({"id": ids, "label": true_labels}).head(SMALL).write_csv(directory / "golden.csv")
    for name, source in {"artifact": "assignments", "twin": "assignments", "baseline": "incumbent"}.items():
        pack(vectors, directory / f"{source}.csv", directory / name)
    config = builders.build_eval_config(
        suite="clustering",
        riskClass=None,
        baseline={"uri": "baseline/manifest.json"},
        **{name: {"uri": "golden.csv"} for name in ("golden", "pinned")},
    )
    evidence = {name: {"uri": f"{name}/manifest.json"} for name in ("artifact", "twin")}
    candidate = builders.build_candidate("night", f"tickets@sha256:{'0' * 64}", evidence=evidence)
    (directory / "gate.yaml").write_text(yaml.safe_dump_all([config, candidate]))


def time_function(function: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return min(durations), result


def check_gate_values(gates: dict[str, Any], expected: dict[str, float]) -> None:
    values = {name: measured.get("value") for name, measured in gates.items()}
    values["exact"] = gates["silhouette"]["exact"]
    if "queries" in (holdout := gates["holdout"]):  # an estimate matches if its interval has the exact value
        values["holdout"] = min(max(expected["holdout"], holdout["lower"]), holdout["upper"])
    # One held-out record whose margin rounds to the other side of theta moves a share by 1 in 20,000.
    if mismatches := {
        name: (values[name], value) for name, value in expected.items() if abs(values[name] - value) > 6e-5
    }:
        raise SystemExit(f"gate values differ (releasegate, script): {mismatches}")


def benchmark_full_search(directory: Path, peer: ProcessRun) -> None:
    """Sets `holdout.min` to the exact share, which no sample can decide."""
    expected = json.loads(peer.output)
    config, candidate = yaml.safe_load_all((directory / "gate.yaml").read_text())
    config["spec"]["gates"] = {"holdout": {"min": expected["holdout"]}}
    (manifest := directory / "full-search.yaml").write_text(yaml.safe_dump_all([config, candidate]))
    subject = time_process([RELEASEGATE, "evaluate", manifest, "-o", "json"])
    assert "queries" not in subject.measured["holdout"]
    check_gate_values(subject.measured, expected)
    print_speedup(
        f"speed over the script, all {subject.measured['holdout']['records']:,} holdout queries",
        subject,
        peer,
    )


def benchmark_suite(directory: Path, record_count: int) -> None:
    subject, peer = time_fastest(
        [RELEASEGATE, "evaluate", directory / "gate.yaml", "-o", "json"],
        [sys.executable, "-m", "benchmarks._clustering_peer", directory],
        repeats=3 if record_count == SMALL else 1,
    )
    expected = json.loads(peer.output)
    check_gate_values(subject.measured, expected)
    holdout = subject.measured["holdout"]
    print_speedup(
        f"speed over the script, {holdout.get('queries', holdout['records']):,} holdout queries",
        subject,
        peer,
        {MEDIUM: 2, LARGE: 6}.get(record_count),
    )
    if "queries" in holdout:
        benchmark_full_search(directory, peer)
    memory = subject.peak_mib * 2**20 / (record_count * DIMENSIONS * 4)
    print_metric(
        "peak memory over the embeddings", memory, "x", at_most=1.5 if record_count == LARGE else None
    )


def benchmark_commands(directory: Path, record_count: int) -> None:
    """Compares `pack` with hashing and compressing the embeddings, and `calibrate` with one script run."""
    input_flags = [
        f"--{name.partition('.')[0]}={directory / name}" for name in ("embeddings.npy", "assignments.csv")
    ]
    with TemporaryDirectory() as output_directory:
        subject, lower_bound = time_fastest(
            [RELEASEGATE, "pack", *input_flags, "--out", output_directory],
            [
                sys.executable,
                "-c",
                _HASH_AND_COMPRESS,
                directory / "embeddings.npy",
                f"{output_directory}/floor",
            ],
            repeats=1,
        )
    assert subject.exit_code == 0
    print_speedup("pack: speed over hashing and zstd alone", subject, lower_bound)
    if record_count < LARGE:
        subject, lower_bound = time_fastest(
            [RELEASEGATE, "calibrate", directory / "artifact"],
            [sys.executable, "-m", "benchmarks._clustering_peer", directory],
            repeats=1,
        )
        assert subject.exit_code == 0
        print_speedup("calibrate, six partitions: speed over the script's one", subject, lower_bound)


def benchmark_search(record_count: int) -> None:
    """Uses at most 4,000 queries, a fifth of the largest holdout, as both times are linear in that count."""
    vectors, _ = generate_corpus(record_count)
    rows = np.arange(0, record_count, 6)[: min(record_count * 15 // 100, 4000)]
    queries, products = vectors[rows], np.empty((len(rows), 2500), np.float32)

    def multiply_matrices() -> None:
        for tile in iter_slices(record_count, products.shape[1]):
            np.matmul(queries, vectors[tile].T, out=products)

    (subject, _), (product, _) = (
        time_function(lambda: find_nearest_neighbours(vectors, rows, 5), 2),
        time_function(multiply_matrices, 2),
    )
    note, target = f"{subject:.2f} s against {product:.2f} s", 1.25 if record_count > SMALL else None
    print_metric(
        "search time / matrix multiplication time", subject / product, "x", at_most=target, note=note
    )


def benchmark_exact_silhouette(record_count: int = 20_000) -> None:
    vectors, true_labels = generate_corpus(record_count)
    for loop_count in (LOOPS // 10, LOOPS):
        labels = true_labels // (LOOPS // loop_count)

        def compute_from_centroids(labels: Indices = labels) -> float:
            return float(
                compute_silhouettes(vectors, labels, compute_centroids(vectors, labels)).exact.mean()
            )

        def compute_pairwise(labels: Indices = labels) -> float:
            return float(silhouette_score(vectors, labels, metric="cosine"))

        (subject, value), (peer, expected) = (
            time_function(compute_from_centroids, 3),
            time_function(compute_pairwise, 1),
        )
        if abs(value - expected) > 1e-5:
            raise SystemExit(f"the silhouettes differ: {value} and {expected}")
        detail = f"{subject:.3f} s against {peer:.2f} s, both {value:.4f}"
        print_metric(
            f"speed over silhouette_score, {loop_count:,} loops",
            peer / subject,
            "x",
            at_least=100,
            note=detail,
        )


def main() -> None:
    for record_count in (SMALL, LARGE if "--full" in sys.argv else MEDIUM):
        print(
            f"{record_count:,} x {DIMENSIONS} vectors in {LOOPS:,} loops, {count_usable_cpus()} CPUs",
            flush=True,
        )
        with TemporaryDirectory() as directory:
            run_in_subprocess(write_inputs, Path(directory), record_count)
            benchmark_suite(Path(directory), record_count)
            benchmark_commands(Path(directory), record_count)
        run_in_subprocess(benchmark_search, record_count)
    print("The exact silhouette of 20,000 records", flush=True)
    run_in_subprocess(benchmark_exact_silhouette)


if __name__ == "__main__":
    main()
