"""The annotation in which admission records who requested the model of a held workload."""

from releasegate.json_types import Json
from releasegate.kube.objects import get_annotations, set_metadata_entry
from releasegate.names import REQUESTER_ANNOTATION


def get_requester(resource: Json, model_id: str) -> str | None:
    """Return None unless the record is of `model_id`: the model can change while admission is down."""
    recorded_id, _, user = get_annotations(resource).get(REQUESTER_ANNOTATION, "").partition(" ")
    return user if user and recorded_id == model_id else None


def set_requester(resource: Json, model_id: str, user: str | None) -> Json:
    value = user and f"{model_id} {user}"
    if get_annotations(resource).get(REQUESTER_ANNOTATION) == value:
        return resource
    return set_metadata_entry(resource, "annotations", REQUESTER_ANNOTATION, value)
