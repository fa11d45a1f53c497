"""Evaluate one gate on counts, with the code that evaluates evidence. Each input extends its settings."""

from collections import Counter
from fractions import Fraction
from typing import Annotated, ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from releasegate.api import responses
from releasegate.api.base import ApiModel, Share
from releasegate.api.gate import GateResult, GateSettings, Measurement, Severity
from releasegate.errors import InputError
from releasegate.evaluation.evidence.judge_pairs import JudgeCalibration
from releasegate.evaluation.responses import (
    consistency,
    cost_per_outcome,
    judge_governed,
    pass_rate,
    regression,
    worst_slice,
)
from releasegate.evaluation.responses.comparison import compare_paired_counts, compare_unpaired
from releasegate.evaluation.responses.slice_changes import SliceChange
from releasegate.json_types import Json
from releasegate.release.verdict import build_gate_result
from releasegate.stats.agreement import Confusion
from releasegate.stats.groups import Grouping
from releasegate.stats.pass_counts import PassCounts

NonNegativeCount = Annotated[int, Field(ge=0, le=10**12)]


class WhatIfInput(GateSettings):
    threshold_setting: ClassVar[str]
    """The setting for which the key "threshold" is an alias."""
    example: ClassVar[str]

    def evaluate(self) -> Measurement:
        raise NotImplementedError


