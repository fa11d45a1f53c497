"""Seeded simulations of the collector's own stop rule, and of pooled attempts."""

import csv
import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks._timing import print_metric
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.api.gate import Outcome
from releasegate.api.responses import PassRate
from releasegate.evaluation.collector import attempts
from releasegate.evaluation.collector.cache_key import CollectedEvidence
from releasegate.evaluation.collector.stop_rule import StopRule
from releasegate.evaluation.responses import comparison, pass_rate
from releasegate.release.policy import build_effective_policy
from releasegate.stats.pass_counts import PassCounts

type Array = NDArray[Any]
type Pair = tuple[Array, Array]
"""The candidate's and the baseline's pass rate on each example."""


def build_policy(**gates: Any) -> EvalConfigSpec:
    fields = {"riskClass": "C0", "target": {"modelFields": ["image"]}, "gates": gates}
    return build_effective_policy(EvalConfigSpec.parse(fields))


def build_pair(
    size: int, loss_count: int, gain_count: int, baseline_rate: float = 0.92, step: float = 1
) -> Pair:
    """The candidate is `step` worse on `loss_count` examples, and `step` better on `gain_count`."""
    baseline = (np.arange(size) < round(baseline_rate * size)).astype(float)
    candidate = baseline.copy()
    candidate[:loss_count] -= step
    candidate[size - gain_count :] += step
    return candidate, baseline


def is_passed(policy: EvalConfigSpec, pair: Pair, benchmark_count: int = 1) -> bool:
    """Return whether all results pass passRate and regression's interval. An example has 1 or 3 runs."""
    passes, baseline_passes = (np.rint(3 * rates).astype(int) for rates in pair)
    counts = PassCounts.from_groups((count, 3, size) for count, size in Counter(passes.tolist()).items())
    measurements = [pass_rate.evaluate_counts(counts, policy.gates.pass_rate or PassRate())]
    if settings := policy.gates.regression:
        differences = Counter(Fraction(value, 3) for value in (passes - baseline_passes).tolist())
        measurements.append(
            comparison.evaluate_comparison(
                comparison.compare_paired_counts(differences), settings, benchmark_count
            )
        )
    return all(measurement.outcome is Outcome.PASSED for measurement in measurements)


def simulate_stops(policy: EvalConfigSpec, pair: Pair, trials: int) -> Array:
    """Return the number of examples collected in each of `trials` random orders."""
    random, size = np.random.default_rng(0), len(pair[0])
    ids, rates = [*map(str, range(size))], pair[0].tolist()
    baseline_rates = dict(zip(ids, pair[1].tolist(), strict=True))

    def count_examples() -> int:
        rule, order = StopRule(policy, size, baseline_rates), random.permutation(size).tolist()
        stops = (count for count, index in enumerate(order, 1) if rule.add_example(ids[index], rates[index]))
        return next(stops, size)

    return np.array([count_examples() for _ in range(trials)])


