"""Derives approvals from the sealed evaluations and the history. A candidate can only delay an approval."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from releasegate.api.evidence import get_model_digests
from releasegate.api.gate import GateResult, Measurement, Outcome
from releasegate.api.gates import HUMAN_SIGNOFF
from releasegate.api.ledger import Approval, Ledger, ModelIdentity
from releasegate.api.receipt import Evaluation, HistoryEntry, HistoryEntryType, Sealed
from releasegate.api.upstream import AWAITING_UPSTREAM, UPSTREAM
from releasegate.json_types import Json
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy, build_evaluation_ref
from releasegate.release.history import ClusterSnapshot, LedgerState
from releasegate.release.identity import is_same_model
from releasegate.release.ledger import find_rejection, has_served
from releasegate.release.verdict import build_gate_result, compute_verdict
from releasegate.release.workload import Hold, PauseOwner, Workload


@dataclass(frozen=True)
class ApprovalState:
    sealed: Sealed[Evaluation]
    gates: list[GateResult]
    """The sealed results, with any sign-off and upstream outcome applied."""
    override: HistoryEntry | None
    plan: HistoryEntry | None
    """The outcome of the shadow and canary plan, if it has ended."""

    @property
    def verdict(self) -> Outcome:
        return compute_verdict(self.gates)

    @property
    def is_accepted(self) -> bool:
        """Whether the verdict is Passed, or was overridden."""
        return self.verdict is Outcome.PASSED or self.override is not None

    @property
    def is_plan_accepted(self) -> bool:
        """Whether the plan passed, or was overridden after it failed."""
        if self.plan is None:
            return False
        is_overridden = self.override is not None and self.override.sequence > self.plan.sequence
        return self.plan.outcome is Outcome.PASSED or is_overridden

    def needs_plan(self, policy: ResolvedPolicy, ledger: Ledger) -> bool:
        """Return whether a plan has yet to pass. A failed plan counts even if the policy now has none."""
        applies = policy.has_plan(ledger) or self.plan is not None
        return applies and not self.is_plan_accepted and not has_served(ledger, self.sealed.record.model)


def get_approval_state(
    sealed: Sealed[Evaluation], history: Sequence[HistoryEntry], basis: str | None = None
) -> ApprovalState:
    """Apply `history` to an evaluation. With `basis`, a passed plan counts only if it ran under it."""
    record = sealed.record
    # Matching by the receipt's digest binds a decision to the exact measurements that were reviewed.
    related = [entry for entry in history if entry.evaluation and entry.evaluation.sha256 == sealed.sha256]
    latest = {entry.type: entry for entry in related}
    gates = [_apply_sign_off(gate, latest.get(HistoryEntryType.SIGN_OFF), record) for gate in record.gates]
    gates = [_apply_upstream(gate, latest.get(HistoryEntryType.UPSTREAM)) for gate in gates]
    own_plans = [entry for entry in related if entry.type is HistoryEntryType.PLAN]
    passed = [entry for entry in own_plans if entry.outcome is Outcome.PASSED]
    last_pass = passed[-1].sequence if passed else 0
    failed = [
        entry for entry in history if entry.sequence > last_pass and _is_standing_failure(entry, record)
    ]
    plan = next(reversed(failed or [entry for entry in passed if basis in (None, entry.basis)]), None)
    return ApprovalState(sealed, gates, latest.get(HistoryEntryType.OVERRIDE), plan)


def _is_standing_failure(entry: HistoryEntry, record: Evaluation) -> bool:
    """Return whether `entry` is a failed plan of the record's model, from the same or a later attempt."""
    if entry.type is not HistoryEntryType.PLAN or entry.outcome is Outcome.PASSED:
        return False
    assert entry.model and entry.evaluation
    return is_same_model(entry.model, record.model) and (entry.evaluation.attempt or 1) >= (
        record.attempt or 1
    )


def _apply_upstream(gate: GateResult, entry: HistoryEntry | None) -> GateResult:
    if (
        (gate.name, gate.reason) != (UPSTREAM, AWAITING_UPSTREAM)
        or not entry
        or entry.outcome is not Outcome.PASSED
    ):
        return gate
    return build_gate_result(
        gate.name, gate.severity, Measurement.from_check(True, "", entry.reason, when=entry.at)
    )


def _apply_sign_off(gate: GateResult, sign_off: HistoryEntry | None, record: Evaluation) -> GateResult:
    if gate.name != HUMAN_SIGNOFF or sign_off is None or sign_off.by == record.submitter:
        return gate
    message = f"signed off by {sign_off.by} at {sign_off.at}: {sign_off.reason}"
    measurement = Measurement.from_check(True, "", message, who=sign_off.by, when=sign_off.at)
    return build_gate_result(gate.name, gate.severity, measurement)


