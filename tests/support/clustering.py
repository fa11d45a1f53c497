"""A small corpus with known groups, and helpers that pack and evaluate it."""

import hashlib
import itertools
import json
from compression import zstd
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import Evidence, FileRef
from releasegate.artifact.pack import pack
from releasegate.evaluation.runner import evaluate_request
from releasegate.release.policy import build_effective_policy
from releasegate.release.request import EvaluationRequest
from releasegate.release.verdict import apply_severities, compute_verdict, select_gates, was_measured
from releasegate.storage.fetch import Fetcher

NOW = "2026-03-10T00:00:00Z"
KEY = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
OTHER_KEY = "ab" * 32


def generate_blobs(records=200, loops=10, dimensions=24, noise=0.4, seed=0):
    generator = np.random.default_rng(seed)
    labels = np.arange(records) % loops
    centres = generator.standard_normal((loops, dimensions))
    return (centres[labels] + noise * generator.standard_normal((records, dimensions))).astype("f4"), labels


def build_ids(count):
    return [f"t{row}" for row in range(count)]


def normalize_vectors(vectors):
    vectors = np.asarray(vectors, "f8")
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def select_holdout(ids):
    by_hash = sorted(range(len(ids)), key=lambda row: hashlib.sha256(ids[row].encode()).digest())
    return sorted(by_hash[: len(ids) * 15 // 100])


VECTORS, LABELS = generate_blobs()
IDS = build_ids(len(LABELS))


def reassign_labels(rows, loop):
    labels = LABELS.astype(object)
    labels[list(rows)] = loop
    return labels


def list_members(loop, count=None):
    return np.flatnonzero(loop == LABELS)[:count].tolist()


def build_spec(**fields):
    return {"suite": "clustering", "target": {"modelFields": ["image"]}, **fields}


def to_file_ref(path):
    return path and FileRef(uri=str(path))


def evaluate_artifact(
    artifact, twin=None, baseline=None, after=None, results=None, fetcher=None, now=NOW, **fields
):
    """Return each gate's result as an attribute. `after` is the incumbent's own evaluation."""
    fields = {
        name: {"uri": str(value)} if isinstance(value, Path) else value for name, value in fields.items()
    }
    policy = build_effective_policy(EvalConfigSpec.parse(build_spec(**fields)))
    evidence = Evidence(artifact=to_file_ref(artifact), twin=to_file_ref(twin), results=to_file_ref(results))
    request = EvaluationRequest(
        policy=policy, evidence=evidence, baseline=[to_file_ref(baseline)] if baseline else [], as_of=now
    )
    with fetcher or Fetcher() as fetcher:
        findings = evaluate_request(request, fetcher)
    json.dumps(findings.model_dump(), allow_nan=False)
    measured_for_incumbent = [gate.name for gate in after.gates if was_measured(gate)] if after else []
    gates = apply_severities(
        select_gates(policy, bool(baseline)), findings.measurements, measured_for_incumbent
    )
    gates_by_name = {gate.name: gate for gate in gates}
    return SimpleNamespace(
        **gates_by_name, gates=gates, verdict=compute_verdict(gates), details=findings.details
    )


class ArtifactFactory:
    def __init__(self, directory):
        self.directory, self._numbers = directory, itertools.count()

    def allocate_path(self, suffix=""):
        return self.directory / f"{next(self._numbers)}{suffix}"

    def pack_artifact(self, labels=LABELS, vectors=VECTORS, ids=None, second=None, **options):
        table = {"id": ids or build_ids(len(labels)), "loop": labels}
        if second is not None:
            table["crosscheck"] = second
        return pack(vectors, table, self.allocate_path(), **options).manifest

    def write_table(self, **columns):
        pl.DataFrame(columns).write_csv(path := self.allocate_path(".csv"))
        return path

    def write_file(self, content, suffix=".csv"):
        (path := self.allocate_path(suffix)).write_text(content)
        return path


def edit_manifest(manifest, change):
    document = json.loads(manifest.read_text())
    change(document)
    manifest.write_text(json.dumps(document))
    return manifest


def get_file_entry(document, name):
    return next(file for file in document["files"] if file["name"] == name)


def read_artifact_file(manifest, name):
    file = get_file_entry(json.loads(manifest.read_text()), name)
    stored = (manifest.parent / file["path"]).read_bytes()
    return zstd.decompress(stored) if file.get("compression") else stored


def replace_artifact_file(manifest, name, plaintext):
    """Replace a file and update its digests, as another writer of the format would, whatever the content."""
    (manifest.parent / name).write_bytes(plaintext)
    digest = hashlib.sha256(plaintext).hexdigest()
    fields = {
        "path": name,
        "sha256": digest,
        "stored_sha256": digest,
        "size": len(plaintext),
        "compression": None,
    }
    return edit_manifest(manifest, lambda document: get_file_entry(document, name).update(fields))
