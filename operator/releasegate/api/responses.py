"""Settings of the responses suite's gates."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, Strict, model_validator

from releasegate.api.base import ApiModel, Share
from releasegate.api.gate import GateSettings, NamedGateSettings, Stricter
from releasegate.api.results import Column

Names = Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=256)]
Count = Annotated[int, Field(ge=1, le=1_000_000_000)]


def _require_quoted_amount(amount: object) -> object:
    if isinstance(amount, int | float):
        raise ValueError('write money in quotes, as "0.02", so that no digit is lost')
    return amount


Money = Annotated[
    str, Field(pattern=r"^[0-9]{1,18}(\.[0-9]{1,9})?$"), BeforeValidator(_require_quoted_amount)
]


class PassRate(GateSettings):
    min: Annotated[Share, Stricter.HIGHER] = 0.85
    """The minimum mean pass rate over examples."""
    margin: Annotated[Share | None, Stricter.LOWER] = None
    """The outcome is Inconclusive unless the sample excludes a rate more than this far under `min`, at 95%
    confidence. The default is 0.05."""
    min_examples: Annotated[Count, Stricter.HIGHER] = 20
    """With fewer examples the outcome is Inconclusive."""

    @property
    def effective_margin(self) -> float:
        return 0.05 if self.margin is None else self.margin


class WorstSlice(GateSettings):
    min: Annotated[Share, Stricter.HIGHER] = 0.85
    """The minimum pass rate of any slice."""
    min_examples: Annotated[Count, Stricter.HIGHER] = 20
    """A slice with fewer examples cannot be certified."""
    slices: Names | None = None
    """Slices that must have rows."""
    pool_small: Annotated[bool, Stricter.LOWER] = False
    """Evaluate the slices with fewer than minExamples as one pooled slice."""
    provisional: Annotated[Names | None, Stricter.LOWER] = None
    """Slices that are only reported."""


class Regression(GateSettings):
    needs_baseline = True

    tolerance: Annotated[Share, Stricter.LOWER] = 0.05
    """The maximum drop that the 95% interval may include, from the baseline and from the best release."""
    paired: Annotated[bool, Stricter.HIGHER] = True
    """Pair the examples by id. Disable it only if the two models were run on different examples."""
    fail_on: Annotated[Literal["anyDrop", "beyondTolerance"], Stricter.LOWER] = "anyDrop"
    """`anyDrop` fails every significant drop; `beyondTolerance` passes a significant drop within the
    tolerance."""


class Consistency(GateSettings):
    runs: Annotated[int, Field(ge=2, le=100), Stricter.HIGHER] = 3
    """The number of runs required per example."""
    max_flaky_rate: Annotated[Share, Stricter.LOWER] = 0.10
    """The maximum share of examples that pass in some runs and fail in others."""


class JudgeGoverned(GateSettings):
    min_pairs: Annotated[Count, Stricter.HIGHER] = 50
    """The minimum number of pairs for a calibration."""
    min_agreement: Annotated[Share, Stricter.HIGHER] = 0.85
    """The minimum share of pairs on which the judge and the expert agree."""
    min_kappa: Annotated[Share, Stricter.HIGHER] = 0.6
    """The minimum Cohen's kappa."""


class Component(ApiModel):
    kind: Literal["deterministic", "judge", "human"]
    """The source of the scores. A judge's scores count only if the judge is calibrated."""
    weight: Annotated[float, Field(gt=0, le=1_000_000), Strict()]
    """Its weight, relative to the other components'."""
    column: Column | None = None
    """The column with each row's score, from 0 to 1. The default is the value of `kind`."""
    declared: Share | None = None
    """A declared score, instead of per-row scores. The gate is then advisory, and never passes."""


class HybridScore(GateSettings):
    min: Annotated[Share, Stricter.HIGHER] = 0.85
    """The minimum weighted mean of the components."""
    min_examples: Annotated[Count, Stricter.HIGHER] = 20
    """With fewer examples the outcome is Inconclusive."""
    components: Annotated[list[Component], Field(min_length=1, max_length=16)] = Field(
        default_factory=lambda: [
            Component(kind="deterministic", weight=0.5),
            Component(kind="judge", weight=0.3),
            Component(kind="human", weight=0.2),
        ]
    )
    """The default is deterministic 0.5, judge 0.3 and human 0.2."""


