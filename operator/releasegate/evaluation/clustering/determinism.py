"""E-DET: an independent train of the same corpus gives the same artifact."""

from releasegate.api.gate import GateSettings, Measurement
from releasegate.artifact.reader import Artifact
from releasegate.evaluation.clustering.formatting import build_measurement, rank_loops
from releasegate.evaluation.clustering.inputs import ClusteringInputs
from releasegate.evaluation.clustering.retention import Retention
from releasegate.tables.record_conversion import format_values

SOFT_ABOVE_RECORDS = 500_000


def evaluate_gate(inputs: ClusteringInputs, settings: GateSettings) -> Measurement:
    is_soft = len(inputs.partition) > SOFT_ABOVE_RECORDS
    return _compare_with_twin(inputs.artifact, inputs.twin).replace(soft=is_soft)


def _compare_with_twin(artifact: Artifact, twin: Artifact | None) -> Measurement:
    remedy = "train again from the start, and set evidence.twin to that wm@2 artifact"
    if twin is None:
        return Measurement.build_skipped("no_twin", f"no twin; {remedy}")
    own_hash, twin_hash = (train.compute_hashes()["determinismHash"] for train in (artifact, twin))
    if own_hash == twin_hash and twin.manifest.run_id == artifact.manifest.run_id:
        return Measurement.build_skipped("same_train", f"the twin has the artifact's own run id; {remedy}")
    measured = {"value": own_hash == twin_hash, "hash": own_hash, "twinHash": twin_hash}
    if own_hash == twin_hash:
        return Measurement.from_check(
            True, "", f"the twin has the same determinism hash, {own_hash[:12]}", **measured
        )
    lost = Retention.from_partitions(artifact.partition, twin.partition).count_lost()
    return build_measurement(
        False,
        "not_reproducible",
        f"the twin differs in {format_values(_list_differences(artifact, twin), 5)}",
        "fix the train's seeds and the order of its records, and keep timestamps out of its files",
        "reassigned members by loop:",
        rank_loops(artifact.partition.loops, lost, lost > 0),
        **measured,
    )


def _list_differences(artifact: Artifact, twin: Artifact) -> list[str]:
    own_fields, twin_fields = (
        artifact.manifest.get_reproducible_fields(),
        twin.manifest.get_reproducible_fields(),
    )
    own_files, twin_files = own_fields.pop("files"), twin_fields.pop("files")
    files = sorted({name for name, _ in own_files.items() ^ twin_files.items()})
    return files + [block for block in own_fields if own_fields[block] != twin_fields[block]]
