"""No sequence of ordinary actions breaks an invariant of the reference model.

A seed is five consecutive sequences on one workload, which share the cost of its adoption. MODEL_SEEDS, such
as "0:500" or "17", selects the seeds of the soak test.
"""

import os
from collections import Counter

import pytest

from tests.integration.model.replay import run_steps, shrink_failure
from tests.integration.model.retain_runner import RetainRunner
from tests.integration.model.runner import Runner
from tests.integration.model.steps import draw_sequences, format_steps

SEQUENCES_PER_SEED = 5
CI_SEEDS = range(8)
for_each_strategy = pytest.mark.parametrize("runner_class", [Runner, RetainRunner], ids=["pause", "retain"])


def parse_seed_range(text):
    """Parse "START:STOP", which excludes STOP, or one seed."""
    start, _, stop = text.partition(":")
    return range(int(start), int(stop or int(start) + 1))


def check_seed(harness, seed, runner_class):
    """Fail with a shrunk list of steps, or return how often each action had an effect."""
    steps = [step for sequence in draw_sequences(seed, SEQUENCES_PER_SEED) for step in sequence]
    if (result := run_steps(harness, steps, runner_class)).error is None:
        return result.counts
    print(f"seed {seed} before shrinking: {result.error!r}\n{format_steps(result.steps)}")
    result = shrink_failure(harness, result, runner_class)
    raise AssertionError(
        f"seed {seed}: {result.error}\nRepeat it with `make soak-model MODEL_SEEDS={seed}`, "
        f"or add these steps to test_regressions.py:\n{format_steps(result.steps)}"
    ) from result.error


@for_each_strategy
def test_sequences_keep_the_invariants(harness, runner_class):
    counts = sum((check_seed(harness, seed, runner_class) for seed in CI_SEEDS), Counter())
    expected = {"admitted", "held", "incumbent_changed", "reject", "override", "roll_back", "restore"}
    expected |= {"plan_passed", "plan_failed"} if runner_class is Runner else set()
    assert expected | {"delete_deployment", "set_label"} <= counts.keys()


if seed_range := os.environ.get("MODEL_SEEDS"):

    @pytest.mark.soak
    @pytest.mark.parametrize("seed", parse_seed_range(seed_range))
    @for_each_strategy
    def test_soak_sequences_keep_the_invariants(harness, seed, runner_class):
        check_seed(harness, seed, runner_class)
