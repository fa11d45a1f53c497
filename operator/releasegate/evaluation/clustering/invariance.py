"""E-PROBE: duplicate rows, field order, whitespace and letter case do not change a record's loop."""

import polars as pl

from releasegate.api.gate import GateSettings, Measurement
from releasegate.artifact.partition import Partition
from releasegate.artifact.tables import ORIGINAL, PROBE_KINDS
from releasegate.evaluation.clustering.formatting import build_measurement, rank_loops
from releasegate.evaluation.clustering.inputs import ClusteringInputs
from releasegate.json_types import Json
from releasegate.tables.record_conversion import format_values

SEMANTIC_PROBE = "reformatted"
"""Mock embeddings are a hash of the text, so they cannot pass this probe."""


def evaluate_gate(inputs: ClusteringInputs, settings: GateSettings) -> Measurement:
    probes = inputs.live.probes if inputs.live else inputs.artifact.probes
    if probes is None:
        return Measurement.build_skipped(
            "no_probes", "no probe rows and no live endpoint; pack with --probes"
        )
    kinds = [kind for kind in PROBE_KINDS if not (kind == SEMANTIC_PROBE and _has_mock_embeddings(inputs))]
    rows = _join_original_loops(probes, inputs).filter(pl.col("probe").is_in(kinds))
    moved = rows.filter(pl.col("loop").ne_missing(pl.col("before")))
    counts_by_probe: Json = {SEMANTIC_PROBE: {"skipped": True, "reason": "mock_embeddings"}}
    for kind in kinds:
        counts_by_probe[kind] = {
            "rows": (rows["probe"] == kind).sum(),
            "moved": (moved["probe"] == kind).sum(),
        }
    measured = {"value": moved["id"].n_unique(), "probes": counts_by_probe, "live": inputs.live is not None}
    if moved.height:
        original = Partition.from_labels(moved["id"], moved["before"])
        failed_kinds = ", ".join(kind for kind in kinds if counts_by_probe[kind]["moved"])
        return build_measurement(
            False,
            "records_moved",
            f"{measured['value']:,} of {rows['id'].n_unique():,} probed records moved "
            f"(probes: {failed_kinds})",
            "normalise records before they are embedded",
            "moves by loop:",
            rank_loops(original.loops, original.sizes, original.sizes > 0),
            **measured,
        )
    if inputs.live and inputs.live.error_count:
        message = f"{inputs.live.error_count:,} of the probe calls failed; fix the endpoint"
        return Measurement.build_inconclusive("calls_failed", message, **measured)
    # A record that is unassigned both before and after the probe is no evidence of invariance.
    if missing_kinds := [kind for kind in kinds if kind not in rows.drop_nulls("before")["probe"]]:
        message = f"no record that is in a loop was probed with: {', '.join(missing_kinds)}; add those rows"
        return Measurement.build_inconclusive("probes_missing", message, **measured)
    if mismatch := _explain_model_mismatch(rows.unique("id"), inputs):
        message = f"{mismatch}; probe the model that was packed, with its aligned loop ids"
        return Measurement.build_inconclusive("other_model", message, **measured)
    suffix = "" if SEMANTIC_PROBE in kinds else f"; {SEMANTIC_PROBE} is skipped under mock embeddings"
    return Measurement.from_check(
        True, "", f"none of {rows['id'].n_unique():,} probed records moved{suffix}", **measured
    )


def _explain_model_mismatch(records: pl.DataFrame, inputs: ClusteringInputs) -> str | None:
    """Check that the responses can come from the packed model, because a constant model is invariant too."""
    returned_loops = set(records["before"].drop_nulls())
    if unknown := returned_loops - set(inputs.partition.loops):
        return f"the probes return loops that the artifact lacks: {format_values(sorted(unknown), 3)}"
    if inputs.live and len(returned_loops) < 2:
        return "every probed record is assigned to one loop, so spec.dataset needs records of other loops"
    shared = records.join(_get_assignments(inputs).drop_nulls(), on="id", suffix="_packed")
    if 2 * (differing := shared["before"].ne_missing(shared["before_packed"]).sum()) > shared.height:
        return f"{differing:,} of {shared.height:,} unchanged records are not assigned to their packed loop"
    return None


def _get_assignments(inputs: ClusteringInputs) -> pl.DataFrame:
    return pl.DataFrame({"id": inputs.partition.ids, "before": inputs.partition.get_labels()})


def _has_mock_embeddings(inputs: ClusteringInputs) -> bool:
    """Ignore the declaration if the incumbent has real embeddings, because it would bypass the probe."""
    return inputs.artifact.manifest.embedding.mock and (
        not inputs.incumbent or inputs.incumbent.manifest.embedding.mock
    )


def _join_original_loops(probes: pl.DataFrame, inputs: ClusteringInputs) -> pl.DataFrame:
    """Add the column `before`: the loop in its record's original row, or else in the assignments."""
    originals = probes.filter(pl.col("probe") == ORIGINAL).select("id", before="loop")
    if inputs.live is None:
        originals = pl.concat([originals, _get_assignments(inputs).join(originals, on="id", how="anti")])
    return probes.join(originals, on="id")
