"""The adapter for kinds with no sound pause. Admission stores the old fields, and records the requested ones.

A template of such a kind is the object reduced to `kind` and the retained fields of `spec`.
"""

import copy

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.profile import WorkloadProfile, is_within
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import STATEFUL_SET, Kind
from releasegate.kube.objects import get_annotations, get_labels
from releasegate.names import REQUESTED_ANNOTATION
from releasegate.release.workload import Hold, PauseOwner, RolloutState
from releasegate.workload_keys import get_resource_key
from releasegate.workloads import pod_template, scheduling_gate
from releasegate.workloads.adapter import PodSet, PodSetAdapter, WorkloadAdapter, get_selector_keys
from releasegate.workloads.paths import read_path, write_path
from releasegate.workloads.request_record import RetainedParts, read_record, remove_record, write_record

_MAX_KEY_LENGTH = 253
_RECORD_PATH = f"/metadata/annotations/{REQUESTED_ANNOTATION.replace('/', '~1')}"
_RESTORE_LABEL = "velero.io/restore-name"


class RetainAdapter(WorkloadAdapter, PodSetAdapter):
    def __init__(self, name: str, profile: WorkloadProfile) -> None:
        self.kind, self.profile = Kind(profile.api_version, name, profile.plural), profile
        self.keys = [subtree.removeprefix("spec.") for subtree in profile.subtrees]
        self.can_report_hold = not profile.propagates_metadata

    def get_stored_template(self, resource: Json) -> Json:
        """Return the template that the kind's controller sees, without the scheduling gate."""
        return self._build_template(resource.get("spec") or {})

    def get_template(self, resource: Json) -> Json:
        record = read_record(resource)
        return self._build_template(record.spec) if record else self.get_stored_template(resource)

    def _build_template(self, spec: Json) -> Json:
        template = {"kind": self.kind.name, "spec": {key: spec[key] for key in self.keys if key in spec}}
        return scheduling_gate.remove_gate(template, self.profile)

    def list_pod_specs(self, template: Json) -> list[Json]:
        pod_specs = (read_path(template, location.path) for location in self.profile.pod_specs)
        return [pod_spec for pod_spec in pod_specs if isinstance(pod_spec, dict)]

    def get_identifying_parts(self, template: Json) -> object:
        return template["spec"]

    def list_images(self, template: Json) -> list[str]:
        containers = (item for pod in self.list_pod_specs(template) for item in pod.get("containers") or [])
        return [container["image"] for container in containers if container.get("image")]

    def read_model(self, template: Json, target: Target) -> ModelValues:
        paths, optional = pod_template.get_field_names(target, "path"), self.profile.model_paths
        for path in optional:
            if read_path(template, path) and not any(is_within(path, field) for field in paths):
                raise InputError(f"{path} selects a model; add path:{path} to target.modelFields")
        values = {path: read_path(template, path) for path in paths}
        for path, value in values.items():
            if not any(is_within(path, subtree) for subtree in self.profile.subtrees):
                subtrees = ", ".join(self.profile.subtrees)
                raise InputError(f"path:{path} cannot be held; use a path within {subtrees}")
            if value is None and path not in optional:
                raise InputError(f"{path} is missing; set it, or correct path:{path}")
        models = [
            pod_template.resolve_model({"spec": pod_spec}, pod_target)
            for pod_spec, pod_target in self._list_pod_targets(template, target)
        ] or [ModelValues()]
        if any(model != models[0] for model in models):
            raise InputError("the Pod templates differ in the model fields; use a path: field for each")
        return models[0].replace(
            paths={path: item for path, item in values.items() if item is not None} or None
        )

    def write_model(self, template: Json, target: Target, values: ModelValues) -> Json:
        template = copy.deepcopy(template)
        for pod_spec, pod_target in self._list_pod_targets(template, target):
            pod_spec.update(pod_template.write_model({"spec": pod_spec}, pod_target, values)["spec"])
        for path in pod_template.get_field_names(target, "path"):
            write_path(template, path, copy.deepcopy((values.paths or {}).get(path)))
        return template

    def _list_pod_targets(self, template: Json, target: Target) -> list[tuple[Json, Target]]:
        """Return each Pod spec that has containers, with the model fields that are not paths."""
        fields = [field for field in target.model_fields_ if not field.startswith("path:")]
        pod_specs = [pod_spec for pod_spec in self.list_pod_specs(template) if pod_spec.get("containers")]
        if fields and not pod_specs:
            raise InputError(f"this {self.kind.name} has no container for {fields[0]}; use path: fields")
        return [(pod_spec, target.replace(model_fields_=fields)) for pod_spec in pod_specs if fields]

    def is_copy(self, resource: Json) -> bool:
        is_exported = "generation" in resource["metadata"] or _RESTORE_LABEL in get_labels(resource)
        return is_exported or self.get_hold(resource).is_held

    def has_gate(self, resource: Json) -> bool:
        return scheduling_gate.has_gate(resource, self.profile)

    def get_hold(self, resource: Json) -> Hold:
        return Hold(True, PauseOwner.GATE) if read_record(resource) or self.has_gate(resource) else Hold()

    def apply_hold(self, resource: Json, hold: Hold, stored: Json | None) -> Json:
        """With no `stored` object to retain, a hold is a scheduling gate."""
        resource = scheduling_gate.remove_gate(resource, self.profile)
        if not hold.paused:
            record = read_record(resource)
            return remove_record(record.insert(resource, self.keys) if record else resource)
        if stored is None:
            return scheduling_gate.add_gate(resource, self.profile, get_resource_key(resource))
        retained = RetainedParts.extract(stored, self.keys).insert(resource, self.keys)
        return write_record(retained, RetainedParts.extract(resource, self.keys))

    def build_hold_patch(self, hold: Hold) -> Json:
        """It is empty: if the operator wrote the fields, the user's next server-side apply would conflict."""
        return {"metadata": {}}

    def build_rollback_patch(self, resource: Json, template: Json) -> list[Json]:
        patch: list[Json] = []
        for key in self.keys:
            if key in template["spec"]:
                patch.append({"op": "add", "path": f"/spec/{key}", "value": template["spec"][key]})
            elif key in resource["spec"]:
                patch.append({"op": "remove", "path": f"/spec/{key}"})
        if REQUESTED_ANNOTATION in get_annotations(resource):
            patch.append({"op": "remove", "path": _RECORD_PATH})
        return patch

    def build_template_patch(self, resource: Json, template: Json) -> list[Json]:
        record = get_annotations(resource).get(REQUESTED_ANNOTATION)
        path, value = (_RECORD_PATH, record) if record else ("/spec", resource["spec"])
        return [{"op": "test", "path": path, "value": value}, *self.build_rollback_patch(resource, template)]

    def get_rollout_state(self, resource: Json) -> RolloutState:
        """Return the rollout of the stored template."""
        rollout = self.profile.rollout
        desired = read_path(resource, rollout.replicas) if rollout.replicas else None
        replicas = 1 if desired is None else desired
        generation = str(resource["metadata"].get("generation"))
        # Argo Rollouts writes the generation as a string.
        is_observed = (
            not (path := rollout.observed_generation) or str(read_path(resource, path)) == generation
        )
        is_updated = (
            is_observed
            and not self.has_gate(resource)
            and all((read_path(resource, path) or 0) == replicas for path in rollout.updated_replicas)
            and all(read_path(resource, left) == read_path(resource, right) for left, right in rollout.equal)
        )
        count = read_path(resource, path) or 0 if (path := rollout.available_replicas) else replicas
        is_ready = all(read_path(resource, path) == value for path, value in rollout.ready.items())
        available_replicas = count if is_ready else 0
        return RolloutState(
            replicas=replicas,
            ready_replicas=available_replicas,
            is_complete=is_updated and available_replicas == replicas,
            has_single_revision=is_updated,
            available_replicas=available_replicas,
            is_observed=is_observed,
        )

    def validate_workload(self, resource: Json) -> None:
        profile = self.profile
        if len(get_resource_key(resource)) > _MAX_KEY_LENGTH:
            raise InputError(
                f"metadata.name: with its kind it exceeds {_MAX_KEY_LENGTH} characters; shorten it"
            )
        if profile.workload_ref and read_path(resource, profile.workload_ref):
            raise InputError(
                f"{profile.workload_ref}: the model is outside this {self.kind.name}, so its label would "
                "gate nothing; label the Deployment instead, or move the template here"
            )
        partition = read_path(resource, "spec.updateStrategy.rollingUpdate.partition")
        if self.kind == STATEFUL_SET and partition and self.has_gate(resource):
            raise InputError(
                "spec.updateStrategy.rollingUpdate.partition: the Pods below it would never be scheduled; "
                "set it to 0 until the first model is released"
            )

    def get_pod_set(self, resource: Json, template: Json | None = None) -> PodSet:
        paths = [location.path for location in self.profile.pod_specs]
        if len(paths) != 1 or not paths[0].endswith(".spec"):
            raise InputError(
                f"a preview copies a single Pod template, which a {self.kind.name} does not have; "
                "remove collect from the EvalConfig, and give evidence in the candidate"
            )
        pod = copy.deepcopy(
            read_path(template or self.get_template(resource), paths[0].removesuffix(".spec"))
        )
        if pod is None:
            raise InputError(f"{paths[0]} is missing")
        # Like a new replica, a preview gets empty volumes. They are deleted with it.
        for claim in resource["spec"].get("volumeClaimTemplates") or []:
            name = claim["metadata"]["name"]
            volume = {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}
            others = [item for item in pod["spec"].get("volumes") or [] if item["name"] != name]
            pod["spec"]["volumes"] = [*others, volume]
        return PodSet(pod, get_selector_keys(resource), resource["spec"].get("minReadySeconds", 0))
