"""The twelve gates of a first train."""

import json
from compression import zstd

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.errors import InputError
from releasegate.evaluation.clustering import inputs
from releasegate.evaluation.registry import SUITES
from releasegate.release.policy import build_effective_policy
from tests.support.clustering import (
    IDS,
    LABELS,
    VECTORS,
    build_ids,
    build_spec,
    evaluate_artifact,
    generate_blobs,
    list_members,
    normalize_vectors,
    reassign_labels,
    select_holdout,
)

GATES = SUITES["clustering"].gates
KINDS = ["duplicate", "shuffled", "reformatted"]
STABLE_PROBES = {"id": ["t1"] * 3, "probe": KINDS, "loop": [1, 1, 1]}
COLLECT = {"storage": "pvc://evidence", "endpoint": {"api": "json", "path": "/assign", "output": "loop"}}


def write_live_calls(factory, responses, **last_call):
    calls = [
        {"id": record, "probe": probe, "output": loop, "latency_ms": 50, "error": None}
        for record, loop in responses.items()
        for probe in ("original", *KINDS)
    ]
    calls[-1] |= last_call
    (directory := factory.allocate_path()).mkdir()
    (directory / "part-0.jsonl.zst").write_bytes(zstd.compress("\n".join(map(json.dumps, calls)).encode()))
    return {"results": directory, "dataset": factory.write_table(id=list(responses)), "collect": COLLECT}


def get_failing_loops(gate):
    return [item["loop"] for item in gate.measured["atFault"]]


def test_gates_have_settings_a_code_and_a_severity():
    gates = build_effective_policy(EvalConfigSpec.parse(build_spec())).gates.get_enabled()
    soft = {"crosscheck", "abstention", "margin", "latency", "artifactSize", "churn", "abstentionDelta"}
    assert set(gates) == set(GATES) and len({gate.code for gate in GATES.values()}) == 17
    assert {name: item.severity for name, item in gates.items()} == {
        name: "Soft" if name in soft else "Hard" for name in GATES
    }


def test_valid_train_with_all_evidence_passes_every_gate_except_latency(factory):
    first, twin = (factory.pack_artifact(probes=STABLE_PROBES, crosscheck=True) for _ in range(2))
    result = evaluate_artifact(first, twin, golden=factory.write_table(id=IDS, label=LABELS))
    assert result.verdict == "Passed" and len(result.gates) == 12
    assert [(gate.name, gate.reason) for gate in result.gates if not gate.passed] == [
        ("latency", "no_live_endpoint")
    ]
    assert result.coverage.measured.items() >= {"code": "E-COV", "threshold": 0.85, "value": 1}.items()


def test_gate_without_evidence_is_skipped_with_a_reason(factory):
    skipped = [gate for gate in evaluate_artifact(factory.pack_artifact()).gates if gate.outcome == "Skipped"]
    assert {gate.name: gate.measured["reason"] for gate in skipped} == {
        "determinism": "no_twin",
        "crosscheck": "no_crosscheck",
        "golden": "no_golden_set",
        "invariance": "no_probes",
        "latency": "no_live_endpoint",
    }
    assert all(gate.measured["skipped"] and not gate.passed for gate in skipped)


@pytest.mark.parametrize(
    ("labels", "failures"),
    [
        (np.random.default_rng(1).permutation(LABELS), {"silhouette", "holdout"}),
        ([0] * 200, {"degeneracy"}),
        (range(200), {"coverage", "degeneracy", "silhouette", "holdout"}),
        ([None] * 200, {"coverage", "degeneracy"}),
    ],
    ids=["shuffled", "one giant loop", "all singletons", "all unassigned"],
)
def test_a_degenerate_partition_fails(factory, labels, failures):
    result = evaluate_artifact(factory.pack_artifact(labels, crosscheck=True))
    assert result.verdict == "Failed"
    assert {
        gate.name for gate in result.gates if (gate.outcome, gate.severity) == ("Failed", "Hard")
    } == failures


