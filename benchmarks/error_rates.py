"""Prints the error rates of the offline gates, for the table in docs/gates.md."""

from functools import partial
from pathlib import Path
from statistics import fmean

from threadpoolctl import threadpool_limits

from benchmarks import _simulations as simulations
from benchmarks._timing import print_metric
from releasegate.api.gate import Outcome

BANKING77 = Path(__file__).resolve().parents[2] / "shared/data/banking77"


def print_rate(name: str, rate: float, without_rule: float | None = None, **target: float) -> None:
    note = "" if without_rule is None else f"without the rule: {without_rule:.1%}"
    print_metric(name, 100 * rate, "%", note=note, **target)


def print_synthetic_rates() -> None:
    worst_rates = (
        max(simulations.simulate_pass_rate(0.8, size, 50_000, margin) for size in range(20, 201))
        for margin in (None, 1)
    )
    print_rate("a true 0.80 passes min 0.85, worst n of 20 to 200", *worst_rates, at_most=7)
    for size in (20, 100):
        rates = (simulations.simulate_pass_rate(0.92, size, 50_000, margin) for margin in (None, 1))
        print_rate(f"a true 0.92 passes min 0.85, n = {size}", *rates)
    for pair_count in (100, 50):
        judge = partial(simulations.simulate_judge, 0.8, 10_000, 0.35, pair_count)
        print_rate(
            f"a true 0.80 passes a lenient judge, {pair_count} pairs", judge(), judge(False), at_most=6
        )
    judge = partial(simulations.simulate_judge, 0.92, 4000, 0.1, 100)
    print_rate("a true 0.92 passes a good judge, 100 pairs", judge(), judge(False))
    decline = partial(simulations.simulate_decline, 1000)
    print_rate("ten candidates, each 0.01 worse, end over 0.05 down", decline(), decline(False), at_most=2)
    for trials, skipped, counted in ((2000, 0, 1), (60, 50, 50)):
        equal = partial(simulations.simulate_equal_models, trials, skipped, counted)
        print_rate(f"an equal model passes after {skipped} equal ones", equal(), equal(False), at_least=90)
    for size in (500, 1000):
        blocked = partial(simulations.simulate_benchmarks, 4000, size)
        print_rate(f"an equal model is blocked, 20 benchmarks of {size}", blocked(), blocked(False))
    groups = partial(simulations.simulate_groups, -0.05, Outcome.PASSED, 1500)
    print_rate("a -0.05 model passes, 25 groups of 20", groups(), groups(False), at_most=4)
    groups = partial(simulations.simulate_groups, 0, Outcome.FAILED, 1000)
    print_rate("an equal model is Failed, 25 groups of 20", groups(), groups(False))
    for difference in (-0.05, 0):
        print_rate(f"fractional scores {difference:+} pass", simulations.simulate_raw_scores(difference, 300))


def print_banking77_rates() -> None:
    dataset = simulations.Banking77(BANKING77, 20)
    damaged = dataset.compare_damaged_retrains(60)
    for name, losses in (("20 points or more", range(8, 41)), ("20 to 25 points", range(8, 11))):
        retrains = [retrain for retrain in damaged if retrain.lost_count in losses]
        print_rate(
            f"a class falls {name}: blocked, of {len(retrains)}",
            fmean(retrain.is_blocked for retrain in retrains),
            fmean(retrain.is_blocked_without_slices for retrain in retrains),
            **({"at_least": 95} if 40 in losses else {}),
        )
    for percent, models in ((90, dataset), (80, simulations.Banking77(BANKING77, 20, 0.8))):
        benign, name = models.compare_benign_retrains(), f"a benign retrain on {percent}% of the data"
        print_rate(f"{name}: slice_collapsed", fmean(item.has_collapsed_slice for item in benign), at_most=1)
        print_rate(
            f"{name}: blocked",
            fmean(retrain.is_blocked for retrain in benign),
            fmean(retrain.is_blocked_without_slices for retrain in benign),
        )


if __name__ == "__main__":
    print("Error rates of the offline gates")
    with threadpool_limits(1):
        print_synthetic_rates()
        if BANKING77.is_dir():
            print_banking77_rates()
        else:
            print(f"  Banking77 retrains were not simulated, because {BANKING77} is absent")
