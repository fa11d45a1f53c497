"""Parse columns of text as scores, numbers and flags. An invalid value is an error that names its row."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from typing import Any

import polars as pl

from releasegate.errors import InputError
from releasegate.tables.record_conversion import ROW, replace_empty_with_null, truncate_text

FILE = "#file"
NANO = 10**9
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_NULL_LITERALS = ("", "nan", "n/a", "na", "null", "none", "-")
_TRUE_LITERALS = ("true", "t", "yes", "y", "pass", "passed")
_FALSE_LITERALS = ("false", "f", "no", "n", "fail", "failed")
_FOOTER = re.compile(r"((grand )?totals?|average|overall):?|```", re.IGNORECASE)
_MAX_MAGNITUDE = 1e100  # its square is still a float
_DECIMAL_CONTEXT = Context(prec=60, rounding=ROUND_HALF_UP)


@dataclass(frozen=True)
class ColumnParser:
    """Parses and validates columns. The columns FILE and ROW give each row's location for error messages."""

    rows: pl.DataFrame
    files: Sequence[str]

    def format_location(self, row: dict[str, Any]) -> str:
        name = self.files[row.get(FILE) or 0]
        return name if row[ROW] is None else f"{name}, row {row[ROW]}"

    def reject_rows(
        self, is_invalid: pl.Expr | pl.Series, describe_error: Callable[[dict[str, Any]], str]
    ) -> None:
        invalid_rows = self.rows.filter(is_invalid)
        if invalid_rows.height:
            row = invalid_rows.row(0, named=True)
            suffix = f" ({invalid_rows.height - 1:,} more like it)" if invalid_rows.height > 1 else ""
            raise InputError(f"{self.format_location(row)}: {describe_error(row)}{suffix}")

    def reject_footer(self) -> None:
        """Check the last row of each file."""
        last_rows = (
            self.rows.filter(pl.col(FILE).is_last_distinct()) if FILE in self.rows else self.rows.tail(1)
        )
        for row in last_rows.iter_rows(named=True):
            if _FOOTER.fullmatch(row["id"] or ""):
                raise InputError(
                    f"{self.format_location(row)}: {row['id']!r} looks like a footer; remove it, "
                    "or move it up if it is an example"
                )

    def reject_spelling_variants(self, column: str, distinct_values: pl.Series | None = None) -> None:
        """Reject two spellings of one name, because a typing error would silently split a group in two.

        `distinct_values` is a shorter column with the same distinct values, which is faster to check.
        """
        names = pl.col(column)
        normalized = names.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        distinct = (self.rows[column] if distinct_values is None else distinct_values).unique().to_frame()
        if distinct.select(normalized.is_duplicated().any()).item():
            replace(self, rows=self.rows.with_columns(first=names.first().over(normalized))).reject_rows(
                names != pl.col("first"),
                lambda row: (
                    f"the {column} {truncate_text(row[column])!r} is {truncate_text(row['first'])!r} "
                    "in an earlier row; spell them alike"
                ),
            )

    def parse_scores(self, column: str, field_name: str = "score") -> pl.Series:
        """Return scores from 0 to 1, and null for an unscored row."""
        texts = self.rows[column]
        for true_literal, false_literal in (
            ("true", "false"),
            ("1", "0"),
            ("True", "False"),
        ):  # fast path for common columns
            if ((passed := texts == true_literal) | (texts == false_literal)).all():
                return passed.cast(pl.Float64)
        literals = dict.fromkeys(_TRUE_LITERALS, 1.0) | dict.fromkeys(_FALSE_LITERALS, 0.0)
        return self.parse_numbers(column, field_name, "from 0 to 1, or true or false", 0, 1, literals)

    def parse_numbers(
        self,
        column: str,
        field_name: str,
        expected: str = "such as 1234.5",
        minimum: float = -_MAX_MAGNITUDE,
        maximum: float = _MAX_MAGNITUDE,
        literals: dict[str, float] | None = None,
    ) -> pl.Series:
        texts = self.rows[column]
        values = texts.cast(pl.Float64, strict=False)
        if values.null_count() > texts.null_count():  # parse each distinct spelling once
            irregular = texts.filter(values.is_null()).drop_nulls().unique()
            normalized = _normalize_decimals(irregular.str.to_lowercase())
            literal_values = dict.fromkeys(_NULL_LITERALS, float("nan")) | (literals or {})
            parsed = normalized.cast(pl.Float64, strict=False).fill_null(
                normalized.replace_strict(literal_values, default=float("inf"), return_dtype=pl.Float64)
            )
            values = values.fill_null(
                texts.replace_strict(irregular, parsed, default=None, return_dtype=pl.Float64)
            )
        values = values.fill_nan(None)
        self.reject_rows(
            (values < minimum) | (values > maximum),
            lambda row: f"the {field_name} {truncate_text(row[column])!r} is not a number {expected}",
        )
        return values

    def sum_nano_units(self, column: str) -> tuple[int, int]:
        """Return the exact sum of the costs, each rounded to a nano-unit, and the count of missing costs."""
        present = self.parse_numbers(column, "cost", "of 0 or more, such as 0.0025", 0, 1e18).is_not_null()
        texts = self.rows[column].filter(present)
        needs_no_rounding = texts.str.contains(r"^[0-9]{1,18}(\.[0-9]{1,9})?$")
        total = texts.filter(needs_no_rounding).cast(pl.Decimal(38, 9)).to_physical().sum()
        counts = _normalize_decimals(texts.filter(~needs_no_rounding)).rename("text").value_counts()
        total += sum(to_nano_units(text) * count for text, count in counts.iter_rows())
        return int(total), int((~present).sum())

    def parse_flags(self, column: str) -> pl.Series:
        """Return True for each cell that is not null, false, zero or an empty collection."""
        if column not in self.rows.columns or not self.rows[column].count():
            return pl.repeat(False, self.rows.height, eager=True)
        texts = self.rows[column].str.strip_chars().str.to_lowercase()
        return ~texts.is_in([*_NULL_LITERALS, *_FALSE_LITERALS, "0", "0.0", "{}", "[]"]).fill_null(True)


