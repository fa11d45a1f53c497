"""The evidence that every responses gate receives."""

# Evaluating the field annotations would resolve the lazy imports, and load Polars for `what-if` too.
# @dataclass resolves them even with this import; NamedTuple does not.
from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import Measurement
from releasegate.api.references import Reference
lazy from releasegate.evaluation.evidence.dataset import Dataset
lazy from releasegate.evaluation.evidence.judge_pairs import JudgeCalibration
lazy from releasegate.evaluation.evidence.results import Results

NO_RESULTS = Measurement.build_skipped("no_results", "the candidate names no results; add evidence.results")
NO_BASELINE = Measurement.build_skipped(
    "no_baseline",
    "there is nothing to compare with; add baseline to the EvalConfig, or evidence.baseline to the candidate",
)


class ResponsesInputs(NamedTuple):
    """A field is None if the request does not reference that evidence."""

    policy: EvalConfigSpec
    results: Results | None
    baseline: Results | None
    dataset: Dataset | None
    calibration: JudgeCalibration | None
    references: Sequence[Reference] = ()
    benchmark_count: int = 1