class CostPerOutcome(GateSettings):
    max: Annotated[Money | None, Stricter.LOWER] = None
    """The maximum cost per accepted result, in quotes, as "0.02". Without it the gate cannot pass."""
    currency: Annotated[str, Field(pattern=r"^[A-Za-z]{1,16}$")] = "USD"
    """The currency of `max` and of the rows' costs."""


class GoldenCoverage(GateSettings):
    use_cases: Names | None = None
    """The use cases to cover. The default is those that the dataset has."""
    difficulties: Names = Field(default=["basic", "hard", "adversarial"], min_length=1)
    """The difficulties that each use case needs."""
    per_slot: Annotated[Count, Stricter.HIGHER] = 25
    """The minimum number of distinct examples per use case and difficulty."""


class Metric(NamedGateSettings):
    metric: Literal["macroF1", "rocAuc", "mae", "rmse"]
    """The metric to compute from `label` and `prediction`."""
    name: Annotated[str, Field(pattern=r"^[a-zA-Z][a-zA-Z0-9]{0,62}$")] | None = None
    """The gate's name. The default is the metric's."""
    min: Annotated[Annotated[float, Field(ge=0)] | None, Stricter.HIGHER] = None
    """The minimum macroF1 or rocAuc, from 0 to 1."""
    max: Annotated[Annotated[float, Field(ge=0)] | None, Stricter.LOWER] = None
    """The maximum mae or rmse."""
    tolerance: Annotated[Annotated[float, Field(ge=0)] | None, Stricter.LOWER] = None
    """Compare with the baseline too: the maximum degradation that the 95% interval may include."""
    fail_on: Annotated[Literal["anyDrop", "beyondTolerance"], Stricter.LOWER] = "anyDrop"
    """As for regression."""
    prediction: Column | None = None
    """A column that replaces results.prediction: for rocAuc, the probability of the positive class."""
    positive: str | None = None
    """For rocAuc: the positive label, where the labels are not 0 and 1, or true and false."""
    min_examples: Annotated[Count, Stricter.HIGHER] = 20
    """With fewer examples the outcome is Inconclusive."""

    @property
    def higher_is_better(self) -> bool:
        return self.metric in ("macroF1", "rocAuc")

    @property
    def bound(self) -> float | None:
        return self.min if self.higher_is_better else self.max

    def get_gate_name(self) -> str:
        return self.name or self.metric

    def uses_baseline(self) -> bool:
        return self.tolerance is not None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        expected, unexpected = ("min", "max") if self.higher_is_better else ("max", "min")
        if getattr(self, unexpected) is not None:
            raise ValueError(f"{self.metric} is bounded by {expected}, not by {unexpected}")
        if (self.min or 0) > 1:
            raise ValueError(f"{self.metric} is at most 1, so min must be from 0 to 1")
        if self.bound is None and self.tolerance is None:
            raise ValueError(f"{self.metric} needs {expected}, tolerance or both")
        return self


class ResponsesGates(ApiModel):
    pass_rate: PassRate | None = None
    """The mean pass rate over examples."""
    worst_slice: WorstSlice | None = None
    """The pass rate of the worst slice."""
    regression: Regression | None = None
    """The difference from the baseline, overall and by slice, and from the best model released."""
    consistency: Consistency | None = None
    """Agreement between repeated runs."""
    judge_governed: JudgeGoverned | None = None
    """The judge's agreement with an expert."""
    hybrid_score: HybridScore | None = None
    """A weighted mean of deterministic, judge and human scores."""
    cost_per_outcome: CostPerOutcome | None = None
    """The cost of one accepted result."""
    golden_coverage: GoldenCoverage | None = None
    """Whether the dataset covers every use case at every difficulty."""
    metrics: Annotated[list[Metric], Field(max_length=16)] | None = None
    """Macro-F1, ROC AUC, MAE or RMSE, against a bound and the baseline."""
