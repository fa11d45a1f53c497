"""Generate the EvalConfig, evidence and ModelCandidate manifests, and write them to a directory."""

import os
from pathlib import Path
from typing import NamedTuple

from releasegate.api.benchmarks import UNNAMED
from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.api.responses import PassRate, WorstSlice
from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError, prefix_errors
from releasegate.evaluation.evidence.results import Results, read_results
from releasegate.json_types import Json
from releasegate.names import to_label_value
from releasegate.scaffold.benchmark_detection import detect_benchmarks
from releasegate.scaffold.evidence_location import EvidenceLocation, choose_location
from releasegate.scaffold.model_fields import DetectedModel
from releasegate.scaffold.rendering import render_manifest
from releasegate.scaffold.settings import DetectedSettings
from releasegate.scaffold.workload_detection import DetectedWorkload
from releasegate.storage.fetch import Fetcher

_CONFIG_COMMENTS = {
    "riskClass": "Raise this to match the risk. C0 requires passRate; C1 adds worstSlice; C2 regression and "
    "consistency; C3 judgeGoverned and costPerOutcome; C4 humanSignoff.",
    "target": "The Pod template fields that select the model. A change to any other field is not held.",
    "results": "How the evidence is read. A row passes with the best score; set passAt to accept less. "
    "With `aggregate: mean`, the gates evaluate the mean score.",
    "benchmarks": "One per task. Each inherits `gates`; give it its own to set its thresholds.",
    "gates": "These are the defaults. Add `regression: {}` to compare each model with the incumbent.",
}


class RiskChoice(NamedTuple):
    risk_class: str
    reason: str


class DraftBenchmark(NamedTuple):
    settings: DetectedSettings
    results: Results


class Scaffold(NamedTuple):
    files: dict[str, str]
    """Manifest text by file name, in alphabetical order, which is the order that kubectl applies them in."""
    workload: DetectedWorkload
    benchmarks: dict[str, DraftBenchmark]
    """By name. A policy without `benchmarks` has the single name UNNAMED."""
    warnings: list[str]
    risk: RiskChoice
    evidence: EvidenceLocation


def generate_scaffold(
    workload: DetectedWorkload, results_path: Path, overrides: Json, uri: str | None, directory: Path
) -> Scaffold:
    """`overrides` holds the fields of `spec.results` that the user set."""
    if not results_path.exists():
        raise InputError(f"{results_path}: there is no such file; init reads a local copy of the results")
    with Fetcher() as fetcher:
        digest = fetcher.get_digest(str(results_path))  # first, because it checks the limits
        detected, file_refs, benchmarks = (
            detect_benchmarks(results_path, overrides),
            [FileRef(uri=str(results_path))],
            {},
        )
        for name, settings in detected.settings.items():
            spec = ResultsSpec.parse(settings.spec, "results")
            benchmarks[name] = DraftBenchmark(
                settings, read_results(file_refs, fetcher, spec, ["slice"], None)
            )
    risk = min(_choose_risk_class(benchmark.results) for benchmark in benchmarks.values())
    if UNNAMED not in benchmarks:
        reason = (
            "which also checks each slice"
            if risk.risk_class == "C1"
            else "as C1 needs slices in every benchmark"
        )
        risk = risk._replace(reason=reason)

    manifest, model = workload.manifest, workload.model
    metadata = {"namespace": manifest.namespace} if manifest.namespace else {}
    name = f"{to_label_value(manifest.name)}-{model.identity.id[:8]}"
    evidence = choose_location(results_path, uri, directory, {"name": f"{name}-{digest[:8]}", **metadata})
    candidate = {
        "evalConfig": workload.config_name,
        **(
            {"deployment": manifest.name}
            if manifest.kind == "Deployment"
            else {"workload": {"kind": manifest.kind, "name": manifest.name}}
        ),
        "model": model.values.to_json(),
        "evidence": {"results": {"uri": evidence.uri, "sha256": digest}},
    }
    with prefix_errors(manifest.location):
        CandidateSpec.parse(candidate)
    config_metadata = {"name": workload.config_name, **metadata}
    files = {
        "evalconfig.yaml": _render_eval_config(config_metadata, risk.risk_class, model, detected.settings),
        **evidence.files,
        "modelcandidate.yaml": render_manifest(
            "ModelCandidate",
            {"name": name, **metadata},
            "One model and its evidence. For each new model, edit this or write another.",
            candidate,
            {
                "model": f"These must equal the {manifest.kind}'s. Omit a flag that it does not have.",
                "evidence": evidence.instruction,
            },
        ),
    }
    return Scaffold(files, workload, benchmarks, detected.warnings, risk, evidence)


def write_files(directory: Path, files: dict[str, str]) -> None:
    """Write no file if any of them exists."""
    if existing := [directory / name for name in files if os.path.lexists(directory / name)]:
        raise InputError(
            f"{existing[0]}: it exists, and init overwrites nothing; remove it, or set another --out"
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (directory / name).write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{directory}: cannot be written: {error.strerror}; set another --out") from None


def _choose_risk_class(results: Results) -> RiskChoice:
    examples, minimum = results.examples, WorstSlice().min_examples
    sizes = examples["slice"].value_counts(name="size")["size"].to_list() if "slice" in examples else []
    if len(sizes) < 2:
        return RiskChoice("C0", "as there are no slices for C1")
    if small_count := sum(size < minimum for size in sizes):
        return RiskChoice(
            "C0",
            f"as C1 needs {minimum} examples per slice, and {small_count:,} of {len(sizes):,} have fewer",
        )
    return RiskChoice("C1", f"which also checks each of the {len(sizes):,} slices")


def _render_eval_config(
    metadata: Json, risk_class: str, model: DetectedModel, settings: dict[str, DetectedSettings]
) -> str:
    gates = {"passRate": {"min": PassRate().min}}
    gates |= {"worstSlice": {"min": WorstSlice().min}} if risk_class != "C0" else {}
    target = model.target.model_dump(mode="json", exclude_defaults=True)
    spec: Json = {"riskClass": risk_class, "target": target}
    if UNNAMED in settings:
        spec |= {"results": settings[UNNAMED].spec, "gates": gates}
    else:
        benchmarks = [{"name": name, "results": own.spec} for name, own in settings.items()]
        spec |= {"gates": gates, "benchmarks": benchmarks}
    EvalConfigSpec.parse(spec)
    comments = dict(_CONFIG_COMMENTS)
    if model.identity.unpinned:
        comments["target"] += " A tag can move: use digests and hf:// commits, and remove allowMutableTags."
    header = "The policy. `kubectl explain evalconfig.spec` describes every field."
    return render_manifest("EvalConfig", metadata, header, spec, comments)