def build_file_column(row_counts: Sequence[int], first_file_index: int = 0) -> pl.Series:
    """Return the column FILE for the concatenated rows of files that have `row_counts`."""
    if len(row_counts) == 1:  # a constant column is not materialized
        return pl.repeat(first_file_index, row_counts[0], dtype=pl.UInt32, eager=True).alias(FILE)
    ends = pl.Series(row_counts, dtype=pl.Int64).cum_sum()
    indices = ends.search_sorted(pl.int_range(sum(row_counts), eager=True), "right")
    return (indices + first_file_index).alias(FILE)


def to_nano_units(amount: str) -> int:
    """Round to the nearest nano-unit, but to at least 1 for a positive amount."""
    try:
        value = Decimal(amount)
    except InvalidOperation:  # the exponent is below Decimal's minimum
        return 1
    return max(
        int(_DECIMAL_CONTEXT.to_integral_value(_DECIMAL_CONTEXT.multiply(value, NANO))), int(value > 0)
    )


def normalize_names(texts: pl.Series) -> pl.Series:
    """Make names that render alike equal: apply NFC, replace no-break spaces, and strip outer spaces."""
    irregular = (
        (texts.str.len_bytes() != texts.str.len_chars())
        | texts.str.starts_with(" ")
        | texts.str.ends_with(" ")
    )
    if not irregular.any():
        return texts
    return replace_empty_with_null(
        texts.str.normalize("NFC").str.replace_all(_NO_BREAK_SPACE, " ", literal=True).str.strip_chars(" ")
    )


def normalize_name_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace(_NO_BREAK_SPACE, " ").strip(" ")


def normalize_name_columns(rows: pl.DataFrame) -> pl.DataFrame:
    names = (
        normalize_names(rows[role])
        for role in ("id", "slice", "label", "prediction", "use_case")
        if role in rows
    )
    labels = (normalize_label(pl.col(role)) for role in ("label", "prediction") if role in rows)
    return rows.with_columns(*names).with_columns(*labels)


def normalize_label(column: pl.Expr) -> pl.Expr:
    """Normalize labels for comparison: 1.0 becomes 1, and True becomes true."""
    text = column.str.strip_chars().str.replace(r"^(-?\d+)\.0+$", "$1")
    return text.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def _normalize_decimals(texts: pl.Series) -> pl.Series:
    """Replace a decimal comma by a point, unless it could be a thousands separator, as in 1,234."""
    texts = texts.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
    return texts.zip_with(
        texts.str.contains(r"^-?[1-9]\d{0,2},\d{3}$"),
        texts.str.replace(r"^(-?\d+),(\d+(?:[eE]-?\d+)?)$", "$1.$2"),
    )
