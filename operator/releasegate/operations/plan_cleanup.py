"""Removes a shadow's or canary's traffic and Pods without the operator, for a break-glass."""

import asyncio
from collections.abc import Callable, Sequence

from releasegate.controller.rollout.replica_sets import COPY_LABEL, DRAIN_ANNOTATION
from releasegate.controller.rollout.traffic import TrafficManager
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import REPLICA_SET
from releasegate.kube.objects import get_annotations, get_name
from releasegate.names import DEPLOYMENT_LABEL, to_label_value
from releasegate.operations.session import Session


async def list_plan_replica_sets(session: Session, name: str) -> list[Json]:
    selector = f"{DEPLOYMENT_LABEL}={to_label_value(name)},{COPY_LABEL}"
    return await session.client.list(REPLICA_SET, session.namespace, labelSelector=selector)


async def remove_plan_replica_sets(
    session: Session, replica_sets: Sequence[Json], log: Callable[[str], None]
) -> str | None:
    """Restore the routes, let the gateways drain, and delete the Pods. Return the error if that fails."""
    traffic = TrafficManager(session.client, session.namespace)
    routed = [item for item in replica_sets if DRAIN_ANNOTATION in get_annotations(item)]
    try:
        for replica_set in routed:
            await _restore_routes(traffic, get_name(replica_set))
        await asyncio.sleep(
            max((float(get_annotations(item)[DRAIN_ANNOTATION]) for item in routed), default=0)
        )
        for replica_set in replica_sets:
            await session.client.delete(REPLICA_SET, replica_set)
            log(f"the ReplicaSet {get_name(replica_set)} is deleted, and has no traffic")
    except ApiError as error:
        log(f"the shadow or canary cannot be removed: {error}")
        return str(error)
    return None


async def _restore_routes(traffic: TrafficManager, name: str) -> None:
    """Retry on a conflict: a running operator restores the same routes, and a gateway writes their status."""
    for remaining_tries in reversed(range(5)):
        try:
            await traffic.restore_routes(name)
            return
        except ApiError as error:
            if not (error.is_conflict and remaining_tries):
                raise
