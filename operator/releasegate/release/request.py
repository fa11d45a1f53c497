"""The input and the output of a gate Job."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.benchmarks import UNNAMED
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, FileRef, ResultRefs
from releasegate.api.gate import Measurement
from releasegate.api.ledger import ModelIdentity
from releasegate.api.receipt import BenchmarkBaseline
from releasegate.api.references import Reference
from releasegate.json_types import Json

BASELINE_ERROR = "baselineError"
"""The key in `Findings.details` of the reason that an optional baseline was not used."""


class EvaluationRequest(ApiModel):
    policy: EvalConfigSpec
    """The effective policy: each gate that is to run is present in its `gates`."""
    evidence: Evidence
    """The candidate's evidence. Its `baseline` is ignored in favour of the field below."""
    baseline: list[FileRef] = Field(default_factory=list)
    """The resolved baseline: results (one entry per run), or one artifact."""
    is_baseline_optional: bool | None = None
    """The model is the incumbent, so if its earlier evidence is lost it is evaluated without a baseline."""
    references: list[Reference] | None = None
    """The best figures of the released models."""
    baselines: dict[str, BenchmarkBaseline] | None = None
    """By benchmark name. If the policy has benchmarks, this replaces the three fields above."""
    benchmark_count: int | None = None
    """In one benchmark's request: the number of benchmarks, which share the significance levels."""
    reuses_evidence: bool | None = None
    """The results may be byte-identical to the baseline: the candidate says so, is the incumbent, or the
    results were collected."""
    is_collected: bool | None = None
    """A collector produced the results."""
    model: ModelIdentity | None = None
    """The candidate's model, if a gate needs it."""
    as_of: str
    """The time of the evaluation (RFC 3339). Gates read no clock, so that a replay is reproducible."""

    def add_collected_results(self, results: Mapping[str, ResultRefs | None]) -> Self:
        """Return a copy with the `results` that a collector produced, by benchmark name."""
        evidence = self.evidence.replace_results(results)
        return self.replace(evidence=evidence, is_collected=True, reuses_evidence=True)

    def replace_baselines(self, files: Mapping[str, list[FileRef]]) -> Self:
        """Return a copy with the baseline `files`, by benchmark name. Other benchmarks keep theirs."""
        baselines = dict(self.baselines or {})
        for name in filter(None, files):
            baselines[name] = baselines.get(name, BenchmarkBaseline()).replace(files=files[name])
        return self.replace(baseline=files.get(UNNAMED, self.baseline), baselines=baselines or None)


class Findings(ApiModel):
    measurements: dict[str, Measurement] = Field(default_factory=dict)
    """By gate name."""
    details: Json = Field(default_factory=dict)
    """Metadata of the evidence, for the receipt: row counts, provenance and artifact hashes."""
