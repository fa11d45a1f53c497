"""Propose floors between the scores of a known-good partition and those of label-shuffled copies of it."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from releasegate.api import clustering
from releasegate.api.evidence import FileRef
from releasegate.api.gate import GateSettings, Severity
from releasegate.artifact.reader import open_artifact_path
from releasegate.artifact.references import read_golden
from releasegate.errors import InputError
from releasegate.evaluation.clustering import crosscheck, golden, holdout, margin, silhouette
from releasegate.evaluation.clustering.floors import SHUFFLE_DETECTING_GATES, get_default_floor
from releasegate.evaluation.clustering.inputs import ClusteringInputs, Corpus
from releasegate.evaluation.gate import GateModule
from releasegate.json_types import Json
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri

CALIBRATED_GATES: dict[str, tuple[GateModule, type[GateSettings]]] = {
    "silhouette": (silhouette, clustering.Silhouette),
    "holdout": (holdout, clustering.Holdout),
    "golden": (golden, clustering.Golden),
    "crosscheck": (crosscheck, clustering.Crosscheck),
    "margin": (margin, clustering.Margin),
}
FLOOR_POSITION = 0.8
"""A floor's position between the shuffled score (0) and the partition's (1). The defaults are near it too."""
MIN_GAP = 0.02


class FloorProposal(NamedTuple):
    scores: clustering.Separation
    default: float
    floor: float | None
    """None if the partition scores no better than its shuffled copies."""


class CalibrationResult(NamedTuple):
    proposals: dict[str, FloorProposal]
    record: clustering.Calibration

    @property
    def unseparated_gates(self) -> list[str]:
        """The gates that must distinguish the partition from its shuffled copies, and do not."""
        return [name for name in SHUFFLE_DETECTING_GATES if self.proposals[name].floor is None]

    def build_spec(self) -> Json | None:
        """Return the fields to add to an EvalConfig's spec, or None if there are `unseparated_gates`."""
        floors = {name: {"min": floor} for name, (*_, floor) in self.proposals.items() if floor is not None}
        return None if self.unseparated_gates else {"gates": floors, "calibration": self.record.to_json()}


def calibrate_artifact(
    uri: str, golden_uri: str | None, copy_count: int, report_progress: Callable[[str], None]
) -> CalibrationResult:
    with Fetcher() as fetcher:
        labels = (
            read_golden(fetcher.fetch(FileRef(uri=golden_uri)), redact_uri(golden_uri))
            if golden_uri
            else None
        )
        artifact, vectors = open_artifact_path(uri, fetcher).read_artifact_and_vectors()
    now = datetime.now(UTC).replace(microsecond=0)
    inputs = ClusteringInputs(
        artifact, Corpus(artifact.partition.ids, vectors), now, golden=labels, allow_sampling=False
    )
    report_progress(f"measuring {len(inputs.partition):,} records and {copy_count} shuffled copies")
    proposals = _propose_floors(inputs, copy_count)
    if not all(name in proposals for name in SHUFFLE_DETECTING_GATES):
        raise InputError(
            f"{redact_uri(uri)}: fewer than 2 loops, or an empty holdout; use a known-good partition"
        )
    if golden_uri and "golden" not in proposals:
        raise InputError(f"{redact_uri(golden_uri)}: needs two labels or more, on ids that the artifact has")
    record = clustering.Calibration(
        measured_at=now,
        artifact=artifact.manifest.compute_content_hash(),
        records=len(inputs.partition),
        dimensions=vectors.shape[1],
        embedding_model=artifact.manifest.embedding.model,
        scores={name: proposal.scores for name, proposal in proposals.items()},
    )
    return CalibrationResult(proposals, record)


def _propose_floors(inputs: ClusteringInputs, copy_count: int) -> dict[str, FloorProposal]:
    """Omit the gates that cannot be measured on both the partition and a shuffled copy."""
    copies = [_compute_scores(inputs.shuffle_labels(seed)) for seed in range(copy_count)]
    proposals = {}
    for name, value in _compute_scores(inputs).items():
        if shuffled := [scores[name] for scores in copies if name in scores]:
            gap, spread = value - max(shuffled), max(shuffled) - min(shuffled)
            floor = round(max(shuffled) + FLOOR_POSITION * gap, 3) if gap > max(MIN_GAP, 3 * spread) else None
            scores = clustering.Separation(partition=round(value, 4), shuffled=round(max(shuffled), 4))
            proposals[name] = FloorProposal(scores, get_default_floor(CALIBRATED_GATES[name][1]), floor)
    return proposals


def _compute_scores(inputs: ClusteringInputs) -> dict[str, float]:
    scores = {}
    for name, (module, settings_class) in CALIBRATED_GATES.items():
        measured = module.evaluate_gate(inputs, settings_class(severity=Severity.SOFT)).measured
        if "value" in measured and measured.get("provenance") != "declared":
            scores[name] = measured["value"]
    return scores
