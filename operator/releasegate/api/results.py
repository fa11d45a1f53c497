"""`spec.results`: how per-example results are read."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, Strict, field_validator, model_validator

from releasegate.api.base import ApiModel
from releasegate.api.scorers import Scorers

Column = Annotated[str, Field(pattern=r"\S", max_length=256)]
"""A column's name, or a dotted path into a record."""
Score = Annotated[float, Field(ge=-1e15, le=1e15), Strict()]


class ResultsSpec(ApiModel):
    format: Literal["table", "lm-eval", "inspect", "promptfoo", "tau-bench", "junit"] = "table"
    """The tool that wrote the results."""
    id: Column | None = None
    """The source of each row's example id. Every source is a column name or a dotted path."""
    score: Column | None = None
    """The source of the score, within `range`: a column, an lm-eval metric or an Inspect scorer."""
    run: Column | None = None
    """The source of the key that distinguishes repeated runs of one example."""
    slice: Column | None = None
    """The source of the slice name, for worstSlice and regression."""
    group: Column | None = None
    """The source of the document or conversation that examples share. Intervals then allow for the
    correlation within a group, and need 20 groups."""
    cost: Column | None = None
    """The source of the cost, in currency units."""
    latency_ms: Column | None = None
    """The source of the latency, in milliseconds."""
    error: Column | None = None
    """The source of the error indicator. An errored row is not passed."""
    question: Column | None = None
    """The source of the question. An id must have the same question in every run and in the baseline."""
    label: Column | None = None
    """The source of the true value. With a prediction and no `score`, `passed` is recomputed."""
    prediction: Column | None = None
    """The source of the predicted value."""
    within: Annotated[float, Field(ge=0), Strict()] | None = None
    """A prediction passes if it is at most this far from the label. Without it, the two must be equal."""
    output: Column | None = None
    """The source of the model's raw output, which `scorers` evaluate."""
    rows: Column | None = None
    """The path of the list of rows, in a JSON document that is not a list itself."""
    range: Annotated[list[Score], Field(min_length=2, max_length=2)] | None = None
    """The lowest and the highest possible score; any other score is an error. The default is [0, 1]."""
    higher_is_better: bool | None = None
    """False if the lowest score is the best, as for toxicity. The default is true."""
    aggregate: Literal["passRate", "mean"] | None = None
    """`passRate` (the default) counts the rows that meet passAt; `mean` averages the scores, scaled
    to 0..1 with 1 best. The gates' thresholds apply to that figure."""
    pass_at: Score | None = None
    """The worst score that passes, in the scale of `range`. The default is the best end of `range`."""
    allow_partial: bool | None = None
    """Accept a run that its tool reports as limited to a subset of the examples."""
    deterministic: bool | None = None
    """The model gives the same output every time, so files with identical bytes are separate runs."""
    where: Annotated[dict[Column, str | list[str]], Field(max_length=16)] | None = None
    """Keep only the rows with this value, or one of these values, at each path: a filter or a provider."""
    scorers: Scorers | None = None
    """Score each row's raw `output` with these, and ignore any stated score."""
    scored_by: Literal["deterministic", "judge", "human"] = "deterministic"
    """The origin of the scores. `judge` makes judgeGoverned Required."""

    @property
    def score_range(self) -> tuple[float, float]:
        return (self.range[0], self.range[1]) if self.range else (0, 1)

    @property
    def is_higher_better(self) -> bool:
        return self.higher_is_better is not False

    @property
    def best_score(self) -> float:
        return self.score_range[self.is_higher_better]

    @property
    def worst_score(self) -> float:
        return self.score_range[not self.is_higher_better]

    @property
    def passing_score(self) -> float:
        return self.best_score if self.pass_at is None else self.pass_at

    @property
    def has_custom_scale(self) -> bool:
        return (self.worst_score, self.best_score) != (0, 1)

    @property
    def uses_mean(self) -> bool:
        return self.aggregate == "mean"

    @property
    def describes_score(self) -> bool:
        """Whether a setting applies to a numeric score, which a `passed` column must then not override."""
        return self.pass_at is not None or self.has_custom_scale or self.uses_mean

    def get_where_values(self) -> dict[str, list[str]]:
        return {
            path: [value] if isinstance(value, str) else value for path, value in (self.where or {}).items()
        }

    @field_validator("where", mode="before")
    @classmethod
    def _stringify_values(cls, where: Any) -> Any:
        def to_text(value: Any) -> Any:
            if isinstance(value, list):
                return [to_text(item) for item in value]
            return json.dumps(value) if isinstance(value, bool | int | float) else value

        return {path: to_text(value) for path, value in where.items()} if isinstance(where, dict) else where

    @model_validator(mode="after")
    def _require_one_scoring_method(self) -> Self:
        methods = [name for name in ("score", "within", "scorers") if getattr(self, name) is not None]
        if len(methods) > 1:
            raise ValueError(f"{' and '.join(methods)} each decide what passes; keep one")
        return self

    @model_validator(mode="after")
    def _require_table_for_rows(self) -> Self:
        if self.rows and self.format != "table":
            raise ValueError(
                f"rows applies only to the format table; {self.format} defines where its rows are"
            )
        return self

    @model_validator(mode="after")
    def _validate_scale(self) -> Self:
        low, high = self.score_range
        if low >= high:
            raise ValueError(f"range is [{low:g}, {high:g}]; write the lowest score first, then a higher one")
        if self.pass_at is not None and not low <= self.pass_at <= high:
            raise ValueError(f"passAt is {self.pass_at:g}, outside the range [{low:g}, {high:g}]; set range")
        has_boolean_scores = self.within is not None or (self.scorers and self.scored_by != "judge")
        if self.has_custom_scale and has_boolean_scores:
            raise ValueError("range and higherIsBetter describe a score, which within and scorers ignore")
        return self
