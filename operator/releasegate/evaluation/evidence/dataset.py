"""The pinned dataset. Its ids, slices, groups and labels take precedence over those in the results."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.labels import normalize_example_columns
from releasegate.json_types import Json
from releasegate.tables.columns import ColumnParser, normalize_name_text
from releasegate.tables.reader import ROW, iter_records, read_table
from releasegate.tables.record_conversion import check_row_count, format_values, truncate_text


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path
    id_column: str
    examples: pl.DataFrame
    """One row per id, in file order, with each of its roles: slice, group, label, use_case and so on."""
    duplicate_count: int
    """The number of rows that duplicate an earlier row."""

    def read_records(self) -> Iterator[tuple[str, Json]]:
        """Yield each example's id and complete record."""
        records = iter_records(self.path, self.name, [self.id_column])
        return ((normalize_name_text(record[self.id_column]), record) for record in records)

    def join_rows(self, parser: ColumnParser, drops_unknown_ids: bool) -> pl.DataFrame:
        """Return the results' rows with the dataset's slices, groups and labels."""
        if not drops_unknown_ids:
            parser.reject_rows(
                ~pl.col("id").is_in(self.examples["id"].implode()),
                lambda row: (
                    f"the id {truncate_text(row['id'])!r} is not in the dataset {self.name}, whose ids "
                    f"begin {format_values(self.examples['id'].head(3))}; evaluate on that dataset"
                ),
            )
        return parser.rows.join(self._get_authoritative_columns(), "id", maintain_order="left")

    def find_missing_rows(self, rows: pl.DataFrame, name: str) -> pl.DataFrame:
        """Return a row for each id in each run of `rows` that lacks it. `rows` has no repeated (id, run)."""
        expected = self._get_authoritative_columns()
        runs = rows.select("run").unique(maintain_order=True) if "run" in rows else None
        expected_count = expected.height * (1 if runs is None else runs.height)
        if expected_count == rows.height:
            return expected.clear()
        if runs is None:
            return expected.join(rows, "id", "anti", maintain_order="left")
        check_row_count(expected_count, f"{name}, with each of its {runs.height:,} runs over the dataset")
        expected = expected.join(runs, how="cross", maintain_order="left_right")
        return expected.join(rows, ["id", "run"], "anti", nulls_equal=True, maintain_order="left").drop("run")

    def _get_authoritative_columns(self) -> pl.DataFrame:
        return self.examples.select("^(id|slice|group|label)$")


def read_dataset(path: Path, name: str, spec: ResultsSpec, with_coverage: bool) -> Dataset:
    """Read each role from the column that `spec` configures, or else from the column named after it."""
    names_by_role = {role: [getattr(spec, role), role] for role in ("id", "slice", "label")}
    if spec.group:
        names_by_role["group"] = [spec.group, "group"]
    if with_coverage:
        names_by_role |= {
            "use_case": ["use_case"],
            "difficulty": ["difficulty"],
            "question": [spec.question, "question", "input", "prompt"],
        }
    requested = [*dict.fromkeys(column for names in names_by_role.values() for column in names if column)]
    table = read_table(path, name, [] if spec.id else ["id"], requested)
    sources = {
        role: source
        for role, names in names_by_role.items()
        if (source := next((column for column in names if column in table.columns), None))
    }
    if "id" not in sources:
        raise InputError(f"{name}: the dataset has neither a column {spec.id!r} nor 'id'")
    rows = table.select(ROW, **{role: pl.col(column) for role, column in sources.items()})
    if not rows.height:
        raise InputError(f"{name}: the dataset has no rows")
    parser = ColumnParser(rows := normalize_example_columns(rows), [name])
    parser.reject_rows(pl.col("id").is_null(), lambda _: "has no id; give every example one")
    parser.reject_footer()
    for group in ("slice", "use_case"):
        if sources.get(group) not in (None, sources.get("label")):  # the classes "a" and "A" do differ
            parser.reject_spelling_variants(group)
    distinct = rows.unique(list(sources), keep="first", maintain_order=True)
    ColumnParser(distinct, [name]).reject_rows(
        ~pl.col("id").is_first_distinct(),
        lambda row: f"the id {truncate_text(row['id'])!r} already names another example; give each its own",
    )
    return Dataset(name, path, sources["id"], distinct.drop(ROW), rows.height - distinct.height)
