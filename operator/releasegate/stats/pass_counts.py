"""Example counts by the number of runs that passed, and exact rates computed from them."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from math import comb
from typing import NamedTuple, Self


class PassCounts(Counter[tuple[int, int]]):
    """The example count for each (passed runs, runs)."""

    @classmethod
    def from_groups(cls, groups: Iterable[tuple[int, int, int]]) -> Self:
        counts = cls()
        for passes, runs, example_count in groups:
            if example_count:
                counts[passes, runs] += example_count
        return counts

    @classmethod
    def from_single_runs(cls, passed: int, total: int) -> Self:
        return cls.from_groups([(1, 1, passed), (0, 1, total - passed)])

    @property
    def examples(self) -> int:
        return self.total()

    @property
    def passed(self) -> Fraction:
        """The sum of the per-example pass rates, so that repeated runs do not count as more examples."""
        return sum((Fraction(passes * count, runs) for (passes, runs), count in self.items()), Fraction())

    @property
    def rate(self) -> Fraction:
        return self.passed / self.examples

    @property
    def pass_any(self) -> Fraction:
        return Fraction(sum(count for (passes, _), count in self.items() if passes), self.examples)

    @property
    def pass_all(self) -> Fraction:
        return Fraction(sum(count for (passes, runs), count in self.items() if passes == runs), self.examples)

    def compute_pass_hat(self, k: int) -> Fraction:
        """Return the probability that `k` runs of an example all pass. Every example must have `k` runs."""
        terms = (Fraction(count * comb(passes, k), comb(runs, k)) for (passes, runs), count in self.items())
        return sum(terms, Fraction()) / self.examples


class ScoreTotal(NamedTuple):
    """The counterpart of PassCounts for scores from 0 to 1."""

    passed: Fraction
    """The sum of the per-example mean scores."""
    examples: int

    @property
    def rate(self) -> Fraction:
        return self.passed / self.examples


def to_fraction(threshold: float) -> Fraction:
    """Convert the decimal representation and not the binary value, so that 17/20 meets 0.85."""
    return Fraction(repr(threshold))
