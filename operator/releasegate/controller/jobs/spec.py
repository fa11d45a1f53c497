"""Builds Job manifests: restricted Pod security, no API token, and evidence mounted read-only. No I/O."""

import contextlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from releasegate.api.evidence import FileRef, find_file_refs
from releasegate.controller.jobs.state import GATE_CONTAINER, QUEUE_LABEL
from releasegate.controller.metadata import build_child_metadata
from releasegate.controller.settings import Settings
from releasegate.digests import compute_digest
from releasegate.errors import InputError
from releasegate.evaluation.compression import compress_json
from releasegate.json_types import Json
from releasegate.kube.objects import build_owner_reference
from releasegate.names import EVIDENCE_MOUNTS, GROUP, REQUEST_ID_VARIABLE, REQUEST_LABEL, REQUEST_VARIABLE
from releasegate.release.approvals import ResolvedCandidate
from releasegate.release.request import EvaluationRequest
from releasegate.uris import get_scheme, split_uri

STEP_LABEL = f"{GROUP}/step"
SPEC_ANNOTATION = f"{GROUP}/spec"
_MAX_VARIABLE_BYTES = 120_000  # Linux starts no process with a variable over 128 KiB
_UNPRIVILEGED: Json = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


class JobOptions(NamedTuple):
    """The settings in which a Job differs from a gate Job."""

    spec_overrides: Json | None = None
    output_uri: str = ""
    """If it is on a volume, that volume is mounted read-write."""
    init_containers: tuple[Json, Json] | None = None
    """The prepare container and the user's container."""


def to_request_label(request_id: str) -> str:
    return request_id[:32]


def build_gate_job(candidate: ResolvedCandidate, request: EvaluationRequest, settings: Settings) -> Json:
    env = [build_json_variable(REQUEST_VARIABLE, request.to_json(), can_compress=True)]
    container = build_gate_container(candidate, env, settings)
    effective_request = request.replace(evidence=request.evidence.remove_baselines())
    file_refs = [ref for _, ref in find_file_refs(effective_request)]
    return build_job(candidate, "gates", container, file_refs, JobOptions(), settings)


def build_gate_container(candidate: ResolvedCandidate, env: list[Json], settings: Settings) -> Json:
    policy = candidate.inputs.policy.spec
    request_id = {"name": REQUEST_ID_VARIABLE, "value": candidate.inputs.request_id}
    return {
        "name": GATE_CONTAINER,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": ["job"],
        "envFrom": policy.job_template.env_from,
        "env": [*(policy.job_template.env or []), *policy.build_job_env(), request_id, *env],
        "resources": policy.job_template.resources or settings.job_resources,
    }


def build_json_variable(name: str, value: Json, *, can_compress: bool = False) -> Json:
    """Encode `value` with every dollar sign escaped, because the kubelet expands $(NAME) in a user's text."""
    text = json.dumps(value, separators=(",", ":")).replace("$", "\\u0024")
    if can_compress:
        text = compress_json(text, _MAX_VARIABLE_BYTES)
    if len(text) > _MAX_VARIABLE_BYTES:
        raise InputError(f"the policy and the evidence list exceed {_MAX_VARIABLE_BYTES} bytes; shorten them")
    return {"name": name, "value": text}


def build_step_labels(candidate: ResolvedCandidate, step: str) -> dict[str, str]:
    return {REQUEST_LABEL: to_request_label(candidate.inputs.request_id), STEP_LABEL: step}


def build_step_metadata(candidate: ResolvedCandidate, step: str, suffix: str) -> Json:
    """Return the metadata of an object that exists for one step, and is deleted after the evaluation."""
    inputs = candidate.inputs
    parts = [inputs.spec.deployment[:30], step[:10].lower(), suffix]
    return {
        "name": "-".join(part.rstrip("-.").replace(".", "-") for part in parts),
        "namespace": inputs.ledger.namespace,
        "ownerReferences": [build_owner_reference(candidate.resource)],
        **build_child_metadata(inputs.spec.deployment, build_step_labels(candidate, step)),
    }


