"""The data that every format renders: one evaluation, its related history, and the resulting status."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from releasegate.api.benchmarks import UNNAMED, split_gate_name
from releasegate.api.gate import GateResult, Outcome, Severity
from releasegate.api.ledger import DecisionRecord, Ledger
from releasegate.api.receipt import Evaluation, HistoryEntry, Sealed
from releasegate.evaluation.responses.formatting import format_count, format_names
from releasegate.json_types import Json
from releasegate.release.approvals import ApprovalState, get_approval_state
from releasegate.release.benchmarks import get_benchmark_details
from releasegate.release.ledger import apply_history, find_rejection
from releasegate.release.verdict import is_blocking
from releasegate.report.figures import Trend, build_trend
from releasegate.report.formatting import format_value
from releasegate.workload_keys import describe_key

type Style = Literal["success", "failure", "warning", "neutral"]

_MAX_EVIDENCE_CAVEATS = 10
_UNSIGNED_NOTE = (
    "Unsigned and not authoritative: this was evaluated on the command line, and releases nothing. "
    "The cluster's floors and incumbent may give another verdict."
)


def get_style(outcome: str) -> Style:
    """Only Passed is a success; any outcome other than Passed or Failed is a warning."""
    return "success" if outcome == Outcome.PASSED else "failure" if outcome == Outcome.FAILED else "warning"


class Headline(NamedTuple):
    status: str
    style: Style
    message: str


class HistoryRow(NamedTuple):
    timestamp: str
    event: str
    user: str
    message: str
    receipt: str


@dataclass(frozen=True)
class ReportData:
    sealed: Sealed[Evaluation]
    receipts: Sequence[Sealed[Evaluation | HistoryEntry]] = ()
    """Verified receipts. Those of other Deployments are ignored."""
    key_id: str | None = None
    """The key that verified the signature; None for an evaluation on the command line."""
    integrity_errors: Sequence[str] = ()
    """Messages about receipts that are missing or do not verify. Such a receipt might be a rejection."""
    caveats: Sequence[str] = ()

    @property
    def record(self) -> Evaluation:
        return self.sealed.record

    @property
    def workload(self) -> list[str]:
        """The workload's kind and name."""
        return describe_key(self.record.deployment).split(" ", 1)

    @cached_property
    def approval_state(self) -> ApprovalState:
        return get_approval_state(self.sealed, [sealed.record for sealed in self._entries])

    @property
    def gates(self) -> list[GateResult]:
        """Sorted with blocking gates first and passed gates last."""
        return sorted(
            self.approval_state.gates,
            key=lambda gate: (not is_blocking(gate), gate.passed, gate.outcome is not Outcome.FAILED),
        )

    @cached_property
    def rejection(self) -> DecisionRecord | None:
        ledger = Ledger(namespace=self.record.namespace, deployment=self.record.deployment)
        for sealed in self._entries:
            # Apply each entry at its own sequence number, so that a gap does not hide later entries.
            ledger = ledger.replace(sequence=sealed.record.sequence - 1, head=sealed.record.previous)
            ledger = apply_history(ledger, [sealed])
        return find_rejection(ledger, self.record.model)

    @property
    def headline(self) -> Headline:
        """The verdict, unless a rejection, a rollback, an override or an integrity error supersedes it."""
        approval_state, verdict = self.approval_state, self.approval_state.verdict
        suffix = f"The gates' verdict is {verdict}."
        if rejection := self.rejection:
            message = f"{rejection.by} rejected this model: {_end_sentence(rejection.reason)} {suffix}"
            return Headline("Rejected", "failure", message)
        if (plan := approval_state.plan) and not approval_state.is_plan_accepted:
            message = f"{_end_sentence(plan.reason)} {suffix}"
            return Headline("Rolled back", get_style(plan.outcome or ""), message)
        if override := approval_state.override:
            message = f"{override.by} overrode this evaluation: {_end_sentence(override.reason)} {suffix}"
            return Headline("Overridden", "warning", message)
        if self.integrity_errors and verdict is Outcome.PASSED:
            message = f"The history is incomplete, so this model may have been rejected since. {suffix}"
            return Headline("Unconfirmed", "warning", message)
        total = format_count(len(approval_state.gates), "gate")
        if blocking := list(filter(is_blocking, approval_state.gates)):
            message = f"Blocked by {len(blocking)} of {total}"
            if names := {split_gate_name(gate.name)[0] for gate in blocking} - {UNNAMED}:
                message += f", in {len(names)} of {format_count(len(self._benchmark_names), 'benchmark')}"
            message += "."
        elif verdict is Outcome.PASSED:
            message = f"{sum(gate.passed for gate in approval_state.gates)} of {total} passed."
        else:
            message = "No blocking gate was measured; supply the evidence that the gates name."
        return Headline(verdict, get_style(verdict), message)

    @property
    def notes(self) -> list[str]:
        """Warnings that qualify the headline."""
        record = self.record
        notes = [] if self.key_id else [_UNSIGNED_NOTE]
        notes += [_end_sentence(f"The history is incomplete: {error}") for error in self.integrity_errors]
        notes += self.caveats
        notes += self._list_evidence_caveats()
        if any(gate.reason == "stopped_early" for gate in record.gates):
            notes.append("The collection stopped early, so the row counts are of a part of the dataset.")
        if (latest := self._evaluations[-1]).record.attempts > record.attempts:
            notes.append(f"This model was evaluated again later: {latest.record.verdict}, in {latest.name}.")
        elif record.attempts > 1:
            notes.append(f"This is evaluation number {record.attempts} of this model.")
        if skipped := self._find_gate_names(Severity.HARD, Outcome.SKIPPED):
            notes.append(
                f"{format_count(len(skipped), 'Hard gate')} skipped, and so not passed: {', '.join(skipped)}."
            )
        if failed := self._find_gate_names(Severity.SOFT, Outcome.FAILED):
            notes.append(f"Failed, but Soft and so not blocking: {', '.join(failed)}.")
        if loosened := _describe_loosened(record.loosened):
            notes.append(f"The policy is looser than the defaults: {'; '.join(loosened)}.")
        if record.reuse_evidence:
            notes.append(_end_sentence(f"The evidence may be another model's: {record.reuse_evidence}"))
        if record.policy["target"].get("allowMutableTags"):
            notes.append("The policy allows mutable tags, and a tag can later name other content.")
        if (record.policy.get("shadow") or record.policy.get("canary")) and self._is_plan_outcome_missing:
            notes.append("The policy has a shadow or canary plan, and no outcome of it is sealed here.")
        return notes

    @property
    def history(self) -> list[HistoryRow]:
        """The model's evaluations and history entries, and the rollout that replaced it, in time order."""
        rows, is_serving = [], False
        for evaluation in self._evaluations:
            record, is_reported = evaluation.record, evaluation.sha256 == self.sealed.sha256
            message = "this report's evaluation" if is_reported else "another evaluation"
            event = f"Evaluation: {record.verdict}"
            rows.append(HistoryRow(record.at, event, record.submitter or "", message, evaluation.name))
        for sealed in self._entries:
            entry, model = sealed.record, sealed.record.model
            is_same_model = model is not None and model.fields.items() <= self.record.model.fields.items()
            if is_same_model:
                event = f"{entry.type}: {entry.outcome}" if entry.outcome else entry.type
                rows.append(
                    HistoryRow(entry.at, event, entry.by or "", self._format_reason(entry), sealed.name)
                )
            elif is_serving and entry.type.sets_incumbent and model:
                rows.append(
                    HistoryRow(entry.at, "Replaced", entry.by or "", f"by {model.label}", sealed.name)
                )
            is_serving = is_same_model if entry.type.sets_incumbent else is_serving
        return sorted(rows, key=lambda row: row.timestamp)

    def build_trend(self, benchmark: str) -> Trend | None:
        """Return the headline figure of `benchmark` in this evaluation and the Deployment's earlier ones."""
        earlier = [
            sealed
            for sealed in filter_by_type(self._workload_receipts, Evaluation)
            if sealed.record.at <= self.record.at and sealed.sha256 != self.sealed.sha256
        ]
        entries = (sealed.record for sealed in self._entries)
        released = {
            entry.evaluation.sha256 for entry in entries if entry.type.sets_incumbent and entry.evaluation
        }
        earlier.sort(key=lambda sealed: sealed.record.at)
        return build_trend([*earlier, self.sealed], released, benchmark)

    @property
    def _benchmark_names(self) -> list[str]:
        return [benchmark["name"] for benchmark in self.record.policy.get("benchmarks", [])] or [UNNAMED]

    def _list_evidence_caveats(self) -> list[str]:
        notes = [
            _end_sentence(f"In the {role}{f' of {name}' if name else ''}: {caveat}")
            for name in self._benchmark_names
            for role in ("results", "baseline")
            for caveat in get_benchmark_details(self.record.details, name).get(role, {}).get("caveats", [])
        ]
        omitted = notes[_MAX_EVIDENCE_CAVEATS:]
        remainder = [f"The receipt's details have {len(omitted)} more such notes."] if omitted else []
        return notes[:_MAX_EVIDENCE_CAVEATS] + remainder

    def _find_gate_names(self, severity: Severity, outcome: Outcome) -> list[str]:
        return [gate.name for gate in self.gates if gate.severity is severity and gate.outcome is outcome]

    def _format_reason(self, entry: HistoryEntry) -> str:
        other = (
            entry.evaluation and entry.evaluation.sha256 != self.sealed.sha256 and entry.evaluation.receipt
        )
        return f"{entry.reason} (of another evaluation, {other})" if other else entry.reason

    @property
    def _is_plan_outcome_missing(self) -> bool:
        """No outcome is expected for a first model or a blocked one, because neither runs a plan."""
        is_first_model = self.key_id is not None and self.record.incumbent is None
        return not is_first_model and self.approval_state.plan is None and self.approval_state.is_accepted

    @cached_property
    def _workload_receipts(self) -> list[Sealed[Evaluation | HistoryEntry]]:
        distinct = {sealed.sha256: sealed for sealed in (*self.receipts, self.sealed)}.values()
        return [sealed for sealed in distinct if is_same_workload(sealed.record, self.record)]

    @cached_property
    def _entries(self) -> list[Sealed[HistoryEntry]]:
        entries = filter_by_type(self._workload_receipts, HistoryEntry)
        return sorted(entries, key=lambda sealed: sealed.record.sequence)

    @cached_property
    def _evaluations(self) -> list[Sealed[Evaluation]]:
        """All evaluations of this model, in order of attempt."""
        evaluations = filter_by_type(self._workload_receipts, Evaluation)
        same_model = (sealed for sealed in evaluations if sealed.record.model.id == self.record.model.id)
        return sorted(same_model, key=lambda sealed: sealed.record.attempts)


