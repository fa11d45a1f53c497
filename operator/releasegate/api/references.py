"""The figures of released models, with which `regression` stops small drops from adding up."""

from collections.abc import Sequence

from releasegate.api.base import ApiModel

FIGURES = "figures"
"""The key of a model's `ModelFigures` in `Findings.details`."""
MAX_REFERENCES = 3
MAX_FIGURES = 16


class ModelFigures(ApiModel):
    """What one model scored on one set of examples."""

    digest: str
    """Identifies the examples and the scoring. Only figures with equal digests are comparable."""
    value: float
    """The pass rate, or the mean score for `aggregate: mean`."""
    score: float | None = None
    """The mean raw score, if scores are fractional and `value` is a pass rate."""
    baseline_value: float | None = None
    """The incumbent's `value`, if it has the same digest. It starts a new reference."""
    baseline_score: float | None = None
    """The incumbent's `score`, likewise."""


class Reference(ApiModel):
    """The highest and the most recent figures of the models released with one digest, oldest first."""

    digest: str
    """As in ModelFigures."""
    values: list[float]
    """Each model's `value`."""
    scores: list[float] | None = None
    """Each model's `score`."""


def update_references(
    references: Sequence[Reference], figures: ModelFigures, is_override: bool = False
) -> list[Reference]:
    """Return one benchmark's references after the release of a model with `figures`.

    An override discards every earlier figure. Repeating a call changes nothing.
    """
    if is_override:
        references, figures = [], figures.replace(baseline_value=None, baseline_score=None)
    initial = Reference(
        digest=figures.digest,
        values=_append_figure([], figures.baseline_value),
        scores=_append_figure([], figures.baseline_score),
    )
    current = next((reference for reference in references if reference.digest == figures.digest), initial)
    updated = current.replace(
        values=_append_figure(current.values, figures.value),
        scores=_append_figure(current.scores or [], figures.score) or None,
    )
    return [*(reference for reference in references if reference is not current), updated][-MAX_REFERENCES:]


def _append_figure(figures: Sequence[float], figure: float | None) -> list[float]:
    """Above MAX_FIGURES, drop the oldest figure that is not the highest."""
    result = [*figures] if figure is None or figure in figures[-1:] else [*figures, figure]
    if len(result) > MAX_FIGURES:
        del result[1 if result[0] > max(result[1:]) else 0]
    return result
