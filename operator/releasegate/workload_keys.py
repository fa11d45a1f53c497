"""The key of a workload: the name of its ledger, and the value of `deployment` in signed records.

A Deployment's key is its name. Another kind's is NAME.KIND.releasegate, which no gated Deployment may have
as its name. So a signature covers the kind, and two kinds of one name share nothing.
"""

from collections.abc import Mapping
from typing import Any

DEPLOYMENT_KIND = "deployment"
KEY_SUFFIX = ".releasegate"


def build_key(kind: str, name: str) -> str:
    return name if kind.lower() == DEPLOYMENT_KIND else f"{name}.{kind.lower()}{KEY_SUFFIX}"


def split_key(key: str) -> tuple[str, str]:
    """Return the kind in lower case, and the name."""
    name, _, kind = key.removesuffix(KEY_SUFFIX).rpartition(".")
    is_qualified = key.endswith(KEY_SUFFIX) and name and kind != DEPLOYMENT_KIND
    return (kind, name) if is_qualified else (DEPLOYMENT_KIND, key)


def format_key(key: str) -> str:
    """Return the form that commands take: NAME for a Deployment, and otherwise KIND/NAME."""
    kind, name = split_key(key)
    return name if kind == DEPLOYMENT_KIND else f"{kind}/{name}"


def describe_key(key: str) -> str:
    """Return the kind and the name, for a message."""
    kind, name = split_key(key)
    return f"{'Deployment' if kind == DEPLOYMENT_KIND else kind} {name}"


def get_resource_key(resource: Mapping[str, Any]) -> str:
    return build_key(resource["kind"], resource["metadata"]["name"])


def get_spec_key(spec: Mapping[str, Any]) -> str:
    """Return the key of the workload that a stored spec names, or "" if it names none."""
    reference = spec.get("workload")
    return build_key(reference["kind"], reference["name"]) if reference else spec.get("deployment", "")
