"""Receipts, ledgers and decisions are accepted only exactly as they were signed."""

import base64
import json
import random
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from releasegate.api.candidate import CandidateSpec
from releasegate.api.decision import DecisionSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.errors import InputError
from releasegate.receipts.documents import build_ledger_object, open_ledger, verify_document
from releasegate.receipts.keys import Keyring, SealError, encode_private_key, generate_private_key
from releasegate.receipts.seal import open_envelope, open_receipt, seal_record
from tests.support.release import EMPTY, build_evaluation

STORED = Path(__file__).with_name("stored")


def generate_keyring():
    return Keyring.from_pem([], encode_private_key(generate_private_key()))


KEYS = generate_keyring()


def test_signature_covers_the_dsse_encoding_of_an_in_toto_statement():
    envelope = seal_record(build_evaluation(), KEYS)["spec"]["envelope"]
    payload = base64.b64decode(envelope["payload"])
    signed = f"DSSEv1 28 application/vnd.in-toto+json {len(payload)} ".encode() + payload
    signature = base64.b64decode(envelope["signatures"][0]["sig"])
    KEYS.private.public_key().verify(signature, signed, ec.ECDSA(hashes.SHA256()))
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"][0]["digest"]["sha256"] == build_evaluation().model.id
    assert open_envelope(envelope, KEYS).record == build_evaluation()


@pytest.mark.parametrize(
    ("build_object", "open_object"),
    [
        (lambda: seal_record(build_evaluation(), KEYS), open_receipt),
        (lambda: build_ledger_object(EMPTY.replace(incumbent="x"), KEYS), open_ledger),
    ],
)
def test_any_changed_byte_of_the_spec_fails_verification(build_object, open_object):
    item, generator, tested_count = build_object(), random.Random(1), 0
    text = json.dumps(item["spec"], separators=(",", ":"))
    for index in {*range(0, len(text), 7), *range(len(text) - 220, len(text))}:
        changed = (
            text[:index]
            + generator.choice([char for char in "ABab01+/=" if char != text[index]])
            + text[index + 1 :]
        )
        try:
            spec = json.loads(changed)
        except ValueError:
            continue
        tested_count += 1
        with pytest.raises(SealError):
            open_object(item | {"spec": spec}, KEYS)
    assert tested_count > 150


@pytest.mark.parametrize("metadata", [{"namespace": "other"}, {"name": "other"}])
def test_copy_with_another_name_or_namespace_fails_verification(metadata):
    for item, open_object in (
        (seal_record(build_evaluation(), KEYS), open_receipt),
        (build_ledger_object(EMPTY, KEYS), open_ledger),
    ):
        assert open_object(item, KEYS)
        with pytest.raises(SealError):
            open_object(item | {"metadata": item["metadata"] | metadata}, KEYS)


def test_an_unsigned_ledger_a_doubly_signed_receipt_and_a_later_format_are_refused():
    ledger, envelope = (
        build_ledger_object(EMPTY, KEYS),
        seal_record(build_evaluation(), KEYS)["spec"]["envelope"],
    )
    del ledger["spec"]["signature"]
    with pytest.raises(SealError, match="not signed"):
        open_ledger(ledger, KEYS)
    with pytest.raises(SealError, match="signatures differ"):
        open_envelope(envelope | {"signatures": envelope["signatures"] * 2}, KEYS)
    later = base64.b64decode(envelope["payload"]).replace(b"/receipt/v1", b"/receipt/v2")
    signatures = [KEYS.sign(envelope["payloadType"], later).to_json()]
    with pytest.raises(SealError, match="upgrade releasegate"):
        open_envelope(
            envelope | {"payload": base64.b64encode(later).decode(), "signatures": signatures}, KEYS
        )


def test_retired_key_verifies_and_an_unknown_key_does_not():
    receipt = seal_record(build_evaluation(), KEYS)
    assert open_receipt(
        receipt,
        Keyring.from_pem(KEYS.encode_public_keys().values(), encode_private_key(generate_private_key())),
    )
    with pytest.raises(SealError, match="not a trusted one"):
        open_receipt(receipt, generate_keyring())


def test_large_receipt_is_truncated_to_64_kib_and_flagged():
    receipt = seal_record(
        build_evaluation(slices=[{"slice": f"slice-{index}", "passed": index} for index in range(9000)]), KEYS
    )
    assert len(base64.b64decode(receipt["spec"]["envelope"]["payload"])) <= 64 * 1024
    measured = open_receipt(receipt, KEYS).record.gates[0].measured
    assert measured["truncated"] and measured["value"] == 0.9 and measured["slices"][0]["slice"] == "slice-0"


@pytest.mark.parametrize("directory", sorted(STORED.iterdir()), ids=lambda directory: directory.name)
def test_objects_stored_by_earlier_releases_still_open(directory):
    """These files were exported from a cluster. Never regenerate them: add a directory per format."""
    keys = Keyring.from_pem([(directory / "key.pub").read_text()])
    openers = {
        "EvalConfig": lambda item: EvalConfigSpec.parse(item["spec"]),
        "ModelCandidate": lambda item: CandidateSpec.parse(item["spec"]),
        "EvaluationReceipt": lambda item: open_receipt(item, keys),
        "ReleaseLedger": lambda item: open_ledger(item, keys),
        "ReleaseDecision": lambda item: verify_document(
            DecisionSpec, item["spec"], item["metadata"]["namespace"], keys
        ),
    }
    items = json.loads((directory / "objects.json").read_text())["items"]
    assert {item["kind"] for item in items if openers[item["kind"]](item)} == openers.keys()


@pytest.mark.parametrize(
    "content",
    [
        "",
        "{",
        "[]",
        "{}",
        '{"kind": "EvaluationReceipt"}',
        '{"items": [1]}',
        "\x00",
        '{"kind":"ReleaseLedger","spec":3}',
    ],
)
def test_verify_command_fails_on_a_file_that_is_not_a_receipt(cli, tmp_path, content):
    (tmp_path / "key.pub").write_text("".join(KEYS.encode_public_keys().values()))
    (tmp_path / "receipt.json").write_text(content)
    process = cli("verify", "receipt.json", "--key", "key.pub", cwd=tmp_path)
    assert process.returncode == 1 and "BROKEN" in process.stdout


def test_a_key_of_another_algorithm_neither_signs_nor_is_trusted():
    other = ed25519.Ed25519PrivateKey.generate()
    with pytest.raises(InputError, match="not an ECDSA key"):
        Keyring.from_pem([], encode_private_key(other))
    public = other.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    assert not Keyring.from_pem([public.decode()]).public
