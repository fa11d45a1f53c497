"""The inputs that can change a verdict, their digests, and the record of one evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from releasegate import __version__
from releasegate.api.benchmarks import UNNAMED, qualify_gate_name, split_gate_name
from releasegate.api.candidate import CandidateSpec, EvidenceReuse
from releasegate.api.collect import STOPPED_EARLY
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef, map_file_refs, to_list
from releasegate.api.gate import GateResult, Measurement, Outcome, Severity
from releasegate.api.gates import HUMAN_SIGNOFF
from releasegate.api.jobs import JobTemplate
from releasegate.api.ledger import EvaluationRef, Ledger, ModelIdentity
from releasegate.api.receipt import BenchmarkBaseline, Evaluation, Sealed
from releasegate.api.references import FIGURES, ModelFigures, Reference
from releasegate.api.responses import JudgeGoverned
from releasegate.api.upstream import AWAITING_UPSTREAM, UPSTREAM
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.release.benchmarks import get_benchmark_details, split_request
from releasegate.release.identity import is_same_model
from releasegate.release.policy import list_loosened_thresholds
from releasegate.release.redaction import redact_model
from releasegate.release.request import BASELINE_ERROR, EvaluationRequest, Findings
from releasegate.release.verdict import (
    NOT_MEASURED,
    apply_severities,
    compute_verdict,
    select_gates,
    was_measured,
)
from releasegate.uris import strip_credentials

SEMANTICS = 2
"""Increment this when the verdict for the same inputs changes. Every candidate is then evaluated again."""
SEMANTICS_KEY = "semantics"
"""The key of SEMANTICS in an evaluation's details. A receipt without it has semantics 1."""

AWAITING_SIGN_OFF = Measurement.build_inconclusive(
    "awaiting_signoff", "a person other than the submitter must run `releasegate sign-off`"
)


@dataclass(frozen=True)
class ResolvedPolicy:
    """An effective policy, with the name of its EvalConfig."""

    name: str
    spec: EvalConfigSpec

    @cached_property
    def sealed_form(self) -> Json:
        fields = _strip_credentials(self.spec).to_json()
        return {key: value for key, value in fields.items() if key != "jobTemplate"}

    @cached_property
    def id(self) -> str:
        """The policy's digest. It omits plans, the Job template and URIs, which cannot change a verdict."""
        fields = _strip_uris(self.spec).to_json()
        ignored = ("jobTemplate", "shadow", "canary")
        return compute_digest([self.name, {key: fields[key] for key in fields if key not in ignored}])

    @cached_property
    def benchmarks(self) -> dict[str, EvalConfigSpec]:
        return self.spec.split_benchmarks()

    @cached_property
    def compared_benchmarks(self) -> dict[str, EvalConfigSpec]:
        """The benchmarks whose baseline one of their own gates, or a gate of the whole release, reads."""
        gates = self.spec.get_enabled_gates()
        names = {split_gate_name(name)[0] for name, settings in gates.items() if settings.uses_baseline()}
        return {name: policy for name, policy in self.benchmarks.items() if names & {name, UNNAMED}}

    @property
    def uses_baseline(self) -> bool:
        return bool(self.compared_benchmarks)

    def has_plan(self, ledger: Ledger) -> bool:
        """Return whether a plan applies. A first model has no incumbent to be compared with."""
        return bool(self.spec.shadow or self.spec.canary) and ledger.incumbent is not None

    def get_baselines(self, ledger: Ledger) -> dict[str, list[FileRef]]:
        """Return each compared benchmark's effective baseline, which no candidate can choose, or []."""
        return {
            name: to_list(policy.baseline) or self._get_incumbent_evidence(name, ledger)
            for name, policy in self.compared_benchmarks.items()
        }

    def get_baseline(self, ledger: Ledger) -> list[FileRef]:
        """Return the files of all effective baselines."""
        return [ref for refs in self.get_baselines(ledger).values() for ref in refs]

    def _get_incumbent_evidence(self, benchmark: str, ledger: Ledger) -> list[FileRef]:
        incumbent = ledger.incumbent_evaluation
        # For a benchmark that was added later, its evidence.results would be the results of another one.
        if incumbent is None or benchmark not in (incumbent.benchmarks or [UNNAMED]):
            return []
        evidence = incumbent.evidence.select_benchmark(benchmark)
        return to_list(getattr(evidence, self.spec.suite_traits.evidence_field))

    def get_references(self, ledger: Ledger) -> dict[str, list[Reference]]:
        return {
            name: references
            for name, references in (ledger.references or {}).items()
            if name in self.benchmarks and self.benchmarks[name].gates.regression
        }

    def get_incumbent_gates(self, ledger: Ledger) -> list[str]:
        incumbent = ledger.incumbent_evaluation
        return incumbent.measured if incumbent and self.spec.suite_traits.has_fixed_gates else []

    def get_baseline_inputs(self, ledger: Ledger) -> Json:
        """Return the inputs of an evaluation that depend on the Deployment's history."""
        is_pinned = all(policy.baseline for policy in self.compared_benchmarks.values())
        digests = {name: [ref.sha256 for ref in refs] for name, refs in self.get_baselines(ledger).items()}
        references = {
            name: [reference.to_json() for reference in references]
            for name, references in self.get_references(ledger).items()
        }
        return {
            "baseline": digests if self.spec.benchmarks else digests.get(UNNAMED, []),
            "measured": self.get_incumbent_gates(ledger),
            "incumbent": ledger.incumbent if self.spec.collect and not is_pinned else None,
        } | ({"references": references} if references else {})

    def compute_request_id(self, submission_id: str, ledger: Ledger) -> str:
        return compute_digest(
            [SEMANTICS, ledger.namespace, submission_id, self.id, self.get_baseline_inputs(ledger)]
        )

    def compute_basis(self, ledger: Ledger) -> str:
        """Return the digest that must stay unchanged for an approval to remain valid."""
        plans = [self.sealed_form.get("shadow"), self.sealed_form.get("canary")]
        applicable_plans = plans if self.has_plan(ledger) else None
        return compute_digest([self.id, self.get_baseline_inputs(ledger), applicable_plans])


