"""The rollout of a workload whose own status does not report one, from the workloads that it creates."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from releasegate.json_types import Json
from releasegate.release.workload import RolloutState
from releasegate.workloads.paths import read_path
from releasegate.workloads.registry import get_adapter
from releasegate.workloads.retained import RetainAdapter


def get_parent_rollout(adapter: RetainAdapter, resource: Json, children: Sequence[Json]) -> RolloutState:
    """Until the controller updates them, the children report the complete rollout of the previous model."""
    own, template = adapter.get_rollout_state(resource), adapter.get_stored_template(resource)
    states = [get_adapter(child).get_rollout_state(child) for child in children]
    text = json.dumps([child["spec"]["template"] for child in children], ensure_ascii=False)
    values = [read_path(template, path) for path in adapter.profile.model_paths]
    uris = [value for value in values if isinstance(value, str)]
    has_model = all(_contains_uri(text, uri) for uri in [*uris, *adapter.list_images(template)])
    is_updated = (
        own.has_single_revision
        and bool(children)
        and has_model
        and all(state.has_single_revision for state in states)
    )
    is_serving = all(state.is_serving_with(state.available_replicas) for state in states)
    return replace(
        own,
        has_single_revision=is_updated,
        is_complete=is_updated and own.is_complete and all(state.is_complete for state in states),
        available_replicas=own.available_replicas if is_serving else 0,
    )


def _contains_uri(text: str, uri: str) -> bool:
    """A Pod has pvc://CLAIM/PATH as a volume and a subPath, and oci://IMAGE as an image."""
    scheme, _, location = uri.rpartition("://")
    parts = location.split("/", 1) if scheme == "pvc" else [location]
    return all(re.search(rf'{re.escape(part.rstrip("/"))}/?["\s]', text) for part in parts)
