"""Load receipts, ledgers and public keys from files, directories, standard input or the cluster."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.manifests import loader
from releasegate.receipts.documents import open_ledger
from releasegate.receipts.keys import Keyring, SealError
from releasegate.receipts.seal import open_envelope, open_receipt
lazy from releasegate.kube.kinds import RECEIPT
lazy from releasegate.operations.session import Session, run_in_cluster

type VerifiedDocument = Sealed[Evaluation | HistoryEntry] | Ledger


@dataclass(frozen=True)
class ReceiptDocument:
    location: str
    body: Any
    """A DSSE envelope, an EvaluationReceipt or a ReleaseLedger; or the SealError raised while reading it."""

    def open(self, keyring: Keyring) -> VerifiedDocument:
        if isinstance(self.body, SealError):
            raise self.body
        match self.body:
            case {"kind": "ReleaseLedger", "metadata": {"name": str()}, "spec": dict()}:
                return open_ledger(self.body, keyring)
            case {"kind": "EvaluationReceipt", "metadata": {"name": str()}, "spec": dict()}:
                return open_receipt(self.body, keyring)
            case {"payload": _}:
                return open_envelope(self.body, keyring)
        raise SealError("it is neither a receipt nor a ledger")


def load_documents(
    sources: list[str], key_paths: list[Path] | None, namespace: str | None, context: str | None
) -> tuple[list[ReceiptDocument], Keyring]:
    """Connect to the cluster only if a source is a receipt name, or `key_paths` is empty."""
    files = [source for source in sources if source == loader.STDIN or Path(source).exists()]
    names = [source for source in sources if source not in files]
    if missing := [name for name in names if "/" in name or Path(name).suffix in loader.SUFFIXES]:
        raise InputError(f"{missing[0]}: there is no such file; check the path")
    documents = [document for file in files for document in _read_documents(file)]
    keyring = _read_keyring(key_paths) if key_paths else None
    if keyring and not names:
        return documents, keyring

    async def fetch_from_cluster(session: Session) -> tuple[list[ReceiptDocument], Keyring]:
        fetched = [ReceiptDocument(name, await session.require_resource(RECEIPT, name)) for name in names]
        return documents + fetched, keyring or await session.read_public_keys()

    with (
        contextlib.nullcontext()
        if names
        else prefix_errors("with no --key, the public keys come from the cluster")
    ):
        return run_in_cluster(namespace, context, fetch_from_cluster)


def _read_keyring(paths: list[Path]) -> Keyring:
    files = [file for path in paths for file in (sorted(path.glob("*.pub")) if path.is_dir() else [path])]
    keyring = Keyring.from_pem(loader.read_text(str(file)) for file in files)
    if not keyring.public:
        raise InputError(f"{paths[0]}: it contains no public key; `releasegate export` writes them")
    return keyring


def _read_documents(source: str) -> list[ReceiptDocument]:
    if Path(source).is_dir():
        files = sorted(file for file in Path(source).rglob("*.json") if file.parent.name != "subjects")
        return [document for file in files for document in _read_documents(str(file))]
    try:
        text = loader.read_text(source)
        if Path(source).suffix != ".json" and not text.lstrip().startswith("{"):
            return [
                ReceiptDocument(manifest.location, manifest.body)
                for manifest in loader.parse_manifests(text, source)
            ]
        body: Json = json.loads(text)
    except (InputError, ValueError, RecursionError) as error:
        return [ReceiptDocument(source, SealError(f"it cannot be read: {error}"))]
    items = body.get("items") if isinstance(body, dict) else None
    return (
        [ReceiptDocument(f"{source}[{index}]", item) for index, item in enumerate(items)]
        if isinstance(items, list)
        else [ReceiptDocument(source, body)]
    )
