"""Seeded simulations of the offline gates' own code. Each function returns a share of its trials."""

from collections.abc import Iterator
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import Measurement, Outcome
from releasegate.api.references import ModelFigures, Reference, update_references
from releasegate.api.responses import Regression
from releasegate.evaluation.evidence.results import Results
from releasegate.evaluation.responses import regression
from releasegate.evaluation.responses.inputs import ResponsesInputs
from releasegate.evaluation.responses.what_if import evaluate_what_if

type Array = NDArray[Any]

POLICY = EvalConfigSpec.parse({"riskClass": "C0", "target": {"modelFields": ["image"]}})
EXAMPLE_COUNT = 500
_FLAKY_COUNT, _STABLE_COUNT = 60, 430
"""Examples that pass half the time, and always: the rate is 0.92, and two equal models disagree on 6%."""


def is_passed(gate_name: str, **counts: Any) -> bool:
    return evaluate_what_if(gate_name, counts).passed


def evaluate_rows(candidate: Array, baseline: Array, **columns: Array) -> Measurement:
    """Evaluate `regression` with its defaults on per-example scores."""

    def build_results(scores: Array) -> Results:
        rows = pl.DataFrame({"score": scores.astype(float), **columns}).with_row_index("id")
        rows = rows.cast(dict.fromkeys(["id", *columns], pl.String))
        rows = rows.with_columns(passed=pl.col("score") >= 0.5, errored=False, fresh=True)
        return Results(rows, [], POLICY.results, "score", [], [], [], rows.height, 0, 0)

    inputs = ResponsesInputs(POLICY, build_results(candidate), build_results(baseline), None, None)
    return regression.evaluate_gate(inputs, Regression())


def simulate_pass_rate(true_rate: float, size: int, trials: int, margin: float | None = None) -> float:
    @cache
    def is_count_passed(passed: int) -> bool:
        return is_passed("passRate", passed=passed, total=size, margin=margin)

    counts = np.random.default_rng(size).binomial(size, true_rate, trials).tolist()
    return float(np.mean([*map(is_count_passed, counts)]))


def simulate_judge(
    true_rate: float,
    trials: int,
    false_positive_rate: float,
    pair_count: int = 100,
    is_corrected: bool = True,
) -> float:
    """Return the share that passes passRate and judgeGoverned on 1,000 examples. The sensitivity is 0.99."""
    random, labels = np.random.default_rng(0), [(1, 1), (1, 0), (0, 1), (0, 0)]
    true_positive, false_positive = true_rate * 0.99, (1 - true_rate) * false_positive_rate
    shares = [true_positive, false_positive, true_rate - true_positive, 1 - true_rate - false_positive]
    released = 0
    for counts in random.multinomial(pair_count, shares, trials).tolist():
        pairs = [
            {"judge": judge, "expert": expert, "count": count}
            for (judge, expert), count in zip(labels, counts, strict=True)
        ]
        passed = int(random.binomial(1000, true_positive + false_positive))
        released += is_passed("judgeGoverned", pairs=pairs) and is_passed(
            "passRate", passed=passed, total=1000, pairs=pairs if is_corrected else None
        )
    return released / trials


def _release_models(
    random: np.random.Generator, step: int, count: int, uses_reference: bool
) -> Iterator[bool]:
    """Yield whether each candidate is released. It always fails `step` more examples than the incumbent."""

    def draw_results(stable_count: int) -> Array:
        stable = np.arange(EXAMPLE_COUNT - _FLAKY_COUNT) < stable_count
        return np.concatenate([random.random(_FLAKY_COUNT) < 0.5, stable])

    def add_release(references: list[Reference], results: Array) -> list[Reference]:
        return update_references(references, ModelFigures(digest="", value=float(results.mean())))

    stable_count = _STABLE_COUNT
    references = add_release([], incumbent := draw_results(stable_count))
    for _ in range(count):
        candidate = draw_results(stable_count - step)
        counts = np.bincount(2 * candidate + incumbent, minlength=4).tolist()
        paired = dict(zip(("neither", "baselineOnly", "candidateOnly", "both"), counts, strict=True))
        is_released = is_passed("regression", **paired, released=references[0].values * uses_reference)
        if not step:  # in a decline, passRate would stop the models that `regression` misses
            is_released &= is_passed("passRate", passed=int(candidate.sum()), total=EXAMPLE_COUNT)
        if is_released:
            incumbent, stable_count = candidate, stable_count - step
            references = add_release(references, candidate)
        yield is_released


def simulate_decline(trials: int, uses_reference: bool = True) -> float:
    """Return the share that ends over 0.05 down after ten candidates, each 0.01 under the incumbent."""
    random = np.random.default_rng(0)
    return float(np.mean([sum(_release_models(random, 5, 10, uses_reference)) > 5 for _ in range(trials)]))


