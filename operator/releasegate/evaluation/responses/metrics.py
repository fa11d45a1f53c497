"""metrics: macro-F1, ROC AUC, MAE or RMSE, compared with a bound and with the baseline."""

from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl

from releasegate.api.gate import Measurement, Outcome
from releasegate.api.responses import Metric
from releasegate.evaluation.evidence.labels import align_labels, canonicalize_values, parse_list
from releasegate.evaluation.evidence.pairing import pair_results
from releasegate.evaluation.evidence.readers.base import PATH
from releasegate.evaluation.evidence.results import Results
from releasegate.evaluation.responses.formatting import (
    format_count,
    format_number,
    format_required_examples,
    report_too_few_examples,
    report_too_few_groups,
)
from releasegate.evaluation.responses.inputs import NO_BASELINE, NO_RESULTS, ResponsesInputs
from releasegate.evaluation.responses.regression import check_shared_ids
from releasegate.stats import metrics as stats
from releasegate.stats.groups import MIN_GROUPS, Grouping, compute_t_ratio
from releasegate.stats.proportions import Z_95, Z_POWER_80, compute_drop_z
from releasegate.tables.columns import ColumnParser, normalize_label
from releasegate.tables.missing_values import replace_missing_with_null
from releasegate.tables.record_conversion import format_values, truncate_text

_SIGNIFICANT_DIGITS = 12  # floating-point sums differ in their last digits between processors


class _UndefinedMetricError(Exception):
    """The metric cannot be computed on these rows. The message includes the remedy."""


def list_roles(settings: Metric) -> list[str]:
    return ["label", _get_prediction_role(settings)]


def evaluate_gate(inputs: ResponsesInputs, settings: Metric) -> Measurement:
    if inputs.results is None:
        return NO_RESULTS
    try:
        absolute = _compare_with_bound(inputs.results, settings)
        if settings.tolerance is None or absolute.outcome is not Outcome.PASSED:
            return absolute
        if inputs.baseline is None:
            return NO_BASELINE.replace(measured=absolute.measured | NO_BASELINE.measured)
        return _compare_with_baseline(
            inputs.results, inputs.baseline, absolute, settings, settings.tolerance, inputs.benchmark_count
        )
    except _UndefinedMetricError as error:
        return Measurement.build_inconclusive("cannot_compute", f"{settings.metric} is undefined: {error}")


def _compare_with_bound(results: Results, settings: Metric) -> Measurement:
    table = _select_predictions(results, settings, "results")
    count, bound = table.rows["id"].n_unique(), settings.bound
    value, lower, upper = _estimate_statistic(
        _build_statistic(table, settings), count, _get_group_indexes(results.examples)
    )
    measured = {"value": value, "lower": lower, "upper": upper, "threshold": bound, "examples": count}
    if count < settings.min_examples:
        return report_too_few_examples(count, settings.min_examples, **measured)
    message = f"{settings.metric} is {format_number(value, bound)} over {format_count(count, 'example')}"
    if bound is None:
        return Measurement.from_check(True, "", message, **measured)
    passed = value >= bound if settings.higher_is_better else value <= bound
    relation, reason = (
        ("is under", "below_threshold") if settings.higher_is_better else ("is over", "above_threshold")
    )
    message += f", which {'meets' if passed else relation} {bound}"
    return Measurement.from_check(passed, reason, message, **measured)