def test_collapsed_embeddings_have_zero_silhouette(factory):
    vectors = 1 + 1e-6 * VECTORS
    assert evaluate_artifact(factory.pack_artifact(vectors=vectors)).silhouette.measured["value"] == 0


def test_singletons_do_not_raise_the_silhouette(factory):
    vectors, labels = generate_blobs(noise=2)
    labels[:30] = 100 + np.arange(30)  # each lies on its own centroid, which the unadjusted formula scores 1
    result = evaluate_artifact(factory.pack_artifact(labels, vectors))
    assert result.coverage.passed and not result.silhouette.passed


@pytest.mark.parametrize("records", [1, 2, 6])
def test_a_tiny_corpus_has_no_holdout(factory, records):
    result = evaluate_artifact(
        factory.pack_artifact([0, 0, 0, 1, 1, 1][:records], VECTORS[:records], crosscheck=True)
    )
    assert {result.holdout.reason, result.abstention.reason, result.margin.reason} == {"empty_holdout"}
    assert result.verdict == "Failed"


def test_the_holdout_is_capped(factory, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_HOLDOUT", 12)
    assert evaluate_artifact(factory.pack_artifact()).holdout.measured["records"] == 12


def test_unassigning_just_the_holdout_does_not_skip_its_gate(factory):
    result = evaluate_artifact(factory.pack_artifact(reassign_labels(select_holdout(IDS), None)))
    assert result.coverage.passed and result.verdict == result.holdout.outcome == "Inconclusive"


def test_coverage_is_met_at_exactly_its_threshold_and_names_the_small_loops(factory):
    labels = reassign_labels(range(28), None)
    labels[28:30] = "pair"
    assert evaluate_artifact(factory.pack_artifact(labels)).coverage.passed
    labels[30] = None
    gate = evaluate_artifact(factory.pack_artifact(labels)).coverage
    assert (gate.passed, gate.measured["value"], get_failing_loops(gate)) == (False, 169 / 200, ["pair"])


def test_degeneracy_names_the_giant_loop_and_bounds_the_count(factory):
    assert evaluate_artifact(factory.pack_artifact(np.where(LABELS < 4, 0, LABELS))).degeneracy.passed
    gate = evaluate_artifact(factory.pack_artifact(np.where(LABELS < 5, 0, LABELS))).degeneracy
    assert gate.reason == "giant_loop" and "'0' (0.5)" in gate.message
    for bound, reason in [
        ({"maxLoopRatio": 0.05, "minLoopRatio": 0.05}, "met"),
        ({"maxLoopRatio": 0.049}, "too_many_loops"),
        ({"minLoopRatio": 0.051}, "too_few_loops"),
    ]:
        assert (
            evaluate_artifact(factory.pack_artifact(), gates={"degeneracy": bound}).degeneracy.reason
            == reason
        )


def test_a_failure_names_the_two_loops_that_were_mixed(factory):
    labels = reassign_labels(list_members(3, 10), 7)
    labels[list_members(7, 10)] = 3
    strict = {name: {"min": 0.99} for name in ("holdout", "golden", "crosscheck")} | {
        "silhouette": {"min": 0.8}
    }
    result = evaluate_artifact(
        factory.pack_artifact(labels, second=LABELS),
        golden=factory.write_table(id=IDS, label=LABELS),
        gates=strict,
    )
    for gate in (result.silhouette, result.holdout, result.golden, result.crosscheck):
        assert (
            set(get_failing_loops(gate)[:2]) <= {"3", "7"}
            and repr(get_failing_loops(gate)[0]) in gate.message
        )
    assert result.golden.measured["value"] == pytest.approx(adjusted_rand_score(LABELS, labels.astype(int)))


def test_findings_size_is_bounded_with_long_loop_names(factory):
    labels = [f"{row % 50}" + "\U000e0001" * 500 for row in range(200)]
    permuted = factory.pack_artifact([f"x{item}" for item in np.random.default_rng(0).permutation(labels)])
    table = factory.write_table(id=IDS, label=np.arange(200) // 20)
    result = evaluate_artifact(
        factory.pack_artifact(labels, second=np.arange(200) // 7),
        permuted,
        permuted,
        golden=table,
        pinned=table,
    )
    assert len("".join(gate.model_dump_json() for gate in result.gates).encode()) < 40_000


def test_dropping_golden_records_does_not_improve_the_score(factory):
    golden = factory.write_table(id=IDS, label=LABELS)
    half = evaluate_artifact(factory.pack_artifact(LABELS[:100], VECTORS[:100]), golden=golden).golden
    assert (half.outcome, half.measured["missing"]) == ("Failed", 100)
    renamed = factory.pack_artifact(ids=[f"x{item}" for item in IDS])
    assert evaluate_artifact(renamed, golden=golden).golden.outcome == "Inconclusive"


def test_golden_set_with_one_label_is_inconclusive(factory):
    golden = factory.write_table(id=["t0", "t10", "t20"], label=["a"] * 3)
    assert evaluate_artifact(factory.pack_artifact(), golden=golden).golden.reason == "cannot_compute"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nt0,a\nt0,b\n", "row 3: the id 't0' has two labels"),
        ("id,label\nt0,\n", "row 2: the id 't0' has no label"),
        ("id,label\nt0,refund\nt1,Refund.\n", r"row 3: the label 'Refund\.' is 'refund' in an earlier row"),
        ("id,label\n", "has no rows"),
        ("id,class\nt0,a\n", "has no column 'label'"),
    ],
)
def test_malformed_golden_set_raises_an_error(factory, text, message):
    with pytest.raises(InputError, match=message):
        evaluate_artifact(factory.pack_artifact(), golden=factory.write_file(text))


def test_golden_labels_are_unicode_normalized(factory):
    plain, mixed = (
        evaluate_artifact(
            factory.pack_artifact(),
            golden=factory.write_table(id=["t0", "t1", "t2"], label=["café", spelling, "tea"]),
        ).golden
        for spelling in ("café", "cafe\N{COMBINING ACUTE ACCENT}")
    )
    assert mixed == plain and "value" in plain.measured


def test_a_declared_agreement_is_recorded_and_satisfies_no_blocking_gate(factory):
    declared = factory.pack_artifact(agreement=0.95)
    gate = evaluate_artifact(declared).crosscheck
    assert gate.passed and gate.measured["provenance"] == "declared"
    assert evaluate_artifact(declared, gates={"crosscheck": {"severity": "Hard"}}).verdict == "Inconclusive"
    assert not evaluate_artifact(factory.pack_artifact(agreement=0.5)).crosscheck.passed
    result = evaluate_artifact(factory.pack_artifact(second=np.arange(200) // 20, agreement=1))
    assert (result.crosscheck.outcome, result.verdict) == ("Failed", "Passed")


def test_abstention_and_margin_match_holdout_cosines(factory):
    vectors, labels = generate_blobs(600, noise=2)
    vectors = normalize_vectors(vectors)
    centroids = normalize_vectors([vectors[labels == loop].mean(axis=0) for loop in range(10)])
    margins = np.diff(np.sort(vectors[select_holdout(build_ids(600))] @ centroids.T)[:, -2:]).ravel()
    result = evaluate_artifact(
        factory.pack_artifact(labels, vectors, theta=0.1), gates={"margin": {"min": 0.5}}
    )
    assert result.abstention.measured["value"] == (margins < 0.1).mean() > 0.15
    assert result.margin.measured["value"] == pytest.approx(np.median(margins[margins >= 0.1]), abs=1e-6)
    assert result.abstention.outcome == result.margin.outcome == "Failed"
    assert evaluate_artifact(factory.pack_artifact(theta=2)).margin.reason == "all_abstained"


def test_artifact_size_is_the_sum_of_stored_files(factory):
    manifest = factory.pack_artifact()
    size = sum(file.stat().st_size for file in manifest.parent.iterdir() if file != manifest)
    for limit, passed in ((size, True), (size - 1, False), (0, False)):
        assert (
            evaluate_artifact(manifest, gates={"artifactSize": {"maxMb": limit / 1e6}}).artifactSize.passed
            is passed
        )


@pytest.mark.parametrize(
    ("rows", "mock", "reason"),
    [
        ({"duplicate": 1, "shuffled": 1, "reformatted": 1}, False, "met"),
        ({"duplicate": 2, "shuffled": 1, "reformatted": 1}, False, "records_moved"),
        ({"duplicate": 1, "shuffled": None, "reformatted": 1}, False, "records_moved"),
        ({"duplicate": 1, "shuffled": 1, "reformatted": 2}, False, "records_moved"),
        ({"duplicate": 1, "shuffled": 1, "reformatted": 2}, True, "met"),
        ({"duplicate": 1, "shuffled": 2}, True, "records_moved"),
        ({"duplicate": 1, "shuffled": 1}, False, "probes_missing"),
        ({"original": 2, "duplicate": 2, "shuffled": 2, "reformatted": 2}, False, "other_model"),
        (dict.fromkeys(["original", *KINDS]), False, "probes_missing"),
    ],
)
def test_invariance_needs_every_probe_to_move_no_record(factory, rows, mock, reason):
    probes = {"id": ["t1"] * len(rows), "probe": list(rows), "loop": list(rows.values())}
    gate = evaluate_artifact(factory.pack_artifact(probes=probes, mock_embeddings=mock)).invariance
    assert gate.reason == reason and gate.measured["probes"]["reformatted"].get("skipped", False) is mock
    assert reason != "records_moved" or get_failing_loops(gate) == ["1"]


def test_mock_embeddings_after_real_ones_do_not_skip_a_probe(factory):
    retrain = factory.pack_artifact(probes={**STABLE_PROBES, "loop": [1, 1, 2]}, mock_embeddings=True)
    assert evaluate_artifact(retrain, baseline=factory.pack_artifact()).invariance.outcome == "Failed"


@pytest.mark.parametrize(
    ("change", "invariance", "latency"),
    [
        ({}, "Passed", "Passed"),
        ({"output": "b", "latency_ms": 51}, "Failed", "Failed"),
        ({"output": None, "error": "HTTP 500"}, "Inconclusive", "Inconclusive"),
    ],
)
def test_live_calls_take_precedence_over_packed_probes(factory, change, invariance, latency):
    artifact, evidence = (
        factory.pack_artifact(probes=STABLE_PROBES),
        write_live_calls(factory, {"r": "1", "s": "2"}, **change),
    )
    result = evaluate_artifact(artifact, **evidence)
    assert (result.invariance.outcome, result.latency.outcome) == (invariance, latency)
    assert evaluate_artifact(artifact, results=evidence["results"]).latency.outcome == "Skipped"


@pytest.mark.parametrize(
    ("responses", "reason"),
    [
        ({"t1": "1", "t2": "2", "t3": "4"}, "met"),
        ({"r": "1", "s": "no-such-loop"}, "other_model"),
        ({"r": "1", "s": "1"}, "other_model"),
        ({"t1": "2", "t2": "3", "t3": "3"}, "other_model"),
    ],
    ids=["one borderline record", "an unknown loop", "a constant", "unaligned ids"],
)
def test_stable_responses_pass_only_if_consistent_with_the_artifact(factory, responses, reason):
    assert (
        evaluate_artifact(factory.pack_artifact(), **write_live_calls(factory, responses)).invariance.reason
        == reason
    )


def test_a_wm1_manifest_is_inconclusive_and_never_passed(factory):
    old = factory.write_file('{"schema": "wm@1", "silhouette": 0.9, "leiden_dsu_agreement": 1}', ".json")
    result = evaluate_artifact(old, twin=factory.pack_artifact(), baseline=factory.pack_artifact())
    assert result.verdict == "Inconclusive" and len(result.gates) == 17
    assert {(gate.outcome, gate.reason) for gate in result.gates} == {("Skipped", "old_schema")}
    assert evaluate_artifact(old, gates={"humanSignoff": {}}).coverage.outcome == "Inconclusive"


def test_a_candidate_with_no_artifact_is_inconclusive():
    assert evaluate_artifact(None).verdict == "Inconclusive"
