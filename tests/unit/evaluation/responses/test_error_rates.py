"""The simulations of benchmarks.error_rates with fewer trials, against the limits in docs/gates.md."""

from statistics import fmean

from threadpoolctl import threadpool_limits

from benchmarks import _simulations as simulations
from releasegate.api.gate import Outcome


def test_true_rate_under_the_margin_rarely_passes():
    assert 0.04 < max(simulations.simulate_pass_rate(0.8, size, 20_000) for size in range(20, 201, 3)) <= 0.07


def test_lenient_judge_rarely_releases_a_weak_model():
    assert simulations.simulate_judge(0.8, 1000, 0.35) <= 0.06
    assert simulations.simulate_judge(0.8, 200, 0.35, is_corrected=False) > 0.7


def test_small_drops_do_not_add_up():
    assert simulations.simulate_decline(100) <= 0.02
    assert simulations.simulate_decline(20, uses_reference=False) > 0.5


def test_equal_model_passes_at_first_and_after_many_equal_releases():
    assert simulations.simulate_equal_models(200, skipped=0, counted=1) >= 0.9
    assert simulations.simulate_equal_models(15, skipped=30, counted=20) >= 0.9


def test_grouped_model_at_the_tolerance_rarely_passes():
    assert simulations.simulate_groups(-0.05, Outcome.PASSED, 200) <= 0.04
    assert simulations.simulate_groups(-0.05, Outcome.PASSED, 100, is_grouped=False) > 0.05


def test_banking77_retrain_with_a_fallen_class_is_blocked(shared_data):
    with threadpool_limits(1):
        dataset = simulations.Banking77(shared_data / "banking77", 4)
        damaged, benign = dataset.compare_damaged_retrains(4), dataset.compare_benign_retrains()
    assert fmean(retrain.is_blocked for retrain in damaged if retrain.lost_count >= 8) >= 0.95
    assert not any(retrain.has_collapsed_slice for retrain in benign)


def test_twenty_benchmarks_rarely_block_an_equal_model():
    assert simulations.simulate_benchmarks(500, 1000) <= 0.04
    assert simulations.simulate_benchmarks(50, 1000, is_corrected=False) > 0.25
