"""Measure how much the examples of one `results.group` resemble each other."""

import polars as pl

from releasegate.stats.groups import Grouping


def compute_grouping(examples: pl.DataFrame, value: pl.Expr) -> Grouping | None:
    """Return None if `examples` has no column `group`. The examples with a null group form one group."""
    if "group" not in examples:
        return None
    values = examples.select("group", value=value.cast(pl.Float64))
    is_constant = values["value"].min() == values["value"].max()  # the mean would leave float error
    residuals = values.with_columns(value=0.0 if is_constant else pl.col("value") - pl.mean("value"))
    totals = residuals.group_by("group").agg(pl.sum("value"))["value"]
    return Grouping.from_residuals(
        len(totals), float((totals**2).sum()), float((residuals["value"] ** 2).sum())
    )
