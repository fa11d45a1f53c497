"""Supplies the evidence of a request whose EvalConfig has `collect`: reused from receipts, or collected."""

from dataclasses import replace

from releasegate.api.benchmarks import UNNAMED
from releasegate.api.evidence import FileRef
from releasegate.controller.collection.preview_source import read_candidate_template, read_incumbent_template
from releasegate.controller.collection.state_machine import (
    CollectionStateMachine,
    NextTry,
    Role,
    build_output_uri,
)
from releasegate.controller.jobs.runner import run_job
from releasegate.controller.jobs.task_spec import build_twin_job
from releasegate.controller.pending import PendingResult
from releasegate.controller.reconcile_context import UNWATCHED_RETRY_SECONDS, ReconcileContext
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.evaluation.collector import attempts, cache_key
from releasegate.evaluation.collector.attempts import CollectionTask
from releasegate.evaluation.collector.cache_key import CollectedEvidence, Collections
from releasegate.evaluation.protocol import EarlyStop
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.release.approvals import ResolvedCandidate
from releasegate.release.benchmarks import split_request
from releasegate.release.history import LedgerState
from releasegate.release.request import EvaluationRequest
from releasegate.release.workload import Workload
from releasegate.workload_keys import describe_key
from releasegate.workloads.registry import get_adapter


