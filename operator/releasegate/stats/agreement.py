"""Agreement between two raters, in exact arithmetic."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction

type Confusion = Mapping[tuple[str, str], int]
"""The item count for each pair of labels."""


def compute_agreement(confusion: Confusion) -> Fraction:
    matches = sum(count for (first, second), count in confusion.items() if first == second)
    return Fraction(matches, sum(confusion.values()))


def compute_kappa(confusion: Confusion) -> Fraction | None:
    """Return Cohen's kappa, or None if both raters use one and the same label for every item."""
    first: Counter[str] = Counter()
    second: Counter[str] = Counter()
    for (first_label, second_label), count in confusion.items():
        first[first_label] += count
        second[second_label] += count
    chance = Fraction(sum(first[label] * second[label] for label in first), first.total() ** 2)
    return None if chance == 1 else (compute_agreement(confusion) - chance) / (1 - chance)
