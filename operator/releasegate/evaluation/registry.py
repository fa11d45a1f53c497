"""Every suite and built-in gate.

Each module is imported lazily and referenced from a lambda, so that its libraries load only if it runs.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from releasegate.evaluation.gate import Gate, SelectedGates
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.storage.fetch import Fetcher
lazy from releasegate.evaluation.clustering import (
    abstention,
    abstention_delta,
    artifact_size,
    churn,
    coverage,
    crosscheck,
    degeneracy,
    determinism,
    golden,
    golden_delta,
    holdout,
    identity_preservation,
    incumbent_agreement,
    invariance,
    margin,
    silhouette,
)
lazy from releasegate.evaluation.clustering import latency as clustering_latency
lazy from releasegate.evaluation.clustering import suite as clustering_suite
lazy from releasegate.evaluation.responses import (
    consistency,
    cost_per_outcome,
    golden_coverage,
    hybrid_score,
    judge_governed,
    metrics,
    pass_rate,
    regression,
    worst_slice,
)
lazy from releasegate.evaluation.responses import latency as responses_latency
lazy from releasegate.evaluation.responses import suite as responses_suite


class SuiteModule(Protocol):
    def evaluate_suite(self, request: EvaluationRequest, gates: SelectedGates, fetcher: Fetcher) -> Findings:
        """Read the request's evidence once, and evaluate each of `gates` on it."""


class Suite(NamedTuple):
    load_module: Callable[[], SuiteModule]
    gates: Mapping[str, Gate]
    """By field name under `spec.gates`."""


SUITES = {
    "responses": Suite(
        lambda: responses_suite,
        {
            "passRate": Gate(lambda: pass_rate),
            "worstSlice": Gate(lambda: worst_slice),
            "regression": Gate(lambda: regression),
            "consistency": Gate(lambda: consistency),
            "judgeGoverned": Gate(lambda: judge_governed),
            "hybridScore": Gate(lambda: hybrid_score),
            "costPerOutcome": Gate(lambda: cost_per_outcome),
            "goldenCoverage": Gate(lambda: golden_coverage),
            "metrics": Gate(lambda: metrics),
            "latency": Gate(lambda: responses_latency),
        },
    ),
    "clustering": Suite(
        lambda: clustering_suite,
        {
            "determinism": Gate(lambda: determinism, "E-DET"),
            "coverage": Gate(lambda: coverage, "E-COV", "min"),
            "silhouette": Gate(lambda: silhouette, "E-SIL", "min"),
            "degeneracy": Gate(lambda: degeneracy, "E-DEG", "maxShare"),
            "crosscheck": Gate(lambda: crosscheck, "E-AGR", "min"),
            "holdout": Gate(lambda: holdout, "E-HOLD", "min"),
            "golden": Gate(lambda: golden, "E-GOLD", "min"),
            "invariance": Gate(lambda: invariance, "E-PROBE"),
            "abstention": Gate(lambda: abstention, "E-ABST", "max"),
            "margin": Gate(lambda: margin, "E-MARG", "min"),
            "latency": Gate(lambda: clustering_latency, "E-LAT", "maxMs"),
            "artifactSize": Gate(lambda: artifact_size, "E-SIZE", "maxMb"),
            "identityPreservation": Gate(lambda: identity_preservation, "R-IDP", "min"),
            "churn": Gate(lambda: churn, "R-CHURN", "maxLoops"),
            "incumbentAgreement": Gate(lambda: incumbent_agreement, "R-REG", "min"),
            "goldenDelta": Gate(lambda: golden_delta, "R-GOLDΔ", "maxDrop"),
            "abstentionDelta": Gate(lambda: abstention_delta, "R-OUTΔ", "maxRise"),
        },
    ),
}
