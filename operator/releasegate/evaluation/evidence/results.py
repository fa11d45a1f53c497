"""Read one model's results, in any format, into the table that every gate evaluates."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import polars as pl

from releasegate.api.evidence import FileRef
from releasegate.api.results import ResultsSpec
from releasegate.errors import UnavailableError
from releasegate.evaluation.evidence import reconciliation, scoring
from releasegate.evaluation.evidence.dataset import Dataset
from releasegate.evaluation.evidence.file_identity import EvidenceFile, find_copies
from releasegate.evaluation.evidence.grouping import compute_grouping
from releasegate.evaluation.evidence.readers import get_reader
from releasegate.evaluation.evidence.readers.base import PATH, EvidenceSource, FileRows
from releasegate.evaluation.evidence.reconciliation import Caveat
from releasegate.evaluation.evidence.row_selection import concat_tables, filter_rows, validate_rows
from releasegate.json_types import Json
from releasegate.stats.groups import Grouping
from releasegate.stats.pass_counts import PassCounts, ScoreTotal
from releasegate.storage.fetch import Fetcher
from releasegate.tables.columns import FILE, ColumnParser
from releasegate.tables.record_conversion import ROW, check_row_count, truncate_text
from releasegate.uris import redact_uri

SCORE_UNITS = 72_072_000_000
"""Scores are summed as integers, which is exact in any row order. Every integer up to 16 divides this."""


@dataclass(frozen=True)
class Results(ColumnParser):
    """`rows` has id, passed, score, errored, fresh (an independent run), and the requested roles that exist.

    `score` is from 0 to 1 with 1 best, and 0 in an errored or missing row.
    """

    spec: ResultsSpec
    scored_from: str
    caveats: Sequence[Caveat]
    graders: Sequence[str]
    """The model-based scorers that the logs name."""
    entry_files: Sequence[Sequence[EvidenceFile]]
    """The files of each entry of the results."""
    read_count: int
    filtered_count: int
    copied_count: int
    """The number of rows in files that have the bytes of an earlier file."""

    @cached_property
    def examples(self) -> pl.DataFrame:
        """One row per id: passes, runs and fresh runs, with slice, group, label and question if present."""
        example_columns = [role for role in ("slice", "group", "label", "question") if role in self.rows]
        counts = {"passes": pl.col("passed").sum(), "runs": pl.len(), "fresh": pl.col("fresh").sum()}
        examples = self.rows.lazy().group_by("id", *example_columns).agg(**counts).collect()
        if examples["id"].hash().n_unique() == examples.height:
            return examples
        # The rows of some id differ. That is valid if a value is only null, as in an errored run.
        for column in example_columns:
            self._reject_inconsistent_runs(column)
        first_values = (pl.col(column).first(ignore_nulls=True) for column in example_columns)
        return self.rows.group_by("id").agg(*first_values, **counts)

    @cached_property
    def pass_counts(self) -> PassCounts:
        return PassCounts.from_groups(self.examples.group_by("passes", "runs").len().iter_rows())

    @cached_property
    def example_scores(self) -> pl.DataFrame:
        """`examples`, with the mean, worst and best score of each example's runs in SCORE_UNITS."""
        units = (pl.col("score") * SCORE_UNITS).round().cast(pl.Int64)
        scores = (
            self.rows.select("id", units=units)
            .group_by("id")
            .agg(mean=pl.col("units").sum() // pl.len(), worst=pl.min("units"), best=pl.max("units"))
        )
        return self.examples.join(scores, "id")

    @cached_property
    def total(self) -> PassCounts | ScoreTotal:
        """The figure that `results.aggregate` selects."""
        return self.score_total if self.spec.uses_mean else self.pass_counts

    @cached_property
    def score_total(self) -> ScoreTotal:
        return ScoreTotal(self.sum_scores("mean"), self.examples.height)

    @cached_property
    def has_raw_score(self) -> bool:
        """Whether some score is fractional, although `total` counts only the rows that pass."""
        return not self.spec.uses_mean and self.rows["score"].is_between(0, 1, "none").any()

    @cached_property
    def slice_column(self) -> str | None:
        """The column of `examples` that names the slices."""
        examples = self.examples
        return next(
            (role for role in ("slice", "label") if role in examples and examples[role].count()), None
        )

    @cached_property
    def id_digest(self) -> str:
        """Receipts store digests of this, so it must not depend on the row order or on Polars' hash."""
        return hashlib.sha256(self.examples["id"].sort().str.join("\0").item().encode()).hexdigest()

    def has_same_ids(self, other: Results) -> bool:
        first, second = (table.examples["id"].hash().bitwise_xor() for table in (self, other))
        return bool(first == second)

    def compute_grouping(self, uses_scores: bool) -> Grouping | None:
        if uses_scores:
            return compute_grouping(self.example_scores, pl.col("mean"))
        return compute_grouping(self.examples, pl.col("passes") / pl.col("runs"))

    def sum_scores(self, statistic: str) -> Fraction:
        """Sum the column `statistic` of `example_scores`."""
        return Fraction(int(self.example_scores[statistic].sum()), SCORE_UNITS)

    def compute_group_totals(self, column: str) -> dict[str | None, PassCounts | ScoreTotal]:
        """Return `total` for each value of `column`."""
        if self.spec.uses_mean:
            sums = self.example_scores.group_by(column).agg(pl.sum("mean"), pl.len()).iter_rows()
            return {name: ScoreTotal(Fraction(units, SCORE_UNITS), count) for name, units, count in sums}
        counts: dict[str | None, PassCounts] = defaultdict(PassCounts)
        for name, passes, runs, count in self.examples.group_by(column, "passes", "runs").len().iter_rows():
            counts[name][passes, runs] += count
        return {**counts}

    def count_partial_credit(self) -> int:
        """Return the number of rows that did not pass, but scored above the worst score."""
        return int((~self.rows["passed"] & (self.rows["score"] > 0)).sum())

    def shares_run_with(self, other: Results) -> bool:
        """Whether all the files of an entry on one side have the bytes of files on the other side."""
        for first, second in ((self, other), (other, self)):
            known = [file for files in first.entry_files for file in files]
            if any(all(find_copies([*known, *files])[len(known) :]) for files in second.entry_files):
                return True
        return False

    def fail_unchecked_rows(self) -> Results | None:
        """Return a copy in which rows that passed with no assertion fail, or None if there are none."""
        unchecked = self.parse_flags("unchecked") & self.rows["passed"]
        rows = self.rows.with_columns(pl.col("passed") & ~unchecked, pl.col("score") * ~unchecked)
        return replace(self, rows=rows) if unchecked.any() else None

    def is_numeric(self) -> bool:
        """Whether labels were compared with fractional predictions, which indicate a regressor."""
        return (
            self.scored_from == scoring.BY_LABELS
            and (self.rows["prediction"].cast(pl.Float64, strict=False).fill_nan(None) % 1 > 0).any()
        )

    def build_summary(self) -> Json:
        """`read` is `used` + `filtered` + `errored`. A `missing` row was expected, but is in no file."""
        is_read = self.rows[ROW].is_not_null()
        optional_counts = {"copied": self.copied_count, "truncated": int(self.parse_flags("truncated").sum())}
        return {
            "files": len(self.files),
            "read": self.read_count,
            "used": int((is_read & ~self.rows["errored"]).sum()),
            "filtered": self.filtered_count,
            "errored": int((is_read & self.rows["errored"]).sum()),
            "missing": self.rows[ROW].null_count(),
            "rows": self.rows[ROW].count(),
            "examples": self.examples.height,
            "scoredFrom": self.scored_from,
        } | {name: count for name, count in optional_counts.items() if count}

    def _reject_inconsistent_runs(self, column: str) -> None:
        self.reject_rows(
            pl.col(column) != pl.col(column).first(ignore_nulls=True).over("id"),
            lambda row: (
                f"the id {truncate_text(row['id'])!r} has another {column} than in its first run; "
                "give each example its own id"
            ),
        )


class _Entry(NamedTuple):
    """The scored rows of one entry of the results: a file or a directory."""

    rows: pl.DataFrame
    files: list[EvidenceFile]
    scored_from: str
    caveats: list[Caveat]
    graders: list[str]
    read_count: int
    filtered_count: int


def read_results(
    runs: Sequence[FileRef],
    fetcher: Fetcher,
    spec: ResultsSpec,
    roles: Iterable[str],
    dataset: Dataset | None,
    is_baseline: bool = False,
    is_collected: bool = False,
) -> Results:
    """A baseline may predate the dataset, so its unknown ids are dropped and absent ids are not added.

    `is_collected` means that each entry is a separate run by construction, even if its bytes are not unique.
    """
    filter_roles = (PATH + path for path in spec.where or {})
    roles = {"id", "run", "error", "unchecked", "question", *roles, *filter_roles}
    if spec.group and not is_baseline:  # a baseline may predate the column
        roles.add("group")
    options = scoring.build_read_options(spec, roles, dataset)
    dataset_roles = {"slice", "group", "label"} & set(dataset.examples.columns if dataset else ())
    options = replace(options, roles=options.roles - dataset_roles)
    fetcher.prefetch(file_ref.uri for file_ref in runs)
    names: list[str] = []
    entries: list[_Entry] = []
    for file_ref in runs:
        source = _fetch_source(file_ref, fetcher)
        tables = list(get_reader(spec.format)(source, options))
        names += [table.name for table in tables]
        digest = fetcher.get_digest(file_ref.uri)
        files = [_locate_file(source, table, digest) for table in tables]
        entries.append(_score_entry(tables, files, names, source.name, spec, dataset, is_baseline))
        check_row_count(sum(entry.rows.height for entry in entries), source.name)
    all_files = [file for entry in entries for file in entry.files]
    copies = [] if spec.deterministic or is_collected else find_copies(all_files)
    results = Results(
        pl.concat((entry.rows for entry in entries), how="diagonal"),
        names,
        spec,
        scored_from=", ".join(sorted({entry.scored_from for entry in entries})),
        caveats=[*dict.fromkeys(caveat for entry in entries for caveat in entry.caveats)],
        graders=sorted({grader for entry in entries for grader in entry.graders}),
        entry_files=[entry.files for entry in entries],
        read_count=sum(entry.read_count for entry in entries),
        filtered_count=sum(entry.filtered_count for entry in entries),
        copied_count=0,
    )
    return _exclude_copies(results, entries, copies, is_baseline) if any(copies) else results


def _score_entry(
    tables: Sequence[FileRows],
    files: list[EvidenceFile],
    names: Sequence[str],
    entry_name: str,
    spec: ResultsSpec,
    dataset: Dataset | None,
    is_baseline: bool,
) -> _Entry:
    """`names` ends with the names of `tables`."""
    first_file_index = len(names) - len(tables)
    all_rows = concat_tables(tables, first_file_index)
    selected = validate_rows(ColumnParser(filter_rows(all_rows, spec, entry_name), names))
    rows = dataset.join_rows(ColumnParser(selected, names), is_baseline) if dataset else selected
    scores = scoring.score_rows(ColumnParser(rows, names), spec)
    rows = _add_outcomes(ColumnParser(rows, names), scores)
    caveats = [caveat for table in tables for caveat in reconciliation.check_completeness(table, spec)]
    graders = []
    if scores.method == scoring.BY_SCORE:
        for table in tables:
            reconciliation.check_direction(table, spec)
        graders = [table.report.grader for table in tables if table.report.grader]
        if rows.height == selected.height:  # otherwise the tool's figure covers ids outside the dataset
            caveats += reconciliation.compare_figures(tables, rows, first_file_index, spec)
    filtered_count = sum(table.filtered_count for table in tables) + all_rows[ROW].count() - rows[ROW].count()
    if dataset and not is_baseline:
        missing = dataset.find_missing_rows(rows, entry_name)
        missing = missing.with_columns(passed=False, score=0.0, errored=False, fresh=False)
        rows = pl.concat([rows, missing], how="diagonal")
    read_count = sum(table.read_count for table in tables)
    return _Entry(
        rows.drop("run", strict=False), files, scores.method, caveats, graders, read_count, filtered_count
    )


def _fetch_source(file_ref: FileRef, fetcher: Fetcher) -> EvidenceSource:
    def fetch_sibling(name: str) -> Path | None:
        try:
            return fetcher.fetch_sibling(file_ref, name)
        except UnavailableError:
            return None

    return EvidenceSource(fetcher.fetch(file_ref), redact_uri(file_ref.uri), fetch_sibling)


def _locate_file(source: EvidenceSource, table: FileRows, source_digest: str) -> EvidenceFile:
    path = f"{source.path}/{table.name.removeprefix(source.name).lstrip('/')}"
    is_file = os.path.isfile(path)  # noqa: PTH113
    return EvidenceFile(path) if is_file else EvidenceFile(str(source.path), source_digest)


def _add_outcomes(parser: ColumnParser, scores: scoring.RowScores) -> pl.DataFrame:
    """Errored and unscored rows are not passed, and stay in the denominator."""
    errored = parser.parse_flags("error") | scores.passed.is_null()
    return parser.rows.with_columns(
        passed=scores.passed.fill_null(False) & ~errored,
        score=scores.scores.fill_null(0) * ~errored if errored.any() else scores.scores,
        errored=errored,
        fresh=~parser.parse_flags("cached"),
    ).drop("error", "cached", strict=False)


def _exclude_copies(
    results: Results, entries: Sequence[_Entry], copies: Sequence[bool], is_baseline: bool
) -> Results:
    """Filter out the rows of the files that `copies` marks, unless that would raise a candidate's figure."""
    masks = []
    for entry, end in zip(entries, accumulate(len(entry.files) for entry in entries), strict=True):
        is_entry_copied = all(copies[end - len(entry.files) : end])  # then so are its missing rows
        masks.append(pl.Series(copies).gather(entry.rows[FILE]).fill_null(is_entry_copied))
    is_copy = pl.concat(masks)
    copied_count = results.rows[ROW].filter(is_copy).count()
    included = replace(
        results, rows=results.rows.with_columns(pl.col("fresh") & ~is_copy), copied_count=copied_count
    )
    excluded = replace(
        included, rows=results.rows.filter(~is_copy), filtered_count=results.filtered_count + copied_count
    )
    return excluded if is_baseline or excluded.total.rate <= included.total.rate else included
