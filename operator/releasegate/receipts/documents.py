"""Signed ledgers and decisions. The signature is a field of the spec, so the other fields stay readable."""

import rfc8785

from releasegate.api.decision import DecisionSpec
from releasegate.api.ledger import Ledger
from releasegate.digests import encode_canonical
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.objects import get_name
from releasegate.names import API_VERSION
from releasegate.receipts.keys import Keyring, SealError
from releasegate.workload_keys import describe_key

_PAYLOAD_TYPES = {
    Ledger: "application/vnd.releasegate.ledger.v1+json",
    DecisionSpec: "application/vnd.releasegate.decision.v1+json",
}


def sign_document[Document: (Ledger, DecisionSpec)](
    document: Document, namespace: str, keyring: Keyring
) -> Document:
    payload = _encode_payload(document.to_json(), namespace)
    return document.replace(signature=keyring.sign(_PAYLOAD_TYPES[type(document)], payload))


def verify_document[Document: (Ledger, DecisionSpec)](
    model: type[Document], spec: Json, namespace: str, keyring: Keyring
) -> Document:
    """Verify the signature on `spec` as stored, so that fields added by later releases do not invalidate
    it."""
    try:
        document, payload = model.parse(spec), _encode_payload(spec, namespace)
    except (InputError, rfc8785.CanonicalizationError) as error:
        raise SealError(f"it is malformed: {error}") from None
    if document.signature is None:
        raise SealError("it is not signed")
    keyring.verify(_PAYLOAD_TYPES[model], payload, document.signature)
    return document


def build_ledger_object(ledger: Ledger, keyring: Keyring) -> Json:
    return {
        "apiVersion": API_VERSION,
        "kind": "ReleaseLedger",
        "metadata": {"name": ledger.deployment, "namespace": ledger.namespace},
        "spec": sign_document(ledger, ledger.namespace, keyring).to_json(),
    }


def open_ledger(item: Json, keyring: Keyring) -> Ledger:
    ledger = verify_document(Ledger, item.get("spec") or {}, item["metadata"].get("namespace", ""), keyring)
    if ledger.deployment != get_name(item):
        raise SealError(f"it is the ledger of the {describe_key(ledger.deployment)}")
    return ledger.replace(signature=None)


def _encode_payload(spec: Json, namespace: str) -> bytes:
    return encode_canonical(
        {"namespace": namespace, "spec": {key: value for key, value in spec.items() if key != "signature"}}
    )
