"""The five gates that compare a retrain with the incumbent, and --align-to."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from releasegate.errors import InputError
from tests.support.clustering import (
    IDS,
    LABELS,
    VECTORS,
    evaluate_artifact,
    generate_blobs,
    list_members,
    normalize_vectors,
    read_artifact_file,
    reassign_labels,
)

RECENT, OLD = "2026-03-08T12:00:00Z", "2026-03-02T23:59:59Z"
RETRAIN = ("identityPreservation", "churn", "incumbentAgreement", "goldenDelta", "abstentionDelta")
CENTROIDS = normalize_vectors(
    [normalize_vectors(VECTORS)[list_members(loop)].mean(axis=0) for loop in range(10)]
)


def write_traffic(factory, margins, time=RECENT):
    """Write one record for each margin, between loops 0 and 1."""
    first, second = CENTROIDS[:2]
    bisector, normal = normalize_vectors([first + second, first - second])
    sines = np.array(margins) / np.linalg.norm(first - second)
    vectors = [json.dumps((np.sqrt(1 - sine**2) * bisector + sine * normal).tolist()) for sine in sines]
    return factory.write_table(time=[time] * len(vectors), embedding=vectors)


def test_equivalent_retrain_with_new_records_passes_all_five_gates(factory):
    labelled = factory.write_table(id=IDS, label=LABELS)
    incumbent, replay = factory.pack_artifact(LABELS[:150], VECTORS[:150]), write_traffic(factory, [0.3, 0.4])
    result = evaluate_artifact(
        factory.pack_artifact(), baseline=incumbent, golden=labelled, pinned=labelled, replay=replay
    )
    assert result.verdict == "Passed" and all(getattr(result, name).passed for name in RETRAIN)
    assert result.incumbentAgreement.measured["unresolved"] == 50


def test_each_retrain_gate_has_its_skip_reason(factory):
    result = evaluate_artifact(factory.pack_artifact(), baseline=factory.pack_artifact([None] * 200))
    reasons = ["no_loop_large_enough", "no_membership", "no_pinned_set", "no_golden_set", "no_traffic"]
    assert [getattr(result, name).measured["reason"] for name in RETRAIN] == reasons
    result = evaluate_artifact(
        factory.pack_artifact(), baseline=factory.pack_artifact(), pinned=factory.write_table(id=["nobody"])
    )
    assert result.incumbentAgreement.measured["reason"] == "unresolved"
    result = evaluate_artifact(
        factory.pack_artifact(), baseline=factory.write_file('{"schema": "wm@1"}', ".json")
    )
    assert {getattr(result, name).outcome for name in RETRAIN} == {"Skipped"}


@pytest.mark.parametrize(("moved_count", "loops", "value"), [(9, 2, 1), (10, 1, 0.9), (10, 2, 0.8)])
def test_a_loop_keeps_its_identity_while_more_than_half_its_members_do(factory, moved_count, loops, value):
    labels = reassign_labels([row for loop in range(loops) for row in list_members(loop, moved_count)], "new")
    gate = evaluate_artifact(
        factory.pack_artifact(labels), baseline=factory.pack_artifact()
    ).identityPreservation
    assert (gate.measured["value"], gate.passed) == (value, value >= 0.9)
    assert gate.passed or (gate.reason == "identity_lost" and "'0' (0.5), '1' (0.5)" in gate.message)


@pytest.mark.parametrize(("moved_count", "loops", "churned"), [(5, 4, 0), (6, 2, 2), (6, 3, 3)])
def test_churn_counts_the_loops_that_go_over_the_budget(factory, moved_count, loops, churned):
    labels = reassign_labels([row for loop in range(loops) for row in list_members(loop, moved_count)], None)
    gate = evaluate_artifact(factory.pack_artifact(labels), baseline=factory.pack_artifact()).churn
    assert (gate.measured["value"], gate.passed) == (churned, churned <= 2)


def test_absent_members_are_lost_unless_shared_only_is_set(factory):
    incumbent, window = factory.pack_artifact(), factory.pack_artifact(LABELS[120:], VECTORS[120:], IDS[120:])
    gate = evaluate_artifact(window, baseline=incumbent).identityPreservation
    assert not gate.passed and "120 members are no longer in the corpus" in gate.message
    sliding = {name: {"sharedOnly": True} for name in RETRAIN[:2]}
    result = evaluate_artifact(window, baseline=incumbent, gates=sliding)
    assert result.identityPreservation.passed and result.churn.passed
    disjoint = factory.pack_artifact(ids=[f"x{record_id}" for record_id in IDS])
    assert (
        evaluate_artifact(disjoint, baseline=incumbent, gates=sliding).identityPreservation.measured["value"]
        == 0
    )


def test_a_pinned_record_that_moves_or_is_dropped_disagrees(factory):
    evidence = {"baseline": factory.pack_artifact(), "pinned": factory.write_table(id=IDS[:20] + IDS[:5])}
    assert evaluate_artifact(
        factory.pack_artifact(reassign_labels([3], 4)), **evidence
    ).incumbentAgreement.passed
    gate = evaluate_artifact(
        factory.pack_artifact(reassign_labels([3], 4)[1:], VECTORS[1:], IDS[1:]), **evidence
    ).incumbentAgreement
    assert (gate.passed, gate.measured["value"]) == (False, 0.9) and "'0' (1), '3' (1)" in gate.message


def test_renumbered_loops_are_detected_and_fixed_by_align_to(factory):
    incumbent, renumbered = factory.pack_artifact(), (LABELS + 3) % 10
    evidence = {"baseline": incumbent, "pinned": factory.write_table(id=IDS)}
    result = evaluate_artifact(factory.pack_artifact(renumbered), **evidence)
    assert result.verdict == "Failed"
    for gate in (result.identityPreservation, result.churn, result.incumbentAgreement):
        assert gate.reason == "renumbered" and "--align-to" in gate.message
    shuffled = evaluate_artifact(
        factory.pack_artifact(np.random.default_rng(0).permutation(LABELS)), **evidence
    )
    assert not any("--align-to" in gate.message for gate in shuffled.gates)

    probes = {"id": ["t0"] * 3, "probe": ["duplicate", "shuffled", "reformatted"], "loop": [3, 3, 3]}
    aligned = factory.pack_artifact(renumbered, align_to=incumbent.parent, probes=probes)
    result = evaluate_artifact(aligned, **evidence)
    assert result.verdict == "Passed" and result.invariance.passed
    assert pl.read_csv(read_artifact_file(aligned, "alignment.csv")).rows() == [
        ((n + 3) % 10, n) for n in range(10)
    ]


def test_new_loop_never_reuses_the_id_of_a_removed_loop(factory):
    labels = np.where(LABELS == 9, 8, LABELS)
    labels[list_members(0, 4)] = 9
    aligned = factory.pack_artifact(labels, align_to=factory.pack_artifact())
    assert (9, 10) in pl.read_csv(read_artifact_file(aligned, "alignment.csv")).rows()


def test_aligning_to_an_unrelated_artifact_is_refused(factory):
    with pytest.raises(InputError, match="none of these records' ids"):
        factory.pack_artifact(align_to=factory.pack_artifact(ids=[f"x{record_id}" for record_id in IDS]))


def test_golden_delta_is_bounded_and_ignores_new_records(factory):
    golden = factory.write_table(id=IDS, label=LABELS)
    assert evaluate_artifact(
        factory.pack_artifact(reassign_labels([0], 1)), baseline=factory.pack_artifact(), golden=golden
    ).goldenDelta.passed
    worse = reassign_labels([0, 10, 20], 1).astype(int)
    result = evaluate_artifact(
        factory.pack_artifact(worse),
        baseline=factory.pack_artifact(LABELS[:100], VECTORS[:100]),
        golden=golden,
    )
    assert result.golden.passed and not result.goldenDelta.passed
    drop = 1 - adjusted_rand_score(LABELS[:100], worse[:100])
    assert result.goldenDelta.measured["value"] == pytest.approx(drop)


@pytest.mark.parametrize(
    ("margins", "rise", "passed"),
    [
        ([0.01, 0.01, 0.05, 0.3], 0.5, True),
        ([0.01, 0.05, 0.3], 1, False),
        ([0.05, 0.3], None, False),
        ([0.3], 0, True),
    ],
)
def test_abstention_may_rise_by_half_with_each_model_at_its_own_theta(factory, margins, rise, passed):
    gate = evaluate_artifact(
        factory.pack_artifact(theta=0.1),
        baseline=factory.pack_artifact(),
        replay=write_traffic(factory, margins),
    ).abstentionDelta
    assert (gate.measured["value"], gate.passed) == (rise, passed)


@pytest.mark.parametrize(
    ("time", "is_replayed"),
    [(OLD, False), ("2026-03-11", False), ("2026-03-03", True), ("2026-03-10 01:00:00+02:00", True)],
)
def test_only_the_seven_days_before_the_evaluation_are_replayed(factory, time, is_replayed):
    gate = evaluate_artifact(
        factory.pack_artifact(), baseline=factory.pack_artifact(), replay=write_traffic(factory, [0.3], time)
    ).abstentionDelta
    assert gate.reason == ("met" if is_replayed else "no_traffic")


@pytest.mark.parametrize("file_format", ["parquet", "ndjson"])
def test_traffic_may_be_parquet_or_json_lines(factory, file_format):
    frame = pl.DataFrame({"time": [RECENT] * 9, "embedding": VECTORS[:9]})
    frame = frame.with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    getattr(frame, f"write_{file_format}")(path := factory.allocate_path(f".{file_format}"))
    assert (
        evaluate_artifact(
            factory.pack_artifact(), baseline=factory.pack_artifact(), replay=path
        ).abstentionDelta.measured["records"]
        == 9
    )


def test_traffic_in_another_embedding_is_not_compared(factory):
    replay = write_traffic(factory, [0.3])
    for incumbent in (
        factory.pack_artifact(vectors=generate_blobs(dimensions=8)[0]),
        factory.pack_artifact(embedding_model="a"),
    ):
        result = evaluate_artifact(
            factory.pack_artifact(embedding_model="b"), baseline=incumbent, replay=replay
        )
        assert result.abstentionDelta.reason == "other_embedding"


@pytest.mark.parametrize(
    ("time", "embedding", "message"),
    [
        ("03/08/2026", "[1, 2]", "row 3: the time '03/08/2026' must be"),
        ("1712121212121", "[1, 2]", "row 3: the time"),
        *(
            (RECENT, malformed, "row 3: the embedding")
            for malformed in ("[0, 0]", "[1, NaN]", "[1]", "[1, x]", None)
        ),
    ],
)
def test_malformed_traffic_error_names_the_row(factory, time, embedding, message):
    replay = factory.write_table(time=[RECENT, time], embedding=["[1, 2]", embedding])
    with pytest.raises(InputError, match=message):
        evaluate_artifact(factory.pack_artifact(), baseline=factory.pack_artifact(), replay=replay)


def test_withholding_a_twin_that_the_incumbent_had_blocks(factory):
    incumbent = factory.pack_artifact()
    with_twin, without = (
        evaluate_artifact(incumbent, twin=factory.pack_artifact()),
        evaluate_artifact(incumbent),
    )
    assert evaluate_artifact(factory.pack_artifact(), baseline=incumbent, after=without).verdict == "Passed"
    retrain = factory.pack_artifact()
    for twin in (None, retrain, factory.write_file('{"schema": "wm@1"}', ".json")):
        result = evaluate_artifact(retrain, twin, incumbent, after=with_twin)
        assert (result.verdict, result.determinism.severity) == ("Inconclusive", "Required")
