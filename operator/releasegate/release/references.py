"""Derives the best-model references from the figures in a workload's signed history."""

from collections.abc import Iterator, Sequence

from releasegate.api.evidence import MAX_BENCHMARKS
from releasegate.api.ledger import EvaluationRef, Ledger
from releasegate.api.receipt import HistoryEntry, HistoryEntryType
from releasegate.api.references import Reference, update_references
from releasegate.release.ledger import apply_entry, find_rejection

_MAX_NAMES = 2 * MAX_BENCHMARKS
"""The references of a benchmark that left the policy are kept until more names than this have some."""


def add_references(entry: HistoryEntry, ledger: Ledger, history: Sequence[HistoryEntry]) -> HistoryEntry:
    """Return the unsealed `entry` with the references that apply after it, if it changes them."""
    current = ledger.references or {}
    # Without every earlier entry, recomputing could lose a figure. Extending the ledger's cannot.
    is_complete = len(history) == ledger.sequence
    references = {} if is_complete else dict(current)
    releases = _iter_releases([*history, entry], apply_entry(ledger, entry))
    for sequence, evaluation, is_override, keeps_baseline in releases:
        if not is_complete and sequence != entry.sequence:
            continue
        if is_override:
            references = {}
        for name, figures in (evaluation.figures or {}).items():
            own = figures if keeps_baseline else figures.replace(baseline_value=None, baseline_score=None)
            references[name] = update_references(references.pop(name, []), own, is_override)
    kept: dict[str, list[Reference]] = dict(list(references.items())[-_MAX_NAMES:])
    return entry if kept == current else entry.replace(references=kept)


def _iter_releases(
    history: Sequence[HistoryEntry], ledger: Ledger
) -> Iterator[tuple[int, EvaluationRef, bool, bool]]:
    """Yield `(sequence, evaluation, is_override, keeps_baseline)` for each release that is not rejected.

    A rollback counts only if an override has discarded its model's figures.
    """
    overridden: set[str] = set()
    counted: set[str] = set()
    is_incumbent_rejected = False
    for entry in history:
        evaluation = entry.evaluation
        if entry.type is HistoryEntryType.OVERRIDE and evaluation:
            overridden.add(evaluation.sha256)
        if not (entry.type.sets_incumbent and entry.model):
            continue
        is_promotion = entry.type is HistoryEntryType.PROMOTION
        keeps_baseline = is_promotion and not is_incumbent_rejected
        is_incumbent_rejected = find_rejection(ledger, entry.model) is not None
        if evaluation is None or is_incumbent_rejected or evaluation.sha256 in counted:
            continue
        is_override = is_promotion and evaluation.sha256 in overridden
        counted = {evaluation.sha256} | (set() if is_override else counted)
        yield entry.sequence, evaluation, is_override, keeps_baseline