@dataclass(frozen=True)
class EvaluationInputs:
    spec: CandidateSpec
    model: ModelIdentity
    policy: ResolvedPolicy
    ledger: Ledger

    @cached_property
    def submission_id(self) -> str:
        """The digest of the candidate's inputs. It omits the name, so a copy is the same submission."""
        return compute_digest(_strip_uris(self.spec).to_json() | {"model": self.model.id})

    @cached_property
    def request_id(self) -> str:
        return self.policy.compute_request_id(self.submission_id, self.ledger)

    @property
    def reuse_reason(self) -> str | None:
        """The reason in spec.reuseEvidence, if that names this model."""
        reuse = self.spec.reuse_evidence
        return reuse.reason if isinstance(reuse, EvidenceReuse) and reuse.model == self.model.id else None

    @property
    def is_incumbent(self) -> bool:
        return self.model.id == self.ledger.incumbent

    def build_request(self, as_of: str = "") -> EvaluationRequest:
        baselines = self._resolve_baselines()
        unnamed = baselines.pop(UNNAMED, BenchmarkBaseline())
        return EvaluationRequest(
            policy=self.policy.spec.replace(job_template=JobTemplate()),
            evidence=self.spec.evidence,
            baseline=unnamed.files,
            is_baseline_optional=unnamed.is_optional,
            references=unnamed.references,
            baselines=baselines or None,
            reuses_evidence=bool(self.reuse_reason or self.is_incumbent) or None,
            model=redact_model(self.model) if self.spec.evidence.upstream else None,
            as_of=as_of,
        )

    def _resolve_baselines(self) -> dict[str, BenchmarkBaseline]:
        evidence, effective = self.spec.evidence, self.policy.get_baselines(self.ledger)
        submitted = {name: to_list(evidence.select_benchmark(name).baseline) for name in effective}
        # The candidate cannot change an effective baseline, but may give new URIs for its files.
        relocated = {
            ref.sha256: ref for refs in (to_list(evidence.baseline), *submitted.values()) for ref in refs
        }
        references = {} if self.is_incumbent else self.policy.get_references(self.ledger)
        baselines = {}
        for name, files in effective.items():
            policy = self.policy.benchmarks[name]
            # The incumbent may also supply its first results for a benchmark that was added later.
            is_own = self.is_incumbent and bool(files or name) and not (policy.baseline or policy.collect)
            baselines[name] = BenchmarkBaseline(
                files=[relocated.get(ref.sha256, ref) for ref in files] or submitted[name],
                is_optional=is_own or None,
                references=references.get(name),
            )
        return baselines

    def build_record(
        self,
        request: EvaluationRequest,
        findings: Findings,
        *,
        candidate: str,
        submitter: str | None,
        attempts: int,
    ) -> Evaluation:
        """Build the record. `request` is the one that was run, including any collected evidence."""
        request = request.replace_baselines(
            {
                name: []
                for name, own in split_request(request).items()
                if own.is_baseline_optional
                and BASELINE_ERROR in get_benchmark_details(findings.details, name)
            }
        )
        measured_for_incumbent = self.policy.get_incumbent_gates(self.ledger)
        gates = build_gate_results(request, findings, measured_for_incumbent)
        return Evaluation(
            namespace=self.ledger.namespace,
            deployment=self.spec.deployment,
            at=request.as_of,
            authoritative=False,
            engine=__version__,
            request_id=self.request_id,
            submission_id=self.submission_id,
            policy_id=self.policy.id,
            eval_config=self.policy.name,
            candidate=candidate,
            submitter=submitter,
            attempts=attempts,
            attempt=self.spec.attempt if self.spec.attempt > 1 else None,
            model=redact_model(self.model),
            policy=self.policy.sealed_form,
            loosened=list_loosened_thresholds(self.policy.spec),
            evidence=_strip_credentials(request.evidence),
            reuse_evidence=self.reuse_reason,
            baseline=_strip_credentials(request.baseline),
            references=request.references,
            baselines=_strip_credentials(request.baselines),
            is_collected=request.is_collected,
            incumbent=self.ledger.incumbent,
            measured_for_incumbent=measured_for_incumbent,
            details=findings.details | {SEMANTICS_KEY: SEMANTICS},
            gates=gates,
            verdict=compute_verdict(gates),
        )

    def check_evidence_ownership(self, sealed_by_file: Sequence[Sequence[Sealed[Evaluation]]]) -> None:
        """Raise InputError if an evidence file was first sealed for another model."""
        for sealed in filter(None, [] if self.reuse_reason else sealed_by_file):
            first = min(sealed, key=lambda item: (item.record.reuse_evidence is not None, item.record.at))
            if not is_same_model(first.record.model, self.model):
                raise InputError(
                    f"this evidence is sealed for another model ({first.record.model.label}, receipt "
                    f"{first.name}); pin this model's own evidence, or set spec.reuseEvidence to "
                    f"{{reason: REASON, model: {self.model.id}}}"
                )


