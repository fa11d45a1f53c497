"""Pure functions that build a candidate's status."""

import contextlib
from dataclasses import dataclass

from releasegate.api.benchmarks import qualify_gate_name, split_gate_name, to_dns_label
from releasegate.api.candidate import CandidateStatus, Condition, Phase
from releasegate.api.gate import GateResult, Measurement, Outcome, Severity
from releasegate.api.gates import HUMAN_SIGNOFF
from releasegate.api.ledger import Ledger
from releasegate.api.upstream import AWAITING_UPSTREAM
from releasegate.controller.pending import PendingResult
from releasegate.controller.rollout.plan_runner import PlanProgress
from releasegate.controller.snapshot import InvalidCandidate
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.objects import get_condition
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.release.approvals import ApprovalState, CandidateState
from releasegate.release.identity import describe_differences
from releasegate.release.ledger import find_rejection, get_hold_reason, get_model_entry, has_served
from releasegate.release.verdict import build_gate_result, explain_verdict, is_blocking, select_gates
from releasegate.release.workload import PauseOwner, Workload
from releasegate.workload_keys import describe_key, get_spec_key
from releasegate.workloads.registry import find_adapter

READY, RECONCILING, STALLED = "Ready", "Reconciling", "Stalled"
_MAX_MESSAGE_LENGTH = 4000


@dataclass(frozen=True)
class Summary:
    phase: Phase
    state: str
    """The condition that is true: Ready, Reconciling or Stalled."""
    reason: str
    message: str


def build_invalid_status(invalid: InvalidCandidate, workload: Workload | None, at: str) -> CandidateStatus:
    previous = invalid.resource.get("status") or {}
    is_current = previous.get("observedGeneration") == invalid.resource["metadata"]["generation"]
    if is_current and previous.get("phase") == Phase.PROMOTED:
        with contextlib.suppress(InputError):
            return CandidateStatus.parse(previous)  # a promotion is final, even without the EvalConfig
    phase, state = (Phase.BLOCKED, STALLED) if invalid.final else (Phase.PENDING, RECONCILING)
    status = CandidateStatus(verdict=Outcome.INCONCLUSIVE if invalid.final else None)
    return _complete_status(
        status, Summary(phase, state, invalid.reason, invalid.message), [], invalid.resource, workload, at
    )


def build_status(
    candidate: CandidateState,
    pending: PendingResult | None,
    plan: PlanProgress | None,
    ledger: Ledger,
    workload: Workload | None,
    at: str,
) -> CandidateStatus:
    """Build the status. `pending` is set if no evaluation is sealed, and `plan` if the plan is running."""
    model, approval_state = candidate.inputs.model, candidate.approval_state
    if workload and workload.model.id == model.id:  # its template can match more rejections than the spec
        model = workload.model
    overridden = get_model_entry(ledger, model).overridden
    status = CandidateStatus(
        model=model.id, request_id=candidate.inputs.request_id, overridden=bool(overridden) or None
    )
    if approval_state:
        status = status.replace(
            verdict=approval_state.verdict,
            request_id=approval_state.sealed.record.request_id,
            receipt=approval_state.sealed.name,
            reuses_evidence=bool(approval_state.sealed.record.reuse_evidence) or None,
            gates=approval_state.gates,
            plan=plan.course if plan else approval_state.plan and approval_state.plan.course,
        )
        summary = _summarize_sealed(candidate, approval_state, plan, ledger, workload)
    else:
        assert pending is not None
        summary = _summarize_pending(pending)
        if pending.cause:
            status = status.replace(
                verdict=Outcome.INCONCLUSIVE, gates=_build_unmeasured_gates(candidate, pending)
            )
    if find_rejection(ledger, model):
        summary = Summary(Phase.REJECTED, STALLED, "Rejected", get_hold_reason(ledger, model, None) or "")
    served = has_served(ledger, model)
    extra_conditions = [
        _build_condition("Promoted", served, "RolledOut" if served else "NotRolledOut", model.label)
    ]
    if overridden:
        message = f"by {overridden.by} at {overridden.at}: {overridden.reason}"
        extra_conditions.append(_build_condition("Overridden", True, "Overridden", message))
    return _complete_status(status, summary, extra_conditions, candidate.resource, workload, at)


