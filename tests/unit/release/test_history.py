"""The history entries that a reconcile seals."""

from dataclasses import replace

import pytest

from releasegate.api.decision import DecisionSpec
from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.history import ClusterSnapshot, LedgerState, find_unsealed_entry
from releasegate.release.hold import decide_hold_on_reconcile
from releasegate.release.ledger import get_hold_reason
from tests.support.release import (
    EMPTY,
    MODELS,
    NOON,
    build_approved_state,
    build_decision_model,
    build_evaluation,
    build_inputs,
    build_ledger_state,
    build_policy,
    build_reference,
    build_revision,
    build_workload,
    wrap_entry,
)

ADOPTED = build_ledger_state(("Adoption", "a"))
EVALUATION = wrap_unsigned(build_evaluation(build_inputs(letter="b")))


def seal_entries(state, workload, decisions=()):
    """Return the resulting state, and the type and model letter of each new entry."""
    letters, summaries = {model.id: letter for letter, model in MODELS.items()}, []
    while entry := find_unsealed_entry(ClusterSnapshot(workload, build_policy(), decisions), state, NOON):
        state = state.add_entry(wrap_entry(entry))
        summaries.append(f"{entry.type} {letters[entry.model.id]}" if entry.model else entry.type)
    return state, summaries


def list_new_entries(state, workload, decisions=()):
    return seal_entries(state, workload, decisions)[1]


def build_decision(decision_type, decision_id, request_id=EVALUATION.record.request_id):
    fields = {"candidate": "b", "reason": "a reason", "model": build_decision_model("b"), "decided_at": NOON}
    return DecisionSpec(type=decision_type, id=decision_id, request_id=request_id, **fields)


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        (build_workload("a", build_revision("a")), ["Adoption a"]),
        (build_workload("a", observedGeneration=None), ["Adoption a"]),
        (build_workload("b", build_revision("a"), owner="gate"), ["Adoption a"]),
        (
            build_workload("c", build_revision("a", 0), build_revision("b", 0), owner="gate", replicas=0),
            ["Adoption b"],
        ),
        (
            build_workload("b", build_revision("a"), build_revision("b"), replicas=2, updatedReplicas=1),
            ["Adoption a", "Bypass b"],
        ),
        (build_workload("b", owner="gate"), []),
    ],
)
def test_first_label_adopts_the_established_model(workload, expected):
    assert list_new_entries(LedgerState(EMPTY), workload) == expected


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        (build_workload("b"), ["Promotion b"]),
        (build_workload("b", availableReplicas=0), []),
        (build_workload("b", replicas=4, availableReplicas=2), ["Promotion b"]),
        (build_workload("b", replicas=3, availableReplicas=1), []),
        (build_workload("b", updatedReplicas=0), []),
        (build_workload("b", observedGeneration=0), []),
        (build_workload("c", build_revision("b"), owner="gate"), ["Promotion b"]),
        (build_workload("c", build_revision("b", available=0), owner="gate"), []),
        (build_workload("c", build_revision("b"), build_revision("a"), owner="gate"), []),
        (build_workload("c"), ["Bypass c"]),
        (build_workload("b", label=None), ["Bypass"]),
    ],
)
def test_approved_model_is_promoted_only_when_all_pods_run_it_and_half_are_available(workload, expected):
    state, entries = seal_entries(build_approved_state(), workload)
    assert entries == expected
    assert (state.ledger.incumbent == MODELS["b"].id) == ("Promotion b" in expected)


@pytest.mark.parametrize("letter", "ab")
def test_rollback_restores_the_evaluation_of_its_target_as_the_baseline(letter):
    promotions = [("Promotion", name, {"evaluation": build_reference(name)}) for name in "ab"]
    state, entries = seal_entries(build_ledger_state(*promotions, ("Promotion", "c")), build_workload(letter))
    assert entries == [f"Rollback {letter}"]
    assert state.ledger.incumbent_evaluation == build_reference(letter)


