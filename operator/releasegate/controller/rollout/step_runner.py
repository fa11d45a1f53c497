"""One iteration of a running plan: create the step's Pods, route traffic, poll Prometheus and decide."""

from collections.abc import Sequence
from dataclasses import dataclass

from releasegate.api.gate import Outcome
from releasegate.api.plan_state import PlanState
from releasegate.controller.rollout import replica_sets, routes, state_machine
from releasegate.controller.rollout.analysis import Analysis
from releasegate.controller.rollout.feasibility import find_feasibility_error
from releasegate.controller.rollout.routes import Steering
from releasegate.controller.rollout.stages import Stage, find_share_check_error
from releasegate.controller.rollout.state_machine import TrafficState
from releasegate.controller.rollout.traffic import TrafficManager
from releasegate.errors import UnavailableError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import SERVICE
from releasegate.kube.objects import get_name
from releasegate.kube.pod_selectors import NETWORK_POLICY, list_pod_selectors
from releasegate.kube.pods import find_ready_pods
from releasegate.release.workload import Workload
from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.isolation import find_selecting_services
from releasegate.workloads.network_policies import find_egress_error


class PlanAbortedError(Exception):
    """The plan cannot continue, whatever the results of its checks."""

    def __init__(self, outcome: Outcome, reason: str, message: str) -> None:
        super().__init__(message)
        self.outcome, self.reason = outcome, reason


