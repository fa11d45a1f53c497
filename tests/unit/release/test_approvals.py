"""Which evaluation applies to a candidate, when its model is approved, and when its plan runs."""

from dataclasses import replace

import pytest

from releasegate.receipts.statement import wrap_unsigned
from releasegate.release.approvals import (
    CandidateState,
    ResolvedCandidate,
    compute_approvals,
    find_evaluation,
    find_governing_candidates,
    find_plan_candidate,
    get_candidate_state,
)
from releasegate.release.evaluation_inputs import ResolvedPolicy, build_evaluation_ref
from releasegate.release.history import ClusterSnapshot, get_binding
from releasegate.release.hold import decide_hold_on_reconcile
from releasegate.release.workload import Hold
from tests.support.release import (
    EMPTY,
    MODELS,
    NOON,
    append_entry,
    build_approved_state,
    build_evaluation,
    build_file_ref,
    build_inputs,
    build_ledger_state,
    build_policy,
    build_reference,
    build_revision,
    build_workload,
)

CHECK = {"name": "errors", "bad": {"metric": "errors_total"}}
DEFAULT = build_policy()
WITH_SIGN_OFF = build_policy(gates={"humanSignoff": {}})
WITH_PLAN = build_policy(shadow={"mirrorFraction": 0.1, "retention": "1h", "compareMetric": CHECK})
WITH_BASELINE = build_policy(riskClass="C2")

PLAN_PASSED = ("Plan", {"outcome": "Passed"})
PLAN_FAILED = ("Plan", {"outcome": "Inconclusive"})
OVERRIDE = ("Override", {})

ADOPTED = build_ledger_state(("Adoption", "a"))
HELD = build_workload("b", owner="gate")
ROLLING_OUT = build_workload("b", build_revision("a"), build_revision("b"), updatedReplicas=0)


def add_candidate(state, policy, *history, passed=True, created=NOON, **spec):
    """Add an evaluation of model b, and `history` that refers to it. Return the state and the candidate."""
    inputs = build_inputs(policy, state.ledger, "b", **spec)
    sealed = wrap_unsigned(build_evaluation(inputs, passed, len(state.evaluations) + 1))
    common = {"evaluation": build_evaluation_ref(sealed), "basis": policy.compute_basis(state.ledger)}
    state = state.add_evaluation(sealed)
    for entry_type, fields in history:
        state = append_entry(state, entry_type, "b", **(common | fields))
    candidate = ResolvedCandidate({"metadata": {"creationTimestamp": created}}, inputs)
    return state, get_candidate_state(candidate, state, None)


def promote_candidate(state, candidate):
    evaluation = build_evaluation_ref(candidate.approval_state.sealed)
    return append_entry(state, "Promotion", "b", evaluation=evaluation)


def get_approvals(state, candidates, policy, workload=HELD):
    governing = find_governing_candidates(candidates, workload)
    return compute_approvals(governing, state, ClusterSnapshot(workload, policy))


def is_approved(state, candidates, policy):
    return MODELS["b"].id in get_approvals(state, candidates, policy)


@pytest.mark.parametrize(
    ("policy", "passed", "history", "approved", "runs_plan"),
    [
        (DEFAULT, True, [], True, False),
        (DEFAULT, False, [], False, False),
        (DEFAULT, False, [OVERRIDE], True, False),
        (DEFAULT, True, [PLAN_FAILED], False, False),
        (WITH_SIGN_OFF, True, [], False, False),
        (WITH_SIGN_OFF, True, [("SignOff", {})], True, False),
        (WITH_SIGN_OFF, True, [("SignOff", {"by": "submitter"})], False, False),
        (WITH_SIGN_OFF, False, [("SignOff", {})], False, False),
        (WITH_PLAN, True, [], False, True),
        (WITH_PLAN, False, [], False, False),
        (WITH_PLAN, False, [OVERRIDE], False, True),
        (WITH_PLAN, True, [PLAN_PASSED], True, False),
        (WITH_PLAN, True, [("Plan", {"outcome": "Passed", "basis": "another basis"})], False, True),
        (WITH_PLAN, True, [PLAN_FAILED], False, False),
        (WITH_PLAN, False, [OVERRIDE, PLAN_FAILED], False, False),
        (WITH_PLAN, True, [PLAN_FAILED, OVERRIDE], True, False),
    ],
)
def test_approval_and_plan_follow_from_the_verdict_and_history(policy, passed, history, approved, runs_plan):
    state, candidate = add_candidate(ADOPTED, policy, *history, passed=passed)
    assert is_approved(state, [candidate], policy) == approved
    assert (find_plan_candidate(candidate, state.ledger, HELD) is not None) == runs_plan
    assert find_plan_candidate(candidate, state.ledger, build_workload("a")) is None