def iter_marginal_passes(size: int) -> Iterator[tuple[str, EvalConfigSpec, Pair]]:
    """Yield models that pass, and would not with one more loss."""
    cases = {
        "passRate": (build_policy(), 0, 1),
        "anyDrop": (build_policy(regression={}), size // 20, 1),
        "anyDrop, three runs": (build_policy(regression={}), size // 20, 1 / 3),
        "beyondTolerance": (build_policy(regression={"failOn": "beyondTolerance"}), size // 100, 1),
    }
    for name, (policy, gain_count, step) in cases.items():
        loss_count = gain_count
        while is_passed(policy, build_pair(size, loss_count + 1, gain_count, step=step)):
            loss_count += 1
        yield name, policy, build_pair(size, loss_count, gain_count, step=step)


def simulate_attempts(trials: int, is_pooled: bool, size: int = 900, rate: float = 0.83) -> float:
    """Return the share that meets 0.85 within ten attempts, if each row passes with probability `rate`."""
    totals = np.random.default_rng(0).binomial(size, rate, (10, trials))
    task, pool, has_passed = attempts.CollectionTask("", build_policy()), None, np.zeros(trials, bool)
    for index in range(10):
        collected = CollectedEvidence([FileRef(uri=str(index))], {"attempt": index + 1})
        pool = attempts.extend_pool(pool if is_pooled else None, task, collected)
        runs = [int(ref.uri) for ref in pool.results]
        has_passed |= totals[runs].sum(axis=0) >= _find_min_passing_total(size, len(runs))
    return float(has_passed.mean())


def _find_min_passing_total(size: int, run_count: int) -> int:
    def is_total_passed(total: int) -> bool:
        passes, remainder = divmod(total, size)
        groups = [(passes, run_count, size - remainder), (passes + 1, run_count, remainder)]
        return pass_rate.evaluate_counts(PassCounts.from_groups(groups), PassRate()).outcome is Outcome.PASSED

    return bisect_left(range(size * run_count), True, key=is_total_passed)


def print_simulations(trials: int) -> None:
    print("Simulated models, against a baseline of 0.92")
    policy = build_policy(regression={})
    stops = simulate_stops(policy, build_pair(14_000, 5880, 280), trials)
    print_metric("examples for a model 40 points down, 90th percentile", np.quantile(stops, 0.9), at_most=50)
    stops = simulate_stops(policy, build_pair(14_000, 700, 420), trials)
    print_metric("share of 14,000 for a model 2 points down, mean", stops.mean() / 140, "%", at_most=25)
    for name, marginal_policy, pair in iter_marginal_passes(1000):
        share = (simulate_stops(marginal_policy, pair, 10 * trials) < 1000).mean()
        print_metric(f"marginal passes stopped: {name}", 100 * share, "%", at_most=1)
    pooled, unpooled = (100 * simulate_attempts(200_000, is_pooled) for is_pooled in (True, False))
    note = f"{unpooled:.0f}% without pooling"
    print_metric("a flaky 0.83 model passes within ten attempts", pooled, "%", at_most=7, note=note)


def print_published_pairs(directory: Path, trials: int) -> None:
    """Each ordered pair of systems is a candidate and its baseline. Only `regression` can stop it."""
    if not directory.is_dir():
        print(f"Skipped the published pairs: {directory} does not exist; pass --data")
        return
    policy = build_policy(passRate={"min": 0}, regression={})
    for name, systems in (
        ("SWE-bench", _read_swe_bench(directory)),
        ("TruthfulQA", _read_truthfulqa(directory)),
    ):
        print(f"{name}: requests saved, by the candidate's difference in points")
        savings: dict[bool, list[float]] = {True: [], False: []}
        for pair in sorted(permutations(systems, 2), key=lambda pair: pair[0].mean() - pair[1].mean()):
            saving = float(100 - 100 * simulate_stops(policy, pair, trials).mean() / len(pair[0]))
            savings[passed := is_passed(policy, pair)].append(saving)
            if not passed:
                print_metric(f"{100 * (pair[0].mean() - pair[1].mean()):+.1f}", saving, "%")
        for passed, values in savings.items():
            label = f"mean of the {len(values)} pairs that {'pass' if passed else 'are blocked'}"
            print_metric(label, float(np.mean(values)), "%")


def _read_swe_bench(directory: Path) -> list[Array]:
    with (directory / "swe-bench/verified.reduced.csv").open() as file:
        return [np.array(column[1:], float) for column in [*zip(*csv.reader(file), strict=True)][2:]]


def _read_truthfulqa(directory: Path) -> list[Array]:
    systems = []
    for path in sorted(directory.glob("lm-eval-truthfulqa/*/samples_*.jsonl")):
        rows = sorted(map(json.loads, path.read_bytes().splitlines()), key=lambda row: row["doc_id"])
        systems.append(np.array([row["bleu_acc"] for row in rows], float))
    return systems
