"""The target of a rollback, and the model that it rejects."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.plan_state import PlanState
from releasegate.errors import InputError
from releasegate.release.ledger import get_hold_reason
from releasegate.release.rollback import plan_rollback, select_previous_revision
from tests.support.release import (
    B_REJECTED,
    MODELS,
    NOON,
    ONLY_A,
    add_approval,
    build_inputs,
    build_ledger_state,
    build_policy,
    build_revision,
    build_workload,
)

A_B_C = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Promotion", "c")).ledger
NOW = datetime.fromisoformat(NOON)


def build_ledger_with_failed_plan(seconds_ago):
    step = {"plan": "canary", "weight": 10, "minObservations": 1, "endedAt": NOW.timestamp() - seconds_ago}
    return A_B_C.replace(plan=PlanState.parse({"requestId": "x", "outcome": "Failed", "steps": [step]}))


ROLLBACKS = {
    "a model whose canary failed recently is rejected": (
        build_workload("d", build_revision("c"), owner="gate"),
        build_ledger_with_failed_plan(60),
        "c",
        "d",
    ),
    "the incumbent is rejected if the canary failed long ago": (
        build_workload("d", build_revision("c"), owner="gate"),
        build_ledger_with_failed_plan(3600),
        "b",
        "c",
    ),
    "an undo in progress is completed": (
        build_workload("a", build_revision("c"), build_revision("a")),
        A_B_C,
        "a",
        "c",
    ),
    "an undo made while the operator was down is completed": (
        build_workload("a", build_revision("c", 0), build_revision("a")),
        A_B_C,
        "a",
        "c",
    ),
    "the undo of an unfinished rollout is completed": (
        build_workload("c", build_revision("d"), build_revision("c")),
        add_approval(A_B_C, "d"),
        "c",
        "d",
    ),
    "the default target is the previous model": (build_workload("c", build_revision("c")), A_B_C, "b", "c"),
    "the serving model is rejected, not the held one": (
        build_workload("d", build_revision("c"), owner="gate"),
        A_B_C,
        "b",
        "c",
    ),
    "the incoming model is rejected during a rollout": (
        build_workload("d", build_revision("c"), build_revision("d")),
        add_approval(A_B_C, "d"),
        "c",
        "d",
    ),
    "the incoming model is rejected during a held rollout": (
        build_workload("a", build_revision("c"), build_revision("d"), owner="gate"),
        add_approval(A_B_C, "d"),
        "c",
        "d",
    ),
    "the model of a running plan is rejected": (
        build_workload("d", build_revision("c"), owner="gate"),
        A_B_C.replace(plan=PlanState(request_id="x")),
        "c",
        "d",
    ),
    "a rejected model is not a target": (
        build_workload("c", build_revision("c")),
        build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Promotion", "c"), ("Reject", "b")).ledger,
        "a",
        "c",
    ),
    "a held workload with no earlier model returns to its incumbent": (
        build_workload("b", build_revision("a"), owner="gate"),
        ONLY_A,
        "a",
        None,
    ),
    "a repeated rollback is idempotent": (
        build_workload("a", build_revision("b"), build_revision("a")),
        B_REJECTED,
        "a",
        None,
    ),
}


@pytest.mark.parametrize("scenario", ROLLBACKS)
def test_rollback_selects_its_target_and_the_model_to_reject(scenario):
    workload, ledger, target, rejected = ROLLBACKS[scenario]
    plan = plan_rollback(workload, ledger, NOW)
    assert (plan.target_id, plan.model_to_reject) == (MODELS[target].id, MODELS.get(rejected))


@pytest.mark.parametrize("letter", "bd")
def test_rollback_refuses_a_target_that_is_rejected_or_never_served(letter):
    with pytest.raises(InputError, match="--to must name"):
        plan_rollback(build_workload("a", build_revision("a")), B_REJECTED, NOW, {MODELS[letter].id})


def test_rollback_to_an_earlier_model_rejects_the_incumbent_and_not_the_plan_model():
    plan = plan_rollback(
        build_workload("d", build_revision("c"), owner="gate"),
        build_ledger_with_failed_plan(0),
        NOW,
        {MODELS["a"].id},
    )
    assert plan.model_to_reject == MODELS["c"]


def test_rollback_uses_the_new_ids_after_model_fields_change():
    aliases = {"aliases": {MODELS["c"].id: MODELS["a"].id, MODELS["d"].id: MODELS["b"].id}}
    ledger = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Binding", "a", aliases)).ledger
    plan = plan_rollback(build_workload("d", build_revision("c", 0), build_revision("d")), ledger, NOW)
    assert (ledger.incumbent, plan.target_id, plan.model_to_reject) == (
        MODELS["d"].id,
        MODELS["c"].id,
        MODELS["d"],
    )


def test_rejection_applies_to_the_new_id_after_model_fields_change():
    policy = build_policy(target={"modelFields": ["image", "args"]})
    model = build_inputs(policy, model={**MODELS["b"].values, "args": []}).model
    binding = ("Binding", "a", {"model": None, "aliases": {model.id: MODELS["b"].id}})
    ledger = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Reject", "b"), binding).ledger
    assert "rejected by approver" in get_hold_reason(ledger, model, policy)


def build_revised_workload(letters, **options):
    """Build a workload with one revision per letter, numbered from 1. An uppercase one has Pods."""
    revisions = [
        build_revision(letter.lower(), int(letter.isupper()), number)
        for number, letter in enumerate(letters, 1)
    ]
    return build_workload("d" if options else letters[-1].lower(), *revisions, **options)


# Each value: revision letters, hold owner, ledger, requested numbers, has_plan_pods, expected number.
BREAK_GLASS_TARGETS = {
    "the previous revision": ("abC", None, None, None, False, 2),
    "a restart of the serving model is skipped": ("abB", None, None, None, False, 1),
    "a rejected revision is skipped": ("abC", None, B_REJECTED, None, False, 1),
    "the outgoing revision of a rollout": ("aBC", None, None, None, False, 2),
    "the previous revision at zero replicas": ("abc", None, None, None, False, 2),
    "the previous revision during a hold": ("aB", "gate", None, None, False, 1),
    "the serving revision during a plan": ("aB", "gate", None, None, True, 2),
    "the only revision during a hold": ("A", "gate", None, None, False, 1),
    "the newest requested revision": ("aabC", None, None, {1, 2}, False, 2),
}


@pytest.mark.parametrize("scenario", BREAK_GLASS_TARGETS)
def test_break_glass_selects_a_revision(scenario):
    letters, owner, ledger, requested_numbers, has_plan_pods, expected = BREAK_GLASS_TARGETS[scenario]
    workload = build_revised_workload(letters, **({"owner": owner} if owner else {}))
    revision = select_previous_revision(workload, ledger, requested_numbers, has_plan_pods=has_plan_pods)
    assert revision.number == expected


@pytest.mark.parametrize(
    ("letters", "requested_numbers", "choices"),
    [("A", None, "1"), ("aA", None, "1, 2"), ("abC", {2}, "1, 3"), ("aC", {9}, "1, 2"), ("B", None, "none")],
)
def test_break_glass_without_a_target_lists_the_valid_revisions(letters, requested_numbers, choices):
    workload = build_revised_workload(letters)
    with pytest.raises(InputError, match=f"--to takes one of: {choices}$"):
        select_previous_revision(workload, B_REJECTED, requested_numbers, has_plan_pods=False)


@given(st.text("abc", max_size=6), st.sampled_from("abc"))
def test_break_glass_selects_the_newest_revision_of_another_model_that_is_not_rejected(earlier, serving):
    workload = build_revised_workload(earlier + serving.upper())
    eligible = [number for number, letter in enumerate(earlier, 1) if letter not in ("b", serving)]
    if eligible:
        assert (
            select_previous_revision(workload, B_REJECTED, None, has_plan_pods=False).number == eligible[-1]
        )
    else:
        with pytest.raises(InputError, match="no earlier revision"):
            select_previous_revision(workload, B_REJECTED, None, has_plan_pods=False)
