"""The loss of precision when examples share a document or a conversation."""

from typing import NamedTuple, Self

from releasegate.stats.proportions import Z_95

MIN_GROUPS = 20


class Grouping(NamedTuple):
    group_count: int
    design_effect: float
    """The example count divided by this is the equivalent count of independent examples."""

    @classmethod
    def from_residuals(cls, group_count: int, group_squares: float, example_squares: float) -> Self:
        """The arguments are the sums of the squared residuals of the groups' totals, and of the examples."""
        if group_count < MIN_GROUPS:
            return cls(group_count, 1.0)
        ratio = group_squares / example_squares if example_squares else 1
        inflation = max(1, group_count / (group_count - 1) * ratio)
        return cls(group_count, round(inflation * compute_t_ratio(group_count - 1) ** 2, 4))


def get_design_effect(grouping: Grouping | None) -> float:
    return grouping.design_effect if grouping else 1.0


def compute_t_ratio(degrees: int) -> float:
    """Return Student's 97.5% quantile over the normal one, within 1e-5 from 19 `degrees` of freedom.

    This is the Cornish-Fisher expansion (Abramowitz and Stegun 26.7.5).
    """
    square = Z_95**2
    return (
        1
        + (square + 1) / (4 * degrees)
        + (5 * square**2 + 16 * square + 3) / (96 * degrees**2)
        + (3 * square**3 + 19 * square**2 + 17 * square - 15) / (384 * degrees**3)
    )