def find_latest_evaluation(
    state: LedgerState, model: ModelIdentity, eval_config: str
) -> Sealed[Evaluation] | None:
    """Return the most recent evaluation of `model`. One under other modelFields counts unless it passed."""
    related = _list_evaluations(state, model, eval_config)
    if all(sealed.record.model.id == model.id for sealed in related):
        return max(related, key=lambda sealed: (sealed.record.attempts, sealed.record.at), default=None)
    evaluations = (
        sealed
        for sealed in related
        if sealed.record.model.id == model.id or not get_approval_state(sealed, state.history).is_accepted
    )
    return max(
        evaluations,
        key=lambda sealed: (
            _get_time_order(find_original_evaluation(state, sealed)),
            _get_time_order(sealed),
        ),
        default=None,
    )


def find_original_evaluation(state: LedgerState, sealed: Sealed[Evaluation]) -> Sealed[Evaluation]:
    """Return the first evaluation of the same model, evidence and attempt, under any modelFields.

    A change of modelFields evaluates every candidate again, which must not make old evidence recent.
    """
    record, digests = sealed.record, get_model_digests(sealed.record.evidence)
    repetitions = (
        other
        for other in _list_evaluations(state, record.model, record.eval_config)
        if other.record.attempt == record.attempt and get_model_digests(other.record.evidence) == digests
    )
    return min(repetitions, key=_get_time_order, default=sealed)


def _list_evaluations(state: LedgerState, model: ModelIdentity, eval_config: str) -> list[Sealed[Evaluation]]:
    return [
        sealed
        for sealed in state.evaluations
        if sealed.record.eval_config == eval_config and is_same_model(sealed.record.model, model)
    ]


def _get_time_order(sealed: Sealed[Evaluation]) -> tuple[str, int]:
    """`attempts` is counted per model, so it cannot order models that only a dropped field distinguished."""
    return sealed.record.at, sealed.record.attempts


def find_evaluation(
    inputs: EvaluationInputs, state: LedgerState, workload: Workload | None
) -> Sealed[Evaluation] | None:
    """Return the sealed evaluation that applies to `inputs`, or None if one must be run."""
    promotions = (entry.evaluation for entry in reversed(state.history) if entry.type.sets_incumbent)
    promoted = (ref.request_id for ref in promotions if ref and ref.submission_id == inputs.submission_id)
    # A promotion is final, so its evaluation takes precedence over one under a later policy.
    if sealed := state.find_evaluation(next(promoted, None)) or state.find_evaluation(inputs.request_id):
        return sealed
    earlier = [sealed for sealed in state.evaluations if sealed.record.submission_id == inputs.submission_id]
    # Evaluating a superseded submission again would make it the most recent one.
    if not has_served(state.ledger, inputs.model) and not _find_superseding(inputs, state):
        # After a change of incumbent, only the requested model is evaluated again, not every old candidate.
        if workload and workload.model.id == inputs.model.id and workload.is_paused:
            return None
        earlier = [sealed for sealed in earlier if sealed.record.policy_id == inputs.policy.id]
    return max(earlier, key=lambda sealed: sealed.record.attempts, default=None)


def _find_superseding(inputs: EvaluationInputs, state: LedgerState) -> Sealed[Evaluation] | None:
    latest = find_latest_evaluation(state, inputs.model, inputs.policy.name)
    return latest if latest and latest.record.submission_id != inputs.submission_id else None


@dataclass(frozen=True)
class ResolvedCandidate:
    """A ModelCandidate whose evaluation inputs are known."""

    resource: Json
    inputs: EvaluationInputs

    @property
    def created_at(self) -> str:
        return str(self.resource["metadata"]["creationTimestamp"])


@dataclass(frozen=True)
class CandidateState(ResolvedCandidate):
    approval_state: ApprovalState | None
    """None until an evaluation is sealed."""
    superseded_by: ApprovalState | None = None
    """The model's most recent evaluation, if that is of another submission."""

    @property
    def request_id(self) -> str | None:
        """The request id of the sealed evaluation."""
        return self.approval_state.sealed.record.request_id if self.approval_state else None

    @property
    def is_current(self) -> bool:
        """Whether it was evaluated under the current policy and baseline."""
        return self.request_id == self.inputs.request_id