class PassRatio(ApiModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    passed: NonNegativeCount
    total: NonNegativeCount

    @model_validator(mode="after")
    def _validate_ratio(self) -> Self:
        if self.passed > self.total:
            raise ValueError(f"passed ({self.passed}) is more than total ({self.total})")
        return self

    def to_counts(self) -> PassCounts:
        return PassCounts.from_single_runs(self.passed, self.total)


class PairCounts(ApiModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    judge: str | None
    expert: Annotated[str, Field(pattern=r"\S")]
    count: NonNegativeCount = 1


class SampleDesign(ApiModel):
    """The judge that scored the counts, and the groups of the examples as a receipt states them."""

    pairs: list[PairCounts] | None = None
    groups: responses.Count | None = None
    design_effect: Annotated[float, Field(ge=1, le=1e9)] | None = None

    @model_validator(mode="after")
    def _validate_grouping(self) -> Self:
        if (self.groups is None) != (self.design_effect is None):
            raise ValueError("set both groups and designEffect, or neither")
        return self

    def get_grouping(self) -> Grouping | None:
        return Grouping(self.groups, self.design_effect) if self.groups and self.design_effect else None

    def build_confusion(self) -> Confusion | None:
        return _build_calibration(self.pairs).confusion if self.pairs else None


def _build_calibration(pairs: list[PairCounts], judge: str = "", generator: str = "") -> JudgeCalibration:
    labels = ((pair.judge, pair.expert, pair.count) for pair in pairs)
    return JudgeCalibration.from_pairs(judge, generator, labels, "pairs")


class PassRateInput(responses.PassRate, WhatIfInput, PassRatio, SampleDesign):
    threshold_setting = "min"
    example = '{"passed": 90, "total": 100, "threshold": 0.85}'

    def evaluate(self) -> Measurement:
        return pass_rate.evaluate_counts(self.to_counts(), self, self.get_grouping(), self.build_confusion())


class SliceCounts(PassRatio):
    slice: str


class WorstSliceInput(responses.WorstSlice, WhatIfInput):
    threshold_setting = "min"
    example = '{"slices": [{"slice": "a", "passed": 95, "total": 100}], "threshold": 0.85}'

    slices: list[SliceCounts]  # type: ignore[assignment]

    def evaluate(self) -> Measurement:
        counts_by_slice: dict[str, PassCounts] = {}
        for entry in self.slices:
            if entry.slice in counts_by_slice:
                raise InputError(f"slices: {entry.slice!r} is listed twice; remove one")
            counts_by_slice[entry.slice] = entry.to_counts()
        return worst_slice.evaluate_counts(counts_by_slice, self.replace(slices=None))


class PairedCounts(ApiModel):
    """Example counts by the models that pass them."""

    both: NonNegativeCount = 0
    candidate_only: NonNegativeCount = 0
    baseline_only: NonNegativeCount = 0
    neither: NonNegativeCount = 0

    @property
    def example_count(self) -> int:
        return self.both + self.candidate_only + self.baseline_only + self.neither

    def to_totals(self) -> list[PassCounts]:
        """Return the candidate's counts and the baseline's."""
        return [
            PassCounts.from_single_runs(self.both + passed, self.example_count)
            for passed in (self.candidate_only, self.baseline_only)
        ]


class PairedSliceCounts(PairedCounts):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    slice: str

    def to_change(self) -> SliceChange:
        candidate, baseline = (total.rate for total in self.to_totals())
        return SliceChange(
            self.slice, self.example_count, baseline, candidate, self.candidate_only, self.baseline_only
        )


class RegressionInput(responses.Regression, WhatIfInput, PairedCounts, SampleDesign):
    threshold_setting = "tolerance"
    example = '{"both": 400, "candidateOnly": 20, "baselineOnly": 15, "neither": 65, "tolerance": 0.05}'

    slices: list[PairedSliceCounts] = Field(default_factory=list)
    candidate: PassRatio | None = None
    baseline: PassRatio | None = None
    released: list[Share] = Field(default_factory=list)
    """The pass rates of the models released on the same examples."""
    benchmarks: responses.Count = 1

    def evaluate(self) -> Measurement:
        counts = PairedCounts().replace(
            **{
                name: sum(getattr(part, name) for part in (self, *self.slices))
                for name in PairedCounts.model_fields
            }
        )
        totals = [ratio.to_counts() for ratio in (self.candidate, self.baseline) if ratio]
        if counts.example_count and not totals:
            totals = counts.to_totals()
        elif len(totals) < 2 or not all(totals) or counts.example_count:
            raise InputError(
                "set both, candidateOnly, baselineOnly and neither, or else candidate and baseline, each as "
                '{"passed": 90, "total": 100}; there must be at least one example'
            )
        if self.paired and counts.example_count:
            differences = {
                0: counts.both + counts.neither,
                1: counts.candidate_only,
                -1: counts.baseline_only,
            }
            comparison = compare_paired_counts(
                {Fraction(value): count for value, count in differences.items() if count}, self.get_grouping()
            )
            slices = [entry.to_change() for entry in self.slices if entry.example_count]
        else:
            comparison, slices = compare_unpaired(totals[0], totals[1], self.get_grouping()), []
        references = [(float(totals[0].rate), self.released)] if self.released else []
        changes = regression.Changes(
            regression.Figure(comparison, references),
            None,
            slices,
            len(slices),
            benchmark_count=self.benchmarks,
        )
        return regression.evaluate_changes(changes, self, self.build_confusion())


class ExampleCounts(PassRatio):
    total: Annotated[int, Field(ge=1, le=10_000)]
    count: responses.Count = 1


class ConsistencyInput(responses.Consistency, WhatIfInput):
    threshold_setting = "maxFlakyRate"
    example = '{"examples": [{"passed": 3, "total": 3, "count": 95}, {"passed": 2, "total": 3, "count": 5}]}'

    examples: Annotated[list[ExampleCounts], Field(min_length=1)]

    def evaluate(self) -> Measurement:
        fresh_runs: Counter[int] = Counter()
        for group in self.examples:
            fresh_runs[group.total] += group.count
        counts = PassCounts.from_groups((group.passed, group.total, group.count) for group in self.examples)
        return consistency.evaluate_counts(counts, self, fresh_runs)


class JudgeGovernedInput(responses.JudgeGoverned, WhatIfInput):
    threshold_setting = "minKappa"
    example = (
        '{"pairs": [{"judge": "good", "expert": "good", "count": 40}, '
        '{"judge": "bad", "expert": "bad", "count": 18}, {"judge": "good", "expert": "bad", "count": 2}]}'
    )

    pairs: list[PairCounts]
    judge: str = "the judge"
    generator: str = "the generator"

    def evaluate(self) -> Measurement:
        calibration = _build_calibration(self.pairs, self.judge, self.generator)
        return judge_governed.evaluate_counts(calibration, self)


class CostPerOutcomeInput(responses.CostPerOutcome, WhatIfInput):
    threshold_setting = "max"
    example = '{"totalCost": "1.25", "accepted": 90, "max": "0.02"}'

    total_cost: responses.Money
    accepted: NonNegativeCount

    def evaluate(self) -> Measurement:
        return cost_per_outcome.evaluate_counts(
            cost_per_outcome.to_nano(self.total_cost), self.accepted, self
        )


INPUT_MODELS: dict[str, type[WhatIfInput]] = {
    "passRate": PassRateInput,
    "worstSlice": WorstSliceInput,
    "regression": RegressionInput,
    "consistency": ConsistencyInput,
    "judgeGoverned": JudgeGovernedInput,
    "costPerOutcome": CostPerOutcomeInput,
}


def evaluate_what_if(gate_name: str, document: Json) -> GateResult:
    model, fields = INPUT_MODELS[gate_name], dict(document)
    if "threshold" in fields:
        if model.threshold_setting in fields:
            raise InputError(f"threshold is an alias of {model.threshold_setting}; set only one")
        fields[model.threshold_setting] = fields.pop("threshold")
    try:
        parsed = model.parse(fields, path="")
    except InputError as error:
        raise InputError(f"{error}. The input looks like {model.example}") from None
    return build_gate_result(gate_name, parsed.severity or Severity.REQUIRED, parsed.evaluate())
