"""Read the evidence of the clustering suite, and evaluate its gates."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from releasegate.api.evidence import FileRef, to_list
from releasegate.api.gate import GateSettings, Measurement
from releasegate.artifact import references
from releasegate.artifact.reader import ArtifactReader, open_artifact
from releasegate.artifact.tables import PROBE_COLUMNS, to_loop_id
from releasegate.evaluation.clustering.floors import check_calibration, check_shuffled_copy
from releasegate.evaluation.clustering.inputs import ClusteringInputs, Corpus, IncumbentArtifact, LiveCalls
from releasegate.evaluation.gate import Gate, SelectedGates
from releasegate.json_types import Json
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.release.verdict import select_gates
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri
lazy from releasegate.evaluation.collector.live import read_live_calls


def evaluate_suite(request: EvaluationRequest, gates: SelectedGates, fetcher: Fetcher) -> Findings:
    file_ref = request.evidence.artifact
    if (reader := open_artifact(file_ref, fetcher) if file_ref else None) is None:
        return _skip_gates(request, gates)
    inputs = _read_inputs(request, reader, fetcher)
    measurements = {}
    for name, (gate, settings) in gates.items():
        measurement = check_shuffled_copy(name, gate, settings, gate.evaluate(inputs, settings), inputs)
        measurement = check_calibration(name, request.policy, measurement, inputs)
        measurements[name] = _annotate_measurement(measurement, gate, settings)
    return Findings(measurements=measurements, details=_build_details(inputs))


def _annotate_measurement(measurement: Measurement, gate: Gate, settings: GateSettings) -> Measurement:
    threshold = {"threshold": settings.to_json()[gate.threshold_setting]} if gate.threshold_setting else {}
    return measurement.replace(measured={**measurement.measured, **threshold, "code": gate.code})


def _skip_gates(request: EvaluationRequest, gates: SelectedGates) -> Findings:
    """Return the findings of a request that has no artifact, or a wm@1 manifest."""
    is_old_schema = request.evidence.artifact is not None
    reason, cause = (
        ("old_schema", "a wm@1 manifest has no files") if is_old_schema else ("no_artifact", "no artifact")
    )
    message = f"{cause}; set evidence.artifact to the output of `releasegate pack`"
    measurements = dict.fromkeys(gates, Measurement.build_skipped(reason, message))
    # Skipped Hard gates do not block, so a sign-off or a custom gate could release an unmeasured partition.
    if len(select_gates(request.policy, bool(request.baseline))) > len(gates):
        measurements["coverage"] = Measurement.build_inconclusive(reason, message)
    return Findings(
        measurements={name: _annotate_measurement(measurements[name], *gates[name]) for name in gates},
        details={"schema": "wm@1"} if is_old_schema else {},
    )


def _read_inputs(request: EvaluationRequest, reader: ArtifactReader, fetcher: Fetcher) -> ClusteringInputs:
    def fetch_table(file_ref: FileRef) -> tuple[Path, str]:
        return fetcher.fetch(file_ref), redact_uri(file_ref.uri)

    policy, evidence, as_of = request.policy, request.evidence, datetime.fromisoformat(request.as_of)
    # Read the small files first, so that an error in one of them is reported early.
    golden = references.read_golden(*fetch_table(policy.golden)) if policy.golden else None
    pinned = references.read_pinned(*fetch_table(policy.pinned)) if policy.pinned else None
    baseline = open_artifact(request.baseline[0], fetcher) if request.baseline else None
    twin_reader = open_artifact(evidence.twin, fetcher) if evidence.twin else None
    replay = incumbent = None
    if policy.replay and policy.gates.abstention_delta:
        start = as_of - timedelta(days=policy.gates.abstention_delta.window_days)
        replay = references.read_replay(*fetch_table(policy.replay), start, as_of)
    if baseline:
        centroids = None if replay is None else baseline.compute_centroids()
        incumbent = IncumbentArtifact(baseline.manifest, baseline.partition, centroids)
    call_refs = to_list(evidence.results) if policy.collect else []
    live = _load_live_calls([fetcher.fetch(file_ref) for file_ref in call_refs]) if call_refs else None
    with ThreadPoolExecutor(1) as pool:  # hashing and decompression release the GIL
        twin_future = pool.submit(twin_reader.read_artifact) if twin_reader else None
        artifact, vectors = reader.read_artifact_and_vectors()
    twin = twin_future.result() if twin_future else None
    corpus = Corpus(artifact.partition.ids, vectors)
    return ClusteringInputs(artifact, corpus, as_of, twin, incumbent, golden, pinned, replay, live)


def _load_live_calls(directories: list[Path]) -> LiveCalls:
    calls = [call for directory in directories for call in read_live_calls(directory)]
    rows = [(call.id, call.probe, call.output) for call in calls if call.error is None]
    probes = pl.DataFrame(rows, dict.fromkeys(PROBE_COLUMNS, pl.String), orient="row")
    return LiveCalls(
        probes.with_columns(to_loop_id("loop")),
        latencies_ms=[call.latency_ms for call in calls if call.latency_ms is not None],
        error_count=len(calls) - len(rows),
    )


def _build_details(inputs: ClusteringInputs) -> Json:
    manifest = inputs.artifact.manifest
    details = {
        "schema": manifest.schema_,
        **inputs.artifact.compute_hashes(),
        "runId": manifest.run_id,
        "records": len(inputs.partition),
        "dimensions": inputs.corpus.vectors.shape[1],
        "loops": len(inputs.partition.loops),
        "encrypted": manifest.encryption is not None,
        "embedding": manifest.embedding.to_json(),
    }
    if inputs.twin:
        details["twin"] = inputs.twin.compute_hashes()
    if inputs.incumbent:
        details["baseline"] = {"contentHash": inputs.incumbent.manifest.compute_content_hash()}
    return details
