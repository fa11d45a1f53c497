"""Read pairs of judge and expert labels into a confusion matrix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

lazy import polars as pl

from releasegate.errors import InputError
from releasegate.stats.agreement import Confusion
from releasegate.tables.missing_values import is_missing_text
lazy from releasegate.tables.columns import ColumnParser, normalize_name_columns
lazy from releasegate.tables.reader import read_table
lazy from releasegate.tables.record_conversion import truncate_text

NO_VERDICT = ""


@dataclass(frozen=True)
class JudgeCalibration:
    judge: str
    generator: str
    confusion: Confusion
    """Pair counts by (judge label, expert label). NO_VERDICT disagrees with every label."""

    @classmethod
    def from_pairs(
        cls, judge: str, generator: str, pairs: Iterable[tuple[str | None, str, int]], name: str
    ) -> Self:
        confusion: Counter[tuple[str, str]] = Counter()
        for judge_label, expert_label, count in pairs:
            confusion[_normalize_label(judge_label), _normalize_label(expert_label) or expert_label] += count
        judge_labels = {label for label, _ in +confusion} - {NO_VERDICT}
        expert_labels = {label for _, label in +confusion}
        if judge_labels - expert_labels and expert_labels - judge_labels:
            raise InputError(
                f"{name}: the judge's labels are {_format_labels(judge_labels)} and the expert's "
                f"{_format_labels(expert_labels)}; put both on one scale, and leave a verdict that cannot be "
                "read empty"
            )
        return cls(judge, generator, +confusion)


def read_calibration(path: Path, name: str, judge: str, generator: str) -> JudgeCalibration:
    parser = ColumnParser(normalize_name_columns(read_table(path, name, ["id", "judge", "expert"])), [name])
    parser.reject_footer()
    parser.reject_rows(pl.col("id").is_null(), lambda _: "has no id; give every pair one")
    parser.reject_rows(
        ~pl.col("id").is_first_distinct(),
        lambda row: f"the id {truncate_text(row['id'])!r} is repeated; keep one",
    )
    expert_labels = parser.rows["expert"].fill_null("")
    unlabelled = expert_labels.is_in(
        [label for label in expert_labels.unique() if not _normalize_label(label)]
    )
    parser.reject_rows(unlabelled, lambda _: "has no expert label; give it one, or remove the row")
    return JudgeCalibration.from_pairs(
        judge, generator, parser.rows.group_by("judge", "expert").len().iter_rows(), name
    )


def _normalize_label(label: str | None) -> str:
    """Normalize for comparison: "Good." becomes "good", True 1, and 0.50, 0,5 and 5e-01 become 0.5."""
    text = unicodedata.normalize("NFKC", label or "").strip().removesuffix(".")
    if is_missing_text(text):
        return NO_VERDICT
    text = text.casefold()
    if re.fullmatch(r"[-+]?\d{1,9}([.,]\d+)?(e[-+]?\d\d?)?", text):
        return repr(float(text.replace(",", ".")) + 0).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)


def _format_labels(labels: set[str]) -> str:
    return ", ".join(repr(label[:40]) for label in sorted(labels)[:8]) + (", …" if len(labels) > 8 else "")
