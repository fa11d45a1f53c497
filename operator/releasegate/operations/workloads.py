"""Resolves the workload that a command names, with the cluster's profiles."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

from releasegate.api.profile import WorkloadProfile
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import CONFIG_MAP, DEPLOYMENT
from releasegate.kube.objects import get_name
from releasegate.names import EVAL_CONFIG_LABEL, PROFILES_CONFIG_MAP
from releasegate.operations.session import Session
from releasegate.workload_keys import DEPLOYMENT_KIND, build_key, split_key
from releasegate.workloads import registry
from releasegate.workloads.reader import list_if_installed
from releasegate.workloads.retained import RetainAdapter

_CANDIDATE_NAMES = ("candidate", "candidates", "modelcandidate", "modelcandidates", "mc")


def is_workload_reference(reference: str) -> bool:
    """Return whether `[KIND/]NAME` has a KIND, other than that of a ModelCandidate."""
    return _get_kind(reference) not in ("", *_CANDIDATE_NAMES)


async def resolve_key(session: Session, reference: str) -> str:
    """Return the key of the workload `[KIND/]NAME`. KIND is as in kubectl, and defaults to Deployment."""
    kind, name = _get_kind(reference), reference.rpartition("/")[2]
    if not kind:
        kind, name = split_key(name)
    if kind in (DEPLOYMENT_KIND, DEPLOYMENT.plural, "deploy"):
        return name
    await load_profiles(session)
    known = registry.list_known_adapters()
    for adapter in known:
        if kind in (adapter.kind.name.lower(), adapter.kind.plural, *adapter.profile.short_names):
            return build_key(adapter.kind.name, name)
    kinds = ", ".join([DEPLOYMENT_KIND, *(adapter.kind.name.lower() for adapter in known)])
    raise InputError(f"{reference}: {kind} is not a workload kind of this cluster; use one of {kinds}")


async def read_resource(session: Session, key: str) -> Json:
    """Return the workload `key`, which `resolve_key` has returned."""
    kind, name = split_key(key)
    if (adapter := registry.find_adapter(key)) is None:
        raise InputError(f"the kind {kind} is not gated; enable it under `workloads` in the chart's values")
    resource = await session.require_resource(adapter.kind, name)
    if kind == DEPLOYMENT_KIND and registry.find_controller(resource):  # it may be a child
        await load_profiles_if_installed(session)
    return resource


async def watch_workload(session: Session, resource: Json) -> AsyncIterator[Json | None]:
    """Yield the workload whenever its rollout may have advanced, or None once it is deleted."""
    adapter, name = registry.get_adapter(resource), get_name(resource)
    while isinstance(adapter, RetainAdapter) and adapter.profile.rollout.child_selector:
        yield await session.client.get(adapter.kind, session.namespace, name)
        await asyncio.sleep(1)  # the status of a child changes, and its own need not
    async for update in session.client.watch_object(adapter.kind, session.namespace, name):
        yield update


async def list_labelled_workloads(client: KubeClient, namespace: str | None) -> list[Json]:
    """The profiles must be loaded. In one namespace, a kind other than Deployment is omitted after a 403."""

    async def list_kind(adapter: registry.Adapter) -> list[Json]:
        try:
            return await list_if_installed(client, adapter.kind, namespace, labelSelector=EVAL_CONFIG_LABEL)
        except ApiError as error:
            if error.status != 403 or adapter.kind == DEPLOYMENT or namespace is None:
                raise
            return []

    listings = await asyncio.gather(*map(list_kind, registry.list_adapters()))
    return [item for items in listings for item in items if not registry.find_parent(item)]


async def load_profiles(session: Session) -> None:
    """The chart writes the ConfigMap, so this works with the operator down."""
    config_map = await session.client.get(
        CONFIG_MAP, await session.get_operator_namespace(), PROFILES_CONFIG_MAP
    )
    entries = (config_map or {}).get("data", {}).items()
    registry.load_profiles({kind: WorkloadProfile.parse(json.loads(text), kind) for kind, text in entries})


async def load_profiles_if_installed(session: Session) -> None:
    """A command about a Deployment works without the profiles, and without the right to read them."""
    with contextlib.suppress(InputError):
        await load_profiles(session)


def _get_kind(reference: str) -> str:
    """kubectl also accepts KIND.GROUP."""
    return reference.rpartition("/")[0].partition(".")[0].lower()
