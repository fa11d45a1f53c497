"""Splits a request into one plain request per benchmark, so that a suite never handles more than one."""

from releasegate.api.benchmarks import UNNAMED
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, to_list
from releasegate.api.receipt import BenchmarkBaseline
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.release.request import EvaluationRequest

BENCHMARKS_KEY = "benchmarks"
"""The key in an evaluation's details of each benchmark's own details, by name."""


def split_request(request: EvaluationRequest) -> dict[str, EvaluationRequest]:
    """Return each benchmark's request, by name. Without `benchmarks`, that is `{UNNAMED: request}`."""
    if not request.policy.benchmarks:
        return {UNNAMED: request}
    requests = {}
    for name, policy in request.policy.split_benchmarks().items():
        baseline = (request.baselines or {}).get(name) or BenchmarkBaseline()
        requests[name] = request.replace(
            policy=policy,
            evidence=request.evidence.select_benchmark(name),
            baseline=baseline.files,
            is_baseline_optional=baseline.is_optional,
            references=baseline.references,
            baselines=None,
            benchmark_count=len(request.policy.benchmarks),
        )
    return requests


def get_benchmark_details(details: Json, name: str) -> Json:
    """Return the part of an evaluation's `details` that describes the evidence of the benchmark `name`."""
    return details.get(BENCHMARKS_KEY, {}).get(name, {}) if name else details


def check_benchmark_evidence(policy: EvalConfigSpec, evidence: Evidence) -> None:
    """Raise InputError if `evidence` names an unknown benchmark, or gives two benchmarks the same rows."""
    names = [benchmark.name for benchmark in policy.benchmarks or ()]
    if unknown := [name for name in evidence.benchmarks or () if name not in names]:
        known = f"its benchmarks are {', '.join(names)}" if names else "it has none, so use evidence.results"
        raise InputError(
            f"spec.evidence.benchmarks.{unknown[0]}: the EvalConfig has no benchmark of this name; {known}"
        )
    names_by_input: dict[str, str] = {}
    for benchmark in policy.benchmarks or ():
        results = to_list(evidence.select_benchmark(benchmark.name).results)
        files = [
            sorted(ref.sha256 or ref.uri for ref in refs) for refs in (results, to_list(benchmark.dataset))
        ]
        first = names_by_input.setdefault(
            compute_digest([files, benchmark.results.to_json()]), benchmark.name
        )
        if results and first != benchmark.name:
            raise InputError(
                f"the benchmarks {first} and {benchmark.name} read the same rows of the same results; give "
                "each its own file in evidence.benchmarks, or its own results.where in the EvalConfig"
            )
