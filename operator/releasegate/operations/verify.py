"""Verify the signatures of receipts and ledgers, and the history chains of an export."""

from collections.abc import Iterator
from pathlib import Path

from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.operations.receipt_sources import ReceiptDocument, VerifiedDocument, load_documents
from releasegate.receipts.chain import find_chain_breaks
from releasegate.receipts.keys import Keyring, SealError


def verify_sources(
    sources: list[str], key_paths: list[Path] | None, namespace: str | None, context: str | None
) -> list[Json]:
    """Return one row per document and, if a source is an export directory, one per chain error."""
    documents, keyring = load_documents(sources, key_paths, namespace, context)
    if not documents:
        raise InputError(f"{sources[0]}: it contains no receipt")
    results = [_verify_document(document, keyring) for document in documents]
    rows = [row for row, _ in results]
    if any(Path(source, name).is_dir() for source in sources for name in ("receipts", "ledgers")):
        rows += _verify_chains([verified for _, verified in results if verified])
    return rows


def _verify_document(document: ReceiptDocument, keyring: Keyring) -> tuple[Json, VerifiedDocument | None]:
    """The row describes only the signed payload, because the other fields of a document can be edited."""
    try:
        verified = document.open(keyring)
    except SealError as error:
        return {"source": document.location, "verified": False, "says": str(error)}, None
    row: Json = {"source": document.location, "verified": True}
    if isinstance(verified, Ledger):
        summary = f"the ledger of {verified.namespace}/{verified.deployment}, to entry {verified.sequence}"
        return row | {"says": summary}, verified
    record = verified.record
    title = f"{record.type} {record.verdict}" if isinstance(record, Evaluation) else record.type
    model_labels = [record.model.label] if record.model else []
    summary = ", ".join([title, f"{record.namespace}/{record.deployment}", record.at, *model_labels])
    return row | {"says": summary, "sha256": verified.sha256, "record": record.to_json()}, verified


def _verify_chains(documents: list[VerifiedDocument]) -> Iterator[Json]:
    histories: dict[tuple[str, str], list[Sealed[HistoryEntry]]] = {}
    ledgers: dict[tuple[str, str], Ledger] = {}
    for document in documents:
        if isinstance(document, Ledger):
            ledgers[document.namespace, document.deployment] = document
        elif isinstance(record := document.record, HistoryEntry):
            entry = Sealed(document.name, document.sha256, record)
            histories.setdefault((record.namespace, record.deployment), []).append(entry)
    for workload in sorted({*ledgers, *histories}):
        errors = find_chain_breaks(histories.get(workload, []), ledgers.get(workload))
        errors += [] if workload in ledgers else ["its ledger is missing, so its last receipts may be too"]
        yield from ({"source": "/".join(workload), "verified": False, "says": error} for error in errors)
