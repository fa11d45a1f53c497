"""Score each row: from its stated score, its label and prediction, or scorers on its output."""

import json
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError
from releasegate.evaluation.evidence.dataset import Dataset
from releasegate.evaluation.evidence.labels import align_labels
from releasegate.evaluation.evidence.readers.base import PATH, ReadOptions
from releasegate.json_types import Json
from releasegate.tables.columns import ColumnParser, normalize_name_text
from releasegate.tables.record_conversion import to_text
lazy from releasegate.evaluation.evidence.scorers import ScorerSet, get_column_value

BY_LABELS = "label and prediction"
BY_SCORE = "score"
_JUDGE = f"{PATH}judge"
_FLOAT32_ERROR = 2e-7


class RowScores(NamedTuple):
    """Both columns are null for an unscored row."""

    passed: pl.Series
    scores: pl.Series
    """From 0 to 1, with 1 best."""
    method: str


def build_read_options(spec: ResultsSpec, roles: set[str], dataset: Dataset | None) -> ReadOptions:
    """Request `roles`, and the other roles that are needed to score a row."""
    if not spec.scorers:
        return ReadOptions(
            spec, frozenset(roles | ({"score"} if spec.score else {"score", "label", "prediction"}))
        )
    scorer_set = ScorerSet(spec.scorers)

    def extract_reference(row: Json) -> Any:
        return json.loads(to_text({name: get_column_value(row, name) for name in scorer_set.columns}) or "")

    # Take the expected values from the dataset if there is one, so that a submitter cannot supply them.
    references = (
        {example_id: extract_reference(row) for example_id, row in dataset.read_records()}
        if dataset
        else None
    )

    def rescore_row(example_id: str | None, output: str | None, row: Json) -> tuple[bool | None, str | None]:
        example_id = normalize_name_text(example_id or "")
        if output is None or (references is not None and example_id not in references):
            return None, None
        expected = extract_reference(row) if references is None else references[example_id]
        return scorer_set.is_passing(output, expected), scorer_set.extract_prediction(output)

    judge_roles = {_JUDGE} if spec.scored_by == "judge" else set()
    return ReadOptions(
        spec, frozenset((roles | judge_roles) - {"score", "prediction", "unchecked"}), rescore_row
    )


def score_rows(parser: ColumnParser, spec: ResultsSpec) -> RowScores:
    columns = set(parser.rows.columns)
    if spec.scorers:
        passed = parser.rows["score"] == "true"
        if spec.scored_by != "judge":
            return RowScores(passed, passed.cast(pl.Float64), "scorers")
        if not parser.rows[_JUDGE].count() and passed.any():
            raise InputError(f"{parser.files[0]}: has no column 'judge', though results.scoredBy is judge")
        judged = _read_scores(parser, _JUDGE, "judge's score", spec)
        return RowScores(passed & judged.passed, judged.scores * passed.cast(pl.Float64), "scorers")
    if not spec.score and {"label", "prediction"} <= columns:
        if spec.has_custom_scale:
            raise InputError(
                f"{parser.files[0]}: is scored by label and prediction, to which results.range and "
                "higherIsBetter do not apply; name the score in results.score"
            )
        parser.reject_rows(
            pl.col("label").is_null(),
            lambda _: "has no label (NA, NaN, null and None are missing values); give every example one",
        )
        passed = _compare_labels(parser, spec.within)
        return RowScores(passed, passed.cast(pl.Float64), BY_LABELS)
    if "score" not in columns or spec.within is not None:
        raise InputError(f"{parser.files[0]}: needs both label and prediction; name them under results")
    return _read_scores(parser, "score", "score", spec)


def scale_score[T: (float, pl.Series)](score: T, spec: ResultsSpec) -> T:
    """Map the worst score of `results.range` to 0, and the best to 1."""
    return (score - spec.worst_score) / (spec.best_score - spec.worst_score)


def unscale_score(score: float, spec: ResultsSpec) -> float:
    return spec.worst_score + score * (spec.best_score - spec.worst_score)


def _read_scores(parser: ColumnParser, column: str, field_name: str, spec: ResultsSpec) -> RowScores:
    try:
        values = _parse_in_range(parser, column, field_name, spec)
    except InputError:  # the scores may be out of range only by float error
        clipped = ColumnParser(
            parser.rows.with_columns(_clip_float_error(parser.rows[column], spec)), parser.files
        )
        try:
            values = _parse_in_range(clipped, column, field_name, spec)
        except InputError as error:
            raise InputError(f"{error}; for scores on another scale, set results.range") from None
    threshold = spec.passing_score
    tolerance = _get_tolerance(threshold)
    passed = values >= threshold - tolerance if spec.is_higher_better else values <= threshold + tolerance
    return RowScores(passed, scale_score(values, spec) if spec.has_custom_scale else values, BY_SCORE)


def _parse_in_range(parser: ColumnParser, column: str, field_name: str, spec: ResultsSpec) -> pl.Series:
    low, high = spec.score_range
    if (low, high) == (0, 1):
        return parser.parse_scores(column, field_name)
    return parser.parse_numbers(column, field_name, f"from {low:g} to {high:g}", low, high)


def _clip_float_error(texts: pl.Series, spec: ResultsSpec) -> pl.Series:
    """Replace each score that exceeds a limit of the range by at most the tolerance with that limit."""
    numbers = texts.cast(pl.Float64, strict=False)
    for limit, direction in zip(spec.score_range, (-1, 1), strict=True):
        is_rounded = ((numbers - limit) * direction).is_between(0, _get_tolerance(limit), "right")
        texts = texts.set(is_rounded.fill_null(False), repr(limit))
    return texts


def _get_tolerance(value: float) -> float:
    """Return the float error to allow around `value`. It is capped, so that large integers stay distinct."""
    return _FLOAT32_ERROR * min(abs(value), 100) or 1e-9


def _compare_labels(parser: ColumnParser, within: float | None) -> pl.Series:
    if within is None:
        labels, predictions = align_labels(parser.rows["label"], parser.rows["prediction"])
        return labels == predictions
    labels, predictions = (
        parser.parse_numbers("label", "label"),
        parser.parse_numbers("prediction", "prediction"),
    )
    excess = (labels - predictions).abs() - within
    passed = excess <= 0
    # In floating point 1.1 - 1.0 exceeds 0.1, so rows near the tolerance are compared as decimals.
    boundary_indexes = (excess.abs() <= 1e-12 * (labels.abs() + within)).arg_true()
    pairs = zip(labels.gather(boundary_indexes), predictions.gather(boundary_indexes), strict=True)
    exact = [
        abs(Decimal(repr(label)) - Decimal(repr(prediction))) <= Decimal(repr(within))
        for label, prediction in pairs
    ]
    return passed.scatter(boundary_indexes, exact) if exact else passed
