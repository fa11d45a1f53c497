"""Builds the BackendTLSPolicies of a copy's Services, since a policy attaches to a Service by name."""

from collections.abc import Iterable, Mapping

from releasegate.controller.rollout.replica_sets import COPY_LABEL
from releasegate.digests import compute_digest
from releasegate.json_types import Json
from releasegate.kube.objects import build_owner_reference, get_name


def build_copy_policies(policies: Iterable[Json], service_names: Mapping[str, str], copy: Json) -> list[Json]:
    """Return one policy for each targeted Service and port. `service_names` maps to the copy's Services.

    Where policies conflict, Gateway API applies the oldest, and then the first by name.
    """
    copies: dict[str, Json] = {}
    for policy in sorted(policies, key=lambda item: (item["metadata"]["creationTimestamp"], get_name(item))):
        for ref in policy["spec"].get("targetRefs", []):
            if (ref.get("group", ""), ref["kind"]) != ("", "Service") or ref["name"] not in service_names:
                continue
            target = ref | {"name": service_names[ref["name"]]}
            name = f"{target['name']}-{compute_digest(target)[:8]}"
            metadata = {
                "name": name,
                "namespace": copy["metadata"]["namespace"],
                "labels": {COPY_LABEL: get_name(copy)},
                "ownerReferences": [build_owner_reference(copy)],
            }
            copies.setdefault(name, {"metadata": metadata, "spec": policy["spec"] | {"targetRefs": [target]}})
    return list(copies.values())
