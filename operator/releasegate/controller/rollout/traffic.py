"""Reads and writes the copies and the routes of one namespace. Every call is idempotent."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from releasegate.controller.rollout import replica_sets, routes
from releasegate.controller.rollout.backend_policies import build_copy_policies
from releasegate.controller.rollout.routes import Steering
from releasegate.json_types import Json
from releasegate.kube.client import KubeClient
from releasegate.kube.kinds import POD, REPLICA_SET, Kind
from releasegate.kube.objects import get_annotations, get_name
from releasegate.kube.pod_selectors import list_if_served
from releasegate.names import GROUP

_GATEWAY_GROUP = "gateway.networking.k8s.io"
HTTP_ROUTE = Kind(f"{_GATEWAY_GROUP}/v1", "HTTPRoute", "httproutes")
GATEWAY = Kind(f"{_GATEWAY_GROUP}/v1", "Gateway", "gateways")
GATEWAY_CLASS = Kind(f"{_GATEWAY_GROUP}/v1", "GatewayClass", "gatewayclasses")
_TLS_POLICY_KINDS = [
    Kind(f"{_GATEWAY_GROUP}/{version}", "BackendTLSPolicy", "backendtlspolicies")
    for version in ("v1", "v1alpha3")
]
FEATURES_ANNOTATION = f"{GROUP}/supported-features"
"""On a GatewayClass: comma-separated features that it supports, beyond those in its status."""
_GATEWAY_TIMEOUT_SECONDS = 300
"""The longest that a retiring copy waits for a gateway, whose controller may have been removed."""
_GATEWAY_POLL_SECONDS = 1


@dataclass(frozen=True)
class TrafficManager:
    client: KubeClient
    namespace: str

    async def list_routes(self) -> list[Json]:
        return await list_if_served(self.client, HTTP_ROUTE, self.namespace)

    async def read_copy(self, name: str) -> tuple[Json | None, list[Json]]:
        """Return the ReplicaSet `name`, and its Pods."""
        replica_set = await self.client.get(REPLICA_SET, self.namespace, name)
        if replica_set is None:
            return None, []
        return replica_set, await self.client.list(
            POD, self.namespace, labelSelector=f"{replica_sets.COPY_LABEL}={name}"
        )

    async def apply_copy(self, desired: Json, existing: Json | None) -> Json:
        if existing is None:
            return await self.client.create(REPLICA_SET, desired)
        replicas = desired["spec"]["replicas"]
        if existing["spec"]["replicas"] == replicas and not replica_sets.is_retiring(existing):
            return existing
        changes = {
            "metadata": {"annotations": {replica_sets.REMOVAL_ANNOTATION: None}},
            "spec": {"replicas": replicas},
        }
        return await self.client.patch(REPLICA_SET, existing, changes)

    async def create_missing(self, kind: Kind, desired: Sequence[Json], existing: Sequence[Json]) -> None:
        existing_names = {get_name(resource) for resource in existing}
        for resource in desired:
            if get_name(resource) not in existing_names:
                await self.client.create(kind, resource)

    async def copy_tls_policies(self, service_names: Mapping[str, str], copy: Json) -> None:
        """`service_names` maps each of the workload's Services to that of `copy`."""
        for kind in _TLS_POLICY_KINDS:
            if policies := await list_if_served(self.client, kind, self.namespace):
                await self.create_missing(kind, build_copy_policies(policies, service_names, copy), policies)
                return

    async def steer_route(self, route: Json, copy_name: str, steering: Steering) -> Json:
        if routes.is_steering_applied(route, copy_name, steering):
            return route
        return await self.client.patch(HTTP_ROUTE, route, routes.build_steering_patch(copy_name, steering))

    async def admit_route(self, route: Json, old: Json | None) -> Json:
        """Return the route for the webhook to store. One saved during a step can name a deleted copy."""
        steerings = routes.parse_steerings(route) | routes.parse_steerings(old or route)
        deleted_copies = [
            copy_name
            for copy_name in steerings
            if not await self.client.get(REPLICA_SET, self.namespace, copy_name)
        ]
        return routes.apply_steerings(route, old, deleted_copies)

    async def lower_weight(self, copy_name: str, percent: int) -> bool:
        """Limit the copy's traffic to `percent`, and return whether any route is steered to it."""
        steered_routes = [
            route for route in await self.list_routes() if copy_name in routes.parse_steerings(route)
        ]
        for route in steered_routes:
            steering = routes.parse_steerings(route)[copy_name]
            await self.steer_route(
                route, copy_name, steering.replace(percent=min(float(percent), steering.percent))
            )
        return bool(steered_routes)

    async def find_mirror_error(self, route: Json, copy_services: Collection[str]) -> str | None:
        """Return why the gateways of `route` cannot mirror, or None if they can.

        A gateway that lacks the feature can accept the route and then fail all of its requests.
        """
        required = routes.get_required_mirror_features(route, copy_services)
        for parent in route["spec"].get("parentRefs", []):
            subject = f"{parent['name']}, a parent of HTTPRoute {get_name(route)},"
            kind = parent.get("group", _GATEWAY_GROUP), parent.get("kind", GATEWAY.name)
            if kind != (_GATEWAY_GROUP, GATEWAY.name):
                return f"{subject} is not a Gateway, so its support for mirroring is unknown"
            gateway = await self.client.get(GATEWAY, parent.get("namespace", self.namespace), parent["name"])
            if gateway is None:
                return f"{subject} does not exist"
            name = gateway["spec"]["gatewayClassName"]
            gateway_class = await self.client.get(GATEWAY_CLASS, None, name) or {"metadata": {}}
            declared = get_annotations(gateway_class).get(FEATURES_ANNOTATION, "").replace(",", " ").split()
            listed = [
                feature["name"] for feature in gateway_class.get("status", {}).get("supportedFeatures", [])
            ]
            if missing := sorted(required.difference(declared, listed)):
                return (
                    f"GatewayClass {name} does not list {' or '.join(missing)} as supported; remove "
                    "spec.shadow or, if it can mirror, annotate it with "
                    f"{FEATURES_ANNOTATION}={','.join(sorted(required))}"
                )
        return None

    async def retire_copy(self, copy: Json, now: float) -> float | None:
        """Remove the copy's traffic, and delete it once drained. Return the seconds until the next call."""
        if replica_sets.DRAIN_ANNOTATION in get_annotations(copy) and (
            delay := await self._drain_copy(copy, now)
        ):
            return delay
        await self.client.delete(REPLICA_SET, copy)  # its Pods, Services and policies are garbage-collected
        return None

    async def _drain_copy(self, copy: Json, now: float) -> float:
        """The drain time starts when the gateways have observed the restored routes. Return 0 after it."""
        annotations = get_annotations(copy)
        generations: dict[str, int] = json.loads(
            annotations.get(replica_sets.RESTORED_ROUTES_ANNOTATION, "{}")
        )
        restored = await self.restore_routes(get_name(copy))
        if restored or not replica_sets.is_retiring(copy):
            generations |= {get_name(route): route["metadata"]["generation"] for route in restored}
            if await self._are_routes_observed(generations):
                generations = {}
        else:
            remaining_seconds = float(annotations[replica_sets.REMOVAL_ANNOTATION]) - now
            if not generations or remaining_seconds <= -_GATEWAY_TIMEOUT_SECONDS:
                return max(remaining_seconds, 0)
            if not await self._are_routes_observed(generations):
                return _GATEWAY_POLL_SECONDS
            generations = {}
        drain_seconds = float(annotations[replica_sets.DRAIN_ANNOTATION])
        changes = {
            replica_sets.REMOVAL_ANNOTATION: f"{now + drain_seconds:.3f}",
            replica_sets.RESTORED_ROUTES_ANNOTATION: json.dumps(generations) if generations else None,
        }
        await self.client.patch(REPLICA_SET, copy, {"metadata": {"annotations": changes}})
        return _GATEWAY_POLL_SECONDS if generations else drain_seconds

    async def _are_routes_observed(self, generations: Mapping[str, int]) -> bool:
        return all(
            routes.is_generation_observed(route, generations.get(get_name(route), 0))
            for route in await self.list_routes()
        )

    async def restore_routes(self, copy_name: str) -> list[Json]:
        """Remove the copy from every route, and return the routes that had it, as restored."""
        all_routes = await self.list_routes()
        restored = [await self._restore_route(route, copy_name) for route in all_routes]
        # Every route is checked, because one whose last patch was lost has no label or annotation left.
        for route in restored:
            if changes := routes.build_ownership_release_patch(route):
                await self.client.patch(HTTP_ROUTE, route, changes)
        return [
            route
            for previous, route in zip(all_routes, restored, strict=True)
            if copy_name in routes.parse_steerings(previous)
        ]

    async def _restore_route(self, route: Json, copy_name: str) -> Json:
        if steering := routes.parse_steerings(route).get(copy_name):
            patch = routes.build_steering_patch(copy_name, steering.replace(percent=0.0))
            route = await self.client.patch(HTTP_ROUTE, route, patch)
        # The annotation remains if the webhook was unreachable, and a rollback must not wait for it.
        if copy_name in routes.parse_steerings(route):
            route = await self.client.replace(HTTP_ROUTE, routes.apply_steerings(route, None))
        return route