def _compare_with_baseline(
    results: Results,
    baseline: Results,
    absolute: Measurement,
    settings: Metric,
    tolerance: float,
    benchmark_count: int,
) -> Measurement:
    """`absolute` is the measurement against the bound, which the result extends."""
    baseline_table = _select_predictions(baseline, settings, "baseline's results")
    table = _select_predictions(results, settings, "results")
    if disjoint := check_shared_ids(pairing := pair_results(results, baseline), results, baseline):
        return disjoint.replace(measured=absolute.measured | disjoint.measured)
    missing = baseline_table.rows.join(table.rows, "id", "anti").with_columns(
        prediction=pl.lit(None, pl.String)
    )
    table = replace(table, rows=pl.concat([table.rows.join(baseline_table.rows, "id", "semi"), missing]))
    current, previous = _build_statistic(table, settings), _build_statistic(baseline_table, settings)
    count = baseline.pass_counts.examples
    group_indexes = _get_group_indexes(pairing.examples)
    grouping = None if group_indexes is None else Grouping(int(group_indexes.max()) + 1, 1.0)
    if grouping and grouping.group_count < MIN_GROUPS:
        return report_too_few_groups(grouping, count, **absolute.measured)
    value, lower, upper = _estimate_statistic(
        lambda weights: current(weights) - previous(weights), count, group_indexes
    )
    gain, min_gain, max_gain = (
        (value, lower, upper) if settings.higher_is_better else (-value, -upper, -lower)
    )
    difference = {"value": value, "lower": lower, "upper": upper, "examples": count}
    measured = absolute.measured | {"tolerance": tolerance, "difference": difference}
    summary = (
        f"{absolute.message}; it differs from the baseline's by {format_number(value)} "
        f"(95% interval {format_number(lower)} to {format_number(upper)})"
    )
    fail_limit = -tolerance if settings.fail_on == "beyondTolerance" else 0
    fail_z = Z_95 if settings.fail_on == "beyondTolerance" else compute_drop_z(benchmark_count)
    if count >= settings.min_examples and max_gain + (max_gain - gain) * (fail_z / Z_95 - 1) < fail_limit:
        return Measurement.from_check(False, "regressed", f"{summary}: significantly worse", **measured)
    # A bootstrap resamples only the observed disagreements, so a small sample also needs a minimum size:
    # the size at which zero disagreements exclude a drop of `tolerance`.
    min_count = settings.min_examples
    if settings.higher_is_better and min_gain <= 0 < tolerance:
        min_count = max(min_count, ceil(Z_95**2 * (1 - tolerance) / tolerance))
    if min_gain >= -tolerance and count >= min_count:
        message = f"{summary}, which rules out a regression of more than {tolerance}"
        return Measurement.from_check(True, "", message, **measured)
    standard_error, gap = (max_gain - min_gain) / (2 * Z_95), max(gain + tolerance, fail_limit - gain)
    scale = ((Z_95 + Z_POWER_80) * standard_error / gap) ** 2 if gap else None
    required = None if scale is None or scale > 1e6 else max(min_count, count + 1, ceil(count * scale))
    remedy = "raise the tolerance"
    if required:
        remedy = format_required_examples(required, count, grouping, ", run on both models")
    message = f"{summary}, which does not rule out a regression of more than {tolerance}; {remedy}"
    return Measurement.build_inconclusive("underpowered", message, **measured, requiredExamples=required)


def _get_prediction_role(settings: Metric) -> str:
    return PATH + settings.prediction if settings.prediction else "prediction"


def _select_predictions(results: Results, settings: Metric, title: str) -> ColumnParser:
    if not set(list_roles(settings)) <= set(results.rows.columns) or not results.rows.height:
        raise _UndefinedMetricError(
            f"the {title} need label and {settings.prediction or 'prediction'}; add them"
        )
    if unlabelled := results.rows["label"].null_count():  # such as dataset ids that are not in the results
        raise _UndefinedMetricError(
            f"the {title} have no label for {format_count(unlabelled, 'row')}; add them"
        )
    predictions = replace_missing_with_null(results.rows[_get_prediction_role(settings)])
    prediction = pl.when(~pl.col("errored")).then(normalize_label(pl.lit(predictions)))
    return ColumnParser(results.rows.select("^#.*$", "id", "label", prediction=prediction), results.files)


def _build_statistic(table: ColumnParser, settings: Metric) -> stats.Statistic:
    """Return the metric as a function of one weight per id. Ids are sorted, so row order has no effect."""
    table = replace(table, rows=table.rows.sort("id", "prediction"))
    example_indexes = table.rows["id"].rle_id().cast(pl.Int64).to_numpy()
    if settings.metric == "macroF1":
        statistic = _build_macro_f1(*align_labels(table.rows["label"], table.rows["prediction"]))
    elif settings.metric == "rocAuc":
        statistic = _build_roc_auc(table, settings.positive)
    else:
        labels, predictions = (
            table.parse_numbers("label", "label"),
            table.parse_numbers("prediction", "prediction"),
        )
        table.reject_rows(
            labels.is_null(), lambda row: f"the label {truncate_text(row['label'])!r} is not a number"
        )
        if missing_count := predictions.null_count():
            raise _UndefinedMetricError(
                f"there is no prediction for {format_count(missing_count, 'row')}; add them"
            )
        build_metric = stats.build_mae if settings.metric == "mae" else stats.build_rmse
        statistic = build_metric(labels.to_numpy(), predictions.to_numpy())
    return stats.weight_by_example(statistic, example_indexes)


