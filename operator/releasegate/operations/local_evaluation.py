"""Evaluate a ModelCandidate from manifests, with the same gates as a Job and no cluster."""

from contextlib import AbstractContextManager

from releasegate import clock
from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef, find_file_refs, map_file_refs
from releasegate.api.gate import Measurement
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, Sealed
from releasegate.errors import InputError, prefix_errors
from releasegate.evaluation.runner import evaluate_request, load_suite
from releasegate.manifests import loader
from releasegate.manifests.loader import KubernetesManifest
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy
from releasegate.release.identity import identify_candidate
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import Findings
from releasegate.storage.fetch import Fetcher
lazy from releasegate.operations.local_collection import LocalCollector

_NEEDS_CLUSTER = Measurement.build_inconclusive(
    "needs_cluster", "a custom gate runs only in a cluster, as a Job"
)


def evaluate_manifests(
    manifests: list[KubernetesManifest],
    candidate_name: str | None,
    collector: LocalCollector | None,
    spinner: AbstractContextManager[object],
) -> Sealed[Evaluation]:
    """Return an unsigned evaluation. `spinner` is active while the gates run."""
    candidate = _select_manifest(manifests, "ModelCandidate", candidate_name)
    spec, namespace = candidate.parse_spec(CandidateSpec), candidate.namespace
    in_namespace = [
        manifest for manifest in manifests if manifest.namespace in (None, namespace) or not namespace
    ]
    config = _select_manifest(in_namespace, "EvalConfig", spec.eval_config)
    config_spec = config.parse_spec(EvalConfigSpec)
    with prefix_errors(config.location):
        policy = build_effective_policy(config_spec)
    config_maps = {manifest.name: manifest.body for manifest in in_namespace if manifest.kind == "ConfigMap"}
    with prefix_errors(candidate.location):
        model = identify_candidate(spec.model, policy.target, config_maps)
    with Fetcher(config_maps=loader.get_config_maps(manifests, namespace)) as fetcher:

        def add_digest(ref: FileRef) -> FileRef:
            return ref if ref.sha256 else ref.replace(sha256=fetcher.get_digest(ref.uri))

        fetcher.prefetch(ref.uri for _, ref in find_file_refs([spec, policy]) if not ref.sha256)
        load_suite(policy)
        inputs = EvaluationInputs(
            map_file_refs(spec, add_digest),
            model,
            ResolvedPolicy(config.name, map_file_refs(policy, add_digest)),
            Ledger(namespace=namespace or "default", deployment=spec.deployment),
        )
        request = inputs.build_request(clock.format_timestamp(clock.get_now()))
        has_results = spec.evidence.results or spec.evidence.benchmarks
        if policy.collect and policy.suite_traits.gates_results and not (collector or has_results):
            raise InputError(f"{config.location}: it collects its own results; pass --endpoint URL")
        request, details = (
            collector.collect_evidence(request, fetcher, spec.attempt) if collector else (request, {})
        )
        with spinner:
            findings = evaluate_request(request, fetcher)
    custom = {gate.name: _NEEDS_CLUSTER for gate in policy.gates.custom or ()}
    findings = Findings(measurements=findings.measurements | custom, details=findings.details | details)
    return wrap_unsigned(
        inputs.build_record(request, findings, candidate=candidate.name, submitter=None, attempts=1)
    )


def _select_manifest(manifests: list[KubernetesManifest], kind: str, name: str | None) -> KubernetesManifest:
    of_kind = loader.filter_by_kind(manifests, kind)
    matches = [manifest for manifest in of_kind if name in (None, manifest.name)]
    if not matches:
        names = ", ".join(manifest.name for manifest in of_kind)
        hint = f" named {name}, only {names}; fix the name, or" if names else ";"
        raise InputError(f"the files contain no {kind}{hint} pass its manifest too")
    if len(matches) > 1:
        locations = "; ".join(manifest.location for manifest in matches)
        hint = "pass only one" if name else "choose one with --candidate"
        raise InputError(f"the files contain more than one {kind}: {locations}; {hint}")
    return matches[0]