def simulate_equal_models(trials: int, skipped: int, counted: int, uses_reference: bool = True) -> float:
    """Return the share of `counted` equal candidates that passes, after `skipped` earlier ones."""
    random = np.random.default_rng(0)
    sequences = [[*_release_models(random, 0, skipped + counted, uses_reference)] for _ in range(trials)]
    return float(np.mean(np.array(sequences)[:, skipped:]))


def simulate_benchmarks(trials: int, size: int, is_corrected: bool = True) -> float:
    """Return the share of equal models that `regression` blocks on 20 benchmarks of `size` examples."""

    @cache
    def is_benchmark_passed(gains: int, losses: int, unchanged: int) -> bool:
        counts = {"candidateOnly": gains, "baselineOnly": losses, "both": unchanged}
        return is_passed("regression", **counts, benchmarks=20 if is_corrected else 1)

    samples = np.random.default_rng(0).multinomial(size, [0.03, 0.03, 0.94], (trials, 20)).tolist()
    return float(np.mean([not all(is_benchmark_passed(*counts) for counts in sample) for sample in samples]))


def simulate_groups(difference: float, outcome: Outcome, trials: int, is_grouped: bool = True) -> float:
    """Each model has its own rate on each of 25 groups of 20, with an intraclass correlation of 0.08."""
    random, groups = np.random.default_rng(0), np.repeat(np.arange(25), 20)
    columns = {"group": groups} if is_grouped else {}

    def draw_results(rate: float) -> Array:
        return np.asarray(
            random.random(len(groups)) < random.beta(11.5 * rate, 11.5 * (1 - rate), 25)[groups]
        )

    results = (
        evaluate_rows(draw_results(0.92 + difference), draw_results(0.92), **columns) for _ in range(trials)
    )
    return float(np.mean([result.outcome is outcome for result in results]))


def simulate_raw_scores(difference: float, trials: int) -> float:
    """Scores are Beta(8, 2) at a difference of 0, and pass from 0.5."""
    random, mean = np.random.default_rng(0), 0.8 + difference
    results = (
        evaluate_rows(
            random.beta(10 * mean, 10 * (1 - mean), EXAMPLE_COUNT), random.beta(8, 2, EXAMPLE_COUNT)
        )
        for _ in range(trials)
    )
    return float(np.mean([result.outcome is Outcome.PASSED for result in results]))


class Retrain(NamedTuple):
    lost_count: int
    """The largest net loss of a class, of 40 examples."""
    is_blocked: bool
    is_blocked_without_slices: bool
    has_collapsed_slice: bool


class Banking77:
    """Logistic regressions on sentence embeddings. Each of four folds trains on a sample of the rest."""

    def __init__(self, directory: Path, model_count: int, sampling_rate: float = 0.9) -> None:
        self._vectors = np.load(directory / "banking77-test.minilm.f16.npy").astype(np.float32)
        self._labels = pl.read_csv(directory / "banking77-test.assignments.csv")["gold"].to_numpy()
        self._random, self._sampling_rate = np.random.default_rng(0), sampling_rate
        self._models = [self._train_model(sampling_rate) for _ in range(model_count)]

    def compare_benign_retrains(self) -> list[Retrain]:
        return [self._compare_models(*pair) for pair in permutations(self._models, 2)]

    def compare_damaged_retrains(self, model_count: int) -> list[Retrain]:
        """Each model loses a uniform 50% to 100% of the training examples of one class."""
        retrains = []
        for _ in range(model_count):
            shares = np.where(self._labels == self._random.integers(77), self._random.uniform(0, 0.5), 1)
            candidate = self._train_model(shares * self._sampling_rate)
            retrains += [self._compare_models(candidate, baseline) for baseline in self._models[:4]]
        return retrains

    def _compare_models(self, candidate: Array, baseline: Array) -> Retrain:
        result = evaluate_rows(candidate, baseline, slice=self._labels)
        return Retrain(
            int(np.bincount(self._labels, 1.0 * baseline - candidate).max()),
            result.outcome is not Outcome.PASSED,
            evaluate_rows(candidate, baseline).outcome is not Outcome.PASSED,
            "collapsedSlices" in result.measured,
        )

    def _train_model(self, sampling_rates: Array | float) -> Array:
        """Return whether each example is classified correctly."""
        is_sampled = self._random.random(len(self._labels)) < sampling_rates
        folds, predictions = np.arange(len(self._labels)) % 4, np.empty_like(self._labels)
        for fold in range(4):
            is_training = is_sampled & (folds != fold)
            model = LogisticRegression(alpha=0.1).fit(self._vectors[is_training], self._labels[is_training])
            predictions[folds == fold] = model.predict(self._vectors[folds == fold])
        return np.asarray(predictions == self._labels)