def test_adding_a_plan_changes_the_basis_but_not_the_policy_id():
    assert WITH_PLAN.id == DEFAULT.id
    assert WITH_PLAN.compute_basis(ADOPTED.ledger) != DEFAULT.compute_basis(ADOPTED.ledger)


def test_override_applies_to_one_evaluation_and_a_failed_plan_to_one_attempt():
    state, _ = add_candidate(ADOPTED, DEFAULT, OVERRIDE, PLAN_FAILED, passed=False)
    state, with_new_policy = add_candidate(state, WITH_SIGN_OFF)
    _, with_new_attempt = add_candidate(state, DEFAULT, attempt=2)
    assert with_new_policy.approval_state.override is None
    assert with_new_policy.approval_state.plan
    assert with_new_attempt.approval_state.plan is None


@pytest.mark.parametrize("has_latest_passed", [True, False])
def test_most_recent_evaluation_governs_whichever_candidates_remain(has_latest_passed):
    state, earlier = add_candidate(ADOPTED, DEFAULT, passed=not has_latest_passed, created="2")
    state, latest = add_candidate(state, DEFAULT, passed=has_latest_passed, created="1", attempt=2)
    earlier = get_candidate_state(earlier, state, HELD)
    assert earlier.superseded_by.sealed == latest.approval_state.sealed
    for candidates in ([earlier, latest], [earlier], [latest], []):
        assert is_approved(state, candidates, DEFAULT) == has_latest_passed
    assert not is_approved(state, [], build_policy(riskClass="C1"))


def test_pending_candidate_delays_an_approval_unless_it_is_stalled_and_older():
    state, passed = add_candidate(ADOPTED, DEFAULT, created="2")
    inputs = build_inputs(DEFAULT, state.ledger, "b", attempt=2)
    for created, stalled_ids, expected in [
        ("1", [], False),
        ("3", [inputs.request_id], False),
        ("1", [inputs.request_id], True),
    ]:
        pending = CandidateState({"metadata": {"creationTimestamp": created}}, inputs, None)
        governing = find_governing_candidates([passed, pending], HELD, stalled_ids)
        assert bool(compute_approvals(governing, state, ClusterSnapshot(HELD, DEFAULT))) == expected


@pytest.mark.parametrize(("policy", "decision"), [(DEFAULT, OVERRIDE), (WITH_SIGN_OFF, ("SignOff", {}))])
def test_new_semantics_void_a_decision_unless_its_model_was_promoted(monkeypatch, policy, decision):
    with monkeypatch.context() as patch:
        patch.setattr("releasegate.release.evaluation_inputs.SEMANTICS", 1)
        state, candidate = add_candidate(ADOPTED, policy, decision, passed=policy is WITH_SIGN_OFF)
        assert is_approved(state, [candidate], policy)
    inputs, sealed = build_inputs(policy, state.ledger, "b"), candidate.approval_state.sealed
    assert not is_approved(state, [], policy)
    assert find_evaluation(inputs, state, HELD) is None
    assert find_evaluation(inputs, state, build_workload("a")) == sealed
    assert find_evaluation(inputs, promote_candidate(state, candidate), build_workload("b")) == sealed


def test_only_the_held_model_is_evaluated_again_after_the_incumbent_changes():
    evidence = {"results": build_file_ref("2")}
    state, candidate = add_candidate(ADOPTED, WITH_BASELINE, evidence=evidence)
    sealed = candidate.approval_state.sealed
    assert find_evaluation(candidate.inputs, state, HELD) == sealed

    state = append_entry(state, "Promotion", "c", evaluation=build_reference())
    inputs = build_inputs(WITH_BASELINE, state.ledger, "b", evidence=evidence)
    for workload in (None, build_workload("c"), build_workload("d", owner="gate"), build_workload("b")):
        assert find_evaluation(inputs, state, workload) == sealed
    assert not is_approved(state, [replace(candidate, inputs=inputs)], WITH_BASELINE)
    assert find_evaluation(inputs, state, HELD) is None
    with_new_policy = build_inputs(WITH_SIGN_OFF, state.ledger, "b", evidence=evidence)
    assert find_evaluation(with_new_policy, state, build_workload("c")) is None


