"""Advances one candidate's evaluation: collects evidence if configured, then runs the gate Jobs."""

from dataclasses import dataclass

from releasegate.controller.collection.coordinator import CollectionCoordinator
from releasegate.controller.jobs.runner import run_job
from releasegate.controller.jobs.spec import build_gate_job
from releasegate.controller.jobs.task_spec import build_custom_gate_job
from releasegate.controller.pending import PendingResult, merge_pending_results
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.json_types import Json
from releasegate.release.approvals import ResolvedCandidate
from releasegate.release.history import LedgerState
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.release.workload import Workload


@dataclass(frozen=True)
class EvaluationResult:
    request: EvaluationRequest
    """The request that was run, including any collected evidence."""
    findings: Findings


async def advance_evaluation(
    context: ReconcileContext, candidate: ResolvedCandidate, state: LedgerState, workload: Workload | None
) -> EvaluationResult | PendingResult:
    """Run the next step. An InputError blocks the candidate with its message, and nothing is sealed."""
    if candidate.inputs.policy.spec.collect is None:
        return await _run_gate_jobs(context, candidate, candidate.inputs.build_request(), {})
    collected = await CollectionCoordinator(context, candidate, state, workload).advance()
    if isinstance(collected, PendingResult):
        return collected
    return await _run_gate_jobs(context, candidate, *collected)


async def _run_gate_jobs(
    context: ReconcileContext, candidate: ResolvedCandidate, request: EvaluationRequest, details: Json
) -> EvaluationResult | PendingResult:
    """Run the Job of the built-in gates and one Job per custom gate. Add `details` to their findings."""
    settings, request_id = context.operator.settings, candidate.inputs.request_id
    custom_gates = request.policy.gates.custom or []
    job = build_gate_job(candidate, request, settings)
    result = await run_job(context, job, request_id, store_result=bool(custom_gates))
    pending, measurements = [], {}
    for gate in custom_gates:
        job = build_custom_gate_job(candidate, gate, request, settings)
        gate_result = await run_job(context, job, request_id, store_result=True)
        if isinstance(gate_result, PendingResult):
            pending.append(gate_result.prefix_message(f"the gate {gate.name}"))
        elif gate_result.findings and gate.name in gate_result.findings.measurements:
            # A measurement that this Job reports for any other gate is ignored.
            measurements[gate.name] = gate_result.findings.measurements[gate.name]
    if isinstance(result, PendingResult):
        return merge_pending_results([result, *pending])
    if pending:
        return merge_pending_results(pending)
    built_in = result.findings or Findings()
    findings = Findings(measurements=built_in.measurements | measurements, details=built_in.details | details)
    return EvaluationResult(request.replace(as_of=result.as_of), findings)
