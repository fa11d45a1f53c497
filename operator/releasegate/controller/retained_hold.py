"""The operator's part of the retain strategy. It asks admission to act on the ledger, and unblocks Pods."""

from collections.abc import Collection

from releasegate.api.ledger import Ledger
from releasegate.controller.events import Event
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import POD, STATEFUL_SET
from releasegate.kube.objects import get_condition, get_labels, is_owned_by
from releasegate.names import RELEASE_FIELD_MANAGER
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import get_target
from releasegate.release.ledger import has_served
from releasegate.release.retain import Action, decide_action
from releasegate.release.workload import Workload
from releasegate.workloads.paths import read_path
from releasegate.workloads.reader import read_models, read_workload
from releasegate.workloads.registry import find_controller
from releasegate.workloads.request_record import read_record
from releasegate.workloads.retained import RetainAdapter
from releasegate.workloads.scheduling_gate import build_gate_name, list_gate_names

_POLL_SECONDS = 5
"""A workload's Pods and children are not watched."""


class RetainedHold:
    def __init__(self, context: ReconcileContext, adapter: RetainAdapter) -> None:
        self._context, self._adapter = context, adapter
        self.events: list[Event] = []
        self.warnings: list[Event] = []
        self.requeue_delays: list[float] = []

    async def enforce(
        self,
        workload: Workload,
        ledger: Ledger,
        policy: ResolvedPolicy | None,
        candidate_ids: Collection[str],
    ) -> Workload:
        """Return the stored workload. `candidate_ids` are the ids of the models that have a candidate."""
        if workload.eval_config:
            workload = await self._request_action(workload, ledger, policy, candidate_ids)
        if not (workload.rollout.is_complete or self._adapter.has_gate(workload.resource)):
            await self._delete_blocking_pods(workload, ledger)
            if self._adapter.profile.rollout.child_selector and not workload.rolled_out_model:
                self.requeue_delays.append(_POLL_SECONDS)
        return workload

    async def _request_action(
        self,
        workload: Workload,
        ledger: Ledger,
        policy: ResolvedPolicy | None,
        candidate_ids: Collection[str],
    ) -> Workload:
        context, adapter, resource = self._context, self._adapter, workload.resource
        target, stored, requested = get_target(policy, ledger), workload.model, None
        if read_record(resource):
            template, requested = adapter.get_stored_template(resource), workload.model
            [stored] = await read_models(context.client, context.key.namespace, [template], target, ledger)
        action = decide_action(stored, requested, ledger, policy, is_gated=adapter.has_gate(resource))
        if action is Action.NONE:
            return workload
        # A revert through another tool than the requester's leaves the record, but removes the candidate.
        is_confirmed = workload.model.id in candidate_ids or has_served(ledger, workload.model)
        if action is Action.RELEASE and not is_confirmed:
            message = (
                f"{workload.model.label} is released, but has no ModelCandidate; apply the workload again"
            )
            self.warnings.append(Event(resource, "Held", message, warning=True))
            return workload
        patch = adapter.build_hold_patch(workload.hold)
        patch["metadata"]["resourceVersion"] = resource["metadata"]["resourceVersion"]
        try:
            patched = await context.patch(adapter.kind, resource, patch, fieldManager=RELEASE_FIELD_MANAGER)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            # The recorded fields are validated only now.
            message = f"the held change cannot be stored: {error}; correct it and apply it again"
            self.warnings.append(Event(resource, "ReleaseRefused", message, warning=True))
            self.requeue_delays.append(UNWATCHED_RETRY_SECONDS)
            return workload
        if patched["spec"] == resource["spec"]:  # the mutating webhook was skipped, or could not act
            self.requeue_delays.append(_POLL_SECONDS)
        workload = await read_workload(context.client, patched, target, ledger, revisions=True)
        if not workload.is_held:
            self.events.append(Event(patched, "Released", f"the hold on {workload.model.label} is lifted"))
        return workload

    async def _delete_blocking_pods(self, workload: Workload, ledger: Ledger) -> None:
        """A StatefulSet waits forever for an outdated Pod that is not ready. A ReplicaSet is scaled down."""
        context, resource = self._context, workload.resource
        if not workload.rollout.is_observed:
            return
        gate = build_gate_name(context.key.deployment)
        is_rollback = (
            self._adapter.kind == STATEFUL_SET
            and resource["spec"]["updateStrategy"]["type"] == "RollingUpdate"
            and not read_path(resource, "spec.updateStrategy.rollingUpdate.partition")
            and not workload.rollout.has_single_revision
            and any(has_served(ledger, revision.model) for revision in workload.revisions)
        )
        labels = read_path(resource, "spec.selector.matchLabels") or {}
        pods = await context.client.list(
            POD,
            context.key.namespace,
            labelSelector=",".join(f"{key}={value}" for key, value in labels.items()),
            fieldSelector="" if is_rollback else "spec.nodeName=",
        )
        # The current revision is spared while it is the incumbent's, as its Pods may only be starting.
        is_incumbent = any(revision.model.id == ledger.incumbent for revision in workload.revisions)
        spared = ["updateRevision", "currentRevision"] if is_incumbent else ["updateRevision"]
        for pod in pods:
            is_gated = gate in list_gate_names(pod["spec"])
            is_blocking = is_gated or (is_rollback and _is_outdated_and_unready(pod, resource, spared))
            if is_blocking and (find_controller(pod) or {}).get("kind") == STATEFUL_SET.name:
                if "deletionTimestamp" not in pod["metadata"]:
                    await context.client.delete(POD, pod)
                self.requeue_delays.append(_POLL_SECONDS)


def _is_outdated_and_unready(pod: Json, stateful_set: Json, spared: list[str]) -> bool:
    """`spared` are the fields of the status whose revisions are not outdated."""
    revisions = [stateful_set["status"].get(field) for field in spared]
    is_outdated = get_labels(pod).get("controller-revision-hash") not in revisions
    return (
        is_owned_by(pod, stateful_set) and is_outdated and get_condition(pod, "Ready").get("status") != "True"
    )