def build_gate_results(
    request: EvaluationRequest, findings: Findings, measured_for_incumbent: list[str]
) -> list[GateResult]:
    # Only a ReleaseDecision can pass humanSignoff, so a measurement that a Job reports for it is ignored.
    measurements = findings.measurements | {HUMAN_SIGNOFF: AWAITING_SIGN_OFF}
    if (upstream := request.policy.gates.upstream) and not upstream.public_key:  # a history entry passes it
        message = (
            f"waiting until this model has served in the namespace {upstream.namespace} for "
            f"{upstream.min_duration}, neither overridden nor rejected"
        )
        measurements[UPSTREAM] = Measurement.build_inconclusive(AWAITING_UPSTREAM, message)
    gates = select_gates(request.policy, bool(request.baseline))
    for benchmark, own in split_request(request).items():
        # The policy says so, or the tool's log does.
        if get_benchmark_details(findings.details, benchmark).get("scoredBy") == "judge":
            settings = own.policy.gates.judge_governed or JudgeGoverned()
            gates[qualify_gate_name(benchmark, "judgeGoverned")] = settings.replace(
                severity=Severity.REQUIRED
            )
        if own.is_baseline_optional and not own.baseline:
            for gate, gate_settings in own.policy.gates.get_enabled().items():
                name = qualify_gate_name(benchmark, gate)
                is_skipped = measurements.get(name, NOT_MEASURED).outcome is Outcome.SKIPPED
                if name in gates and gate_settings.uses_baseline() and is_skipped:
                    gates[name] = gate_settings.replace(severity=Severity.SOFT)
    return apply_severities(gates, measurements, measured_for_incumbent)


def rebuild_request(record: Evaluation) -> EvaluationRequest:
    """Return the request that `record` was sealed for, without the submitted baselines that it ignored."""
    was_collected = record.is_collected or (
        SEMANTICS_KEY not in record.details and "collect" in record.policy
    )
    return EvaluationRequest(
        policy=EvalConfigSpec.parse(record.policy, "policy"),
        evidence=record.evidence.remove_baselines(),
        baseline=record.baseline,
        is_baseline_optional=BASELINE_ERROR in record.details or None,
        references=record.references,
        baselines=record.baselines,
        reuses_evidence=bool(record.reuse_evidence or record.model.id == record.incumbent or was_collected),
        is_collected=was_collected or None,
        model=record.model,
        as_of=record.at,
    )


def build_evaluation_ref(sealed: Sealed[Evaluation]) -> EvaluationRef:
    record = sealed.record
    # After an override, the rows of a collection that stopped early must not become the baseline.
    stopped = {split_gate_name(gate.name)[0]: None for gate in record.gates if gate.reason == STOPPED_EARLY}
    names = [benchmark["name"] for benchmark in record.policy.get("benchmarks", [])]
    figures = {name: get_benchmark_details(record.details, name).get(FIGURES) for name in names or [UNNAMED]}
    return EvaluationRef(
        receipt=sealed.name,
        sha256=sealed.sha256,
        request_id=record.request_id,
        submission_id=record.submission_id,
        evidence=record.evidence.replace_results(stopped if record.is_collected else {}),
        dataset=record.policy.get("dataset", {}).get("sha256"),
        measured=[gate.name for gate in record.gates if was_measured(gate)],
        attempt=record.attempt,
        benchmarks=names or None,
        figures={name: ModelFigures.parse(own, FIGURES) for name, own in figures.items() if own} or None,
    )


def _strip_credentials[T](value: T) -> T:
    """Remove passwords and presigned queries from URIs, because receipts are permanent and shared."""
    return map_file_refs(value, lambda ref: ref.replace(uri=strip_credentials(ref.uri)))


def _strip_uris[T](value: T) -> T:
    return map_file_refs(value, lambda ref: ref.replace(uri=""))
