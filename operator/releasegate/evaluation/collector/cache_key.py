"""Identify collected results, and read and write their record in a receipt. No I/O.

Results belong together if the model id and the configuration digest match.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from releasegate.api.benchmarks import UNNAMED
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, FileRef, to_list
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, Sealed
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.evaluation.collector.finish_reasons import TRUNCATION_ERRORS
from releasegate.json_types import Json
from releasegate.release.benchmarks import BENCHMARKS_KEY, get_benchmark_details
from releasegate.release.request import EvaluationRequest

COLLECTED, COLLECTED_BASELINE = "collected", "collectedBaseline"
"""Keys in a receipt's `details`."""
STOPPED = "stopped"
"""The key in a collection's details that is present if it stopped early."""
_DETERMINISTIC_ERRORS = ("HTTP 400", "HTTP 413", "HTTP 422", *TRUNCATION_ERRORS)
"""The input or its answer exceeds a limit of the model, so a repeated request would fail too."""
_ROW_FORMAT = 2
"""Rows of format 1 have no finish reason, so they may contain truncated answers and must not be reused."""


@dataclass(frozen=True)
class CollectedEvidence:
    results: list[FileRef]
    details: Json
    twin: FileRef | None = None

    @property
    def is_stopped(self) -> bool:
        return STOPPED in self.details

    def add_details(self, details: Json) -> CollectedEvidence:
        return replace(self, details=details | self.details)


type Collections = dict[str, CollectedEvidence]
"""By benchmark name."""


def get_run_count(policy: EvalConfigSpec) -> int:
    """Return the number of runs. Only `collect.runs` repeats a custom collector, as it may repeat itself."""
    consistency = None if policy.collect and policy.collect.container else policy.gates.consistency
    return max((policy.collect and policy.collect.runs) or 1, consistency.runs if consistency else 1)


def compute_config_digest(policy: EvalConfigSpec) -> str:
    """Hash the settings that affect collection. Thresholds, and scorers that the gates reapply, do not."""
    collect, results = policy.collect, policy.results
    assert collect is not None
    excluded = {"preview", "runs", "stop_early"}
    settings = collect.model_dump(mode="json", exclude_defaults=True, exclude=excluded)
    if not collect.container:
        settings |= {"id": results.id, "scorers": results.to_json().get("scorers") if collect.judge else None}
        if policy.suite_traits.gates_results:
            settings["rowFormat"] = _ROW_FORMAT
    return compute_digest(
        {**settings, "dataset": policy.dataset and policy.dataset.sha256, "runs": get_run_count(policy)}
    )


def build_cache_key(policy: EvalConfigSpec, model_id: str) -> Json:
    return {"model": model_id, "recipe": compute_config_digest(policy)}


def find_uploaded_results(evidence: Evidence) -> str | None:
    """Return the path under `evidence` of the first field that has results."""
    names = (name for name in evidence.benchmarks or () if evidence.select_benchmark(name).results)
    return "results" if evidence.results else next((f"benchmarks.{name}" for name in names), None)


def reject_uploaded_evidence(policy: EvalConfigSpec, evidence: Evidence) -> None:
    """Reject submitted files that would replace collected evidence, because their origin is unverified."""
    twin = policy.collect and policy.collect.twin and evidence.twin
    if field := find_uploaded_results(evidence) or ("twin" if twin else None):
        raise InputError(f"the EvalConfig collects its own evidence; remove spec.evidence.{field}")


def add_baselines(request: EvaluationRequest, baselines: Collections) -> EvaluationRequest:
    return request.replace_baselines({name: baseline.results for name, baseline in baselines.items()})


def add_collections(
    request: EvaluationRequest, collections: Collections, baselines: Collections
) -> tuple[EvaluationRequest, Json]:
    """Return `request` with the collected evidence, and the receipt details that record its origin."""
    results = {
        name: item.results[0] if len(item.results) == 1 else item.results or None
        for name, item in collections.items()
    }
    details = {}
    for key, items in ((COLLECTED, collections), (COLLECTED_BASELINE, baselines)):
        if by_name := {name: item.details for name, item in items.items()}:
            details[key] = by_name.get(UNNAMED, {BENCHMARKS_KEY: by_name})
    return add_baselines(request, baselines).add_collected_results(results), details


def get_collection(record: Evaluation, benchmark: str) -> CollectedEvidence:
    """Return the candidate's results in `record`. The details are empty if they were not collected."""
    evidence = record.evidence.select_benchmark(benchmark)
    details = get_benchmark_details(record.details.get(COLLECTED, {}), benchmark)
    return CollectedEvidence(to_list(evidence.results), details, evidence.twin)


def _get_baseline_collection(record: Evaluation, benchmark: str) -> CollectedEvidence:
    own = (record.baselines or {}).get(benchmark)
    details = get_benchmark_details(record.details.get(COLLECTED_BASELINE, {}), benchmark)
    return CollectedEvidence(own.files if own else record.baseline, details)


def check_baseline_errors(details: Json) -> str | None:
    """Return an error message if too many requests failed: each failure makes the baseline easier to beat."""
    errors, request_count = Counter[str](details.get("errors", {})), details.get("requests", 0)
    transient_count = errors.total() - sum(errors[error] for error in _DETERMINISTIC_ERRORS)
    if 100 * transient_count <= request_count and 10 * errors.total() <= request_count:
        return None
    return (
        f"{errors.total():,} of {request_count:,} requests failed ({errors.most_common(1)[0][0]}), too many "
        "for a baseline; fix the endpoint, or pin spec.baseline in the EvalConfig"
    )


def find_cached_baseline(
    policy: EvalConfigSpec, benchmark: str, ledger: Ledger, evaluations: Iterable[Sealed[Evaluation]]
) -> CollectedEvidence | None:
    """Find the incumbent's complete results under the current configuration digest.

    The results that released the incumbent take precedence over those collected as a baseline.
    """
    config_digest = compute_config_digest(policy)
    records = {sealed.name: sealed.record for sealed in evaluations}
    release = records.get(ledger.incumbent_evaluation.receipt) if ledger.incumbent_evaluation else None
    collections = [get_collection(release, benchmark)] if release else []
    for record in sorted(records.values(), key=lambda record: record.at):
        if record.incumbent == ledger.incumbent:
            collections.append(_get_baseline_collection(record, benchmark))
    for collection in collections:
        is_usable = not collection.is_stopped and not check_baseline_errors(collection.details)
        if is_usable and collection.details.get("recipe") == config_digest:
            return collection
    return None
