"""The `upstream` gate for another cluster: verifies an exported history offline."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from releasegate.api.gate import Measurement
from releasegate.api.ledger import Ledger
from releasegate.api.plans import parse_duration
from releasegate.api.receipt import HistoryEntry, Sealed
from releasegate.api.upstream import Upstream
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.names import EXPORTED_AT_ANNOTATION
from releasegate.receipts.chain import find_chain_breaks
from releasegate.receipts.documents import open_ledger
from releasegate.receipts.keys import Keyring
from releasegate.receipts.seal import open_envelope
from releasegate.release.history import LedgerState
from releasegate.release.request import EvaluationRequest
from releasegate.release.upstream import get_serving_seconds
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri

_MAX_FILE_BYTES = 4 << 20


def evaluate_upstream(request: EvaluationRequest, settings: Upstream, fetcher: Fetcher) -> Measurement:
    """Time counts only up to the export, because the model may have been rejected since."""
    export, model = request.evidence.upstream, request.model
    if export is None or model is None:
        message = (
            "the candidate names no history; add the output of `releasegate export` as evidence.upstream"
        )
        return Measurement.build_skipped("no_upstream", message)
    keyring, as_of = Keyring.from_pem([settings.public_key or ""]), datetime.fromisoformat(request.as_of)
    with prefix_errors(redact_uri(export.uri)):
        histories = list(_read_histories(fetcher.fetch(export), keyring, settings))
    durations = [
        get_serving_seconds(state, model, min(exported_at, as_of)) for state, exported_at in histories
    ]
    seconds = max((duration for duration in durations if duration is not None), default=None)
    if seconds is None:
        message = "the exported history does not show that this model served, neither overridden nor rejected"
        return Measurement.build_inconclusive("not_served", message)
    message = (
        f"the model had served upstream for {seconds:.0f} s at the export, and needs {settings.min_duration}"
    )
    if seconds < parse_duration(settings.min_duration):
        return Measurement.build_inconclusive(
            "too_short", f"{message}; export the history again later", value=seconds
        )
    return Measurement.from_check(True, "", message, value=seconds)


def _read_histories(
    directory: Path, keyring: Keyring, settings: Upstream
) -> Iterator[tuple[LedgerState, datetime]]:
    """Yield each complete history that `settings` selects, with the time of its export."""
    ledgers: list[tuple[Ledger, str | None]] = []
    entries: list[Sealed[HistoryEntry]] = []
    for path in sorted(path for path in directory.rglob("*.json") if path.parent.name != "subjects"):
        with prefix_errors(path.name):
            match document := _read_json(path):
                case {"kind": "ReleaseLedger", "metadata": {"name": str()} as metadata, "spec": dict()}:
                    exported_at = (metadata.get("annotations") or {}).get(EXPORTED_AT_ANNOTATION)
                    ledgers.append((open_ledger(document, keyring), exported_at))
                case {"payload": _}:
                    if isinstance((sealed := open_envelope(document, keyring)).record, HistoryEntry):
                        entries.append(Sealed(sealed.name, sealed.sha256, sealed.record))
    if not ledgers:
        raise InputError("it contains no ledger; give the whole directory that `releasegate export` writes")
    for ledger, exported_at in ledgers:
        if settings.namespace in (None, ledger.namespace) and settings.deployment in (
            None,
            ledger.deployment,
        ):
            workload = (ledger.namespace, ledger.deployment)
            own = [item for item in entries if (item.record.namespace, item.record.deployment) == workload]
            if errors := find_chain_breaks(own, ledger):
                raise InputError(f"{errors[0]} for {'/'.join(workload)}; export it again")
            state = LedgerState(Ledger(namespace=ledger.namespace, deployment=ledger.deployment))
            for sealed_entry in sorted(own, key=lambda item: item.record.sequence):
                state = state.add_entry(sealed_entry)
            if state.history:
                yield state, _parse_time(exported_at or state.history[-1].at)


def _read_json(path: Path) -> Json:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"it exceeds {_MAX_FILE_BYTES >> 20} MiB")
        document: Json = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"it cannot be read: {error}; export the history again") from None
    return document


def _parse_time(timestamp: object) -> datetime:
    try:
        return datetime.strptime(str(timestamp), "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        raise InputError(f"{EXPORTED_AT_ANNOTATION} is not a time; export the history again") from None
