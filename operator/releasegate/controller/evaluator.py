"""Advances each candidate of a workload to a sealed evaluation, and deletes the objects that it used."""

from releasegate.api.evidence import get_model_digests
from releasegate.api.receipt import Evaluation
from releasegate.controller.evaluation import EvaluationResult, advance_evaluation
from releasegate.controller.jobs.spec import to_request_label
from releasegate.controller.ledger_store import LedgerStore, find_receipts
from releasegate.controller.pending import PendingResult
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.errors import InputError
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import JOB, REPLICA_SET
from releasegate.kube.objects import get_annotations, get_labels, get_name
from releasegate.names import REQUEST_LABEL, SUBMITTER_ANNOTATION
from releasegate.receipts.keys import SealError
from releasegate.release.approvals import ResolvedCandidate, find_evaluation
from releasegate.release.benchmarks import check_benchmark_evidence
from releasegate.release.identity import is_same_model
from releasegate.release.workload import Workload
from releasegate.telemetry import EVALUATION_SECONDS


class Evaluator:
    def __init__(self, context: ReconcileContext, store: LedgerStore, workload: Workload | None) -> None:
        self._context, self._store, self._workload = context, store, workload
        self._active_labels: set[str] = set()
        self._running: dict[str, str] = {}
        """By model id: the name of the candidate whose evaluation is in progress with no error."""
        self.pending: dict[str, PendingResult] = {}
        """By request id, because candidates with the same inputs share one evaluation."""

    async def evaluate(self, candidate: ResolvedCandidate) -> None:
        """Advance the evaluation. An error in it delays neither other candidates, the hold nor a plan."""
        inputs = candidate.inputs
        if inputs.request_id in self.pending or find_evaluation(inputs, self._store.state, self._workload):
            return
        try:
            pending = await self._advance(candidate)
        except SealError:
            raise
        except ApiError as error:
            if error.is_stale or error.status == 0:
                raise
            message = f"the API server answered: {error} (trying again)"
            pending = PendingResult(message, "api_error", requeue_after=5)
        except InputError as error:
            pending = PendingResult(str(error), "refused", final=True)
        if pending:
            self.pending[inputs.request_id] = pending
            if not pending.cause:
                self._running.setdefault(inputs.model.id, get_name(candidate.resource))

    @property
    def stalled_request_ids(self) -> set[str]:
        return {request_id for request_id, pending in self.pending.items() if pending.cause}

    async def _advance(self, candidate: ResolvedCandidate) -> PendingResult | None:
        context, inputs, label = (
            self._context,
            candidate.inputs,
            to_request_label(candidate.inputs.request_id),
        )
        check_benchmark_evidence(inputs.policy.spec, inputs.spec.evidence)
        digests = get_model_digests(inputs.spec.evidence)
        inputs.check_evidence_ownership(
            [find_receipts(context, Evaluation, ("evidence", key)) for key in digests]
        )
        # Called oldest first, so that a race between two Jobs does not decide which evaluation is the latest.
        if (older := self._running.get(inputs.model.id)) and label not in context.memory.started:
            return PendingResult(f"waiting for the evaluation of {older}, an older candidate for this model")
        self._active_labels.add(label)
        started = context.memory.started.setdefault(label, context.now)
        result = await advance_evaluation(context, candidate, self._store.state, self._workload)
        if isinstance(result, PendingResult):
            return result
        await self._seal_result(candidate, result)
        self._active_labels.discard(label)
        EVALUATION_SECONDS.observe((context.now - started).total_seconds())
        return None

    async def _seal_result(self, candidate: ResolvedCandidate, result: EvaluationResult) -> None:
        records = (sealed.record for sealed in self._store.state.evaluations)
        attempts = [
            record.attempts for record in records if is_same_model(record.model, candidate.inputs.model)
        ]
        record = candidate.inputs.build_record(
            result.request,
            result.findings,
            candidate=get_name(candidate.resource),
            submitter=get_annotations(candidate.resource).get(SUBMITTER_ANNOTATION),
            attempts=max(attempts, default=0) + 1,
        )
        await self._store.seal_evaluation(record)

    async def delete_finished_objects(self) -> None:
        """Delete the Jobs and previews of evaluations that are sealed or no longer requested."""
        context = self._context
        for kind in (JOB, REPLICA_SET):
            for resource in context.find(kind):
                if get_labels(resource).get(REQUEST_LABEL) not in (*self._active_labels, None):
                    await context.delete(kind, resource)
        for by_label in (context.memory.jobs, context.memory.started):
            for label in by_label.keys() - self._active_labels:
                del by_label[label]
