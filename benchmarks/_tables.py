"""Generates results tables for the benchmarks."""

import random
from pathlib import Path

import numpy as np
import polars as pl

RUNS_PER_EXAMPLE = 4
DIFFICULTIES = np.array(["basic", "hard", "adversarial"])


def write_results(path: Path, row_count: int, seed: int = 0) -> Path:
    """Writes a table like a harness's output: shuffled, with long ids and all columns.

    `seed` changes the outcomes but not the examples. The suffix of `path` selects the format.
    """
    example_count, example_rng, outcome_rng = (
        row_count // RUNS_PER_EXAMPLE,
        np.random.default_rng(99),
        np.random.default_rng(seed),
    )
    example, run = np.divmod(outcome_rng.permutation(example_count * RUNS_PER_EXAMPLE), RUNS_PER_EXAMPLE)
    ids = pl.Series([example_rng.bytes(16).hex() for _ in range(example_count)])
    topic, price = (
        example_rng.zipf(1.5, example_count)[example] % 40,
        example_rng.normal(200, 50, example_count)[example],
    )
    pass_probability = example_rng.choice([0, 0.5, 1], example_count, p=[0.05, 0.03, 0.92])[example]
    passed, positive = outcome_rng.random(len(run)) < pass_probability, (example % 3 == 0).astype(int)
    table = pl.DataFrame(
        {
            "id": ids[example],
            "run": run,
            "slice": "topic " + pl.Series(topic).cast(pl.String),
            "difficulty": DIFFICULTIES[example % 3],
            "passed": passed,
            "latency_ms": outcome_rng.lognormal(3, 0.4, len(run)).round(1),
            "cost": outcome_rng.integers(100, 90_000, len(run)) / 1e7,
            "judge": outcome_rng.random(len(run)).round(2),
            "intent": topic,
            "guess": np.where(passed, topic, outcome_rng.integers(40, size=len(run))),
            "spam": positive,
            "odds": outcome_rng.beta(2 + 3 * positive, 3).round(6),
            "price": price.round(2),
            "estimate": (price + outcome_rng.normal(0, 9, len(run))).round(2),
        }
    )
    writers = {".csv": table.write_csv, ".jsonl": table.write_ndjson, ".json": table.write_json}
    writers.get(path.suffix, table.write_parquet)(path)
    return path


def write_examples(path: Path, example_count: int) -> Path:
    """Writes one row per id, for use as a dataset or as pairs of judge and expert labels."""
    table = pl.read_csv(write_results(path, example_count * RUNS_PER_EXAMPLE)).filter(run=0)
    table.select("id", "slice", "difficulty", judge="guess", expert="intent").write_csv(path)
    return path


def write_sorted_results(path: Path, row_count: int, seed: int) -> Path:
    """Writes five sorted columns with short ids. 90% of the examples always pass, and 5% are flaky."""
    rng = random.Random(seed)
    header, row_format = "id,run,slice,passed,latency_ms\n", "case-%d,%d,topic-%d,%s,%d\n"
    if path.suffix != ".csv":
        header, row_format = "", '{"id":"case-%d","run":%d,"slice":"topic-%d","passed":%s,"latency_ms":%d}\n'
    with path.open("w") as file:
        file.write(header)
        for run in range(RUNS_PER_EXAMPLE):
            for example in range(row_count // RUNS_PER_EXAMPLE):
                passed = example % 20 > 1 or (example % 20 == 1 and rng.random() < 0.5)
                file.write(
                    row_format % (example, run, example % 37, "true" if passed else "false", example % 900)
                )
    return path
