"""Prediction metrics as functions of row weights, so that a bootstrap resamples only the weights."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from releasegate.stats.proportions import Interval

type Floats = NDArray[np.float64]
type Indexes = NDArray[np.int64]
type Statistic = Callable[[Floats], float]
"""Maps one weight per row to the metric's value, or to NaN if the metric is undefined."""
SEED = 0


def build_macro_f1(labels: Indexes, predictions: Indexes) -> Statistic:
    """Average over every class that is a label or a prediction. -1 is a missing prediction, not a class."""
    bin_count = int(max(labels.max(), predictions.max())) + 2
    label_bins, prediction_bins = labels + 1, predictions + 1
    match_bins = np.where(label_bins == prediction_bins, label_bins, 0)

    def compute_macro_f1(weights: Floats) -> float:
        true_positives, support, predicted = (
            np.bincount(bins, weights, bin_count)[1:] for bins in (match_bins, label_bins, prediction_bins)
        )
        is_present = support + predicted > 0
        return float(np.mean(2 * true_positives[is_present] / (support + predicted)[is_present]))

    return compute_macro_f1


def build_multilabel_macro_f1(
    labels: tuple[Indexes, Indexes], predictions: tuple[Indexes, Indexes], class_count: int
) -> Statistic:
    """`labels` and `predictions` list (row, class) pairs. A class that occurs in neither scores 0."""
    label_codes, prediction_codes = (rows * class_count + classes for rows, classes in (labels, predictions))
    matches = np.divmod(np.intersect1d(label_codes, prediction_codes), class_count)

    def compute_macro_f1(weights: Floats) -> float:
        true_positives, support, predicted = (
            np.bincount(classes, weights[rows], class_count)
            for rows, classes in (matches, labels, predictions)
        )
        return float(np.mean(2 * true_positives / np.maximum(support + predicted, 1e-100)))

    return compute_macro_f1


def build_roc_auc(is_positive: NDArray[np.bool_], scores: Floats) -> Statistic:
    """The statistic is the probability that a positive outranks a negative. A tie counts as half."""
    distinct, ranks = np.unique(scores, return_inverse=True)
    bins = 2 * ranks + is_positive

    def compute_roc_auc(weights: Floats) -> float:
        negatives, positives = np.bincount(bins, weights, 2 * len(distinct)).reshape(-1, 2).T
        pairs = positives.sum() * negatives.sum()
        return float((positives * (np.cumsum(negatives) - negatives / 2)).sum() / pairs) if pairs else np.nan

    return compute_roc_auc


def build_mae(labels: Floats, predictions: Floats) -> Statistic:
    errors = np.abs(labels - predictions)
    return lambda weights: float((errors * weights).sum() / weights.sum())


def build_rmse(labels: Floats, predictions: Floats) -> Statistic:
    squares = np.square(labels - predictions)
    return lambda weights: float(np.sqrt((squares * weights).sum() / weights.sum()))


def weight_by_example(statistic: Statistic, example_indexes: Indexes) -> Statistic:
    """Return `statistic` as a function of one weight per example, divided equally among its rows."""
    row_shares = 1 / np.bincount(example_indexes)[example_indexes]
    return lambda weights: statistic(weights[example_indexes] * row_shares)


def compute_bootstrap_interval(statistic: Statistic, weight_count: int, example_count: int) -> Interval:
    """Return the 95% percentile interval. `example_count` determines the cost of one resample."""
    resample_count = min(2000, max(400, 40_000_000 // example_count))
    random = np.random.RandomState(SEED)  # the only generator whose stream is stable across NumPy versions
    draws = (random.randint(weight_count, size=weight_count, dtype=np.int64) for _ in range(resample_count))
    values = [statistic(np.bincount(draw, minlength=weight_count).astype(np.float64)) for draw in draws]
    lower, upper = np.nanquantile(values, [0.025, 0.975])
    return Interval(float(lower), float(upper))
