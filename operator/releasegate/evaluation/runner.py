"""Evaluate a request with the suite that its policy names."""

from releasegate.api.benchmarks import qualify_gate_name
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import to_list
from releasegate.api.responses import Metric
from releasegate.api.upstream import UPSTREAM
from releasegate.errors import UnavailableError, prefix_errors
from releasegate.evaluation.gate import SelectedGates
from releasegate.evaluation.registry import SUITES, SuiteModule
from releasegate.release.benchmarks import BENCHMARKS_KEY, check_benchmark_evidence, split_request
from releasegate.release.request import BASELINE_ERROR, EvaluationRequest, Findings
from releasegate.release.verdict import select_gates
from releasegate.storage.fetch import Fetcher
lazy from releasegate.evaluation.collector.stop_findings import apply_early_stop
lazy from releasegate.evaluation.upstream import evaluate_upstream

_MISSING_EVIDENCE = {
    "no_results": "the candidate names no results for this benchmark; add evidence.benchmarks.{name}",
    "no_baseline": (
        "this benchmark has no baseline; apply a candidate with the serving model's results for it, or add "
        "evidence.benchmarks.{name}.baseline to this candidate, or baseline to the benchmark"
    ),
}
"""By reason: the message of a benchmark's gate, where the suite's names the fields of a plain policy."""


def evaluate_request(request: EvaluationRequest, fetcher: Fetcher) -> Findings:
    check_benchmark_evidence(request.policy, request.evidence)
    requests, upstream = split_request(request), request.policy.gates.upstream
    fetcher.prefetch(file_ref.uri for own in requests.values() for file_ref in to_list(own.evidence.results))
    findings = (
        _evaluate_benchmarks(requests, fetcher)
        if request.policy.benchmarks
        else _evaluate_suite(request, fetcher)
    )
    if upstream is None or not upstream.public_key:
        return findings
    return findings.replace(
        measurements=findings.measurements | {UPSTREAM: evaluate_upstream(request, upstream, fetcher)}
    )


def _evaluate_benchmarks(requests: dict[str, EvaluationRequest], fetcher: Fetcher) -> Findings:
    """Evaluate one benchmark at a time, so that only its rows are in memory."""
    measurements, details = {}, {}
    for name, request in requests.items():
        with prefix_errors(f"benchmark {name}"):
            findings = _evaluate_suite(request, fetcher)
        details[name] = findings.details
        for gate, measurement in findings.measurements.items():
            message = _MISSING_EVIDENCE.get(measurement.reason, "").format(name=name) or measurement.message
            measurements[qualify_gate_name(name, gate)] = measurement.replace(message=message)
    return Findings(measurements=measurements, details={BENCHMARKS_KEY: details})


def _evaluate_suite(request: EvaluationRequest, fetcher: Fetcher) -> Findings:
    try:
        findings = load_suite(request.policy).evaluate_suite(request, _select_builtin_gates(request), fetcher)
    except UnavailableError as error:
        if not _is_baseline_error(error, request, fetcher):
            raise
        if not request.is_baseline_optional:
            raise UnavailableError(
                f"the baseline cannot be read: {error}; {_get_baseline_remedy(request)}"
            ) from None
        findings = _evaluate_suite(request.replace(baseline=[]), fetcher)
        return findings.replace(details=findings.details | {BASELINE_ERROR: str(error)})
    is_incomplete = request.is_collected and findings.details.get("results", {}).get("missing")
    return apply_early_stop(request, findings, fetcher) if is_incomplete else findings


def _is_baseline_error(error: UnavailableError, request: EvaluationRequest, fetcher: Fetcher) -> bool:
    for file_ref in request.baseline:
        try:
            fetcher.fetch(file_ref)
        except UnavailableError as baseline_error:
            if str(baseline_error) in str(error):
                return True
    return False


def _get_baseline_remedy(request: EvaluationRequest) -> str:
    if request.policy.baseline:
        return "it is the EvalConfig's spec.baseline"
    return (
        "give its new address in evidence.baseline or, if the incumbent's evidence is lost, apply a "
        "candidate with new evidence for the serving model"
    )


def load_suite(policy: EvalConfigSpec) -> SuiteModule:
    """Import the policy's suite. Its libraries load slowly, so start prefetching evidence first."""
    return SUITES[policy.suite].load_module()


def _select_builtin_gates(request: EvaluationRequest) -> SelectedGates:
    """Omit custom gates and humanSignoff, whose results come from the controller."""
    registered = SUITES[request.policy.suite].gates
    return {
        name: (gate, settings)
        for name, settings in select_gates(request.policy, bool(request.baseline)).items()
        if (gate := registered.get("metrics" if isinstance(settings, Metric) else name))
    }
