"""Reference script for the pass rate and one other gate. Arguments: GATE RESULTS EXAMPLES."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
lazy from sklearn import metrics

COLUMNS = {
    "latency": ["latency_ms"],
    "costPerOutcome": ["cost"],
    "hybridScore": ["judge"],
    "macroF1": ["intent", "guess"],
    "rocAuc": ["spam", "odds"],
    "mae": ["price", "estimate"],
    "rmse": ["price", "estimate"],
}


def read_columns(path: str, columns: list[str]) -> pd.DataFrame:
    with Path(path).open("rb") as file:
        hashlib.file_digest(file, "sha256")
    return pd.read_csv(path, engine="pyarrow", usecols=columns)


def compute_bootstrapped_metric(
    metric: Callable[..., float], rows: pd.DataFrame, columns: list[str]
) -> float:
    """Also computes a confidence interval, with the same resample count as the gate."""
    example_indices, ids = pd.factorize(rows["id"])
    labels, predictions, rng = *(rows[column].to_numpy() for column in columns), np.random.default_rng(0)
    resample_count = min(2000, max(400, 40_000_000 // len(ids)))
    draws = (rng.integers(len(ids), size=len(ids)) for _ in range(resample_count))
    weights = (np.bincount(draw, minlength=len(ids))[example_indices] for draw in draws)
    np.quantile([metric(labels, predictions, sample_weight=weight) for weight in weights], [0.025, 0.975])
    return metric(labels, predictions)


def compute_gate_value(gate: str, results_path: str, examples_path: str) -> float:
    rows = read_columns(results_path, ["id", "run", "passed", *COLUMNS.get(gate, [])])
    if rows.duplicated(["id", "run"]).any():
        sys.exit("duplicate (id, run) pair")
    by_id = rows.groupby("id", sort=False)
    pass_rate = by_id["passed"].mean().mean()
    if gate == "latency":
        return np.quantile(rows["latency_ms"], 0.95, method="inverted_cdf")
    if gate == "costPerOutcome":
        return np.ceil((rows["cost"] * 1e9).round().sum() / rows["passed"].sum())
    if gate == "hybridScore":
        return 0.7 * pass_rate + 0.3 * by_id["judge"].mean().mean()
    if gate == "goldenCoverage":
        dataset = read_columns(examples_path, ["id", "slice", "difficulty"])
        if not rows["id"].isin(dataset["id"]).all():
            sys.exit("an id is not in the dataset")
        return pd.crosstab(dataset["slice"], dataset["difficulty"]).clip(upper=25).to_numpy().mean() / 25
    if gate == "judgeGoverned":
        pairs = read_columns(examples_path, ["id", "judge", "expert"])
        return metrics.cohen_kappa_score(pairs["judge"], pairs["expert"])
    metric = {
        "macroF1": lambda *arguments, **options: metrics.f1_score(
            *arguments, average="macro", zero_division=np.nan, **options
        ),
        "rocAuc": metrics.roc_auc_score,
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
    }[gate]
    return compute_bootstrapped_metric(metric, rows, COLUMNS[gate])


if __name__ == "__main__":
    print(float(compute_gate_value(*sys.argv[1:])))