@dataclass(frozen=True)
class StepRunner:
    traffic: TrafficManager
    analysis: Analysis
    stages: Sequence[Stage]
    copy_name: str
    """The name of the current stage's ReplicaSet."""
    workload: Workload
    ledger: Json
    now: float

    @property
    def stage(self) -> Stage:
        return self.analysis.stage

    async def advance(self, state: PlanState) -> PlanState:
        replicas = self.workload.rollout.replicas
        state = state.replace(stable_replicas=max(state.stable_replicas, replicas))
        try:
            return await self._run_step(state, self.stage.compute_replicas(replicas, state.stable_replicas))
        except PlanAbortedError as error:
            return state_machine.end_plan(
                state, self.stage, error.outcome, error.reason, str(error), self.now
            )
        except UnavailableError as error:
            if isinstance(error, ApiError) and error.is_conflict:
                raise
            return state_machine.wait_or_time_out(
                state.replace(doubt=str(error)), self.stage, str(error), self.now
            )

    async def _run_step(self, state: PlanState, replicas: int) -> PlanState:
        existing_copy, pods = await self.traffic.read_copy(self.copy_name)
        self._validate_health(state, existing_copy, pods)
        step = state.steps[state.step]
        is_starting = step.state == "Starting"
        try:
            # Route no traffic that could not be evaluated.
            if step.placed_at is None and (preflight_error := await self.analysis.find_preflight_error()):
                raise UnavailableError(preflight_error)
            if existing_copy is None:
                await self._validate_feasibility(state)
            traffic_state = await self._route_traffic(existing_copy, pods, replicas)
        except UnavailableError as error:
            if state.serving_since is None:
                raise
            # Traffic that is already routed is still checked, whatever else fails.
            latest_step = state.steps[state.step - 1] if is_starting else step
            traffic_state = TrafficState(latest_step.reached or 0, str(error))
        if not is_starting:
            poll = await self.analysis.query_metrics(state, [get_name(pod) for pod in find_ready_pods(pods)])
            return state_machine.evaluate_poll(state, self.stages, poll, traffic_state, self.now)
        if not traffic_state.percent and state.serving_since is None:
            detail = traffic_state.pending_reason or "no traffic yet"
            return state_machine.wait_or_time_out(state.replace(doubt=None), self.stage, detail, self.now)
        initial_poll = await self.analysis.query_initial_state(state)
        return state_machine.start_measuring(state, self.stage, initial_poll, traffic_state, self.now)

    async def _validate_feasibility(self, state: PlanState) -> None:
        """Raise UnavailableError, so that the plan starts if the traffic rises or the settings change."""
        stages = self.stages[state.step :]
        traffic = await self.analysis.query_incumbent_traffic(stages, self.workload.rollout.replicas)
        elapsed_seconds = self.now - (state.steps[state.step].started_at or self.now)
        if error := find_share_check_error(stages) or find_feasibility_error(
            stages, traffic, elapsed_seconds
        ):
            raise UnavailableError(error)

    def _validate_health(self, state: PlanState, existing_copy: Json | None, pods: Sequence[Json]) -> None:
        if crash := replica_sets.find_crash(pods, state.serving_since):
            raise PlanAbortedError(Outcome.FAILED, "crashed", crash)
        if evictions := replica_sets.find_repeated_evictions(pods):
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "unavailable", evictions)
        # This includes a removal after a failure that could not be sealed: the model must not be retried.
        if state.serving_since and (existing_copy is None or replica_sets.is_retiring(existing_copy)):
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "unavailable", "its ReplicaSet was removed")
        # A gateway fails the requests for a backend with no Pods, and no Pod's counter records that.
        if self.stage.is_routed and state.serving_since and not find_ready_pods(pods):
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "unavailable", "none of its Pods is ready")

    async def _route_traffic(
        self, existing_copy: Json | None, pods: Sequence[Json], replicas: int
    ) -> TrafficState:
        if self.stage.is_routed:
            return await self._route_by_http_routes(existing_copy, pods, replicas)
        copy = await self._apply_copy(existing_copy, replicas, [])
        ready_count = len(find_ready_pods(pods))
        total_count = ready_count + self.workload.rollout.ready_replicas
        percent = round(100 * ready_count / total_count, 2) if ready_count else 0
        if not replicas:
            return TrafficState(percent, "the Deployment is scaled to 0")
        return TrafficState(percent, replica_sets.describe_unready_pods(copy, pods, replicas))

    async def _apply_copy(self, existing_copy: Json | None, replicas: int, services: Sequence[Json]) -> Json:
        desired = replica_sets.build_replica_set(
            self.copy_name, self.stage, replicas, self.workload.resource, self.ledger, services
        )
        if existing_copy is None and self.stage.is_routed:
            policies = await self.traffic.client.list(NETWORK_POLICY, self.traffic.namespace)
            template = ADAPTER.get_pod_set(self.workload.resource).template
            if error := find_egress_error(policies, template, desired["spec"]["template"]):
                raise UnavailableError(error)
        return await self.traffic.apply_copy(desired, existing_copy)

    async def _route_by_http_routes(
        self, existing_copy: Json | None, pods: Sequence[Json], replicas: int
    ) -> TrafficState:
        copy_name, role = self.copy_name, self.stage.role
        selectors = await list_pod_selectors(self.traffic.client, self.traffic.namespace)
        services = [selector for selector in selectors if selector["kind"] == SERVICE.name]
        template = ADAPTER.get_pod_set(self.workload.resource).template
        production_services = find_selecting_services(template, services)
        service_names = {
            get_name(service): replica_sets.get_copy_service_name(service, copy_name, role)
            for service in production_services
        }
        steering = Steering(role=role, percent=self.stage.weight, twins=service_names)
        all_routes = await self.traffic.list_routes()
        http_routes = [route for route in all_routes if routes.can_apply_steering(route, copy_name, steering)]
        if not http_routes:
            raise UnavailableError("no HTTPRoute in this namespace leads to a Service of the Deployment")
        if role == "shadow":
            await self._validate_mirroring(http_routes, steering)
            if existing_copy:
                _validate_isolation(existing_copy, selectors)
        _validate_gateway_status(http_routes, copy_name)

        copy = await self._apply_copy(existing_copy, replicas, selectors)
        desired = [replica_sets.build_copy_service(service, copy, role) for service in production_services]
        await self.traffic.create_missing(SERVICE, desired, services)
        await self.traffic.copy_tls_policies(service_names, copy)
        reason = replica_sets.describe_unready_pods(copy, pods, replicas)
        if not reason:
            http_routes = [
                await self.traffic.steer_route(route, copy_name, steering) for route in http_routes
            ]
        for route in http_routes:
            if not routes.is_steering_applied(route, copy_name, steering):
                reason = reason or f"releasegate's webhook has not yet rewritten HTTPRoute {get_name(route)}"
            elif not routes.is_accepted(route):
                reason = reason or f"no gateway has accepted HTTPRoute {get_name(route)} yet"
        percent = max(routes.compute_routed_percent(route, service_names.values()) for route in http_routes)
        if role == "shadow" and percent == 100:  # the API server dropped the fraction
            message = "mirroring a fraction needs Gateway API 1.3"
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "cannot_mirror", message)
        return TrafficState(percent, reason)

    async def _validate_mirroring(self, http_routes: Sequence[Json], steering: Steering) -> None:
        for route in http_routes:
            if error := await self.traffic.find_mirror_error(route, steering.twins.values()):
                raise PlanAbortedError(Outcome.INCONCLUSIVE, "cannot_mirror", error)


def _validate_gateway_status(http_routes: Sequence[Json], copy_name: str) -> None:
    """A gateway responds 500 for an unresolved backend, and no Pod's counter records that."""
    errors = [(route, error) for route in http_routes if (error := routes.find_gateway_error(route))]
    for route, error in errors:
        if copy_name in routes.parse_steerings(route):
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "route_rejected", error)
    if errors:  # an existing error would hide one that the new model's backend causes
        raise UnavailableError(errors[0][1])


def _validate_isolation(shadow: Json, selectors: Sequence[Json]) -> None:
    """Abort if a Service or InferencePool selects the shadow's Pods, unless by the copy's own labels."""
    copy_label_keys = {replica_sets.COPY_LABEL, replica_sets.ROLE_LABEL}
    for selector in find_selecting_services(shadow["spec"]["template"], selectors):
        if copy_label_keys.isdisjoint(selector["spec"]["selector"]):
            message = f"{selector['kind']} {get_name(selector)} selects the shadow's Pods"
            raise PlanAbortedError(Outcome.INCONCLUSIVE, "not_isolated", message)
