"""Decides whether a preview may start, and which Pod template it runs."""

from releasegate.api.ledger import ModelIdentity
from releasegate.controller.pending import PendingResult
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.release.evaluation_inputs import EvaluationInputs
from releasegate.release.history import LedgerState
from releasegate.release.identity import describe_differences
from releasegate.release.workload import Workload
from releasegate.workload_keys import describe_key
from releasegate.workloads.reader import find_served_template, read_workload
from releasegate.workloads.registry import get_adapter


async def read_candidate_template(
    context: ReconcileContext, inputs: EvaluationInputs, resource: Json, workload: Workload | None
) -> Json | PendingResult:
    """Return the template of the candidate's preview, or the reason that no preview may start.

    A preview has the workload's service account and Secrets. Only the EvalConfig that the workload's label
    names can allow it a model of the candidate's choice, because a candidate may name any EvalConfig.
    """
    adapter = get_adapter(resource)
    policy, template = inputs.policy.spec, adapter.get_template(resource)
    adapter.get_pod_set(resource)  # it raises for a kind that has no preview
    assert policy.collect is not None
    if workload is None or workload.eval_config != inputs.policy.name:
        workload = await read_workload(context.client, resource, policy.target, None, revisions=False)
    if workload.model.id == inputs.model.id:
        return template
    is_governed = workload.eval_config == inputs.policy.name
    if is_governed and policy.collect.preview.allow_unrequested:
        return adapter.write_model(template, policy.target, inputs.spec.model)
    differences = f" ({describe_differences(inputs.model, workload.model)})" if is_governed else ""
    label = (
        "" if is_governed else f" and label the {adapter.kind.name} {EVAL_CONFIG_LABEL}={inputs.policy.name}"
    )
    return PendingResult(
        f"waiting for the {describe_key(context.key.deployment)} to request this model{differences}, "
        "because a preview runs with its service account and Secrets; change its model, or set "
        f"collect.preview.allowUnrequested in the EvalConfig{label}",
        # An unlabelled Deployment and a ConfigMap that identifies the model are not watched.
        requeue_after=None if is_governed and not workload.model.unclear else UNWATCHED_RETRY_SECONDS,
    )


async def read_incumbent_template(
    context: ReconcileContext, inputs: EvaluationInputs, state: LedgerState, resource: Json
) -> tuple[ModelIdentity, Json]:
    """Return the incumbent with the template it serves with. The candidate's settings could impair it."""
    incumbent_id, target = state.ledger.incumbent or "", inputs.policy.spec.target
    workload = await read_workload(context.client, resource, target, inputs.ledger, revisions=True)
    models = (entry.model for entry in state.history if entry.model)
    recorded = next((model for model in models if model.id == incumbent_id), None)
    if served := find_served_template(incumbent_id, workload, target, recorded):
        return served
    raise InputError("the incumbent cannot be started again; pin spec.baseline in the EvalConfig")
