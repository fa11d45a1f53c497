"""A model's figures for its receipt, and the digest under which they are comparable."""

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.references import ModelFigures
from releasegate.digests import compute_digest
from releasegate.evaluation.evidence.results import Results

_DIGEST_LENGTH = 16
_UNRELATED_TO_SCORING = {
    "allow_partial",
    "cost",
    "deterministic",
    "group",
    "latency_ms",
    "question",
    "run",
    "slice",
}


def compute_figures_digest(results: Results, policy: EvalConfigSpec) -> str:
    """Identify the ids, the pinned dataset and the scoring."""
    judge = policy.collect.judge if policy.collect else None
    identity = {
        "ids": results.id_digest,
        "dataset": policy.dataset and policy.dataset.sha256,
        "scoring": policy.results.model_dump(mode="json", exclude_none=True, exclude=_UNRELATED_TO_SCORING),
        "judge": judge and [judge.model, judge.prompt],
    }
    return compute_digest(identity)[:_DIGEST_LENGTH]


def build_figures(results: Results, baseline: Results | None, policy: EvalConfigSpec) -> ModelFigures:
    # The EvalConfig's own baseline need not be a released model.
    if policy.baseline or not (baseline and baseline.has_same_ids(results)):
        baseline = None
    has_raw_score = results.has_raw_score or (baseline and baseline.has_raw_score)

    def get_score(table: Results | None) -> float | None:
        return round(float(table.score_total.rate), 12) if table and has_raw_score else None

    return ModelFigures(
        digest=compute_figures_digest(results, policy),
        value=round(float(results.total.rate), 12),
        score=get_score(results),
        baseline_value=round(float(baseline.total.rate), 12) if baseline else None,
        baseline_score=get_score(baseline),
    )
