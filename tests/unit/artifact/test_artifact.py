"""Packing and reading: corruption, encryption keys, invalid input and each storage location."""

import base64
import hashlib
import io
import json
import shutil
from compression import zstd

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from releasegate.artifact.pack import pack
from releasegate.errors import InputError, UnavailableError
from releasegate.storage.fetch import Fetcher
from tests.support.clustering import (
    IDS,
    KEY,
    LABELS,
    OTHER_KEY,
    VECTORS,
    edit_manifest,
    evaluate_artifact,
    generate_blobs,
    get_file_entry,
    read_artifact_file,
    replace_artifact_file,
)

KEY_VARIABLE = "RELEASEGATE_ARTIFACT_KEY"


def encode_npy(matrix):
    np.save(file := io.BytesIO(), matrix)
    return file.getvalue()


def build_vectors_with_row(value):
    vectors = VECTORS.copy()
    vectors[17] = value
    return vectors


def test_encrypted_artifact_decodes_with_standard_aes_gcm_and_zstd_and_has_unique_nonces(factory):
    nonces = []
    for manifest in (factory.pack_artifact(encrypt=True, key=KEY) for _ in range(2)):
        document = json.loads(manifest.read_text())
        wrapped = bytes.fromhex(document["encryption"]["wrapped_key"])
        data_key = AESGCM(base64.b64decode(KEY)).decrypt(wrapped[:12], wrapped[12:], b"wm@2 data key")
        nonces.append(wrapped[:12])
        for file in document["files"]:
            stored = (manifest.parent / file["path"]).read_bytes()
            plaintext = AESGCM(data_key).decrypt(stored[:12], stored[12:], file["name"].encode())
            plaintext = zstd.decompress(plaintext) if file.get("compression") else plaintext
            assert hashlib.sha256(plaintext).hexdigest() == file["sha256"]
            assert file["name"] != "embeddings.npy" or (np.load(io.BytesIO(plaintext)) == VECTORS).all()
            nonces.append(stored[:12])
    assert len(set(nonces)) == len(nonces) == 8


@pytest.mark.parametrize(
    "options", [{"encrypt": True}, {"encrypt": True, "compress": False}, {"compress": False}]
)
def test_multi_chunk_and_empty_files_round_trip(factory, monkeypatch, options):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    vectors, labels = generate_blobs(1500, dimensions=800)
    default, other = (
        factory.pack_artifact(labels, vectors, files=[factory.write_file("", f"-{n}")], **pack_options)
        for n, pack_options in enumerate(({}, options))
    )
    assert evaluate_artifact(default).silhouette == evaluate_artifact(other).silhouette


@pytest.mark.parametrize(
    ("key", "message"),
    [(None, "no key is given"), (OTHER_KEY, "wrong key"), ("hunter2", "must hold 32 bytes")],
)
def test_missing_or_wrong_key_is_a_retryable_error(factory, monkeypatch, key, message):
    manifest = factory.pack_artifact(encrypt=True, key=KEY)
    if key:
        monkeypatch.setenv(KEY_VARIABLE, key)
    with pytest.raises(UnavailableError, match=message) as raised:
        evaluate_artifact(manifest)
    assert not key or key not in str(raised.value)


def test_incumbent_stays_readable_after_key_rotation(factory, monkeypatch):
    incumbent = factory.pack_artifact(encrypt=True, key=KEY)
    monkeypatch.setenv(KEY_VARIABLE, f"{OTHER_KEY}\n{KEY}\n")
    retrain = factory.pack_artifact(encrypt=True, align_to=incumbent)
    assert evaluate_artifact(retrain, baseline=incumbent).identityPreservation.passed
    monkeypatch.setenv(KEY_VARIABLE, OTHER_KEY)
    assert evaluate_artifact(retrain).verdict == "Passed"


@pytest.mark.parametrize("encrypt", [False, True])
def test_modified_byte_is_an_error_that_names_the_file(factory, monkeypatch, encrypt):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    manifest = factory.pack_artifact(encrypt=encrypt, files=[factory.write_file("notes", ".txt")])
    for file in set(manifest.parent.iterdir()) - {manifest}:
        original = file.read_bytes()
        for offset in (0, len(original) // 2, len(original) - 1):
            file.write_bytes(original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :])
            with pytest.raises(UnavailableError, match=f"{file.name}: changed since it was packed"):
                evaluate_artifact(manifest)
        file.write_bytes(original)


