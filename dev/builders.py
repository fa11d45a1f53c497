"""Builders of minimal valid manifests for tests and demos."""

from collections.abc import Mapping
from typing import Any

from dev.api import Json

API_VERSION = "releasegate.dev/v1alpha1"
EVAL_CONFIG_LABEL = "releasegate.dev/eval-config"
HELD_LABEL = "releasegate.dev/held"
NAME = "bot"
"""The default name of the Deployment, its Service and its EvalConfig."""
PORT = 8080


def build_manifest(api_version: str, kind: str, name: str, **body: Any) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def build_pod_spec(image: str, **container: Any) -> Json:
    """A Pod spec with one container, `server`, that meets the restricted Pod Security Standard."""
    restricted = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "server", "image": image, "securityContext": restricted, **container}],
    }


def build_deployment(
    image: str,
    name: str = NAME,
    *,
    config: str | None = NAME,
    replicas: int = 1,
    env: Mapping[str, str] | None = None,
    **container: Any,
) -> Json:
    """`config=None` omits the eval-config label."""
    if env:
        container["env"] = [{"name": key, "value": value} for key, value in env.items()]
    labels = {"app": name[:63].rstrip("-.")}
    template = {"metadata": {"labels": labels}, "spec": build_pod_spec(image, **container)}
    spec = {"replicas": replicas, "selector": {"matchLabels": dict(labels)}, "template": template}
    deployment = build_manifest("apps/v1", "Deployment", name, spec=spec)
    deployment["metadata"]["labels"] = {EVAL_CONFIG_LABEL: config} if config else {}
    return deployment


def build_stateful_set(image: str, name: str = NAME, **options: Any) -> Json:
    """`options` are those of `build_deployment`."""
    return build_deployment(image, name, **options) | {"kind": "StatefulSet"}


def build_service(name: str = NAME) -> Json:
    ports = [{"name": "http", "port": 80, "targetPort": PORT}]
    return build_manifest("v1", "Service", name, spec={"selector": {"app": name}, "ports": ports})


def build_eval_config(name: str = NAME, **spec: Any) -> Json:
    """Defaults to risk class C0 and the model field `image`. A None in `spec` omits the field."""
    spec = {"riskClass": "C0", "target": {"modelFields": ["image"]}, **spec}
    return build_manifest(API_VERSION, "EvalConfig", name, spec=_drop_none_values(spec))


def build_candidate(name: str, image: str, results: Json | list[Json] | None = None, **spec: Any) -> Json:
    evidence = results and {"results": results}
    spec = {"deployment": None if "workload" in spec else NAME, **spec}
    spec = {"evalConfig": NAME, "model": {"image": image}, "evidence": evidence, **spec}
    return build_manifest(API_VERSION, "ModelCandidate", name, spec=_drop_none_values(spec))


def build_results_csv(passed: int, total: int = 100, *, model: str = "") -> str:
    """A native CSV table. `model` changes its digest, since evidence is bound to one model."""
    rows = (f"q{row},{str(row < passed).lower()},s{row % 2},{model}\n" for row in range(total))
    return "id,passed,slice,model\n" + "".join(rows)


def _drop_none_values(spec: Json) -> Json:
    return {field: value for field, value in spec.items() if value is not None}