def build_job(
    candidate: ResolvedCandidate,
    step: str,
    gate_container: Json,
    file_refs: Iterable[FileRef],
    options: JobOptions,
    settings: Settings,
) -> Json:
    """Return the Job of one step of an evaluation. `start_job` appends the try number to its name."""
    template = candidate.inputs.policy.spec.job_template
    volumes, mounts = _build_volumes(file_refs, options.output_uri)

    def complete_container(container: Json) -> Json:
        return container | {
            "volumeMounts": [*mounts, *container.get("volumeMounts", [])],
            "securityContext": _UNPRIVILEGED | {"readOnlyRootFilesystem": True},
        }

    init_containers = None
    if options.init_containers:
        prepare, user = options.init_containers
        init_containers = [complete_container(prepare), user | {"securityContext": _UNPRIVILEGED}]
        volumes += [{"name": mount["name"], "emptyDir": {}} for mount in user["volumeMounts"]]
    pod_spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "serviceAccountName": template.service_account_name,
        "nodeSelector": template.node_selector,
        "tolerations": template.tolerations,
        "imagePullSecrets": template.image_pull_secrets,
        "priorityClassName": template.priority_class_name,
        # No fsGroup: the kubelet would change the owner of every file on the evidence volume.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.run_as_user,
            "runAsGroup": settings.run_as_user,
            "supplementalGroups": template.supplemental_groups,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "initContainers": init_containers,
        "containers": [complete_container(gate_container)],
        "volumes": volumes,
    }
    required = build_child_metadata(candidate.inputs.spec.deployment, build_step_labels(candidate, step))
    pod_metadata = {key: (getattr(template, key) or {}) | entries for key, entries in required.items()}
    spec = {
        "backoffLimit": 0,  # each try is a separate Job, so that the cause of each failure is known
        "activeDeadlineSeconds": template.timeout_seconds,
        "suspend": bool(template.queue),
        "template": {"metadata": pod_metadata, "spec": pod_spec},
        **(options.spec_overrides or {}),
    }
    # A fix to the Job template or to a URI changes the digest, which starts a new Job with no backoff.
    spec_digest = compute_digest([json.dumps(spec, sort_keys=True), template.queue])[:10]
    metadata = build_step_metadata(candidate, step, spec_digest)
    metadata["labels"] |= {QUEUE_LABEL: template.queue} if template.queue else {}
    metadata["annotations"] |= {SPEC_ANNOTATION: spec_digest}
    return {"metadata": metadata, "spec": spec}


def _build_volumes(file_refs: Iterable[FileRef], output_uri: str) -> tuple[list[Json], list[Json]]:
    """Return the volumes and the mounts for the ConfigMaps and claims that the URIs name."""
    writable = {("pvc", split_uri(output_uri)[0])} if get_scheme(output_uri) == "pvc" else set()
    sources = set(writable)
    for ref in file_refs:
        if (scheme := get_scheme(ref.uri)) in ("configmap", "pvc"):
            with contextlib.suppress(InputError):  # the Job reports an invalid URI
                sources.add((scheme, split_uri(ref.uri)[0]))
    volumes: list[Json] = [{"name": "scratch", "emptyDir": {}}]
    mounts: list[Json] = [{"name": "scratch", "mountPath": "/tmp"}]
    for index, (scheme, name) in enumerate(sorted(sources)):
        # Optional, so that the Pod starts and the Job reports a missing ConfigMap.
        config_map = {"configMap": {"name": name, "optional": True}}
        read_only = (scheme, name) not in writable
        claim = {"persistentVolumeClaim": {"claimName": name, "readOnly": read_only}}
        volumes.append({"name": f"evidence-{index}", **(claim if scheme == "pvc" else config_map)})
        mount_path = f"{EVIDENCE_MOUNTS}/{scheme}/{name}"
        mounts.append({"name": f"evidence-{index}", "mountPath": mount_path, "readOnly": read_only})
    return volumes, mounts