@pytest.mark.parametrize("compress", [False, True])
def test_modified_tag_is_detected_when_the_stored_digest_matches(factory, monkeypatch, compress):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    manifest = factory.pack_artifact(encrypt=True, compress=compress)
    [file] = manifest.parent.glob("embeddings*")
    file.write_bytes(forged := file.read_bytes()[:-16] + bytes(16))
    edit_manifest(
        manifest,
        lambda document: get_file_entry(document, "embeddings.npy").update(
            stored_sha256=hashlib.sha256(forged).hexdigest()
        ),
    )
    with pytest.raises(InputError, match="its content is not what the manifest lists"):
        evaluate_artifact(manifest)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *(
            ({"path": path}, "not a path inside its directory")
            for path in ("../x", "/x", "a/../../x", "s3://b/k")
        ),
        ({"sha256": "0" * 64}, "its content is not what the manifest lists"),
        ({"size": 10}, "its content is not what the manifest lists"),
        ({"size": 10**6}, "its content is not what the manifest lists"),
        ({"size": 3 << 30}, "larger than the limit"),
        ({"name": "other.csv"}, "lists no assignments.csv"),
        ({"name": "embeddings.npy"}, "one name twice"),
        ({"compression": "lz4"}, r"files\[0\].compression"),
    ],
)
def test_invalid_file_entry_is_rejected(factory, fields, message):
    with pytest.raises(InputError, match=message):
        evaluate_artifact(
            edit_manifest(
                factory.pack_artifact(),
                lambda document: get_file_entry(document, "assignments.csv").update(fields),
            )
        )


@pytest.mark.parametrize(
    "text", ["", "[]", "{", "[" * 100_000, '{"schema": "wm@3"}', '{"schema": "wm@2"}'], ids=len
)
def test_invalid_manifest_is_rejected(factory, text):
    with pytest.raises(InputError, match=r"0\.json: "):
        evaluate_artifact(factory.write_file(text, ".json"))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (build_vectors_with_row(np.nan), r"row 17 \(counted from 0\) holds NaN"),
        (build_vectors_with_row(np.inf), "row 17 .* holds NaN or infinity"),
        (build_vectors_with_row(0), "row 17 .* is a zero vector"),
        (VECTORS[:-1], "has 199 rows and .* has 200"),
        (VECTORS[:, 0], "save a matrix of numbers"),
        (VECTORS.astype(object), "save a matrix of numbers"),
    ],
    ids=["NaN", "infinity", "zero", "missing row", "one dimension", "pickled"],
)
def test_invalid_vectors_are_rejected_by_pack_and_by_the_reader(factory, tmp_path, vectors, message):
    with pytest.raises(InputError, match=message):
        factory.pack_artifact(vectors=vectors)
    assert not list(tmp_path.glob("*/*"))
    with pytest.raises(InputError, match=message):
        evaluate_artifact(
            replace_artifact_file(factory.pack_artifact(), "embeddings.npy", encode_npy(vectors))
        )


