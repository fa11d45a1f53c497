"""Accessors for the metadata and conditions of Kubernetes objects."""

from releasegate.json_types import Json


def get_name(resource: Json) -> str:
    return str(resource["metadata"]["name"])


def get_labels(resource: Json) -> dict[str, str]:
    return resource["metadata"].get("labels") or {}


def get_annotations(resource: Json) -> dict[str, str]:
    return resource["metadata"].get("annotations") or {}


def get_condition(resource: Json, condition_type: str) -> Json:
    """Return the status condition of type `condition_type`, or an empty dict."""
    conditions = (resource.get("status") or {}).get("conditions") or []
    return next((condition for condition in conditions if condition.get("type") == condition_type), {})


def is_owned_by(resource: Json, owner: Json) -> bool:
    """Whether `owner` is the controller owner of `resource`."""
    references = resource["metadata"].get("ownerReferences", [])
    return any(ref["uid"] == owner["metadata"]["uid"] and ref.get("controller") for ref in references)


def build_owner_reference(owner: Json) -> Json:
    identity = {"name": get_name(owner), "uid": owner["metadata"]["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def set_metadata_entry(resource: Json, section: str, key: str, value: str | None) -> Json:
    """Return a copy of `resource` with one label or annotation set, or removed if `value` is None."""
    entries = {name: text for name, text in (resource["metadata"].get(section) or {}).items() if name != key}
    return resource | {
        "metadata": resource["metadata"] | {section: entries | ({key: value} if value else {})}
    }
