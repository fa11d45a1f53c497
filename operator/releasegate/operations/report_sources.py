"""Select the evaluation to report from files or the cluster, and load the verified receipts related to it."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.ledger import Ledger
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.manifests import loader
from releasegate.operations.receipt_sources import ReceiptDocument, load_documents
from releasegate.receipts.chain import find_chain_breaks
from releasegate.receipts.keys import Keyring, SealError
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy
from releasegate.release.identity import identify_model
from releasegate.report.view_model import ReportData, filter_by_type, is_same_workload
from releasegate.text import escape_control_characters
from releasegate.workload_keys import describe_key, get_spec_key
lazy from releasegate.kube.kinds import CANDIDATE, LEDGER, RECEIPT
lazy from releasegate.operations.session import Session, run_in_cluster
lazy from releasegate.operations.workloads import resolve_key
lazy from releasegate.workloads.reader import read_config_maps

_NO_LEDGER_CAVEAT = "Generated from receipts with no ledger, so later decisions may be missing."
_STALE_CAVEAT = (
    "The candidate's status does not name this evaluation, so the policy or baseline may have changed since."
)


def load_report(
    source: str, select: str | None, key_paths: list[Path] | None, namespace: str | None, context: str | None
) -> ReportData:
    """`source` is a file, an export directory, or the `[kind/]name` of a candidate, receipt or Deployment."""
    kind, _, name = source.rpartition("/")
    is_reference = kind in ("", "candidate", "receipt", "deployment") or (
        kind.isalnum() and not Path(kind).exists()
    )
    if is_reference and not _is_file_source(source):
        if select or key_paths:
            raise InputError(f"{source}: there is no such file, and --select and --key apply only to files")
        return run_in_cluster(namespace, context, lambda session: _load_from_cluster(session, kind, name))
    index = _ReceiptIndex(*load_documents([source], key_paths, namespace, context))
    return index.build_report(index.require_by_name(select, source))


def _is_file_source(source: str) -> bool:
    """A directory counts only if it is an export, as a manifest directory may have a candidate's name."""
    path = Path(source)
    has_file_syntax = source == loader.STDIN or path.suffix in loader.SUFFIXES
    return has_file_syntax or path.is_file() or (path / "receipts").is_dir()


class _ReceiptIndex:
    """The receipts and ledgers that verify, and an error message for each document that does not."""

    def __init__(self, documents: Sequence[ReceiptDocument], keyring: Keyring) -> None:
        self._receipts: list[Sealed[Evaluation | HistoryEntry]] = []
        self._ledgers: list[Ledger] = []
        self._errors: list[str] = []
        self._key_ids: dict[str, str] = {}
        for document in documents:
            try:
                verified = document.open(keyring)
            except SealError as error:
                self._errors.append(f"{document.location}: {error}")
                continue
            if isinstance(verified, Ledger):
                self._ledgers.append(verified)
            elif verified.sha256 not in self._key_ids:
                self._receipts.append(verified)
                envelope = document.body["spec"]["envelope"] if "spec" in document.body else document.body
                self._key_ids[verified.sha256] = envelope["signatures"][0]["keyid"]
        self.evaluations = filter_by_type(self._receipts, Evaluation)

    def require_latest(
        self, predicate: Callable[[Sealed[Evaluation]], bool], not_found_message: str
    ) -> Sealed[Evaluation]:
        if not (matches := list(filter(predicate, self.evaluations))):
            raise InputError(escape_control_characters("; ".join([not_found_message, *self._errors[:3]])))
        return max(matches, key=lambda sealed: (sealed.record.at, sealed.record.attempts))

    def require_by_name(self, name: str | None, source: str) -> Sealed[Evaluation]:
        """`name` is the evaluation's candidate, its receipt, or a history receipt that references it."""
        candidates = sorted({sealed.record.candidate for sealed in self.evaluations})
        if name is None and len(candidates) > 1:
            names = ", ".join(candidates[:12])
            raise InputError(f"{source}: it contains several candidates ({names}); choose one with --select")
        entries = [
            sealed.record for sealed in filter_by_type(self._receipts, HistoryEntry) if sealed.name == name
        ]
        digests = {entry.evaluation.sha256 for entry in entries if entry.evaluation}
        return self.require_latest(
            lambda sealed: name in (None, sealed.name, sealed.record.candidate) or sealed.sha256 in digests,
            f"{source}: it contains no evaluation{f' of {name}' if name else ''} that verifies",
        )

    def build_report(self, evaluation: Sealed[Evaluation]) -> ReportData:
        record = evaluation.record
        receipts = [sealed for sealed in self._receipts if is_same_workload(sealed.record, record)]
        ledger = next((ledger for ledger in self._ledgers if is_same_workload(ledger, record)), None)
        chain_breaks = find_chain_breaks(filter_by_type(receipts, HistoryEntry), ledger) if ledger else []
        key_id = self._key_ids[evaluation.sha256]
        return ReportData(
            evaluation, receipts, key_id, self._errors + chain_breaks, _list_caveats(record, ledger)
        )


