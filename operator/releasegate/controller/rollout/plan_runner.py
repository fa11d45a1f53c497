"""Advances the shadow and canary plan of one workload, once per reconcile."""

import logging
from dataclasses import dataclass

from releasegate.api.gate import Outcome
from releasegate.api.plan_state import PlanState
from releasegate.api.plans import parse_duration
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.controller.rollout import replica_sets, state_machine
from releasegate.controller.rollout.analysis import Analysis
from releasegate.controller.rollout.metrics import ROLLBACKS
from releasegate.controller.rollout.prometheus import Prometheus, format_pod_matchers
from releasegate.controller.rollout.stages import build_stages
from releasegate.controller.rollout.step_runner import StepRunner
from releasegate.controller.rollout.traffic import TrafficManager
from releasegate.digests import compute_digest
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import REPLICA_SET
from releasegate.kube.objects import get_labels, get_name
from releasegate.release.approvals import CandidateState
from releasegate.release.workload import Workload
from releasegate.workloads.deployment import ADAPTER

log = logging.getLogger(__name__)
_RETRY_SECONDS = 2
_HANDBACK_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class PlanInputs:
    """The defaults mean that no plan runs, so every shadow and canary is removed."""

    workload: Workload | None = None
    """None once the workload is deleted or has lost its label."""
    ledger_resource: Json | None = None
    state: PlanState | None = None
    """The state after the previous reconcile."""
    is_released: bool = False
    """Whether the requested model is released. After a passed plan, the workload is rolling it out."""
    governing_request_id: str | None = None
    """The request id of the requested model's governing candidate."""


@dataclass(frozen=True)
class PlanProgress:
    state: PlanState | None = None
    """The state to store in the ledger, or None if there is nothing to retain."""
    outcome: Outcome | None = None
    """Set when the plan ends. The caller seals it, so the next reconcile has no plan candidate."""
    is_shadow: bool = False
    course: Json | None = None
    message: str = ""
    requeue_after: float | None = None


async def advance_plan(
    context: ReconcileContext, candidate: CandidateState | None, inputs: PlanInputs
) -> PlanProgress:
    """`candidate` is set while the workload is held for a cleared model whose plan has not ended."""
    if candidate:
        state, requeue_after = await _advance_running_plan(context, candidate, inputs)
    else:
        state, requeue_after = await _advance_ended_plan(context, inputs)
    delays = [requeue_after, *await _retire_inactive_copies(context, state)]
    previous_name = _get_active_copy_name(context, inputs.state)
    if previous_name and previous_name not in (_get_active_copy_name(context, state), *_find_copies(context)):
        # Its ReplicaSet was deleted externally, so the routes have a backend with no Pods.
        await _build_traffic(context).restore_routes(previous_name)
    _count_rollback(inputs, state)
    requeue_after = min((delay for delay in delays if delay is not None), default=None)
    if state is None:
        return PlanProgress(requeue_after=requeue_after)
    reason = {"reason": state.reason} if state.reason else {}
    return PlanProgress(
        state=state,
        outcome=state.outcome if candidate else None,
        is_shadow=state.steps[state.step].plan == "shadow",
        course={"steps": [step.to_json() for step in state.steps], **reason},
        message=state.message,
        requeue_after=requeue_after,
    )


async def _advance_running_plan(
    context: ReconcileContext, candidate: CandidateState, inputs: PlanInputs
) -> tuple[PlanState | None, float | None]:
    """Return the new state, and the seconds until the next reconcile."""
    workload, state, now = inputs.workload, inputs.state, context.now.timestamp()
    assert workload and inputs.ledger_resource  # a plan requires a held workload and an incumbent
    policy, request_id = candidate.inputs.policy.spec, candidate.inputs.request_id
    plans = [plan and plan.to_json() for plan in (policy.shadow, policy.canary)]
    plan_digest = compute_digest([request_id, ADAPTER.get_pod_set(workload.resource).template, plans])
    stages = build_stages(policy.shadow, policy.canary)
    if state is None or state.trial != plan_digest:
        state = state_machine.start_plan(request_id, plan_digest, stages, now)
        await _retire_inactive_copies(context, state)  # before any query, because Prometheus can be slow
    if state.outcome:
        return state, None

    stage, copy_name = stages[state.step], _get_copy_name(context, state)
    interval = parse_duration(stage.plan.interval)
    if state.steps[state.step].state == "Measuring" and state.looked_at:
        is_down = stage.is_routed and not replica_sets.get_ready_replicas(
            _find_copies(context).get(copy_name, {})
        )
        if 0 < (remaining_seconds := state.looked_at + interval - now) <= interval and not is_down:
            return state, remaining_seconds
    namespace, workload_name = context.key
    incumbent_names = [get_name(revision.resource) for revision in workload.revisions] or [workload_name]
    settings = context.operator.settings
    analysis = Analysis(
        Prometheus(context.operator.http, settings.prometheus_url, namespace, settings.prometheus_access),
        stage,
        format_pod_matchers(namespace, [copy_name]),
        format_pod_matchers(namespace, incumbent_names),
    )
    runner = StepRunner(
        _build_traffic(context), analysis, stages, copy_name, workload, inputs.ledger_resource, now
    )
    return await runner.advance(state), interval