def _summarize_pending(pending: PendingResult) -> Summary:
    reason = (pending.cause or "evaluating").title().replace("_", "")
    if pending.final:
        return Summary(Phase.BLOCKED, STALLED, reason, pending.message)
    return Summary(Phase.EVALUATING, RECONCILING, reason, pending.message)


def _build_unmeasured_gates(candidate: CandidateState, pending: PendingResult) -> list[GateResult]:
    request = candidate.inputs.build_request()
    # Repeating the message for each gate of many benchmarks could exceed the size limit of an object.
    message = "not measured; see status.message" if request.policy.benchmarks else pending.message
    measurement = Measurement.build_inconclusive(pending.cause or "", message)
    gates = select_gates(request.policy, bool(request.baseline))
    return [
        build_gate_result(name, settings.severity or Severity.REQUIRED, measurement)
        for name, settings in gates.items()
    ]


def _summarize_sealed(
    candidate: CandidateState,
    approval_state: ApprovalState,
    plan: PlanProgress | None,
    ledger: Ledger,
    workload: Workload | None,
) -> Summary:
    explanation = explain_verdict(approval_state.gates)
    if reuse_reason := approval_state.sealed.record.reuse_evidence:
        explanation += f"; the evidence is reused from another model ({reuse_reason})"
    if not approval_state.is_accepted:
        blocking = [gate for gate in approval_state.gates if is_blocking(gate)]
        reasons = {gate.reason for gate in blocking if gate.name != HUMAN_SIGNOFF}
        if reasons == {AWAITING_UPSTREAM}:
            return Summary(Phase.AWAITING_UPSTREAM, RECONCILING, "AwaitingUpstream", explanation)
        if blocking and not reasons:
            return Summary(Phase.AWAITING_SIGN_OFF, RECONCILING, "AwaitingSignOff", explanation)
        return Summary(Phase.BLOCKED, STALLED, approval_state.verdict, explanation)
    if approval_state.override:
        explanation = (
            f"overridden by {approval_state.override.by} ({approval_state.override.reason}); {explanation}"
        )
    if has_served(ledger, candidate.inputs.model):
        return Summary(Phase.PROMOTED, READY, "Promoted", f"the model has rolled out; {explanation}")
    if approval_state.plan and not approval_state.is_plan_accepted:
        attempt = (approval_state.plan.evaluation and approval_state.plan.evaluation.attempt) or 1
        message = f"{approval_state.plan.reason}; raise spec.attempt to {attempt + 1} to try again"
        return Summary(Phase.ROLLED_BACK, STALLED, "PlanFailed", message)
    if plan:
        phase = Phase.SHADOW if plan.is_shadow else Phase.CANARY
        return Summary(phase, RECONCILING, phase, plan.message)
    if (latest := candidate.superseded_by) and not (
        latest.is_accepted and candidate.inputs.model.id in ledger.approvals
    ):
        record = latest.sealed.record
        message = (
            f"a more recent evaluation of this model takes precedence ({latest.verdict}, candidate "
            f"{record.candidate}, receipt {latest.sealed.name}); raise spec.attempt to evaluate it again"
        )
        phase, state = (Phase.APPROVED, RECONCILING) if latest.is_accepted else (Phase.BLOCKED, STALLED)
        return Summary(phase, state, "Superseded", message)
    if workload and workload.eval_config and workload.model.id == candidate.inputs.model.id:
        return _summarize_rollout(candidate, workload, explanation)
    if workload and workload.eval_config and workload.is_held:
        differences = describe_differences(candidate.inputs.model, workload.model)
        message = f"{explanation}; but the workload is held for another model: {differences}"
        return Summary(Phase.APPROVED, RECONCILING, "ModelMismatch", message)
    next_step = f"it rolls out when the {describe_key(candidate.inputs.spec.deployment)} asks for this model"
    if not candidate.is_current:
        next_step = (
            "that evaluation is out of date, so the model is evaluated again, and needs any sign-off or "
            f"override again, when the {describe_key(candidate.inputs.spec.deployment)} asks for it"
        )
    return Summary(Phase.APPROVED, READY, "Approved", f"{explanation}; {next_step}")


