"""The CRDs, generated from the models: `python -m releasegate.api.crd DIRECTORY...` writes them."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from releasegate.api.base import ApiModel
from releasegate.api.candidate import CandidateSpec, CandidateStatus
from releasegate.api.decision import DecisionSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gates import BenchmarkGates, Gates
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import ReceiptSpec
from releasegate.api.schema import build_json_schema
from releasegate.json_types import Json
from releasegate.names import GROUP, VERSION

_COPIED_KEYWORDS = (
    "type",
    "enum",
    "required",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)
_PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"


@dataclass(frozen=True)
class CrdDefinition:
    kind: str
    short_name: str
    description: str
    spec: type[ApiModel]
    columns: dict[str, str]
    """JSON paths by column title. A title in brackets is shown only with `-o wide`."""
    status: type[ApiModel] | None = None

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


DEFINITIONS = [
    CrdDefinition(
        "EvalConfig",
        "ec",
        "The policy that a model must meet: its gates and thresholds, how evidence is read, and the plans.",
        EvalConfigSpec,
        {"Suite": ".spec.suite", "Risk": ".spec.riskClass", "Model fields": ".spec.target.modelFields"},
    ),
    CrdDefinition(
        "ModelCandidate",
        "mc",
        "One model and its pinned evidence. Editing it starts a new evaluation.",
        CandidateSpec,
        {
            "Deployment": ".spec.deployment",
            "Workload": ".spec.workload.name",
            "Verdict": ".status.verdict",
            "Phase": ".status.phase",
            "Ready": '.status.conditions[?(@.type=="Ready")].status',
            "Reuse": ".status.reusesEvidence",
            "Message": ".status.message",
            "[Receipt]": ".status.receipt",
        },
        CandidateStatus,
    ),
    CrdDefinition(
        "ReleaseDecision",
        "rd",
        "A user's sign-off or override of one evaluation, or rejection of one model. It is final.",
        DecisionSpec,
        {
            "Type": ".spec.type",
            "Candidate": ".spec.candidate",
            "By": ".spec.decidedBy",
            "Reason": ".spec.reason",
        },
    ),
    CrdDefinition(
        "EvaluationReceipt",
        "receipt",
        "A signed record of one evaluation, or of one entry in a Deployment's history.",
        ReceiptSpec,
        {
            "Type": ".spec.type",
            "Deployment": ".spec.deployment",
            "Verdict": ".spec.verdict",
            "By": ".spec.by",
            "[Model]": ".spec.model",
        },
    ),
    CrdDefinition(
        "ReleaseLedger",
        "ledger",
        "The operator's signed record of the served, approved and rejected models of one Deployment.",
        Ledger,
        {
            "Config": ".spec.binding.evalConfig",
            "Enforced": ".spec.binding.enforced",
            "Serving": ".spec.serving",
        },
    ),
]


def build_crd_schema(model: type[ApiModel]) -> Json:
    schema = build_json_schema(model)
    return _to_structural_schema(schema, schema.get("$defs", {}))


def _to_structural_schema(node: Json, definitions: Json) -> Json:
    """Inline references and unions, which a CRD cannot have. Defaults are described, but never stored."""
    keywords = {key: value for key, value in node.items() if key not in ("$ref", "anyOf")}
    options = [option for option in node.get("anyOf", []) if option.get("type") != "null"]
    if "$ref" in node:
        return _to_structural_schema(definitions[node["$ref"].rpartition("/")[2]] | keywords, definitions)
    if len(options) == 1:
        return _to_structural_schema(options[0] | keywords, definitions)
    result: Json = {key: node[key] for key in _COPIED_KEYWORDS if key in node} | (
        {"enum": [node["const"]]} if "const" in node else {}
    )
    default = f" Default: {json.dumps(node['default'])}." if node.get("default") not in (None, [], {}) else ""
    if description := " ".join(f"{node.get('description', '')}{default}".split()):
        result["description"] = description
    if "items" in node:
        result["items"] = _to_structural_schema(node["items"], definitions)
    if node.get("properties"):
        result["properties"] = {
            name: _to_structural_schema(child, definitions) for name, child in node["properties"].items()
        }
    if "properties" in node and node["title"] in (Gates.__name__, BenchmarkGates.__name__):
        # Otherwise the API server drops `latency:`.
        result["properties"] = {
            name: child | {"nullable": True} for name, child in result["properties"].items()
        }
    if isinstance(node.get("additionalProperties"), dict):
        result["additionalProperties"] = _to_structural_schema(node["additionalProperties"], definitions)
    elif result.get("type", "object") == "object":
        # Otherwise the API server drops a misspelt field before the webhook can reject it.
        result[_PRESERVE_UNKNOWN] = True
    return result


def build_crd(definition: CrdDefinition) -> Json:
    properties = {"spec": build_crd_schema(definition.spec) | {"description": definition.description}}
    if definition.spec is DecisionSpec:
        # Without the webhook a decision would be stored unsigned, and be ignored from then on.
        message = "releasegate's webhook did not admit this decision; install the chart, and create it again"
        properties["spec"]["x-kubernetes-validations"] = [{"rule": "has(self.id)", "message": message}]
    columns: list[Json] = [
        {
            "name": title.strip("[]"),
            "type": "string",
            "jsonPath": path,
            "priority": int(title.startswith("[")),
        }
        for title, path in definition.columns.items()
    ]
    age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
    columns.insert(
        next((index for index, column in enumerate(columns) if column["name"] == "Message"), len(columns)),
        age,
    )
    version: Json = {"name": VERSION, "served": True, "storage": True, "additionalPrinterColumns": columns}
    if definition.status:
        # Otherwise Flux and Helm report a candidate that has not been reconciled yet as healthy.
        properties["status"] = build_crd_schema(definition.status) | {"default": {"observedGeneration": -1}}
        version["subresources"] = {"status": {}}
    root = {
        "type": "object",
        "description": definition.description,
        "required": ["spec"],
        "properties": properties,
    }
    names = {
        "kind": definition.kind,
        "plural": definition.plural,
        "shortNames": [definition.short_name],
        "categories": ["releasegate"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # Deleting a CRD deletes its objects, so uninstalling and pruning must retain it.
        "metadata": {
            "name": f"{definition.plural}.{GROUP}",
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
            },
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": names,
            "versions": [version | {"schema": {"openAPIV3Schema": root}}],
        },
    }


def render_files() -> dict[str, str]:
    header, files = "# Generated by `make crds` from operator/releasegate/api.\n", {}
    for definition in DEFINITIONS:
        crd = json.loads(json.dumps(build_crd(definition)))  # a deep copy prevents YAML anchors
        text = yaml.safe_dump(crd, sort_keys=False, width=110, allow_unicode=True)
        files[f"{definition.plural}.yaml"] = header + text
    return files


if __name__ == "__main__":
    for directory in map(Path, sys.argv[1:]):
        for name, text in render_files().items():
            (directory / name).write_text(text)