@pytest.mark.parametrize(
    ("name", "plaintext", "message"),
    [
        ("embeddings.npy", encode_npy(VECTORS)[:-4], "cut short"),
        ("embeddings.npy", b"text", r"not a \.npy file"),
        ("embeddings.npy", encode_npy(np.asfortranarray(VECTORS)), "stored by column"),
        ("assignments.csv", b"", "not CSV"),
        ("assignments.csv", b"id,group\na,1\n", "no column 'loop'"),
        ("ledger_snapshot.jsonl.zst", b"text", "not zstd JSON Lines"),
        ("ledger_snapshot.jsonl.zst", zstd.compress(b""), "disagrees with the assignments"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_with_a_matching_digest_is_rejected(factory, name, plaintext, message):
    with pytest.raises(InputError, match=message):
        evaluate_artifact(replace_artifact_file(factory.pack_artifact(), name, plaintext))


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1"])
def test_silhouette_does_not_depend_on_dtype_or_vector_length(factory, dtype):
    silhouette = evaluate_artifact(
        factory.pack_artifact(vectors=(VECTORS * 25).astype(dtype))
    ).silhouette.measured["value"]
    assert silhouette == pytest.approx(
        evaluate_artifact(factory.pack_artifact()).silhouette.measured["value"], abs=0.005
    )


@pytest.mark.parametrize(
    "table",
    [
        "id,loop\n1,3\n2,\n3,3\n",
        "\ufeffExport\r\n\r\nID;Loop\r\n1; 3\r\n2;-1\r\n3;3\r\n\r\n",
        ",id,loop\n0,1,3.0\n1,2,NA\n2,3,3.0\n",
        "id,loop\n1,3.000000e+00\n2,-1.000000e+00\n3,3.00\n",
        {"id": range(1, 4), "loop": np.array([3, -1, 3])},
        {"id": list(np.arange(1, 4)), "loop": list(np.float32([3, np.nan, 3]))},
        pd.DataFrame({"id": [1, 2, 3], "loop": pd.array([3, None, 3], "Int64")}),
        pl.DataFrame({"id": [1, 2, 3], "loop": [3.0, None, 3.0]}),
    ],
    ids=["clean", "spreadsheet", "R", "savetxt", "HDBSCAN", "NumPy scalars", "pandas", "Polars"],
)
def test_assignments_in_each_tool_format_pack_identically(factory, table):
    packed = pack(
        VECTORS[:3], factory.write_file(table) if isinstance(table, str) else table, factory.allocate_path()
    )
    assert read_artifact_file(packed.manifest, "assignments.csv") == b"id,loop\n1,3\n2,\n3,3\n"
    assert (packed.records, packed.loops, packed.unassigned) == (3, 1, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["t1", *IDS[1:]]}, "row 2: the id 't1' is there twice"),
        ({"ids": [" ", *IDS[1:]]}, "row 1: the id is empty"),
        ({"ids": IDS[1:]}, "differ in length"),
        ({"theta": float("nan")}, "theta"),
        ({"config": {"seed": 2**60}}, "config must be plain JSON"),
        ({"config": json.loads('{"a":' * 400 + "1" + "}" * 400)}, "nested more than 50 levels"),
        ({"encrypt": True}, "cannot encrypt: no key"),
        ({"files": ["absent.bin"]}, "not found"),
        ({"files": [__file__, __file__]}, "of that name already"),
        ({"second": LABELS, "crosscheck": True}, "has a crosscheck column already"),
        ({"probes": {"id": ["t1"], "probe": ["typo"], "loop": [1]}}, "the probe 'typo' must be"),
        ({"probes": {"id": ["x"], "probe": ["duplicate"], "loop": [1]}}, "'x' is not in the assignments"),
    ],
)
def test_pack_error_names_the_invalid_input(factory, options, message):
    with pytest.raises(InputError, match=message):
        factory.pack_artifact(**options)


def test_pack_never_overwrites_an_artifact(factory):
    manifest = factory.pack_artifact()
    with pytest.raises(InputError, match="give each train its own directory"):
        pack(VECTORS, {"id": IDS, "loop": IDS}, manifest.parent)
    assert evaluate_artifact(manifest).verdict == "Passed"


def test_command_exits_2_on_a_file_that_is_not_a_matrix(factory, cli):
    table = factory.write_table(id=IDS, loop=LABELS)
    process = cli("pack", "--embeddings", table, "--assignments", table, "--out", factory.allocate_path())
    assert process.returncode == 2 and "numpy.save" in process.stderr


def test_artifact_reads_identically_from_a_volume_and_a_config_map(factory, tmp_path):
    directory = factory.pack_artifact().parent
    expected = evaluate_artifact(directory / "manifest.json").gates
    shutil.copytree(directory, tmp_path / "pvc/models/night/1")
    assert (
        evaluate_artifact("pvc://models/night/1/manifest.json", fetcher=Fetcher(tmp_path)).gates == expected
    )
    config_maps = {"night": {file.name: file.read_bytes() for file in directory.iterdir()}}
    assert (
        evaluate_artifact("configmap://night/manifest.json", fetcher=Fetcher(config_maps=config_maps)).gates
        == expected
    )
    with pytest.raises(InputError, match=r"a directory; name the manifest\.json"):
        evaluate_artifact(directory)
