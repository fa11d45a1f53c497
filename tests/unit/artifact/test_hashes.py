"""The content hash, the determinism hash, and the gate that compares them."""

import hashlib
import json
import shutil
from compression import zstd
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import rfc8785

from releasegate.api.gate import GateSettings
from releasegate.artifact.reader import open_artifact_path
from releasegate.errors import InputError
from releasegate.evaluation.clustering import determinism
from releasegate.release.verdict import apply_severities, is_blocking
from releasegate.storage.fetch import Fetcher
from tests.support.clustering import (
    IDS,
    KEY,
    LABELS,
    VECTORS,
    edit_manifest,
    evaluate_artifact,
    list_members,
    reassign_labels,
)


def get_determinism_hash(manifest):
    return evaluate_artifact(manifest).details["determinismHash"]


def test_determinism_hash_is_equal_across_processes_hash_seeds_and_encryption(factory, cli, monkeypatch):
    monkeypatch.setenv("RELEASEGATE_ARTIFACT_KEY", KEY)
    np.save(matrix := factory.allocate_path(".npy"), VECTORS)
    arguments = [
        "--embeddings",
        matrix,
        "--assignments",
        factory.write_table(id=IDS, loop=LABELS),
        "-o",
        "json",
    ]
    trains = [
        json.loads(
            cli(
                "pack", *arguments, "--out", factory.allocate_path(), *flags, env={"PYTHONHASHSEED": seed}
            ).stdout
        )
        for seed, flags in [("1", []), ("2", ["--encrypt"]), ("3", ["--encrypt", "--no-compress"])]
    ]
    assert trains[0]["loopIds"] == {str(loop): str(loop) for loop in range(10)}
    assert len({train["contentHash"] for train in trains}) == 3
    assert {train["determinismHash"] for train in trains} == {get_determinism_hash(factory.pack_artifact())}
    evaluation = evaluate_artifact(trains[1]["manifest"], twin=trains[0]["manifest"])
    assert evaluation.determinism.passed and evaluation.details["contentHash"] == trains[1]["contentHash"]


def test_hashes_match_the_format_specification(factory):
    def compute_sha256(value):
        return hashlib.sha256(rfc8785.dumps(value)).hexdigest()

    ids = ['é"\\\x01', "\U0001f600", "\uff5e", "a\u2028b", *IDS[4:]]
    manifest = factory.pack_artifact(reassign_labels(range(4), 0), ids=ids, config={"seed": 7})
    document = json.loads(manifest.read_text())
    declared = document.pop("content_hash"), document.pop("determinism_hash")
    groups = {}
    for record, loop in zip(ids, reassign_labels(range(4), 0), strict=True):
        groups.setdefault(str(loop), []).append(record)
    common = {
        "files": {file["name"]: file["sha256"] for file in document["files"] if "ledger" not in file["name"]},
        "ledger": compute_sha256([[loop, sorted(groups[loop])] for loop in sorted(groups)]),
        **{block: document[block] for block in ("theta", "embedding", "config")},
    }
    details = evaluate_artifact(manifest).details
    assert (
        declared
        == (details["contentHash"], details["determinismHash"])
        == (compute_sha256(document), compute_sha256(common))
    )


def test_moving_one_member_changes_the_hash_and_the_gate_names_its_loop(factory):
    first, twin = factory.pack_artifact(), factory.pack_artifact(reassign_labels([3], 4))
    declared = json.loads(first.read_text())["determinism_hash"]
    evaluation = evaluate_artifact(
        first, edit_manifest(twin, lambda document: document.update(determinism_hash=declared))
    )
    assert (evaluation.verdict, evaluation.determinism.reason) == ("Failed", "not_reproducible")
    assert (
        "'assignments.csv'" in evaluation.determinism.message and "'3' (1)" in evaluation.determinism.message
    )


@pytest.mark.parametrize(
    ("change", "expected_name"),
    [
        ({"theta": 0.03}, "theta"),
        ({"config": {"seed": 1}}, "config"),
        ({"embedding_model": "other"}, "embedding"),
        ({"vectors": np.nextafter(VECTORS, 9)}, "embeddings.npy"),
        ({"files": [__file__]}, "test_hashes.py"),
    ],
)
def test_hash_covers_every_file_and_configuration_block(factory, change, expected_name):
    gate = evaluate_artifact(factory.pack_artifact(), factory.pack_artifact(**change)).determinism
    assert not gate.passed and f"differs in '{expected_name}';" in gate.message


def test_hash_excludes_the_report_and_the_ledger_order_and_timestamps(factory, tmp_path):
    (report := tmp_path / "eval_report.json").write_text('{"took": 12.5}')
    lines = [
        {"loop_id": n, "member_ids": [IDS[row] for row in list_members(n)][::-1], "at": 1} for n in range(10)
    ]
    ledger = tmp_path / "ledger_snapshot.jsonl.zst"
    ledger.write_bytes(zstd.compress("\n".join(map(json.dumps, reversed(lines))).encode()))
    assert get_determinism_hash(factory.pack_artifact(files=[report, ledger])) == get_determinism_hash(
        factory.pack_artifact()
    )
    with pytest.raises(InputError, match="disagrees with the assignments on loops '3', '4'"):
        factory.pack_artifact(reassign_labels([3], 4), files=[ledger])


def test_hash_does_not_depend_on_the_matrix_memory_layout(factory):
    layouts = (VECTORS, np.asfortranarray(VECTORS), VECTORS.astype(">f4"))
    assert len({get_determinism_hash(factory.pack_artifact(vectors=layout)) for layout in layouts}) == 1


def test_copy_of_the_train_is_rejected_as_a_twin(factory):
    first = factory.pack_artifact(run_id="nightly-7")
    copy = shutil.copytree(first.parent, factory.allocate_path()) / "manifest.json"
    for twin in (
        first,
        edit_manifest(copy, lambda document: document.update(created_at="")),
        factory.pack_artifact(run_id="nightly-7"),
    ):
        assert evaluate_artifact(first, twin).determinism.measured["reason"] == "same_train"


def test_different_twin_fails_with_the_same_run_id(factory):
    first, twin = (
        factory.pack_artifact(labels, run_id="nightly-7") for labels in (LABELS, reassign_labels([3], 4))
    )
    assert evaluate_artifact(first, twin).determinism.outcome == "Failed"


def test_twin_with_a_missing_file_is_rejected(factory):
    twin = factory.pack_artifact()
    (twin.parent / "embeddings.npy.zst").unlink()
    with pytest.raises(InputError, match=r"embeddings\.npy\.zst: not found"):
        evaluate_artifact(factory.pack_artifact(), twin)


def test_determinism_is_soft_above_500000_records(factory):
    with Fetcher() as fetcher:
        artifact = open_artifact_path(factory.pack_artifact(), fetcher).read_artifact()
    twin = replace(artifact, manifest=artifact.manifest.replace(run_id="other", theta=0.5))
    for records, severity in ((500_000, "Hard"), (500_001, "Soft")):
        inputs = SimpleNamespace(artifact=artifact, twin=twin, partition=range(records))
        settings = GateSettings(severity="Hard")
        [gate] = apply_severities(
            {"determinism": settings}, {"determinism": determinism.evaluate_gate(inputs, settings)}
        )
        assert (gate.outcome, gate.severity, is_blocking(gate)) == ("Failed", severity, severity == "Hard")
