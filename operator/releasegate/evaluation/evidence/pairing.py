"""Join a candidate's results to the baseline's ids, so that omitting a hard example cannot help."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction

import polars as pl

from releasegate.evaluation.evidence.grouping import compute_grouping
from releasegate.evaluation.evidence.labels import canonicalize_values
from releasegate.evaluation.evidence.results import SCORE_UNITS, Results
from releasegate.stats.binomial import MIN_CHANGES
from releasegate.stats.groups import Grouping
from releasegate.tables.record_conversion import truncate_text

_COUNT_COLUMNS = ("passes", "runs", "passes_before", "runs_before")
_BIN_WIDTH = SCORE_UNITS // 200
_FIGURE = pl.col("passes") / pl.col("runs")
_BASELINE_FIGURE = pl.col("passes_before") / pl.col("runs_before")

type SliceTotals = tuple[str | None, int, Fraction, Fraction, int, int]
"""The name, the example count, the baseline's and the candidate's figure, the gains and the losses."""


@dataclass(frozen=True)
class Pairing:
    examples: pl.DataFrame
    """An example's figure is passes / runs. In a pairing of scores these are its score and SCORE_UNITS.

    The optional columns `slice` and `group` are the candidate's."""
    missing_count: int
    """The number of baseline ids that the candidate lacks. They score 0."""
    new_count: int
    """The number of candidate ids that the baseline lacks. They are excluded."""

    def count_differences(self) -> Counter[Fraction]:
        counts: Counter[Fraction] = Counter()
        for passes, runs, passes_before, runs_before, example_count in (
            self.examples.group_by(_COUNT_COLUMNS).len().iter_rows()
        ):
            counts[Fraction(passes, runs) - Fraction(passes_before, runs_before)] += example_count
        return counts

    def get_score_differences(self) -> pl.Series:
        """For a pairing of scores: return each example's difference in SCORE_UNITS."""
        return self.examples["passes"] - self.examples["passes_before"]

    def bin_score_differences(self) -> dict[float, float]:
        """Divide each difference between the two nearest of 401 grid points, to bound the interval's cost.

        This preserves the mean and can only add variance.
        """
        differences = self.get_score_differences()
        bins = pl.DataFrame({"index": differences // _BIN_WIDTH, "remainder": differences % _BIN_WIDTH})
        weights: dict[int, int] = defaultdict(int)
        for index, remainder, count in bins.group_by("index").agg(pl.sum("remainder"), pl.len()).iter_rows():
            weights[index] += count * _BIN_WIDTH - remainder
            weights[index + 1] += remainder
        return {
            index * _BIN_WIDTH / SCORE_UNITS: weight / _BIN_WIDTH
            for index, weight in sorted(weights.items())
            if weight
        }

    def compute_grouping(self) -> Grouping | None:
        return compute_grouping(self.examples, _FIGURE - _BASELINE_FIGURE)

    def sum_slices(self, limit: int) -> tuple[list[SliceTotals], int]:
        """Return the `limit` slices that fell most and those that can be significant, and the slice count.

        With groups, gains and losses count groups, because the examples of one change together.
        """
        units = self.examples.lazy().with_columns(
            before=(_BASELINE_FIGURE * SCORE_UNITS).round().cast(pl.Int64),
            after=(_FIGURE * SCORE_UNITS).round().cast(pl.Int64),
            size=1,
        )
        sums = pl.sum("size", "before", "after")
        if "group" in self.examples:
            units = units.group_by("slice", "group").agg(sums)
        change = pl.col("after") - pl.col("before")
        slices = (
            units.group_by("slice").agg(sums, gains=(change > 0).sum(), losses=(change < 0).sum()).collect()
        )
        selected = slices.sort(change / pl.col("size"), "slice").filter(
            (pl.int_range(pl.len()) < limit) | (pl.col("gains") + pl.col("losses") >= MIN_CHANGES)
        )
        return [
            (
                name,
                size,
                Fraction(before, size * SCORE_UNITS),
                Fraction(after, size * SCORE_UNITS),
                gains,
                losses,
            )
            for name, size, before, after, gains, losses in selected.iter_rows()
        ], slices.height

    def list_changed_ids(self, sign: int, limit: int) -> list[str]:
        """Return the ids whose figure rose (`sign` +1) or fell (-1) the most."""
        change = sign * (_FIGURE - _BASELINE_FIGURE)
        changed = self.examples.select("id", change=change).filter(pl.col("change") > 0)
        return (
            changed.lazy()
            .sort("change", "id", descending=[True, False])
            .head(limit)
            .collect()["id"]
            .to_list()
        )


def pair_results(candidate: Results, baseline: Results, uses_scores: bool = False) -> Pairing:
    """Pair the figure that `results.aggregate` selects or, with `uses_scores`, the raw scores."""
    candidate_examples = _select_examples(candidate, uses_scores)
    baseline_examples = _select_examples(baseline, uses_scores).select(
        "id", pl.col("^(passes|runs|question|label)$").name.suffix("_before")
    )
    joined = baseline_examples.join(candidate_examples, "id", "left")
    for column in ("question", "label"):
        if column in joined.columns and f"{column}_before" in joined.columns:
            changed = joined.filter(pl.col(column) != pl.col(f"{column}_before"))
            if column == "label":
                changed = changed.filter(
                    canonicalize_values(changed["label"]) != canonicalize_values(changed["label_before"])
                )
            _reject_changed_examples(candidate, changed["id"], column)
    missing_count = joined["runs"].null_count()
    columns = [pl.col("passes").fill_null(0), pl.col("runs").fill_null(1), pl.col("^(.*s_before|group)$")]
    # The labels of a regressor are not classes.
    if (source := candidate.slice_column) and (source == "slice" or candidate.spec.within is None):
        columns.append(pl.col(source).alias("slice"))
    return Pairing(
        joined.select("id", *columns),
        missing_count,
        new_count=candidate_examples.height - (joined.height - missing_count),
    )


def _select_examples(results: Results, uses_scores: bool) -> pl.DataFrame:
    examples = results.examples
    if uses_scores or results.spec.uses_mean:
        examples = results.example_scores.with_columns(passes="mean", runs=pl.lit(SCORE_UNITS, pl.Int64))
    return examples.select("^(id|passes|runs|question|label|slice|group)$")


def _reject_changed_examples(candidate: Results, ids: pl.Series, column: str) -> None:
    if len(ids):
        candidate.reject_rows(
            pl.col("id").is_in(ids.implode()),
            lambda row: (
                f"the id {truncate_text(row['id'])!r} has another {column} than in the baseline; give a "
                "changed example a new id, or evaluate the baseline again"
            ),
        )
