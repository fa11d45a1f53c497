"""Advances the rollout plan, and records its outcome in a signed receipt."""

from releasegate.api.receipt import HistoryEntryType
from releasegate.controller.ledger_store import LedgerStore
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.controller.rollout.plan_runner import PlanInputs, PlanProgress, advance_plan
from releasegate.kube.client import ApiError
from releasegate.release.approvals import CandidateState
from releasegate.release.evaluation_inputs import build_evaluation_ref
from releasegate.release.history import ClusterSnapshot
from releasegate.release.ledger import build_next_entry, get_hold_reason


async def run_plan(
    context: ReconcileContext,
    ledger_store: LedgerStore,
    snapshot: ClusterSnapshot,
    governing: CandidateState | None,
    plan_candidate: CandidateState | None,
) -> PlanProgress:
    ledger, workload = ledger_store.ledger, snapshot.workload
    inputs = PlanInputs(
        workload=workload,
        ledger_resource=ledger_store.ledger_object,
        state=ledger.plan,
        is_released=bool(workload and not get_hold_reason(ledger, workload.model, snapshot.policy)),
        governing_request_id=governing.request_id if governing else None,
    )
    try:
        progress = await advance_plan(context, plan_candidate, inputs)
    except ApiError as error:  # a plan must not delay the hold and the statuses
        return PlanProgress(ledger.plan, message=f"the plan cannot continue: {error}", requeue_after=2)
    if plan_candidate and plan_candidate.approval_state and progress.outcome:
        entry = build_next_entry(
            ledger,
            HistoryEntryType.PLAN,
            context.timestamp,
            progress.message,
            model=plan_candidate.inputs.model,
            evaluation=build_evaluation_ref(plan_candidate.approval_state.sealed),
            basis=plan_candidate.inputs.policy.compute_basis(ledger),
            outcome=progress.outcome,
            course=progress.course,
        )
        await ledger_store.seal_entry(entry)
    return progress


async def abandon_plan(context: ReconcileContext) -> float | None:
    """Remove every shadow and canary, and return the seconds until the next reconcile.

    Without a trusted ledger, no check would run on a canary.
    """
    return (await advance_plan(context, None, PlanInputs())).requeue_after