def get_candidate_state(
    candidate: ResolvedCandidate, state: LedgerState, workload: Workload | None
) -> CandidateState:
    inputs = candidate.inputs
    if (sealed := find_evaluation(inputs, state, workload)) is None:
        return CandidateState(candidate.resource, inputs, None)
    basis = None if has_served(state.ledger, inputs.model) else inputs.policy.compute_basis(state.ledger)
    superseding = _find_superseding(inputs, state)
    superseded_by = get_approval_state(superseding, state.history, basis) if superseding else None
    return CandidateState(
        candidate.resource, inputs, get_approval_state(sealed, state.history, basis), superseded_by
    )


def find_governing_candidates(
    candidates: Sequence[CandidateState], workload: Workload | None, stalled_request_ids: Collection[str] = ()
) -> dict[str, CandidateState]:
    """Return, by model id, a candidate that awaits its evaluation, or else that of the most recent one.

    A candidate whose evaluation gives no result, in `stalled_request_ids`, yields to a newer candidate.
    """

    def get_precedence(candidate: CandidateState) -> tuple[bool, str, bool]:
        is_pending = candidate.approval_state is None
        is_running = is_pending and candidate.inputs.request_id not in stalled_request_ids
        return is_running, candidate.created_at, is_pending

    enforced = [item for item in candidates if workload and item.inputs.policy.name == workload.eval_config]
    eligible = (candidate for candidate in enforced if candidate.superseded_by is None)
    return {candidate.inputs.model.id: candidate for candidate in sorted(eligible, key=get_precedence)}


def find_plan_candidate(
    requested: CandidateState | None, ledger: Ledger, workload: Workload | None
) -> CandidateState | None:
    """Return `requested`, the governing candidate of the workload's model, if its plan is to run."""
    if (
        workload is None
        or workload.hold != Hold(True, PauseOwner.GATE)
        or find_rejection(ledger, workload.model)
    ):
        return None
    if requested is None or not requested.is_current or (approval := requested.approval_state) is None:
        return None
    is_due = (
        approval.is_accepted
        and approval.plan is None
        and approval.needs_plan(requested.inputs.policy, ledger)
    )
    return requested if is_due else None


def compute_approvals(
    governing: dict[str, CandidateState], state: LedgerState, snapshot: ClusterSnapshot
) -> dict[str, Approval]:
    """Return the ledger's approvals, by model id. The most recent evaluation of each model decides."""
    ledger, workload, policy = state.ledger, snapshot.workload, snapshot.policy
    if workload is None or workload.eval_config is None:
        return {key: item for key, item in ledger.approvals.items() if not _is_refuted(item, state)}
    if policy is None:
        return ledger.approvals
    basis, running_ids = policy.compute_basis(ledger), {model.id for model in workload.running_models}
    promoted = {
        entry.evaluation.sha256 for entry in state.history if entry.type.sets_incumbent and entry.evaluation
    }
    models = {sealed.record.model.id: sealed.record.model for sealed in state.evaluations}
    approvals = {}
    for model_id in sorted(models.keys() | ledger.approvals.keys()):
        previous, model = ledger.approvals.get(model_id), models.get(model_id)
        is_pending = model_id in governing and governing[model_id].approval_state is None
        current = None if model is None or is_pending else _find_current_approval(model, state, policy, basis)
        is_cleared = bool(model and current and current.is_accepted and not find_rejection(ledger, model))
        if current and is_cleared and not current.needs_plan(policy, ledger):
            if current.sealed.sha256 not in promoted:
                approvals[model_id] = Approval(basis=basis, evaluation=build_evaluation_ref(current.sealed))
        elif previous and model is None and not is_pending and previous.basis == basis:
            approvals[model_id] = previous  # its receipt was deleted, or is not restored yet
        elif previous and model_id in running_ids:  # its rollout was admitted and has not finished
            has_failed = current is not None and not is_cleared
            approvals[model_id] = previous.replace(basis=None, withdrawn=has_failed or previous.withdrawn)
    return approvals


def _is_refuted(approval: Approval, state: LedgerState) -> bool:
    """Return whether the most recent evaluation of the approved model is not accepted."""
    approved = state.find_evaluation(approval.evaluation.request_id)
    latest = approved and find_latest_evaluation(state, approved.record.model, approved.record.eval_config)
    return latest is not None and not get_approval_state(latest, state.history).is_accepted


def _find_current_approval(
    model: ModelIdentity, state: LedgerState, policy: ResolvedPolicy, basis: str
) -> ApprovalState | None:
    """Return the state of the model's most recent submission under the current policy and baseline."""
    if model.fields.keys() != set(policy.spec.target.model_fields_):
        return None
    latest = find_latest_evaluation(state, model, policy.name)
    if latest is None or latest.record.model.id != model.id:
        return None
    sealed = state.find_evaluation(policy.compute_request_id(latest.record.submission_id, state.ledger))
    return get_approval_state(sealed, state.history, basis) if sealed else None
