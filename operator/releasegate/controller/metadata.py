"""Metadata of the objects that the operator creates for a Deployment."""

from releasegate.json_types import Json
from releasegate.names import DEPLOYMENT_LABEL, to_label_value


def build_child_metadata(deployment: str, labels: dict[str, str] | None = None) -> Json:
    """Return metadata by which the operator watches an object, and reconciles `deployment` on a change."""
    return {
        "labels": {**(labels or {}), DEPLOYMENT_LABEL: to_label_value(deployment)},
        "annotations": {DEPLOYMENT_LABEL: deployment},  # a label is too short for some names
    }
