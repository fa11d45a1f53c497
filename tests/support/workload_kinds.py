"""Manifests and statuses of the kinds whose controllers do not run in these tests.

Each status has the fields that the kind's controller writes: `updateStatus` of LeaderWorkerSet,
`CalculateRolloutPhase` of Argo Rollouts, and `PropagateRawStatus`, `PropagateStatus` and
`propagateWorkloadDeploymentStatus` of KServe.
"""

from collections.abc import Callable
from dataclasses import dataclass

from dev.builders import EVAL_CONFIG_LABEL, build_deployment, build_manifest, build_pod_spec

CUSTOM_PROFILE = {
    "apiVersion": "example.com/v1",
    "plural": "scorers",
    "subtrees": ["spec.weights", "spec.pod"],
    "podSpecs": [{"path": "spec.pod"}],
    "modelPaths": ["spec.weights.uri"],
    "rollout": {"observedGeneration": "status.generation", "ready": {"status.state": "Serving"}},
}
DISABLED_PROFILE = CUSTOM_PROFILE | {"enabled": False, "plural": "rankers", "workloadRef": "spec.workloadRef"}


def build_custom_crd(kind):
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version | {"subresources": {"status": {}}}],
    }
    return build_manifest(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.example.com", spec=spec
    )


@dataclass(frozen=True)
class KindCase:
    api_version: str
    kind: str
    build_spec: Callable
    """Returns the spec that runs a model, given as an image reference."""
    build_status: Callable
    """Returns the status for a generation, and for whether its rollout is complete."""
    gated_paths: tuple[str, ...]
    model_path: str | None = None
    """If the model is a URI, not an image."""
    child_labels: dict | None = None

    def build_manifest(self, image, config="bot"):
        manifest = build_manifest(self.api_version, self.kind, "bot", spec=self.build_spec(image))
        manifest["metadata"]["labels"] = {EVAL_CONFIG_LABEL: config} if config else {}
        return manifest

    def build_model(self, image):
        return {"paths": {self.model_path: to_uri(image)}} if self.model_path else {"image": image}

    @property
    def model_fields(self):
        return [f"path:{self.model_path}" if self.model_path else "image"]


def to_uri(image):
    return f"s3://models/{image[-8:]}"


def _build_conditions(*types):
    return [{"type": name, "status": "True"} for name in types]


def _build_rollout_spec(image):
    return build_deployment(image)["spec"] | {"strategy": {"canary": {}}}


def _build_rollout_status(generation, is_complete):
    return {
        "observedGeneration": str(generation),
        "phase": "Healthy" if is_complete else "Progressing",
        "currentPodHash": f"hash{generation}",
        "stableRS": f"hash{generation if is_complete else 0}",
        "updatedReplicas": 1,
        "availableReplicas": 1,
    }


def _build_leader_worker_spec(image):
    templates = {f"{role}Template": {"spec": build_pod_spec(image)} for role in ("leader", "worker")}
    return {"replicas": 2, "leaderWorkerTemplate": {"size": 2, **templates}}


LEADER_WORKER_SET = KindCase(
    "leaderworkerset.x-k8s.io/v1",
    "LeaderWorkerSet",
    _build_leader_worker_spec,
    lambda generation, is_complete: {
        "observedGeneration": generation,
        "replicas": 2,
        "readyReplicas": 2,
        "updatedReplicas": 2 if is_complete else 1,
    },
    ("spec.leaderWorkerTemplate.leaderTemplate.spec", "spec.leaderWorkerTemplate.workerTemplate.spec"),
)
ROLLOUT = KindCase(
    "argoproj.io/v1alpha1", "Rollout", _build_rollout_spec, _build_rollout_status, ("spec.template.spec",)
)
INFERENCE_SERVICE = KindCase(
    "serving.kserve.io/v1beta1",
    "InferenceService",
    lambda image: {"predictor": {"model": {"modelFormat": {"name": "sklearn"}, "storageUri": to_uri(image)}}},
    lambda generation, is_complete: {
        "conditions": _build_conditions("IngressReady", "PredictorReady", "Ready")
    },
    ("spec.predictor",),
    "spec.predictor.model.storageUri",
    {"serving.kserve.io/inferenceservice": "bot"},
)
LLM_INFERENCE_SERVICE = KindCase(
    "serving.kserve.io/v1alpha2",
    "LLMInferenceService",
    lambda image: {"model": {"uri": to_uri(image)}, "prefill": {"replicas": 1}},
    lambda generation, is_complete: {"conditions": _build_conditions("MainWorkloadReady", "WorkloadsReady")},
    ("spec.template", "spec.prefill.template"),
    "spec.model.uri",
    {"app.kubernetes.io/name": "bot", "app.kubernetes.io/part-of": "llminferenceservice"},
)
CUSTOM = KindCase(
    "example.com/v1",
    "Scorer",
    lambda image: {"weights": {"uri": to_uri(image)}, "pod": {"priorityClassName": "serving"}},
    lambda generation, is_complete: {
        "generation": generation,
        "state": "Serving" if is_complete else "Loading",
    },
    ("spec.pod",),
    "spec.weights.uri",
)
KIND_CASES = [LEADER_WORKER_SET, ROLLOUT, INFERENCE_SERVICE, LLM_INFERENCE_SERVICE, CUSTOM]
