"""The best-model references follow from the history: its releases, rejections and overrides."""

import pytest

from releasegate.api.receipt import HistoryEntryType
from releasegate.api.references import ModelFigures
from releasegate.release.ledger import apply_history, build_next_entry
from releasegate.release.references import add_references
from tests.support.release import (
    EMPTY,
    MODELS,
    NOON,
    build_inputs,
    build_ledger_state,
    build_policy,
    build_reference,
    wrap_entry,
)

RATES = {"a": 0.93, "b": 0.95, "c": 0.92, "d": 0.8}


def build_entry(step, ledger, history):
    """`step` is as in "Promotion b". The baseline of a model is the preceding letter's."""
    entry_type, letter = step.split()
    figures = ModelFigures(digest="same", value=RATES[letter], baseline_value=RATES.get(chr(ord(letter) - 1)))
    evaluation = None if letter == "a" else build_reference(letter).replace(figures={"": figures})
    entry = build_next_entry(
        ledger, HistoryEntryType(entry_type), NOON, "a reason", MODELS[letter], evaluation=evaluation
    )
    return wrap_entry(add_references(entry, ledger, history))


def apply_steps(steps):
    state = build_ledger_state()
    for step in ["Adoption a", *steps.split(", ")]:
        state = state.add_entry(build_entry(step, state.ledger, state.history))
    return state


def get_values(ledger):
    return [value for reference in (ledger.references or {}).get("", []) for value in reference.values]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("Promotion b, Promotion c", "abc"),
        ("Promotion b, Promotion c, Rollback b", "abc"),
        ("Promotion b, Promotion c, Reject b", "c"),
        ("Promotion b, Promotion c, Reject a", "bc"),
        ("Promotion b, Reject b, Rollback a", ""),
        ("Promotion b, Override d", "ab"),
        ("Promotion b, Override d, Promotion d", "d"),
        ("Promotion b, Override d, Promotion d, Rollback b", "db"),
        ("Promotion b, Override d, Promotion d, Reject d, Rollback b", "ab"),
    ],
)
def test_references_are_the_figures_of_released_models(steps, expected):
    state = apply_steps(steps)
    assert get_values(state.ledger) == [RATES[letter] for letter in expected]
    assert apply_history(EMPTY, map(wrap_entry, state.history)).references == state.ledger.references


def test_lost_receipts_do_not_lose_a_reference():
    ledger = apply_steps("Promotion b").ledger
    ledger = apply_history(ledger, [build_entry("Promotion c", ledger, history=[])])
    assert get_values(ledger) == [0.93, 0.95, 0.92]


def test_references_are_an_input_only_of_a_policy_with_regression():
    ledger = apply_steps("Promotion b, Promotion c").ledger
    ledgers = ledger, ledger.replace(references=None)
    for risk_class, expected_count in (("C0", 1), ("C2", 2)):
        policy = build_policy(riskClass=risk_class)
        assert len({build_inputs(policy, item).request_id for item in ledgers}) == expected_count
        assert len({policy.compute_basis(item) for item in ledgers}) == expected_count


def test_incumbent_is_evaluated_without_references():
    ledger, policy = apply_steps("Promotion b, Promotion c").ledger, build_policy(riskClass="C2")
    assert build_inputs(policy, ledger, "d").build_request().references == ledger.references[""]
    assert build_inputs(policy, ledger, "c").build_request().references is None
