"""The reads of a reconcile: the workload, its policy, its decisions and its candidates."""

import contextlib
import math
from dataclasses import dataclass

from releasegate.api.candidate import CandidateSpec
from releasegate.api.decision import DecisionSpec
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.kube.kinds import CANDIDATE, DECISION, EVAL_CONFIG
from releasegate.receipts.documents import verify_document
from releasegate.receipts.keys import SealError
from releasegate.release.approvals import ResolvedCandidate
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy
from releasegate.release.history import ClusterSnapshot, LedgerState, get_recorded_digests, get_target
from releasegate.release.identity import get_config_map_names, identify_candidate
from releasegate.release.ledger import get_model_entry, has_served
from releasegate.workload_keys import DEPLOYMENT_KIND, split_key
from releasegate.workloads.reader import read_config_maps, read_models, read_workload
from releasegate.workloads.registry import get_adapter, get_eval_config


@dataclass(frozen=True)
class InvalidCandidate:
    """A ModelCandidate whose evaluation inputs cannot be resolved."""

    resource: Json
    reason: str
    message: str
    final: bool = True
    requeue_after: float | None = None


async def read_snapshot(context: ReconcileContext, state: LedgerState) -> ClusterSnapshot:
    client, ledger, binding = context.client, state.ledger, state.ledger.binding
    resource = context.get_cached_workload()
    if resource is None and binding and binding.enforced:  # the watch reports a removed label as a deletion
        resource = await context.read_live_workload()
    if resource is None:
        return ClusterSnapshot(None, None, _list_new_decisions(context, ledger))
    policy = None
    with contextlib.suppress(InputError):
        policy = _find_policy(context, get_eval_config(resource) or "")
    target = get_target(policy, ledger)
    is_bound = binding and binding.enforced and binding.target == target
    is_changing = ledger.approvals or any(entry.rejected for entry in ledger.models.values())
    needs_revisions = bool(not is_bound or is_changing or get_adapter(resource).get_hold(resource).paused)
    digests = get_recorded_digests(state.history) if needs_revisions else None
    workload = await read_workload(
        client, resource, target, ledger, revisions=needs_revisions, recorded_digests=digests
    )
    former_ids = {}
    if binding and binding.target != target:
        templates = [revision.template for revision in workload.revisions]
        former = await read_models(client, context.key.namespace, templates, binding.target, ledger, digests)
        # If a field was dropped, several former ids map to one. The one that served last takes precedence.
        pairs = sorted(
            zip(workload.revisions, former, strict=True), key=lambda pair: _get_served(ledger, pair[1])
        )
        former_ids = {new.model.id: old.id for new, old in pairs}
    return ClusterSnapshot(workload, policy, _list_new_decisions(context, ledger), former_ids)


def _get_served(ledger: Ledger, model: ModelIdentity) -> float:
    return get_model_entry(ledger, model).served or -math.inf


def _list_new_decisions(context: ReconcileContext, ledger: Ledger) -> list[DecisionSpec]:
    """Return the verified decisions that the history does not contain yet."""
    decisions, recorded_ids, keyring = [], set(ledger.decisions), context.operator.keys.keyring
    for spec in (resource["spec"] for resource in context.find(DECISION)):
        if spec.get("id") not in recorded_ids:
            with contextlib.suppress(SealError):  # a restored copy, or one that bypassed admission
                decisions.append(verify_document(DecisionSpec, spec, context.key.namespace, keyring))
    return decisions


def _find_policy(context: ReconcileContext, name: str) -> ResolvedPolicy | None:
    config = context.cache.get(EVAL_CONFIG, context.key.namespace, name)
    with prefix_errors(f"the EvalConfig {name} is invalid"):
        return context.operator.resolve_policy(config) if config else None


def list_candidates(context: ReconcileContext) -> list[Json]:
    return [
        resource for resource in context.find(CANDIDATE) if "deletionTimestamp" not in resource["metadata"]
    ]


async def resolve_candidate(
    context: ReconcileContext, resource: Json, ledger: Ledger
) -> ResolvedCandidate | InvalidCandidate:
    try:
        spec = CandidateSpec.parse(resource["spec"])
        policy = _find_policy(context, spec.eval_config)
    except InputError as error:
        return InvalidCandidate(resource, "InvalidSpec", str(error))
    if policy is None:
        message = f"waiting for the EvalConfig {spec.eval_config}"
        return InvalidCandidate(resource, "EvalConfigNotFound", message, final=False)
    config_maps = await read_config_maps(context.client, context.key.namespace, [spec.model])
    try:
        model = identify_candidate(spec.model, policy.spec.target, config_maps)
    except InputError as error:
        retry = UNWATCHED_RETRY_SECONDS if get_config_map_names(spec.model) else None
        return InvalidCandidate(resource, "InvalidModel", str(error), None not in config_maps.values(), retry)
    kind, _ = split_key(spec.deployment)
    if kind != DEPLOYMENT_KIND and policy.has_plan(ledger) and not has_served(ledger, model):
        message = (
            f"the EvalConfig {policy.name} has a shadow or a canary, which only a Deployment can run; "
            f"gate this {kind} by an EvalConfig without them"
        )
        return InvalidCandidate(resource, "PlanNotSupported", message)
    return ResolvedCandidate(resource, EvaluationInputs(spec, model, policy, ledger))
