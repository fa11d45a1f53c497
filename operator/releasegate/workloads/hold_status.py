"""The label and the annotation by which a held workload reports its state to health checks."""

from dataclasses import dataclass

from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, get_labels, set_metadata_entry
from releasegate.names import BLOCKED_LABEL, HOLD_MESSAGE_ANNOTATION


@dataclass(frozen=True)
class HoldStatus:
    """Informational only: admission decides nothing by it. The default is that of no hold."""

    message: str | None = None
    is_blocked: bool = False
    """Whether the hold will not lift without an action by a user."""


def get_hold_status(resource: Json) -> HoldStatus:
    return HoldStatus(
        get_annotations(resource).get(HOLD_MESSAGE_ANNOTATION), BLOCKED_LABEL in get_labels(resource)
    )


def apply_hold_status(resource: Json, status: HoldStatus) -> Json:
    if get_hold_status(resource) == status:
        return resource
    labelled = set_metadata_entry(resource, "labels", BLOCKED_LABEL, "true" if status.is_blocked else None)
    return set_metadata_entry(labelled, "annotations", HOLD_MESSAGE_ANNOTATION, status.message)


def build_hold_status_patch(status: HoldStatus) -> Json:
    return {
        "metadata": {
            "labels": {BLOCKED_LABEL: "true" if status.is_blocked else None},
            "annotations": {HOLD_MESSAGE_ANNOTATION: status.message},
        }
    }
