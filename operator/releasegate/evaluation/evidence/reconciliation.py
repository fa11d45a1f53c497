"""Check a log's rows against what its tool states about the run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.readers.base import FileRows
from releasegate.evaluation.evidence.scoring import scale_score, unscale_score
from releasegate.tables.columns import FILE

_FIGURE_TOLERANCE = 1e-6


class Caveat(NamedTuple):
    message: str
    reason: str | None = None
    """If set, no gate may pass on these results, and this is the reason of the Inconclusive outcome."""


def check_direction(table: FileRows, spec: ResultsSpec) -> None:
    """The policy sets the direction. A log that could reverse it would let a submitter invert a score."""
    stated = table.report.higher_is_better
    if stated is not None and stated != spec.is_higher_better:
        raise InputError(
            f"{table.name}: the log states that a {'higher' if stated else 'lower'} score is better; set "
            f"results.higherIsBetter: {str(stated).lower()} in the EvalConfig, or change results.score"
        )


def check_completeness(table: FileRows, spec: ResultsSpec) -> Iterator[Caveat]:
    if table.incomplete_reason:
        yield Caveat(table.incomplete_reason, "incomplete")
    if limited_reason := (table.report.limited_reason or "").removesuffix("."):
        remedy = "run every example, or set results.allowPartial: true"
        yield (
            Caveat(limited_reason)
            if spec.allow_partial
            else Caveat(f"{limited_reason}; {remedy}", "incomplete")
        )


def compare_figures(
    tables: Sequence[FileRows], rows: pl.DataFrame, first_file_index: int, spec: ResultsSpec
) -> Iterator[Caveat]:
    """Compare the mean score of each file's `rows` with the tool's own figure."""
    if all(table.report.figure is None for table in tables):
        return
    means = dict(rows.group_by(FILE).agg(pl.col("score").mean()).iter_rows())
    for index, table in enumerate(tables, first_file_index):
        report = table.report
        if report.figure is None or index not in means:
            continue
        excess = means[index] - scale_score(report.figure, spec)
        if not abs(excess) > _FIGURE_TOLERANCE:
            continue
        message = (
            f"the rows of {table.name} have a mean score of {unscale_score(means[index], spec):.6g}, "
            f"{'better' if excess > 0 else 'worse'} than the tool's own {report.figure_name or 'figure'} of "
            f"{report.figure:.6g} ({'; '.join(report.difference_causes) or 'the log states no cause'})"
        )
        if excess < 0:
            yield Caveat(message)
        else:
            remedy = "supply the unedited log, and name a metric that is a mean in results.score"
            yield Caveat(message if report.difference_causes else f"{message}; {remedy}", "tool_mismatch")
