"""Compare labels and predictions by value, whatever their spelling."""

import json
import re
from collections.abc import Iterable

import polars as pl

from releasegate.tables.columns import normalize_name_columns, normalize_names
from releasegate.tables.missing_values import replace_missing_with_null

# A float identifies at most 15 digits, and a leading zero marks a code such as 007.
_NUMBER = r"^[-+]?(0|[1-9]\d{0,14})?(\.\d*)?([eE][-+]?\d+)?$"
_BOOLEAN_DIGITS = {"true": "1", "True": "1", "false": "0", "False": "0"}


def normalize_example_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Normalize the names in `rows`, and replace each missing label or prediction with null."""
    rows = normalize_name_columns(rows)
    if "group" in rows:
        rows = rows.with_columns(normalize_names(rows["group"]))
    return rows.with_columns(
        replace_missing_with_null(rows[role]) for role in ("label", "prediction") if role in rows
    )


def canonicalize_values(texts: pl.Series) -> pl.Series:
    """Give equal values one spelling: true, 1.0 and 1e0 become 1, and so do the items of a list."""
    distinct = texts.unique().drop_nulls()
    return _replace_values(texts, distinct, _compute_canonical_values(distinct))


def align_labels(labels: pl.Series, predictions: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Respell both columns so that equal values are equal text.

    Labels that differ only in trailing zeros, such as the versions 1.1 and 1.10, remain separate classes.
    """
    classes, predicted = labels.unique().drop_nulls(), predictions.unique().drop_nulls()
    canonical = _compute_canonical_values(classes)
    is_ambiguous = canonical.is_duplicated() & classes.str.contains(r"^\d+\.\d*[1-9]0*$")
    preserved = classes.filter(is_ambiguous)
    predicted = predicted.filter(~predicted.is_in(preserved.implode()))
    return (
        _replace_values(labels, classes.filter(~is_ambiguous), canonical.filter(~is_ambiguous)),
        _replace_values(predictions, predicted, _compute_canonical_values(predicted)),
    )


def parse_list(text: str) -> list[str] | None:
    """Return the canonical items of a flat list as JSON, Python or NumPy writes it, or None."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    numpy_array = ",".join(re.sub(r"(?<=\d)\.(?!\d)", "", text[1:-1]).lower().replace(",", " ").split())
    for candidate in (text, text.replace("'", '"'), f"[{numpy_array}]"):
        try:
            items = json.loads(candidate)
        except ValueError, RecursionError:
            continue
        return None if any(isinstance(item, list | dict) for item in items) else _format_items(items)
    return None


def _format_items(items: Iterable[object]) -> list[str]:
    return [str(int(item) if isinstance(item, int | float) and item % 1 == 0 else item) for item in items]


def _compute_canonical_values(distinct: pl.Series) -> pl.Series:
    numbers = distinct.cast(pl.Float64, strict=False)
    is_number = (distinct.str.contains(_NUMBER) & numbers.is_finite()).fill_null(False)
    formatted = numbers.set((numbers == 0).fill_null(False), 0.0).cast(pl.String).str.strip_suffix(".0")
    canonical = formatted.zip_with(is_number, distinct.replace(_BOOLEAN_DIGITS))
    lists = {
        text: json.dumps(items, ensure_ascii=False)
        for text in distinct.filter(distinct.str.starts_with("["))
        if (items := parse_list(text)) is not None
    }
    return canonical.replace(lists) if lists else canonical


def _replace_values(texts: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    is_changed = old != new
    return texts.replace(old.filter(is_changed), new.filter(is_changed)) if is_changed.any() else texts