def test_rejected_model_is_not_promoted_when_its_rollout_completes():
    assert list_new_entries(build_approved_state(("Reject", "b")), build_workload("b")) == []


def test_rejected_model_that_served_does_not_become_the_incumbent_again():
    state = build_ledger_state(("Adoption", "b"), ("Promotion", "a"), ("Reject", "b"))
    assert list_new_entries(state, build_workload("b")) == []


def test_decision_is_applied_once_and_a_simultaneous_rejection_is_applied_last():
    decisions = [
        build_decision("Reject", "1", None),
        build_decision("Override", "2"),
        build_decision("Override", "3", "unknown"),
    ]
    state, entries = seal_entries(ADOPTED.add_evaluation(EVALUATION), build_workload("a"), decisions)
    assert entries == ["Override b", "Reject b"]
    assert list_new_entries(replace(state, history=[]), build_workload("a"), decisions) == []


def test_override_entry_is_flagged_and_a_rejection_entry_is_not():
    decisions = [build_decision("Override", "1"), build_decision("Reject", "2")]
    state, _ = seal_entries(ADOPTED.add_evaluation(EVALUATION), build_workload("a"), decisions)
    assert [entry.overridden for entry in state.history[1:]] == [True, None]


@pytest.mark.parametrize(("history", "overridden"), [([], None), ([("Override", "b")], True)])
def test_promotion_is_flagged_only_for_an_overridden_model(history, overridden):
    state, entries = seal_entries(build_approved_state(*history), build_workload("b"))
    assert entries == ["Promotion b"]
    assert state.history[-1].overridden is overridden


def test_model_with_a_withdrawn_approval_is_not_promoted():
    state, model_id = build_approved_state(), MODELS["b"].id
    approvals = {model_id: state.ledger.approvals[model_id].replace(basis=None, withdrawn=True)}
    state = replace(state, ledger=state.ledger.replace(approvals=approvals))
    assert list_new_entries(state, build_workload("b")) == []


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (ResolvedPolicy("lax", build_policy().spec), "Bypass"),
        (build_policy(target={"modelFields": ["image"], "container": "server"}), "Binding"),
    ],
)
def test_changed_eval_config_is_a_bypass_and_a_changed_target_is_not(policy, expected):
    snapshot = ClusterSnapshot(build_workload("a", label=policy.name), policy)
    assert find_unsealed_entry(snapshot, ADOPTED, NOON).type == expected


def test_nothing_is_sealed_without_a_workload_label_or_policy():
    unbound = LedgerState(EMPTY)
    assert list_new_entries(ADOPTED, None) == list_new_entries(unbound, None) == []
    assert list_new_entries(unbound, build_workload("a", label=None)) == []
    assert find_unsealed_entry(ClusterSnapshot(build_workload("a"), None), unbound, NOON) is None


def test_unresolved_model_is_neither_a_bypass_nor_held_on_reconcile():
    workload = replace(build_workload("b"), model=MODELS["b"].replace(unclear="its ConfigMap is missing"))
    assert list_new_entries(ADOPTED, workload) == []
    assert not decide_hold_on_reconcile(workload, ADOPTED.ledger, build_policy()).paused
    assert "its ConfigMap is missing" in get_hold_reason(ADOPTED.ledger, workload.model, build_policy())


def test_only_served_models_stay_released_after_model_fields_change():
    policy = build_policy(target={"modelFields": ["image", "args"]})
    former_ids = {"new a": MODELS["a"].id, "new b": MODELS["b"].id}
    snapshot = ClusterSnapshot(build_workload("a"), policy, former_ids=former_ids)
    ledger = ADOPTED.add_entry(wrap_entry(find_unsealed_entry(snapshot, ADOPTED, NOON))).ledger
    assert ledger.incumbent == "new a"
    assert set(ledger.models) == {"new a", MODELS["a"].id}
