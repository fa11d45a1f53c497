from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binom

from releasegate.stats.binomial import compute_binomial_cdf, find_significant_losses


@given(st.integers(0, 100), st.integers(1, 100_000), st.integers(0, 100))
def test_cdf_matches_scipy(success_percent, trials, percent):
    arguments = trials * success_percent // 100, trials, percent / 100
    assert compute_binomial_cdf(*arguments) == approx(binom.cdf(*arguments), rel=1e-8, abs=1e-200)


def test_only_slices_that_can_be_significant_count_in_the_correction():
    small, large = (dict.fromkeys(range(76), (size, size)) for size in (2, 10))
    assert find_significant_losses(small | {"fallen": (0, 8)}) == {"fallen"}
    assert find_significant_losses(large | {"fallen": (0, 12)}) == set()
    assert find_significant_losses(large | {"fallen": (0, 13)}) == {"fallen"}
