"""Sequential tests of whether a model can still pass, on examples drawn in random order without replacement.

Each test is a betting martingale (Waudby-Smith and Ramdas, 2024). Under its null hypothesis, the wealth
ever reaches w with probability at most 1 / w, so it may be checked after every example.
"""

from math import inf, sqrt

STOP_WEALTH = 100
_BETS = (0.05, 0.1, 0.2, 0.4, 0.8)
_MAX_LOSS = 0.9
_ROUNDING_ERROR = 1e-9


class MeanTest:
    """The null hypothesis is that `count` values in [-1, `max_value`] have a mean of at least `min_mean`."""

    def __init__(self, count: int, min_mean: float, max_value: float = 1) -> None:
        self._remaining_count, self._remaining_total = count, count * min_mean
        self._max_value = max_value
        self._wealth_by_bet = [1.0] * len(_BETS)

    def add_value(self, value: float) -> float:
        """Return the wealth, which is infinite once the remaining values cannot reach `min_mean`."""
        required_mean = max(self._remaining_total / self._remaining_count, -1)
        self._remaining_count -= 1
        self._remaining_total -= value
        if (
            self._remaining_total
            > (self._max_value + _ROUNDING_ERROR) * self._remaining_count + _ROUNDING_ERROR
        ):
            return inf
        max_bet = _MAX_LOSS / max(self._max_value - required_mean, _ROUNDING_ERROR)
        self._wealth_by_bet = [
            wealth * (1 + min(bet, max_bet) * (required_mean - value))
            for wealth, bet in zip(self._wealth_by_bet, _BETS, strict=True)
        ]
        return sum(self._wealth_by_bet) / len(_BETS)


class SignificantDropTest:
    """Tests the null hypothesis that `count` paired differences d show no significant drop.

    No drop is significant if sum(d) >= -z sqrt(sum(d²)). The square root is at most its tangent at 0.1 count,
    which turns that into a lower bound on the mean of d + k d².
    """

    def __init__(self, count: int, z: float) -> None:
        # The score interval finds no drop in a sum above -z², which the tangent at (2z)² still allows.
        root = max(sqrt(0.1 * count), 2 * z)
        self._square_weight = z / (2 * root)
        self._test = MeanTest(count, -z * root / (2 * count), 1 + self._square_weight)

    def add_value(self, difference: float) -> float:
        return self._test.add_value(difference + self._square_weight * difference**2)
