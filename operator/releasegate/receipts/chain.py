"""A Deployment's history is a hash chain: each entry contains the digest of the previous one."""

from collections.abc import Sequence

from releasegate.api.ledger import Ledger
from releasegate.api.receipt import HistoryEntry, Sealed


def find_chain_breaks(history: Sequence[Sealed[HistoryEntry]], ledger: Ledger | None) -> list[str]:
    """Return an error for each missing or replaced entry. Only `ledger` reveals missing final entries."""
    entries = {entry.record.sequence: entry for entry in history}
    last = max([*entries, ledger.sequence if ledger else 0])
    errors = [
        f"entry {number} of the history is missing" for number in range(1, last + 1) if number not in entries
    ]
    links = [(number - 1, entry.record.previous) for number, entry in entries.items()]
    links += [(ledger.sequence, ledger.head)] if ledger else []
    replaced = [number for number, digest in links if number in entries and entries[number].sha256 != digest]
    return errors + [
        f"entry {number} of the history does not match the digest recorded after it" for number in replaced
    ]
