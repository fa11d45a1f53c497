"""Detect the id, run, label, prediction and score columns of a table."""

import polars as pl

from releasegate.evaluation.evidence.labels import canonicalize_values
from releasegate.scaffold.score_detection import has_judge_columns, is_positive_name
from releasegate.scaffold.settings import NAMES_BY_ROLE, DetectedSettings, UnclearSettingError
from releasegate.tables.missing_values import replace_missing_with_null
from releasegate.tables.record_conversion import format_values, normalize_name

KNOWN_NAMES = [name for names in NAMES_BY_ROLE.values() for name in names]
_BOOLEAN_VALUES = ["0", "1", "0.0", "1.0", "true", "false", "yes", "no", "pass", "fail", "passed", "failed"]
_METRIC_SUFFIXES = ("/score", "/value")  # MLflow's


def detect_columns(table: pl.DataFrame, settings: DetectedSettings, location: str) -> None:
    table = table.select(column for column in table if column.count())
    _detect_id(table, settings, location)
    if "score" not in settings.spec:
        _detect_outcome(table, settings, location)
    if score := settings.spec.get("score"):
        if has_judge_columns(score, [score, *table.columns]):
            settings.spec["scoredBy"] = "judge"
        if (maximum := _get_constant(table, "maxscore")) is not None and maximum != 1:
            settings.spec.setdefault("range", [_get_constant(table, "minscore") or 0, maximum])


def _detect_id(table: pl.DataFrame, settings: DetectedSettings, location: str) -> None:
    other_columns = [name for name in table.columns if name not in KNOWN_NAMES]
    id_columns = [name for name in other_columns if normalize_name(name).endswith("id")]
    settings.choose("id", _match_role(table, "id") or id_columns)
    settings.choose("id", [name for name in other_columns[:1] if table[name].is_unique().all()])
    if "id" not in settings.spec:
        raise UnclearSettingError(
            "id",
            f"{location}: no column of {format_values(table.columns)} is recognized as the example id; "
            "name one with --id",
        )
    if settings.spec["id"] in table and not table[settings.spec["id"]].is_unique().all():
        settings.choose("run", _match_role(table, "run"))


def _detect_outcome(table: pl.DataFrame, settings: DetectedSettings, location: str) -> None:
    def build_error(cause: str) -> UnclearSettingError:
        return UnclearSettingError(
            "score",
            f"{location}: {cause}. Name the score with --score, and its direction with --higher-is-better or "
            "--lower-is-better, or set --label and --prediction",
        )

    labels, predictions = _match_role(table, "label"), _match_role(table, "prediction")
    scores = _match_role(table, "score")
    if labels or predictions:  # beside these, `score` is usually the model's confidence
        is_verdict = "score" in scores and not predictions and _is_boolean(table["score"])
        if not is_verdict or _is_boolean(table[labels[0]]):
            scores = [name for name in scores if name != "score"]
    # Prefer label and prediction to `passed`, which the submitter computed and the gate cannot verify.
    is_native = "label" in labels and "prediction" in predictions
    is_explicit = bool(settings.spec.keys() & {"label", "prediction"})
    if is_explicit or (labels and predictions and (is_native or not scores)):
        settings.choose("label", labels)
        settings.choose("prediction", predictions)
        if not is_explicit and not _are_comparable(table[labels[0]], table[predictions[0]]):
            raise build_error(
                f"{labels[0]!r} and {predictions[0]!r} share no value, and a prediction is not a score; "
                "write both with the same class names"
            )
        return
    settings.choose("score", scores)
    candidates = [name for name in table.columns if name.endswith(_METRIC_SUFFIXES)] or [
        name for name in table.columns if name not in KNOWN_NAMES and _is_boolean(table[name])
    ]
    # Several candidates may be the results of different models.
    if len(candidates) == 1 and is_positive_name(candidates[0]):
        settings.choose("score", candidates)
    if "score" not in settings.spec:
        raise build_error(f"cannot detect the score column among {format_values(table.columns)}")


def _match_role(table: pl.DataFrame, role: str) -> list[str]:
    return [name for name in NAMES_BY_ROLE[role] if name in table]


def _list_values(column: pl.Series) -> pl.Series:
    return replace_missing_with_null(column.unique()).drop_nulls()


def _is_boolean(column: pl.Series) -> bool:
    return _list_values(column).str.to_lowercase().is_in(_BOOLEAN_VALUES).all()


def _are_comparable(labels: pl.Series, predictions: pl.Series) -> bool:
    """Whether the columns share a value, or are both numeric, as a regressor's are."""
    first, second = (canonicalize_values(_list_values(column)) for column in (labels, predictions))
    is_numeric = not pl.concat([first, second]).cast(pl.Float64, strict=False).has_nulls()
    return is_numeric or first.is_in(second.implode()).any()


def _get_constant(table: pl.DataFrame, normalized_name: str) -> float | None:
    for column in table:
        if normalize_name(column.name) == normalized_name and column.n_unique() == 1:
            value: float | None = column.cast(pl.Float64, strict=False)[0]
            return value
    return None
