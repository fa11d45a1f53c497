"""The error rates and savings of early stopping and of pooled attempts."""

import numpy as np
import pytest
from scipy.stats import binom

from benchmarks import _collection_savings as savings
from releasegate.stats.early_stop import SignificantDropTest
from releasegate.stats.proportions import compute_drop_z

POLICY = savings.build_policy(regression={})


def test_a_model_40_points_down_stops_within_50_examples():
    stops = savings.simulate_stops(POLICY, savings.build_pair(3000, 1230, 30), 400)
    assert np.quantile(stops, 0.9) <= 50


def test_a_model_2_points_down_costs_at_most_a_quarter_of_14000_examples():
    stops = savings.simulate_stops(POLICY, savings.build_pair(14_000, 700, 420), 100)
    assert stops.mean() <= 0.25 * 14_000


@pytest.mark.parametrize("size", [200, 500])
def test_at_most_1_percent_of_marginally_passing_models_are_stopped(size):
    for name, policy, pair in savings.iter_marginal_passes(size):
        assert savings.is_passed(policy, pair), name
        assert (savings.simulate_stops(policy, pair, 300) < size).mean() <= 0.01, name


@pytest.mark.parametrize(
    ("regression", "results", "is_stopped"),
    [
        ({}, {}, True),
        ({"severity": "Soft"}, {}, False),
        ({"failOn": "beyondTolerance"}, {}, False),
        ({"paired": False}, {}, False),
        ({}, {"group": "document"}, False),
    ],
)
def test_a_drop_within_the_tolerance_stops_only_where_it_would_block(regression, results, is_stopped):
    policy = savings.build_policy(regression=regression)
    policy = policy.replace(results=policy.results.replace(**results))
    stops = savings.simulate_stops(policy, savings.build_pair(3000, 130, 10), 10)
    assert (stops < 3000).tolist() == [is_stopped] * 10


@pytest.mark.parametrize(("benchmark_count", "is_passed"), [(1, False), (20, True)])
def test_the_drop_test_has_the_significance_level_of_the_gate(benchmark_count, is_passed):
    candidate, baseline = pair = savings.build_pair(1000, 62, 38)
    test = SignificantDropTest(1000, compute_drop_z(benchmark_count))
    *_, final_wealth = map(test.add_value, (candidate - baseline).tolist())
    assert savings.is_passed(POLICY, pair, benchmark_count) is is_passed
    assert np.isfinite(final_wealth) == is_passed


def test_a_flaky_model_passes_within_ten_pooled_attempts_at_most_7_percent_of_the_time():
    expected_unpooled = 1 - binom.cdf(764, 900, 0.83) ** 10
    assert expected_unpooled == pytest.approx(0.46, abs=0.01)
    assert savings.simulate_attempts(50_000, is_pooled=False) == pytest.approx(expected_unpooled, abs=0.01)
    assert savings.simulate_attempts(50_000, is_pooled=True) <= 0.07
