"""Exact binomial tails, and the sign test of many slices at once."""

from bisect import bisect_left
from collections.abc import Mapping
from math import exp, lgamma, log, log1p

FAMILY_ERROR_RATE = 0.01
MIN_CHANGES = 7
"""With fewer changes no sign test reaches FAMILY_ERROR_RATE."""


def compute_binomial_cdf(successes: int, trials: int, probability: float) -> float:
    """Return the probability of at most `successes`."""
    if successes < 0:
        return 0.0
    if successes >= trials or probability <= 0:
        return 1.0
    if probability >= 1:
        return 0.0
    if successes > trials * probability:  # sum the smaller tail, whose terms decrease
        return 1 - compute_binomial_cdf(trials - successes - 1, trials, 1 - probability)
    term = total = exp(
        lgamma(trials + 1)
        - lgamma(successes + 1)
        - lgamma(trials - successes + 1)
        + successes * log(probability)
        + (trials - successes) * log1p(-probability)
    )
    for count in range(successes, 0, -1):
        term *= count * (1 - probability) / ((trials - count + 1) * probability)
        total += term
        if term <= total * 1e-16:
            break
    return total


def find_significant_losses[K](changes: Mapping[K, tuple[int, int]], benchmark_count: int = 1) -> set[K]:
    """Return the keys whose (gains, losses) fail a one-sided sign test, with Tarone's (1990) correction.

    It is Bonferroni's correction, without the tests that have too few changes ever to be significant.
    """
    error_rate = FAMILY_ERROR_RATE / benchmark_count
    lowest_p_values = [0.5 ** (gains + losses) for gains, losses in changes.values()]

    def is_sufficient(divisor: int) -> bool:
        return sum(p_value <= error_rate / divisor for p_value in lowest_p_values) <= divisor

    divisor = 1 + bisect_left(range(1, len(changes) + 1), True, key=is_sufficient)
    return {
        key
        for key, (gains, losses) in changes.items()
        if compute_binomial_cdf(gains, gains + losses, 0.5) <= error_rate / divisor
    }