def _summarize_rollout(candidate: CandidateState, workload: Workload, explanation: str) -> Summary:
    if workload.eval_config != candidate.inputs.policy.name:
        message = f"the workload is gated by {workload.eval_config}; name that one in spec.evalConfig"
        return Summary(Phase.BLOCKED, STALLED, "WrongEvalConfig", message)
    if workload.is_held and workload.hold.owner == PauseOwner.USER:
        message = "it passed, but you have paused the Deployment; run `kubectl rollout resume`"
        return Summary(Phase.APPROVED, RECONCILING, "DeploymentPaused", message)
    if workload.is_held:
        message = "another candidate for this model is being evaluated, and takes precedence"
        return Summary(Phase.APPROVED, RECONCILING, "Superseded", message)
    if workload.is_paused:
        message = "the model is released, but you have paused the Deployment; run `kubectl rollout resume`"
        return Summary(Phase.APPROVED, RECONCILING, "DeploymentPaused", message)
    if workload.rollout.is_stuck:
        message = (
            "the model is released, but its Pods did not become ready in time; see the Deployment's Pods"
        )
        return Summary(Phase.ROLLING_OUT, STALLED, "ProgressDeadlineExceeded", message)
    return Summary(Phase.ROLLING_OUT, RECONCILING, "RollingOut", f"the hold is lifted; {explanation}")


def _complete_status(
    status: CandidateStatus,
    summary: Summary,
    extra_conditions: list[Condition],
    candidate: Json,
    workload: Workload | None,
    at: str,
) -> CandidateStatus:
    message = (summary.message + _describe_frozen_rollout(workload, status.model))[:_MAX_MESSAGE_LENGTH]
    conditions = [
        *(
            _build_condition(state, state == summary.state, summary.reason, message)
            for state in (READY, RECONCILING, STALLED)
        ),
        _build_enforced_condition(candidate["spec"], workload),
        *(
            extra_conditions
            or [_build_condition("Promoted", False, "NotRolledOut", "the model is not known yet")]
        ),
        *map(_build_gate_condition, status.gates or []),
    ]
    generation = candidate["metadata"]["generation"]
    return status.replace(
        observed_generation=generation,
        phase=summary.phase,
        message=message,
        conditions=[_set_transition_time(condition, candidate, generation, at) for condition in conditions],
    )


def _describe_frozen_rollout(workload: Workload | None, model: str | None) -> str:
    if not (
        workload and workload.is_held and workload.model.id == model and len(workload.active_revisions) > 1
    ):
        return ""
    mix = ", ".join(
        f"{revision.replicas} of {revision.model.label}" for revision in workload.active_revisions
    )
    return f"; the hold froze a rollout, so the Pods are a mix: {mix}"


def _build_enforced_condition(spec: Json, workload: Workload | None) -> Condition:
    label, key = f"{EVAL_CONFIG_LABEL}={spec['evalConfig']}", get_spec_key(spec)
    subject = describe_key(key)
    if find_adapter(key) is None:
        message = f"the kind of the {subject} is not enabled in the chart, so this verdict is not enforced"
        return _build_condition("Enforced", False, "KindNotEnabled", message)
    if workload and workload.eval_config == spec["evalConfig"]:
        return _build_condition("Enforced", True, "Labelled", f"the {subject} has the label {label}")
    message = f"no {subject} has the label {label}, so this verdict is not enforced"
    return _build_condition("Enforced", False, "NotLabelled", message)


def _build_condition(condition_type: str, is_true: bool, reason: str, message: str) -> Condition:
    return Condition(
        type=condition_type, status="True" if is_true else "False", reason=reason, message=message
    )


def _build_gate_condition(gate: GateResult) -> Condition:
    benchmark, name = split_gate_name(gate.name)
    # The prefix of a condition's type must be a lowercase DNS name.
    condition_type = qualify_gate_name(to_dns_label(benchmark), name[0].upper() + name[1:])
    condition = _build_condition(condition_type, gate.passed, gate.outcome, gate.message)
    return (
        condition if gate.outcome in (Outcome.PASSED, Outcome.FAILED) else condition.replace(status="Unknown")
    )


def _set_transition_time(condition: Condition, candidate: Json, generation: int, at: str) -> Condition:
    before = get_condition(candidate, condition.type)
    since = before.get("lastTransitionTime") if before.get("status") == condition.status else None
    return condition.replace(last_transition_time=since or at, observed_generation=generation)