def _list_caveats(record: Evaluation, ledger: Ledger | None) -> list[str]:
    """A candidate may name any EvalConfig, but only the one bound to the Deployment can release it."""
    if ledger is None:
        return [_NO_LEDGER_CAVEAT]
    if ledger.binding is None or not ledger.binding.enforced:
        return ["The Deployment is not gated, so this verdict blocks nothing."]
    if ledger.binding.eval_config != record.eval_config:
        return [f"The Deployment is gated by {ledger.binding.eval_config}, so this verdict releases nothing."]
    return []


async def _load_from_cluster(session: Session, kind: str, name: str) -> ReportData:
    client, namespace = session.client, session.namespace
    candidate = await client.get(CANDIDATE, namespace, name) if kind in ("", "candidate") else None
    receipt = (
        await client.get(RECEIPT, namespace, name) if kind in ("", "receipt") and not candidate else None
    )
    is_workload = kind not in ("candidate", "receipt")
    if resource := candidate or receipt:
        deployment = get_spec_key(resource["spec"])
    else:
        deployment = await resolve_key(session, f"{kind}/{name}") if is_workload else name
    # Read the ledger first: receipts are written before it, so all that it references are then listed.
    ledger = await client.get(LEDGER, namespace, deployment)
    items = [*filter(None, [ledger]), *await session.list_receipts(deployment)]
    if not resource and (not items or not is_workload):
        kinds = kind or "candidate, receipt or gated Deployment"
        raise InputError(f"there is no {kinds} {name} in the namespace {namespace}; check the name and -n")
    documents = [ReceiptDocument(f"{item['kind']} {item['metadata']['name']}", item) for item in items]
    index = _ReceiptIndex(documents, await session.read_public_keys())
    if candidate:
        return await _load_for_candidate(session, candidate, index)
    if receipt:
        return index.build_report(index.require_by_name(name, f"the receipt {name}"))
    return index.build_report(
        index.require_latest(bool, f"the {describe_key(deployment)} has no sealed evaluation")
    )


async def _load_for_candidate(session: Session, candidate: Json, index: _ReceiptIndex) -> ReportData:
    """`status` can be forged, so it only selects among the evaluations that match the current spec."""
    spec, name = CandidateSpec.parse(candidate["spec"]), candidate["metadata"]["name"]
    config_maps = await read_config_maps(session.client, session.namespace, [spec.model])

    def matches_spec(sealed: Sealed[Evaluation]) -> bool:
        with contextlib.suppress(InputError):  # the spec lacks a model field of that policy
            policy = ResolvedPolicy(spec.eval_config, EvalConfigSpec.parse(sealed.record.policy))
            model = identify_model(spec.model, policy.spec.target, config_maps)
            ledger = Ledger(namespace=session.namespace, deployment=spec.deployment)
            return EvaluationInputs(spec, model, policy, ledger).submission_id == sealed.record.submission_id
        return False

    receipt_name = candidate.get("status", {}).get("receipt")
    for sealed in index.evaluations:
        if sealed.name == receipt_name and matches_spec(sealed):
            return index.build_report(sealed)
    message = f"{name} has no sealed evaluation of its current spec; run `releasegate status {name}`"
    report = index.build_report(index.require_latest(matches_spec, message))
    return replace(report, caveats=[*report.caveats, _STALE_CAVEAT])
