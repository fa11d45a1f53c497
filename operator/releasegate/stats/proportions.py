"""Confidence intervals for one pass rate, and for the difference of two independent pass rates."""

from bisect import bisect_left
from math import ceil, hypot, sqrt
from typing import NamedTuple
lazy from statistics import NormalDist

Z_95 = 1.959963984540054
Z_90 = 1.6448536269514722
"""For a one-sided 95% limit."""
Z_POWER_80 = 0.8416212335729143
MAX_EXAMPLES = 100_000_000
"""A required sample size above this is reported as None."""


class Interval(NamedTuple):
    lower: float
    upper: float


def compute_drop_z(benchmark_count: int) -> float:
    """Return the z of a significant drop: 2.5%, one-sided, over all the benchmarks (Bonferroni)."""
    return Z_95 if benchmark_count == 1 else NormalDist().inv_cdf(1 - 0.025 / benchmark_count)


def compute_wilson_interval(rate: float, size: float, z: float = Z_95) -> Interval:
    """Return the Wilson score interval, which is conservative if `rate` is a mean of values from 0 to 1.

    No such values have a larger variance than rate * (1 - rate).
    """
    spread = z * z / size
    centre = rate + spread / 2
    half_width = z * sqrt((rate * (1 - rate) + spread / 4) / size)
    return Interval(
        0.0 if rate == 0 else (centre - half_width) / (1 + spread),
        1.0 if rate == 1 else (centre + half_width) / (1 + spread),
    )


def compute_size_to_exclude(rate: float, value: float, z: float, added_variance: float = 0) -> int | None:
    """Return the sample size at which the Wilson interval of `rate` excludes `value` with 80% power.

    `added_variance` is per example, from another sample that grows in proportion.
    """
    null_deviation, deviation = (sqrt(mean * (1 - mean) + added_variance) for mean in (value, rate))
    spread = z * null_deviation + Z_POWER_80 * deviation
    gap = abs(rate - value)
    return ceil((spread / gap) ** 2) if spread < gap * sqrt(MAX_EXAMPLES) else None


def compute_newcombe_interval(
    first: float, first_size: float, second: float, second_size: float, z: float = Z_95
) -> Interval:
    """Return the interval of `first - second`, by Newcombe's (1998) method 10."""
    first_lower, first_upper = compute_wilson_interval(first, first_size, z)
    second_lower, second_upper = compute_wilson_interval(second, second_size, z)
    return Interval(
        first - second - hypot(first - first_lower, second_upper - second),
        first - second + hypot(first_upper - first, second - second_lower),
    )


def compute_required_sample_size(first: float, second: float, difference: float) -> int | None:
    """Return the size of each sample at which the Newcombe interval excludes `difference` with 80% power."""
    deviation = sqrt(first * (1 - first) + second * (1 - second))

    def has_power(size: int) -> bool:
        lower, upper = compute_newcombe_interval(first, size, second, size)
        return max(lower - difference, difference - upper) >= Z_POWER_80 * deviation / sqrt(size)

    size = 1 + bisect_left(range(1, MAX_EXAMPLES + 1), True, key=has_power)
    return size if size <= MAX_EXAMPLES else None