def is_same_workload(record: Evaluation | HistoryEntry | Ledger, evaluation: Evaluation) -> bool:
    return (record.namespace, record.deployment) == (evaluation.namespace, evaluation.deployment)


def filter_by_type[R: (Evaluation, HistoryEntry)](
    receipts: Sequence[Sealed[Evaluation | HistoryEntry]], record_type: type[R]
) -> list[Sealed[R]]:
    return [
        Sealed(sealed.name, sealed.sha256, sealed.record)
        for sealed in receipts
        if isinstance(sealed.record, record_type)
    ]


def _describe_loosened(thresholds: Sequence[Json]) -> list[str]:
    """Describe each setting once, however many benchmarks loosen it."""
    groups: dict[str, list[Json]] = {}
    for threshold in thresholds:
        groups.setdefault(f"{split_gate_name(threshold['gate'])[1]}.{threshold['setting']}", []).append(
            threshold
        )
    descriptions = []
    for setting, group in groups.items():
        values = format_names([*dict.fromkeys(format_value(threshold.get("value")) for threshold in group)])
        scope = format_count(len(group), "benchmark") if group[1:] else split_gate_name(group[0]["gate"])[0]
        default = format_value(group[0].get("default"))
        descriptions.append(f"{setting} is {values}{f' in {scope}' if scope else ''} (default {default})")
    return descriptions


def _end_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
