"""Run the responses suite in this process, on files that a test writes."""

import csv
import json
from pathlib import Path

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, to_list
from releasegate.evaluation.runner import evaluate_request
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import EvaluationRequest
from releasegate.storage.fetch import Fetcher

FIXTURES = Path(__file__).parent / "fixtures"


def build_file_refs(paths):
    return [build_file_refs(path) for path in paths] if isinstance(paths, list) else {"uri": str(paths)}


def evaluate_findings(
    results=None,
    baseline=None,
    *,
    results_spec=None,
    dataset=None,
    pairs=None,
    spec=None,
    reuses_evidence=None,
    references=None,
    **gates,
):
    """Evaluate risk class C0 plus `gates`. `results_spec` is the EvalConfig's spec.results."""
    config_spec = {
        "riskClass": "C0",
        "target": {"modelFields": ["image"]},
        "results": results_spec or {},
        "gates": gates,
    }
    config_spec |= {"dataset": dataset and build_file_refs(dataset), **(spec or {})}
    evidence = Evidence.parse(
        {
            "results": results and build_file_refs(results),
            "baseline": baseline and build_file_refs(baseline),
            "judgePairs": pairs,
        }
    )
    policy = build_effective_policy(EvalConfigSpec.parse(config_spec))
    assert EvalConfigSpec.parse(policy.to_json()) == policy
    request = EvaluationRequest(
        policy=policy,
        evidence=evidence,
        baseline=to_list(evidence.baseline),
        as_of="",
        reuses_evidence=reuses_evidence,
        references=references,
    )
    with Fetcher() as fetcher:
        findings = evaluate_request(request, fetcher)
    json.dumps(findings.model_dump(), allow_nan=False)
    return findings


def evaluate_gates(*arguments, **options):
    return evaluate_findings(*arguments, **options).measurements


def count_passes(*arguments, **options):
    """Return (passed, examples) as measured by passRate."""
    measured = evaluate_gates(*arguments, **options)["passRate"].measured
    return measured["passed"], measured["examples"]


def get_outcome(measurement):
    return measurement.outcome, measurement.reason


def build_rows(passed, total, prefix="", **columns):
    return [{"id": f"{prefix}{index}", "passed": index < passed, **columns} for index in range(total)]


def write_file(path, content):
    """Write bytes, text, or a list of rows in the format of the path's suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list) and path.suffix == ".csv":
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [*dict.fromkeys(key for row in content for key in row)])
            writer.writeheader()
            writer.writerows(content)
        return path
    if isinstance(content, list):
        lines = "".join(json.dumps(row) + "\n" for row in content)
        content = json.dumps(content, indent=1) if path.suffix == ".json" else lines
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def build_manifests(uri="results.csv", **spec):
    config = {"riskClass": "C0", "target": {"modelFields": ["image"]}, **spec}
    model = {"image": "example.com/bot@sha256:" + "0" * 64}
    candidate = {
        "evalConfig": "bot",
        "deployment": "bot",
        "model": model,
        "evidence": {"results": build_file_refs(uri)},
    }
    return [
        {"apiVersion": "releasegate.dev/v1alpha1", "kind": kind, "metadata": {"name": "bot"}, "spec": body}
        for kind, body in (("EvalConfig", config), ("ModelCandidate", candidate))
    ]
