"""Creates a held model's candidate under `collect.createCandidates`, and deletes superseded ones."""

from collections.abc import Sequence

from releasegate.api.candidate import CandidateSpec, ModelValues
from releasegate.controller.events import Event
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.controller.snapshot import InvalidCandidate, resolve_candidate
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import CANDIDATE
from releasegate.kube.objects import get_labels, get_name
from releasegate.names import GENERATED_LABEL, SUBMITTER_ANNOTATION, to_label_value
from releasegate.release.approvals import ResolvedCandidate, find_latest_evaluation
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import LedgerState
from releasegate.release.ledger import find_rejection, get_hold_reason
from releasegate.release.workload import Workload
from releasegate.workload_keys import get_resource_key
from releasegate.workloads.requester import get_requester

type Candidate = ResolvedCandidate | InvalidCandidate


async def sync_generated_candidates(
    context: ReconcileContext,
    workload: Workload,
    policy: ResolvedPolicy,
    state: LedgerState,
    candidates: Sequence[Candidate],
) -> tuple[list[Candidate], Event | None]:
    """Return `candidates` after the changes, and a warning if the API server refused one."""
    remaining = list(candidates)
    try:
        for candidate in candidates:
            if _is_superseded(candidate, workload, policy, state):
                await context.delete(CANDIDATE, candidate.resource)
                remaining.remove(candidate)
        if _needs_candidate(workload, policy, state, remaining):
            created = await context.create(CANDIDATE, _build_candidate(workload, policy, state))
            remaining.append(await resolve_candidate(context, created, state.ledger))
    except ApiError as error:  # a quota or a name conflict must not delay the hold
        message = f"a generated ModelCandidate cannot be created or deleted: {error}"
        return remaining, Event(workload.resource, "CandidateNotGenerated", message, warning=True)
    return remaining, None


def _is_superseded(
    candidate: Candidate, workload: Workload, policy: ResolvedPolicy, state: LedgerState
) -> bool:
    """The baseline is in the ledger and in the receipts, so it does not depend on a candidate."""
    if GENERATED_LABEL not in get_labels(candidate.resource):
        return False
    model_ids = [workload.model.id, state.ledger.incumbent, *(model.id for model in workload.running_models)]
    names = {_build_name(workload, model_id) for model_id in model_ids if model_id}
    return (
        get_name(candidate.resource) not in names or candidate.resource["spec"]["evalConfig"] != policy.name
    )


def _needs_candidate(
    workload: Workload, policy: ResolvedPolicy, state: LedgerState, candidates: Sequence[Candidate]
) -> bool:
    model, ledger = workload.model, state.ledger
    if not (policy.spec.collect and policy.spec.collect.create_candidates and workload.is_held):
        return False
    if model.unclear or model.unpinned or find_rejection(ledger, model):
        return False
    has_candidate = any(
        (item.inputs.model.id, item.inputs.policy.name) == (model.id, policy.name)
        if isinstance(item, ResolvedCandidate)
        else get_name(item.resource) == _build_name(workload, model.id)
        for item in candidates
    )
    return not has_candidate and get_hold_reason(ledger, model, policy) is not None


def _build_candidate(workload: Workload, policy: ResolvedPolicy, state: LedgerState) -> Json:
    model = workload.model
    # With the latest attempt, it reuses that attempt's results, and a model that failed is not resampled.
    latest = find_latest_evaluation(state, model, policy.name)
    spec = CandidateSpec(
        eval_config=policy.name,
        deployment=state.ledger.deployment,
        model=ModelValues.parse(model.values),
        attempt=(latest and latest.record.attempt) or 1,
    )
    requester = get_requester(workload.resource, model.id)
    metadata = {
        "name": _build_name(workload, model.id),
        "namespace": state.ledger.namespace,
        "labels": {GENERATED_LABEL: "true"},
        "annotations": {SUBMITTER_ANNOTATION: requester} if requester else {},
    }
    return {"metadata": metadata, "spec": spec.to_json()}


def _build_name(workload: Workload, model_id: str) -> str:
    return f"{to_label_value(get_resource_key(workload.resource))}-{model_id[:12]}"
