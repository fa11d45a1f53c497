"""The empirical-likelihood score interval for a mean of paired differences in [-1, 1].

With one run per example it equals Tango's (1998) interval. It is computed from the distinct differences
and their counts, so its cost is independent of the row count.
"""

from collections.abc import Mapping
from math import ceil, fsum, sqrt

from releasegate.stats.proportions import MAX_EXAMPLES, Z_95, Z_POWER_80, Interval

type Differences = Mapping[float, float]
"""The example count for each difference. It is fractional if the differences were binned."""
_PRECISION = 1e-12


def compute_interval(differences: Differences, z: float = Z_95) -> Interval:
    return Interval(_find_lower_limit(differences, z), 0.0 - _find_lower_limit(_negate_keys(differences), z))


def is_significantly_above(differences: Differences, value: float, z: float = Z_95) -> bool:
    """Return whether the whole interval is above `value`."""
    excess = fsum((difference - value) * count for difference, count in differences.items())
    return excess > 0 and _solve_multiplier(differences, value) * excess > z * z


def compute_required_sample_size(differences: Differences, value: float) -> int | None:
    """Return the example count at which the interval excludes `value` with 80% power."""
    mean = _compute_mean(differences)
    if value > mean:
        return compute_required_sample_size(_negate_keys(differences), -value)
    gap = mean - value
    if gap < _PRECISION or value <= -1:
        return None
    squares = fsum(count * (difference - mean) ** 2 for difference, count in differences.items())
    observed_deviation = sqrt(squares / sum(differences.values()))
    null_deviation = sqrt(gap / _solve_multiplier(differences, value))
    size = ceil(((Z_95 * null_deviation + Z_POWER_80 * observed_deviation) / gap) ** 2)
    return size if size <= MAX_EXAMPLES else None


def _compute_mean(differences: Differences) -> float:
    return fsum(difference * count for difference, count in differences.items()) / sum(differences.values())


def _negate_keys(differences: Differences) -> Differences:
    return {-difference: count for difference, count in differences.items()}


def _find_lower_limit(differences: Differences, z: float) -> float:
    low, high = -1.0, _compute_mean(differences)
    while high - low > _PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if is_significantly_above(differences, middle, z) else (low, middle)
    return low


def _solve_multiplier(differences: Differences, value: float) -> float:
    """Return the m in [0, 1 / (1 + value)] that maximises the sum of ln(1 + m(d - value)), for value < mean.

    Uses Newton's method, and bisects if a step would leave the bracket.
    """
    gaps = [(difference - value, count) for difference, count in differences.items() if count]
    low, high = 0.0, 1 / (1 + value)
    if all(1 + high * gap > _PRECISION for gap, _ in gaps) and _compute_derivatives(gaps, high)[0] >= 0:
        return high
    multiplier = low
    for _ in range(200):
        slope, curvature = _compute_derivatives(gaps, multiplier)
        step = slope / curvature
        if abs(step) <= _PRECISION * (1 + multiplier):
            return multiplier + step
        low, high = (multiplier, high) if slope > 0 else (low, multiplier)
        multiplier = multiplier + step if low < multiplier + step < high else (low + high) / 2
    return multiplier


def _compute_derivatives(gaps: list[tuple[float, float]], multiplier: float) -> tuple[float, float]:
    terms = [(gap / max(1 + multiplier * gap, 1e-100), count) for gap, count in gaps]
    return fsum(term * count for term, count in terms), fsum(term * term * count for term, count in terms)
