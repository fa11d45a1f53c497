"""Lists the objects that select Pods by their labels, such as Services and InferencePools."""

from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import SERVICE, Kind

NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
_INFERENCE_POOL = Kind("inference.networking.k8s.io/v1", "InferencePool", "inferencepools")
_ALPHA_INFERENCE_POOL = Kind("inference.networking.x-k8s.io/v1alpha2", "InferencePool", "inferencepools")


async def list_if_served(client: KubeClient, kind: Kind, namespace: str) -> list[Json]:
    """Return the objects of `kind`, or an empty list if its CRD is not installed."""
    try:
        return await client.list(kind, namespace)
    except ApiError as error:
        if error.status == 404:
            return []
        raise


async def list_pod_selectors(client: KubeClient, namespace: str) -> list[Json]:
    """Return the Services and InferencePools. In all of them, `spec.selector` is a plain map of labels."""
    pools = [
        pool | {"spec": {"selector": pool["spec"]["selector"].get("matchLabels")}}
        for pool in await list_if_served(client, _INFERENCE_POOL, namespace)
    ]
    alpha_pools = await list_if_served(client, _ALPHA_INFERENCE_POOL, namespace)
    return [*await client.list(SERVICE, namespace), *pools, *alpha_pools]
