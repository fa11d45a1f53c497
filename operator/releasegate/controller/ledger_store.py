"""The only writer of a workload's receipts and ledger. A receipt is always written before the ledger."""

import contextlib
import logging
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec

from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.controller.reconcile_context import ReconcileContext
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.cache import IndexKey
from releasegate.kube.client import ApiError
from releasegate.kube.kinds import LEDGER, RECEIPT
from releasegate.names import build_history_receipt_name
from releasegate.receipts.documents import build_ledger_object
from releasegate.receipts.keys import Keyring, SealError
from releasegate.receipts.seal import open_receipt, seal_record
from releasegate.receipts.statement import get_receipt_name
from releasegate.release.approvals import find_latest_evaluation
from releasegate.release.history import LedgerState
from releasegate.release.ledger import apply_history, redact_ledger
from releasegate.telemetry import HISTORY_ENTRIES, VERDICTS

log = logging.getLogger(__name__)
_SHARED_CACHE_SIZE = 512


def find_receipts[R: (Evaluation, HistoryEntry)](
    context: ReconcileContext, record_type: type[R], index_key: IndexKey
) -> list[Sealed[R]]:
    """Return the cached receipts of `record_type` under `index_key`, ignoring any that does not verify."""
    keyring, cached = context.operator.keys.keyring, context.memory.receipts
    keys = [(keyring, text) for text in context.cache.find_encoded(RECEIPT, context.key.namespace, index_key)]
    verified = {key: cached.get(key) or _verify_receipt(*key) for key in keys}
    if len(verified) > _SHARED_CACHE_SIZE // 4:  # a long history would evict itself from the shared cache
        context.memory.receipts = verified
    return [sealed for sealed in verified.values() if sealed and isinstance(sealed.record, record_type)]  # type: ignore[misc]


@lru_cache(maxsize=_SHARED_CACHE_SIZE)
def _verify_receipt(keyring: Keyring, text: bytes) -> Sealed[Evaluation | HistoryEntry] | None:
    with contextlib.suppress(InputError):
        return open_receipt(msgspec.json.decode(text), keyring)
    return None


class LedgerStore:
    def __init__(self, context: ReconcileContext) -> None:
        """Load the state. Raise SealError for a ledger that does not verify, and leave it as evidence."""
        self._context, (namespace, name) = context, context.key
        self.ledger_object: Json | None = context.cache.get(LEDGER, namespace, name)
        self._stored = Ledger(namespace=namespace, deployment=name)
        if self.ledger_object:
            try:
                self._stored = context.operator.verify_ledger(self.ledger_object)
            except SealError as error:
                raise SealError(
                    f"the ReleaseLedger {name} cannot be trusted, as {error}; restore the signing key, "
                    "or delete the ledger to have it rebuilt from its receipts"
                ) from None
        entries = find_receipts(context, HistoryEntry, ("deployment", name))
        history = sorted((sealed.record for sealed in entries), key=lambda entry: entry.sequence)
        evaluations = find_receipts(context, Evaluation, ("deployment", name))
        self._state = LedgerState(redact_ledger(apply_history(self._stored, entries)), history, evaluations)
        if history and history[-1].sequence > self.ledger.sequence:
            missing = build_history_receipt_name(name, self.ledger.sequence + 1)
            raise SealError(f"the history breaks at the receipt {missing}; restore it or the ReleaseLedger")

    @property
    def state(self) -> LedgerState:
        return self._state

    @property
    def ledger(self) -> Ledger:
        return self._state.ledger

    async def seal_evaluation(self, record: Evaluation) -> None:
        self._state = self._state.add_evaluation(
            await self._create_receipt(record.replace(authoritative=True))
        )
        VERDICTS.labels(record.verdict).inc()

    async def seal_entry(self, entry: HistoryEntry) -> None:
        sealed = await self._create_receipt(entry)
        state = self._state.add_entry(sealed)
        if state.ledger.sequence != entry.sequence:
            raise SealError(
                f"the receipt {sealed.name} is of another history; restore all receipts, or delete it"
            )
        self._state = state
        HISTORY_ENTRIES.labels(entry.type).inc()

    async def _create_receipt[R: (Evaluation, HistoryEntry)](self, record: R) -> Sealed[R]:
        """Seal `record`. If a receipt of that name exists, it takes precedence and is returned."""
        context, name, keyring = self._context, get_receipt_name(record), self._context.operator.keys.keyring
        try:
            resource = await context.create(RECEIPT, seal_record(record, keyring))
            log.info("sealed %s %s", record.type, name, extra=context.key._asdict())
        except ApiError as error:
            existing = error.is_conflict and await context.client.get(RECEIPT, record.namespace, name)
            if not existing:
                raise
            resource = context.cache.put(RECEIPT, existing)
        try:
            return open_receipt(resource, keyring)  # type: ignore[return-value]
        except SealError as error:
            raise SealError(
                f"the receipt {name} cannot be trusted, as {error}; restore the key, or delete it"
            ) from None

    async def write_ledger(self, **changes: Any) -> None:
        """Write the ledger with `changes` by compare-and-swap. The write triggers another reconcile."""
        if (ledger := self.ledger.replace(**changes)) == self._stored:
            return
        context, ledger = self._context, ledger.replace(revision=self._stored.revision + 1)
        resource = build_ledger_object(ledger, context.operator.keys.keyring)
        if self.ledger_object:
            written = await context.client.replace(LEDGER, self.ledger_object | {"spec": resource["spec"]})
        else:
            written = await context.client.create(LEDGER, resource)
        self.ledger_object = context.cache.put(LEDGER, written)
        self._stored, self._state = ledger, replace(self._state, ledger=ledger)

    async def prune_evaluations(self, names_in_use: set[str]) -> None:
        """Delete the oldest evaluations beyond `receiptsKept` that no entry, approval or candidate names."""
        state, context = self._state, self._context
        references = [entry.evaluation for entry in state.history] + [state.ledger.incumbent_evaluation]
        references += [approval.evaluation for approval in state.ledger.approvals.values()]
        needed = names_in_use | {reference.receipt for reference in references if reference}
        unused = [sealed for sealed in state.evaluations if sealed.name not in needed]
        unused.sort(key=lambda sealed: (sealed.record.at, sealed.record.attempts), reverse=True)
        if not (surplus := {sealed.name for sealed in unused[context.operator.settings.receipts_kept :]}):
            return
        # An earlier evaluation of a model must never become its most recent one.
        for record in [sealed.record for sealed in state.evaluations if sealed.name not in surplus]:
            if latest := find_latest_evaluation(state, record.model, record.eval_config):
                surplus.discard(latest.name)
        for name in sorted(surplus):
            if resource := context.cache.get(RECEIPT, context.key.namespace, name):
                await context.delete(RECEIPT, resource)
