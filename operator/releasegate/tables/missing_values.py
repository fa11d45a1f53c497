"""The spellings of a missing value. As labels, two of them would otherwise compare as equal."""

lazy import polars as pl

# As pandas, R, SQL exports and spreadsheets write them, in lower case.
_MISSING_VALUES = frozenset(
    {"", "na", "<na>", "n/a", "nan", "-nan", "null", "(null)", "\\n"}
    | {"#n/a", "#na", "#n/a n/a", "#null!", "#value!", "#ref!", "#div/0!", "#num!", "#name?", "#error!"}
    | {"1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
)
_CASE_SENSITIVE_MISSING_VALUES = frozenset({"None", "NaT"})  # "none" and "nat" are common class names


def is_missing_text(text: str | None) -> bool:
    text = (text or "").strip()
    return text in _CASE_SENSITIVE_MISSING_VALUES or text.lower() in _MISSING_VALUES


def replace_missing_with_null(texts: pl.Series) -> pl.Series:
    """Apply `is_missing_text` to a column of text."""
    distinct = texts.unique().drop_nulls()
    non_numeric = distinct.filter(distinct.cast(pl.Float64, strict=False).fill_nan(None).is_null())
    missing = [text for text in non_numeric if is_missing_text(text)]
    return texts.set(texts.is_in(missing).fill_null(False), None) if missing else texts
