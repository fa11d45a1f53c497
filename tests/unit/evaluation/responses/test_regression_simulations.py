"""Seeded simulations of `regression`, through the gate's own code."""

import itertools
from collections import Counter
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import binom, norm
from statsmodels.stats.proportion import confint_proportions_2indep

from releasegate.api.responses import Regression
from releasegate.evaluation.responses.comparison import (
    compare_paired_counts,
    compare_unpaired,
    evaluate_comparison,
)
from releasegate.stats import paired, proportions
from releasegate.stats.pass_counts import PassCounts

TOLERANCE = 0.05
# The more permissive failOn rule, so its pass rate is an upper bound for the default.
PERMISSIVE_SETTINGS = Regression(tolerance=TOLERANCE, fail_on="beyondTolerance")
# Example groups: (share, baseline pass probability, candidate's). Each scenario drops by TOLERANCE.
AT_THE_TOLERANCE = {
    "few always fail": [(0.95, 1, 1), (0.05, 1, 0)],
    "some regress and some improve": [(0.75, 1, 1), (0.15, 1, 0), (0.10, 0, 1)],
    "all become flaky": [(1, 1, 0.95)],
    "all are noisy": [(1, 0.6, 0.55)],
    "most improve slightly and few always fail": [(0.905, 0.9, 0.9 + 0.045 / 0.905), (0.095, 1, 0)],
}


def evaluate_paired_counts(differences, gate_settings):
    return evaluate_comparison(compare_paired_counts(differences), gate_settings)


def compute_probabilities(groups, runs):
    """Return the probability of each difference, from -1 to 1 in steps of 1 / runs."""
    passes = np.arange(runs + 1)
    return sum(
        share * np.convolve(binom.pmf(passes, runs, candidate), binom.pmf(passes, runs, baseline)[::-1])
        for share, baseline, candidate in groups
    )


def to_differences(counts):
    runs = len(counts) // 2
    return {Fraction(step - runs, runs): int(count) for step, count in enumerate(counts) if count}


def simulate_pass_rate(groups, examples, runs, gate_settings, trials):
    samples = np.random.default_rng([examples, runs]).multinomial(
        examples, compute_probabilities(groups, runs), trials
    )
    passes = cache(
        lambda counts: evaluate_paired_counts(to_differences(counts), gate_settings).outcome == "Passed"
    )
    return np.mean([passes(tuple(counts)) for counts in samples])


def simulate_exclusion_rate(groups, examples, runs, trials):
    """Test whether the interval is above -TOLERANCE, which is faster than computing its limits."""
    samples = np.random.default_rng([examples, runs]).multinomial(
        examples, compute_probabilities(groups, runs), trials
    )
    steps = np.linspace(-1, 1, 2 * runs + 1)
    above_tolerance = Counter(map(tuple, samples[samples @ steps > -TOLERANCE * examples].tolist()))
    as_floats = (
        (dict(zip(steps.tolist(), counts, strict=True)), frequency)
        for counts, frequency in above_tolerance.items()
    )
    return (
        sum(frequency for sample, frequency in as_floats if paired.is_significantly_above(sample, -TOLERANCE))
        / trials
    )


@pytest.mark.parametrize("groups", AT_THE_TOLERANCE.values(), ids=AT_THE_TOLERANCE)
def test_a_candidate_at_the_tolerance_passes_at_most_3_5_percent_of_the_time(groups):
    assert sum(share * (candidate - baseline) for share, baseline, candidate in groups) == pytest.approx(
        -TOLERANCE
    )
    sizes = itertools.product((30, 73, 200, 1000), (1, 2, 3, 5))
    shares = [simulate_exclusion_rate(groups, examples, runs, 3000) for examples, runs in sizes]
    assert 0.015 < max(shares) <= 0.035


def test_exclusion_rate_equals_the_gate_pass_rate():
    groups = [(0.9, 0.9, 0.9), (0.1, 0.5, 0.5)]
    assert (
        0.2
        < simulate_exclusion_rate(groups, 100, 2, 150)
        == simulate_pass_rate(groups, 100, 2, PERMISSIVE_SETTINGS, 150)
        < 0.8
    )


@pytest.mark.parametrize(
    ("counts", "runs"), [((2, 96, 2), 1), ((8, 84, 8), 1), ((14, 70, 16), 1), ((1, 2, 4, 26, 4, 2, 1), 3)]
)
def test_required_size_gives_80_percent_power_for_an_equivalent_candidate(counts, runs):
    result = evaluate_paired_counts(to_differences(counts), Regression())
    assert result.outcome == "Inconclusive"
    samples = np.random.default_rng(0).multinomial(
        result.measured["requiredExamples"], np.divide(counts, sum(counts)), 400
    )
    passes = cache(
        lambda sample: evaluate_paired_counts(to_differences(sample), Regression()).outcome == "Passed"
    )
    assert 0.73 < np.mean([passes(tuple(sample)) for sample in samples]) < 0.87


def test_required_size_gives_80_percent_power_for_a_worse_candidate():
    counts = (12, 80, 8)
    required = evaluate_paired_counts(to_differences(counts), Regression()).measured["requiredExamples"]
    samples = np.random.default_rng(0).multinomial(required, np.divide(counts, 100), 200)
    assert (
        np.mean(
            [
                evaluate_paired_counts(to_differences(sample), Regression()).outcome != "Inconclusive"
                for sample in samples
            ]
        )
        > 0.75
    )


def test_unpaired_required_size_gives_80_percent_power():
    def evaluate_totals(candidate_passed, baseline_passed, size):
        totals = (PassCounts.from_single_runs(passed, size) for passed in (candidate_passed, baseline_passed))
        return evaluate_comparison(compare_unpaired(*totals), Regression())

    required = evaluate_totals(80, 80, 100).measured["requiredExamples"]
    samples = np.random.default_rng(0).binomial(required, 0.8, (1000, 2)).tolist()
    assert (
        0.73 < np.mean([evaluate_totals(*sample, required).outcome == "Passed" for sample in samples]) < 0.87
    )


@settings(max_examples=60)
@given(*[st.integers(0, 3000)] * 3)
def test_single_run_interval_matches_the_tango_closed_form(better, worse, same):
    size = better + worse + (same := same + 1)

    def compute_score(value):
        slope = -better - worse + (2 * size - better + worse) * value
        worse_rate = (np.sqrt(slope**2 + 8 * size * worse * value * (1 - value)) - slope) / (4 * size)
        return (better - worse - size * value) / np.sqrt(size * (2 * worse_rate + value * (1 - value)))

    centre, z = (better - worse) / size, norm.ppf(0.975)
    lower = brentq(lambda value: compute_score(value) - z, -1 + 1e-7, centre - 1e-9)
    upper = brentq(lambda value: compute_score(value) + z, centre + 1e-9, 1 - 1e-7)
    assert paired.compute_interval({1: better, -1: worse, 0: same}) == pytest.approx((lower, upper), abs=1e-7)


@given(st.tuples(*[st.integers(0, 200)] * 4).filter(lambda counts: any(counts[:2]) and any(counts[2:])))
def test_unpaired_interval_matches_statsmodels_newcombe(counts):
    first, first_size, second, second_size = counts[0], sum(counts[:2]), counts[2], sum(counts[2:])
    expected = confint_proportions_2indep(first, first_size, second, second_size, method="newcomb")
    actual = proportions.compute_newcombe_interval(
        first / first_size, first_size, second / second_size, second_size
    )
    assert tuple(actual) == pytest.approx(expected, abs=1e-9)