def _build_macro_f1(labels: pl.Series, predictions: pl.Series) -> stats.Statistic:
    if labels.str.starts_with("[").all():
        lists = {text: parse_list(text) for text in pl.concat([labels, predictions]).drop_nulls().unique()}
        if all(lists[text] is not None for text in labels.unique()):
            return _build_multilabel_macro_f1(labels, predictions, lists)
    classes = pl.concat([labels, predictions]).rank("dense").cast(pl.Int64)
    return stats.build_macro_f1(*np.split(classes.fill_null(0).to_numpy() - 1, 2))


def _build_multilabel_macro_f1(
    labels: pl.Series, predictions: pl.Series, lists: dict[str, list[str] | None]
) -> stats.Statistic:
    """`lists` has the items of each text: one 0 or 1 per class, or the names of the classes that apply."""
    label_lists = [lists[text] or [] for text in labels.unique()]
    width = len(label_lists[0])
    if width and all(len(items) == width and set(items) <= {"0", "1"} for items in label_lists):
        class_count = width
        indexes_by_text = {
            text: [index for index, item in enumerate(items) if item == "1"]
            for text, items in lists.items()
            if items and len(items) == width and set(items) <= {"0", "1"}
        }
    elif any(len(set(items)) < len(items) for items in label_lists):
        raise _UndefinedMetricError(
            "a label list repeats an item; list each class once, or give every list one 0 or 1 per class"
        )
    else:
        names = sorted({item for items in lists.values() for item in items or ()})
        indexes, class_count = {name: index for index, name in enumerate(names)}, len(names) or 1
        indexes_by_text = {
            text: sorted({indexes[item] for item in items or ()}) for text, items in lists.items()
        }

    def list_pairs(texts: pl.Series) -> tuple[stats.Indexes, stats.Indexes]:
        pairs = [(row, index) for row, text in enumerate(texts) for index in indexes_by_text.get(text, ())]
        rows, classes = np.array(pairs, np.int64).reshape(-1, 2).T
        return rows, classes

    return stats.build_multilabel_macro_f1(list_pairs(labels), list_pairs(predictions), class_count)


def _build_roc_auc(table: ColumnParser, positive_label: str | None) -> stats.Statistic:
    labels, values = table.rows["label"].unique().sort(), canonicalize_values(table.rows["label"])
    if positive_label is None and not set(values.unique()) <= {"0", "1"}:
        raise _UndefinedMetricError(
            f"the labels are {format_values(labels)}; name one as the metric's `positive`"
        )
    is_positive = (values == canonicalize_values(pl.Series([positive_label or "1"]))[0]).to_numpy()
    if is_positive.all() or not is_positive.any():
        raise _UndefinedMetricError(
            f"the labels are {format_values(labels)}; add both positive and negative examples"
        )
    scores = table.parse_numbers("prediction", "prediction").to_numpy()
    worst_scores = np.where(is_positive, -np.inf, np.inf)  # an errored row is misranked against every other
    return stats.build_roc_auc(is_positive, np.where(np.isnan(scores), worst_scores, scores))


def _get_group_indexes(examples: pl.DataFrame) -> stats.Indexes | None:
    """Return the index of each example's group, in the order of the ids."""
    if "group" not in examples:
        return None
    return (examples.sort("id")["group"].fill_null("").rank("dense").cast(pl.Int64) - 1).to_numpy()


def _estimate_statistic(
    statistic: stats.Statistic, example_count: int, group_indexes: stats.Indexes | None
) -> list[float]:
    """Return the point estimate and the limits of its interval, rounded. Groups are resampled whole."""
    estimate = statistic(np.ones(example_count))
    if group_indexes is None:
        limits = [*stats.compute_bootstrap_interval(statistic, example_count, example_count)]
    else:
        group_count = int(group_indexes.max()) + 1
        interval = stats.compute_bootstrap_interval(
            lambda weights: statistic(weights[group_indexes]), group_count, example_count
        )
        expansion = compute_t_ratio(max(group_count, MIN_GROUPS) - 1)
        limits = [estimate + (limit - estimate) * expansion for limit in interval]
    return [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") + 0.0 for value in (estimate, *limits)]