class CollectionCoordinator:
    """Runs one preview at a time, so that an evaluation never needs the accelerators of two models."""

    def __init__(
        self,
        context: ReconcileContext,
        candidate: ResolvedCandidate,
        state: LedgerState,
        workload: Workload | None,
    ) -> None:
        self._context, self._candidate, self._state, self._workload = context, candidate, state, workload
        self._inputs, self._policy = candidate.inputs, candidate.inputs.policy.spec
        self._is_incumbent = state.ledger.incumbent == candidate.inputs.model.id

    async def advance(self) -> tuple[EvaluationRequest, Json] | PendingResult:
        """Return the request with its evidence, and the receipt details that record its origin."""
        cache_key.reject_uploaded_evidence(self._policy, self._inputs.spec.evidence)
        request = self._inputs.build_request()
        if not self._policy.suite_traits.gates_results:
            return await self._collect_artifact_evidence(request)
        names = self._inputs.policy.compared_benchmarks if self._state.ledger.incumbent else {}
        compared = {
            name: CollectionTask(name, policy)
            for name, policy in request.policy.split_benchmarks().items()
            if name in names and not policy.baseline
        }
        # The baseline comes first, because the decision to stop early compares with it.
        baselines = {} if self._is_incumbent else await self._collect_baselines(compared)
        if isinstance(baselines, PendingResult):
            await self._build_machine("candidate").suspend()
            return baselines
        collections = await self._collect_pools(cache_key.add_baselines(request, baselines))
        if isinstance(collections, PendingResult):
            return collections
        if self._is_incumbent:
            baselines = {name: collections[name] for name in compared}
        return cache_key.add_collections(request, collections, baselines)

    async def _collect_baselines(self, tasks: dict[str, CollectionTask]) -> Collections | PendingResult:
        ledger, evaluations = self._state.ledger, self._state.evaluations
        cached = {
            name: baseline
            for name, task in tasks.items()
            if (baseline := cache_key.find_cached_baseline(task.policy, name, ledger, evaluations))
        }
        collected = await self._run_tasks("incumbent", [tasks[name] for name in tasks if name not in cached])
        if isinstance(collected, PendingResult):
            return collected
        return cached | {
            name: item.add_details(cache_key.build_cache_key(tasks[name].policy, ledger.incumbent or ""))
            for name, item in collected.items()
        }

    async def _collect_pools(self, request: EvaluationRequest) -> Collections | PendingResult:
        """Return the pooled attempts of each benchmark, including this candidate's."""
        inputs, requests = self._inputs, split_request(request)
        keys, pools, tasks = {}, {}, {}
        for name, benchmark in requests.items():
            keys[name] = cache_key.build_cache_key(benchmark.policy, inputs.model.id)
            if pool := attempts.find_pool(keys[name], name, self._state.evaluations):
                pools[name] = pool
            task = CollectionTask(name, benchmark.policy)
            # The incumbent's results are a baseline, which must be complete.
            if attempts.allows_early_stop(benchmark.policy) and not self._is_incumbent:
                stop = EarlyStop(
                    seed=inputs.request_id, baseline=benchmark.baseline, benchmark_count=len(requests)
                )
                task = replace(task, early_stop=stop)
            if planned := attempts.plan_task(task, pool, inputs.spec.attempt):
                tasks[name] = planned
        collected = await self._run_tasks("candidate", [*tasks.values()])
        if isinstance(collected, PendingResult):
            return collected
        for name, item in collected.items():
            collection = item.add_details(keys[name] | {"attempt": inputs.spec.attempt})
            pools[name] = attempts.extend_pool(pools.get(name), tasks[name], collection)
        return pools

    async def _collect_artifact_evidence(
        self, request: EvaluationRequest
    ) -> tuple[EvaluationRequest, Json] | PendingResult:
        """Collect the live probes and the twin of a clustering model. Its attempts are not pooled."""
        inputs, collect, artifact = self._inputs, self._policy.collect, request.evidence.artifact
        assert collect is not None
        key = cache_key.build_cache_key(request.policy, inputs.model.id) | {"attempt": inputs.spec.attempt}
        key |= {"artifact": artifact.sha256} if artifact and collect.twin else {}
        cached = attempts.find_pool(key, UNNAMED, self._state.evaluations)
        tasks = [CollectionTask(UNNAMED, request.policy)] if collect.endpoint and not cached else []
        collected = await self._run_tasks("candidate", tasks)
        if isinstance(collected, PendingResult):
            return collected
        probes = cached or collected.get(UNNAMED, CollectedEvidence([], {})).add_details(key)
        twin = probes.twin if collect.twin else request.evidence.twin
        if collect.twin and not twin:
            output_uri = build_output_uri(self._candidate, "twin")
            job = build_twin_job(self._candidate, collect.twin, output_uri, self._context.operator.settings)
            result = await run_job(self._context, job, inputs.request_id, store_result=True)
            if isinstance(result, PendingResult):
                return result.prefix_message("training the twin")
            twin = FileRef.parse(result.findings and result.findings.details)
        request = request.replace(evidence=request.evidence.replace(twin=twin))
        return cache_key.add_collections(request, {UNNAMED: probes}, {})

    async def _run_tasks(self, role: Role, tasks: list[CollectionTask]) -> Collections | PendingResult:
        """Run `tasks` against one preview. Finished results count even if the workload has changed since."""
        machine = self._build_machine(role, tasks)
        if not machine.is_done and (pending := await self._advance_machine(role, machine)):
            return pending
        return await machine.finish()

    async def _advance_machine(self, role: Role, machine: CollectionStateMachine) -> PendingResult | None:
        context, inputs, workload = self._context, self._inputs, self._workload
        resource = workload.resource if workload else await context.read_live_workload()
        try:
            if resource is None:
                raise InputError("it does not exist")
            template = await read_candidate_template(context, inputs, resource, workload)
        except ApiError:
            raise
        except InputError as error:
            for any_role in ("candidate", "incumbent"):
                await self._build_machine(any_role).cancel()
            name, cause = context.key.deployment, "refused" if resource else None
            message = f"waiting for the {describe_key(name)}, which the preview copies: {error}"
            return PendingResult(message, cause, bool(resource), UNWATCHED_RETRY_SECONDS)
        if isinstance(template, PendingResult):
            await machine.suspend()
            return template
        outcome = await machine.advance(compute_digest(template))
        if isinstance(outcome, NextTry):
            model = inputs.model
            if role == "incumbent":
                model, template = await read_incumbent_template(context, inputs, self._state, resource)
            pod_set = get_adapter(resource).get_pod_set(resource, template)
            outcome = await machine.start_try(outcome, pod_set, model.values)
        return outcome and outcome.prefix_message(f"collecting from the {role}")

    def _build_machine(self, role: Role, tasks: list[CollectionTask] | None = None) -> CollectionStateMachine:
        return CollectionStateMachine(self._context, self._candidate, role, tasks or [])
