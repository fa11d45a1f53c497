"""A receipt is an in-toto statement in a DSSE envelope. It is verified from those bytes alone."""

import base64
import hashlib
import json

from releasegate.api.evidence import get_model_digests
from releasegate.api.receipt import Envelope, Evaluation, HistoryEntry, ReceiptSpec, Sealed
from releasegate.digests import encode_canonical
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.objects import get_name
from releasegate.names import API_VERSION, DEPLOYMENT_LABEL, to_label_value
from releasegate.receipts.keys import Keyring, SealError, decode_canonical_base64
from releasegate.receipts.statement import PREDICATE_TYPE, build_statement, get_receipt_name

PAYLOAD_TYPE = "application/vnd.in-toto+json"


def seal_record(record: Evaluation | HistoryEntry, keyring: Keyring) -> Json:
    """Sign `record`, and return its EvaluationReceipt."""
    payload = encode_canonical(build_statement(record))
    envelope = Envelope(
        payload_type=PAYLOAD_TYPE,
        payload=base64.b64encode(payload).decode(),
        signatures=[keyring.sign(PAYLOAD_TYPE, payload)],
    )
    sealed = Sealed(get_receipt_name(record), hashlib.sha256(payload).hexdigest(), record)
    labels = {DEPLOYMENT_LABEL: to_label_value(record.deployment)}
    return {
        "apiVersion": API_VERSION,
        "kind": "EvaluationReceipt",
        "metadata": {"name": sealed.name, "namespace": record.namespace, "labels": labels},
        "spec": _build_spec(sealed, envelope).to_json(),
    }


def open_envelope(value: Json, keyring: Keyring) -> Sealed[Evaluation | HistoryEntry]:
    try:
        envelope = Envelope.parse(value, "envelope")
    except InputError as error:
        raise SealError(f"it is malformed: {error}") from None
    if envelope.payload_type != PAYLOAD_TYPE or len(envelope.signatures) != 1:
        raise SealError("it is not a receipt's envelope: the payload type or the signatures differ")
    payload = decode_canonical_base64(envelope.payload)
    keyring.verify(PAYLOAD_TYPE, payload, envelope.signatures[0])
    statement = json.loads(payload)
    if statement.get("predicateType") != PREDICATE_TYPE:
        raise SealError(f"its format is {statement.get('predicateType')}; upgrade releasegate to read it")
    predicate = statement["predicate"]
    record = (Evaluation if predicate["type"] == "Evaluation" else HistoryEntry).parse(predicate, "predicate")
    return Sealed(get_receipt_name(record), hashlib.sha256(payload).hexdigest(), record)


def open_receipt(item: Json, keyring: Keyring) -> Sealed[Evaluation | HistoryEntry]:
    """Verify an EvaluationReceipt and return its record. All its fields must match its envelope."""
    spec = item.get("spec") or {}
    sealed = open_envelope(spec.get("envelope") or {}, keyring)
    if (item["metadata"].get("namespace"), get_name(item)) != (sealed.record.namespace, sealed.name):
        raise SealError(f"it was sealed as {sealed.record.namespace}/{sealed.name}, and counts only there")
    if spec != _build_spec(sealed, Envelope.parse(spec["envelope"])).to_json():
        raise SealError("its fields differ from its envelope: it was changed after it was sealed")
    return sealed


def _build_spec(sealed: Sealed[Evaluation | HistoryEntry], envelope: Envelope) -> ReceiptSpec:
    record = sealed.record
    spec = ReceiptSpec(
        type=record.type,
        deployment=record.deployment,
        at=record.at,
        model=record.model.id if record.model else None,
        sha256=sealed.sha256,
        envelope=envelope,
    )
    if isinstance(record, HistoryEntry):
        request_id = record.evaluation.request_id if record.evaluation else None
        return spec.replace(verdict=record.outcome, by=record.by, request_id=request_id)
    evidence = get_model_digests(record.evidence)
    return spec.replace(
        verdict=record.verdict, by=record.submitter, request_id=record.request_id, evidence=evidence
    )