def test_failed_evaluation_during_a_rollout_withdraws_the_approval_and_holds_the_workload():
    policy = build_policy(gates={"passRate": {"min": 1}})
    state, failed = add_candidate(build_approved_state(), policy, passed=False)
    for candidates, is_held in (
        ([replace(failed, approval_state=None)], False),
        ([failed], True),
        ([], True),
    ):
        approvals = get_approvals(state, candidates, policy, ROLLING_OUT)
        state = replace(state, ledger=state.ledger.replace(approvals=approvals))
        assert bool(approvals[MODELS["b"].id].withdrawn) == is_held
        assert decide_hold_on_reconcile(ROLLING_OUT, state.ledger, policy).paused == is_held


def test_plan_added_during_a_rollout_does_not_withdraw_the_approval():
    state, candidate = add_candidate(build_approved_state(), WITH_PLAN)
    (approval,) = get_approvals(state, [candidate], WITH_PLAN, ROLLING_OUT).values()
    assert not approval.withdrawn


def test_promotion_is_final_when_a_policy_under_which_the_model_failed_is_restored():
    state, failed = add_candidate(ADOPTED, WITH_SIGN_OFF, passed=False)
    state, passed = add_candidate(state, DEFAULT)
    state = promote_candidate(state, passed)
    assert find_evaluation(failed.inputs, state, build_workload("b")) == passed.approval_state.sealed
    assert not is_approved(state, [passed], DEFAULT)


def test_candidate_never_gets_the_evaluation_of_another_submission():
    state, passed = add_candidate(ADOPTED, DEFAULT)
    inputs = build_inputs(DEFAULT, state.ledger, "c")
    assert find_evaluation(inputs, state, build_workload("a")) is None
    assert find_evaluation(inputs, promote_candidate(state, passed), build_workload("b")) is None


@pytest.mark.parametrize("policy", [DEFAULT, WITH_PLAN])
def test_rejected_model_gets_no_approval_and_no_plan(policy):
    state, candidate = add_candidate(append_entry(ADOPTED, "Reject", "b"), policy)
    assert not is_approved(state, [candidate], policy)
    assert find_plan_candidate(candidate, state.ledger, HELD) is None


@pytest.mark.parametrize(
    "workload",
    [None, build_workload("b"), build_workload("b", owner="user"), replace(HELD, hold=Hold(False, "gate"))],
)
def test_plan_runs_only_while_the_gate_owns_the_pause(workload):
    state, candidate = add_candidate(ADOPTED, WITH_PLAN)
    assert find_plan_candidate(candidate, state.ledger, workload) is None


def test_model_that_has_served_needs_no_plan():
    state, candidate = add_candidate(build_ledger_state(("Adoption", "b")), WITH_PLAN)
    assert is_approved(state, [candidate], WITH_PLAN)


def test_canary_without_shadow_is_a_plan_except_for_the_first_model():
    steps = [{"weight": 100, "minObservations": 100, "checks": ["errors"]}]
    policy = build_policy(canary={"checks": [CHECK | {"ceiling": 0.05}], "steps": steps, "rollback": {}})
    assert policy.has_plan(ADOPTED.ledger)
    assert not policy.has_plan(EMPTY)


def test_no_plan_or_approval_without_an_evaluated_candidate():
    inputs = build_inputs(WITH_PLAN, ADOPTED.ledger, "b")
    pending = CandidateState({"metadata": {"creationTimestamp": NOON}}, inputs, None)
    assert find_plan_candidate(None, ADOPTED.ledger, HELD) is None
    assert find_plan_candidate(pending, ADOPTED.ledger, HELD) is None
    assert get_approvals(ADOPTED, [pending], WITH_PLAN) == {}


def test_candidate_under_another_eval_config_is_ignored():
    state, candidate = add_candidate(ADOPTED, ResolvedPolicy("lax", DEFAULT.spec))
    assert not is_approved(state, [candidate], DEFAULT)


@pytest.mark.parametrize(
    "snapshot",
    [
        ClusterSnapshot(None, None),
        ClusterSnapshot(build_workload("a", label=None), None),
        ClusterSnapshot(build_workload("a", label=None), WITH_SIGN_OFF),
        ClusterSnapshot(build_workload("a"), None),
    ],
)
def test_approval_is_kept_while_the_workload_label_or_policy_is_missing(snapshot):
    state = build_approved_state()
    assert compute_approvals({}, state, snapshot) == state.ledger.approvals
    assert get_binding(snapshot, state.ledger).eval_config == "bot"