async def _advance_ended_plan(
    context: ReconcileContext, inputs: PlanInputs
) -> tuple[PlanState | None, float | None]:
    """Return the state that is to be retained, and the seconds until the next reconcile."""
    workload, state, now = inputs.workload, inputs.state, context.now.timestamp()
    if state is None or workload is None or state.request_id != inputs.governing_request_id:
        return None, None
    if not inputs.is_released:  # a rollback stays in the metrics while its model is held
        return (state if state.outcome not in (None, Outcome.PASSED) else None), None

    # The canary keeps its traffic until the workload can serve it.
    copy = _find_copies(context).get(_get_active_copy_name(context, state) or "")
    if not (copy and replica_sets.get_ready_replicas(copy)) or workload.rollout.is_stuck:
        return None, None
    if state.handing_back_since is None and not workload.rollout.is_complete:
        return state, None
    state = state.replace(handing_back_since=state.handing_back_since or now)
    percent = state_machine.compute_retained_percent(state, workload.rollout.ready_replicas, now)
    if percent and await _build_traffic(context).lower_weight(get_name(copy), percent):
        return state, _HANDBACK_INTERVAL_SECONDS
    return None, None


async def _retire_inactive_copies(context: ReconcileContext, state: PlanState | None) -> list[float | None]:
    """Retire every copy that `state` does not use, and return the requeue delay of each."""
    active_name = _get_active_copy_name(context, state)
    delays: list[float | None] = []
    for copy in (copy for name, copy in _find_copies(context).items() if name != active_name):
        try:
            delays.append(await _build_traffic(context).retire_copy(copy, context.now.timestamp()))
        except ApiError as error:  # a failed plan must still be sealed
            log.warning("cannot retire ReplicaSet %s/%s: %s", context.key.namespace, get_name(copy), error)
            delays.append(_RETRY_SECONDS)
    return delays


def _build_traffic(context: ReconcileContext) -> TrafficManager:
    return TrafficManager(context.client, context.key.namespace)


def _find_copies(context: ReconcileContext) -> dict[str, Json]:
    """Return the workload's shadow and canary ReplicaSets by name, including inactive ones."""
    resources = context.find(REPLICA_SET)
    return {get_name(copy): copy for copy in resources if replica_sets.COPY_LABEL in get_labels(copy)}


def _get_copy_name(context: ReconcileContext, state: PlanState) -> str:
    return replica_sets.get_copy_name(context.key.deployment, state.steps[state.step].plan, state.trial)


def _get_active_copy_name(context: ReconcileContext, state: PlanState | None) -> str | None:
    """Return the name of the current step's copy, if it is to keep running."""
    if state is None:
        return None
    is_handing_back = state.outcome is Outcome.PASSED and state.steps[state.step].plan == "canary"
    return _get_copy_name(context, state) if state.outcome is None or is_handing_back else None


def _count_rollback(inputs: PlanInputs, current: PlanState | None) -> None:
    previous = inputs.state
    if previous and current and previous.trial == current.trial:
        if previous.outcome:
            return
    elif previous and not previous.outcome:
        is_rolling_out = inputs.is_released and previous.request_id == inputs.governing_request_id
        ROLLBACKS.labels("withdrawn").inc(not is_rolling_out)
    if current and current.outcome not in (None, Outcome.PASSED):
        ROLLBACKS.labels(current.reason).inc()
