"""Reads and verifies a workload's history."""

from typing import NamedTuple

from releasegate.api.receipt import Evaluation, HistoryEntry, HistoryEntryType, Sealed
from releasegate.errors import InputError
from releasegate.kube.kinds import LEDGER
from releasegate.kube.objects import get_name
from releasegate.operations.session import Session
from releasegate.receipts.chain import find_chain_breaks
from releasegate.receipts.documents import open_ledger
from releasegate.receipts.keys import SealError
from releasegate.receipts.seal import open_receipt


class WorkloadHistory(NamedTuple):
    entries: list[Sealed[HistoryEntry]]
    """Verified, and in order."""
    errors: list[str]
    """A message for each receipt that is missing or invalid."""
    evaluations: list[Sealed[Evaluation]]


async def read_history(session: Session, name: str, includes_evaluations: bool = False) -> WorkloadHistory:
    keyring, stored = (
        await session.read_public_keys(),
        await session.client.get(LEDGER, session.namespace, name),
    )
    receipts = [
        receipt
        for receipt in await session.list_receipts(name)
        if includes_evaluations or receipt["spec"]["type"] != "Evaluation"
    ]
    if not receipts and not stored:
        raise InputError(f"{name} has no history in the namespace {session.namespace}; check the name and -n")
    entries, evaluations, errors, ledger = [], [], [], None
    for resource in [*receipts, *filter(None, [stored])]:
        try:
            if resource is stored:
                ledger = open_ledger(resource, keyring)
            elif isinstance((sealed := open_receipt(resource, keyring)).record, HistoryEntry):
                entries.append(Sealed(sealed.name, sealed.sha256, sealed.record))
            else:
                evaluations.append(Sealed(sealed.name, sealed.sha256, sealed.record))
        except SealError as error:
            errors.append(f"{resource['kind']} {get_name(resource)}: {error}")
    entries.sort(key=lambda sealed: sealed.record.sequence)
    evaluations.sort(key=lambda sealed: sealed.record.at)
    return WorkloadHistory(entries, errors + find_chain_breaks(entries, ledger), evaluations)


def filter_serving_at(entries: list[Sealed[HistoryEntry]], timestamp: str) -> list[Sealed[HistoryEntry]]:
    """Return the entries about the model that served at `timestamp`, and any bypass since its rollout."""
    earlier = [sealed for sealed in entries if sealed.record.at <= timestamp]
    last = next((sealed.record for sealed in reversed(earlier) if sealed.record.type.sets_incumbent), None)
    return [
        sealed
        for sealed in earlier
        if (
            sealed.record.type is HistoryEntryType.BYPASS
            and sealed.record.sequence > (last.sequence if last else 0)
        )
        or (last and last.model and sealed.record.model and sealed.record.model.id == last.model.id)
    ]
