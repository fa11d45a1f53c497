"""The adapter for Deployments, which are held by `spec.paused`."""

import json

from releasegate.api.ledger import ModelIdentity
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import DEPLOYMENT, REPLICA_SET
from releasegate.kube.objects import (
    build_owner_reference,
    get_annotations,
    get_condition,
    get_labels,
    get_name,
    set_metadata_entry,
)
from releasegate.names import HELD_LABEL
from releasegate.release.workload import Hold, Revision, RolloutState
from releasegate.workload_keys import DEPLOYMENT_KIND, KEY_SUFFIX, split_key
from releasegate.workloads import pod_template
from releasegate.workloads.adapter import (
    PodSet,
    PodSetAdapter,
    RevisionAdapter,
    WorkloadAdapter,
    get_selector_keys,
)

_REVISION_ANNOTATION, _HASH_LABEL = "deployment.kubernetes.io/revision", "pod-template-hash"


class DeploymentAdapter(WorkloadAdapter, RevisionAdapter, PodSetAdapter):
    kind = DEPLOYMENT
    revision_kind = REPLICA_SET
    read_model = staticmethod(pod_template.resolve_model)
    write_model = staticmethod(pod_template.write_model)

    def get_template(self, resource: Json) -> Json:
        template: Json = resource["spec"]["template"]
        return template

    def list_pod_specs(self, template: Json) -> list[Json]:
        return [template["spec"]]

    def get_identifying_parts(self, template: Json) -> object:
        return [template["spec"].get(key) for key in ("containers", "initContainers", "volumes")]

    def list_images(self, template: Json) -> list[str]:
        return [container.get("image", "") for container in template["spec"]["containers"]]

    def is_copy(self, resource: Json) -> bool:
        return _REVISION_ANNOTATION in get_annotations(resource)

    def get_hold(self, resource: Json) -> Hold:
        return Hold(bool(resource["spec"].get("paused")), get_labels(resource).get(HELD_LABEL))

    def apply_hold(self, resource: Json, hold: Hold, stored: Json | None) -> Json:
        spec = {key: value for key, value in resource["spec"].items() if key != "paused"}
        labelled = set_metadata_entry(resource, "labels", HELD_LABEL, hold.owner)
        return labelled | {"spec": spec | ({"paused": True} if hold.paused else {})}

    def build_hold_patch(self, hold: Hold) -> Json:
        return {"metadata": {"labels": {HELD_LABEL: hold.owner}}, "spec": {"paused": hold.paused or None}}

    def build_rollback_patch(self, resource: Json, template: Json) -> list[Json]:
        return [
            {"op": "replace", "path": "/spec/template", "value": template},
            {"op": "add", "path": "/spec/paused", "value": False},
        ]

    def build_template_patch(self, resource: Json, template: Json) -> list[Json]:
        return [
            {"op": "test", "path": "/spec/template", "value": self.get_template(resource)},
            {"op": "replace", "path": "/spec/template", "value": template},
        ]

    def get_rollout_state(self, resource: Json) -> RolloutState:
        spec, status = resource["spec"], resource.get("status") or {}
        replicas = spec.get("replicas", 1)
        is_observed = status.get("observedGeneration") == resource["metadata"].get("generation")
        counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas")}
        has_single_revision = is_observed and not spec.get("paused") and counts == {replicas}
        available_replicas = status.get("availableReplicas", 0)
        has_timed_out = get_condition(resource, "Progressing").get("reason") == "ProgressDeadlineExceeded"
        return RolloutState(
            replicas=replicas,
            ready_replicas=status.get("readyReplicas", 0),
            is_complete=has_single_revision and available_replicas == replicas,
            has_single_revision=has_single_revision,
            available_replicas=available_replicas,
            is_observed=is_observed,
            is_stuck=is_observed and has_timed_out,
        )

    def validate_workload(self, resource: Json) -> None:
        if split_key(get_name(resource))[0] != DEPLOYMENT_KIND:
            raise InputError(
                f"metadata.name: the form NAME.KIND{KEY_SUFFIX} is reserved; choose another name"
            )
        if resource["spec"].get("revisionHistoryLimit") == 0:
            raise InputError(
                "spec.revisionHistoryLimit: with 0, a held Deployment that is scaled to zero never gets its "
                "Pods back; set it to 1 or more"
            )

    def get_revision_selector(self, resource: Json) -> str:
        labels = resource["spec"]["selector"].get("matchLabels") or {}
        return ",".join(f"{key}={value}" for key, value in labels.items())

    def get_revision_template(self, revision: Json) -> Json:
        return set_metadata_entry(revision["spec"]["template"], "labels", _HASH_LABEL, None)

    def parse_revision(self, revision: Json, model: ModelIdentity) -> Revision:
        return Revision(
            model=model,
            number=int(get_annotations(revision).get(_REVISION_ANNOTATION, 0)),
            creation_order=(revision["metadata"]["creationTimestamp"], get_name(revision)),
            replicas=revision["spec"].get("replicas", 1),
            available_replicas=revision.get("status", {}).get("availableReplicas", 0),
            template=self.get_revision_template(revision),
            resource=revision,
        )

    def build_revision(self, resource: Json, template: Json) -> Json:
        spec, metadata = resource["spec"], resource["metadata"]
        suffix = compute_digest([metadata["uid"], json.dumps(template, sort_keys=True)])[:10]
        template = set_metadata_entry(template, "labels", _HASH_LABEL, suffix)
        match_labels = (spec["selector"].get("matchLabels") or {}) | {_HASH_LABEL: suffix}
        return {
            "metadata": {
                "name": f"{get_name(resource)[:242].rstrip('-.')}-{suffix}",
                "namespace": metadata["namespace"],
                "labels": template["metadata"]["labels"],
                "annotations": {_REVISION_ANNOTATION: "1"},
                "ownerReferences": [build_owner_reference(resource)],
            },
            "spec": {
                "replicas": spec.get("replicas", 1),
                "minReadySeconds": spec.get("minReadySeconds", 0),
                "selector": spec["selector"] | {"matchLabels": match_labels},
                "template": template,
            },
        }

    def get_pod_set(self, resource: Json, template: Json | None = None) -> PodSet:
        spec = resource["spec"]
        return PodSet(
            template or spec["template"], get_selector_keys(resource), spec.get("minReadySeconds", 0)
        )


ADAPTER = DeploymentAdapter()
