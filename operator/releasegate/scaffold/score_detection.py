"""Detect the direction, range, aggregate and origin of a score. A value is never guessed toward a pass."""

import re
from collections.abc import Sequence

import polars as pl

from releasegate.evaluation.evidence.readers.base import ToolReport
from releasegate.json_types import Json
from releasegate.scaffold.settings import UnclearSettingError

# An allowlist: `attack_success` and `not_correct` contain a positive word, and lower is better for both.
_POSITIVE_WORD = re.compile(
    r"pass(ed)?|correct(ness)?|success(ful)?|(re)?solved|acc(uracy)?|reward|exact|em|match|includes|choice"
    r"|pattern|verify|f1|precision|recall|bleu|rouge[12l]?|relevance|faithfulness|helpfulness|quality|rating"
    r"|points|graded?"
)
_NEUTRAL_WORD = re.compile(
    r"is|score|value|norm|strict|loose|prompt|inst|level|answer|model|qa|fact|llm|judge|metrics|v?\d+"
)
_JUDGE_NAME = re.compile(r"judge|grader|model_graded", re.IGNORECASE)
_TOLERANCE = 1e-9


def is_positive_name(name: str) -> bool:
    """Whether `name` alone shows that a higher score is better."""
    tokens = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())
    words = [token for token in tokens if not _NEUTRAL_WORD.fullmatch(token)]
    return all(map(_POSITIVE_WORD.fullmatch, words)) if words else "score" in tokens


def has_judge_columns(score: str, columns: Sequence[str]) -> bool:
    """MLflow writes a judge's reasoning to NAME/justification or NAME/rationale, beside the score."""
    metric = score.rpartition("/")[0]
    reasoning_columns = (f"{metric}/justification", f"{metric}/rationale")
    return any(_JUDGE_NAME.search(name) or name in reasoning_columns for name in columns)


def detect_score_settings(spec: Json, texts: pl.Series, reports: Sequence[ToolReport], location: str) -> Json:
    """Return the settings that `spec` lacks for the scores `texts`, or raise UnclearSettingError."""
    name = spec.get("score")
    settings: Json = {"scoredBy": "judge"} if any(report.grader for report in reports) else {}
    directions = {report.higher_is_better for report in reports}
    if directions == {False}:
        settings["higherIsBetter"] = False
    elif name and "higherIsBetter" not in spec and directions != {True} and not is_positive_name(name):
        raise UnclearSettingError(
            "higherIsBetter",
            f"{location}: cannot detect the direction of the score {name!r}; "
            "set --higher-is-better or --lower-is-better",
        )
    scores = texts.unique().cast(pl.Float64, strict=False).fill_nan(None).drop_nulls().sort()
    lowest, highest = spec.get("range", (0, 1))
    if "range" not in spec and not scores.is_between(-_TOLERANCE, 1 + _TOLERANCE).all():
        # The observed extremes are no substitute: ratings of 1 to 5 can be on a scale of 1 to 10.
        raise UnclearSettingError(
            "range",
            f"{location}: the scores are from {scores[0]:g} to {scores[-1]:g}, and their possible range is "
            "unknown; set --range MIN MAX",
        )
    if "passAt" not in spec and scores.is_between(lowest + _TOLERANCE, highest - _TOLERANCE).any():
        settings["aggregate"] = "mean"
    return settings | spec
