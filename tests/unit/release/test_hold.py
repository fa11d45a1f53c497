"""The hold decisions, and the selection of revisions to delete."""

from dataclasses import replace

import pytest

from releasegate.release.hold import (
    can_hold_from_cache,
    decide_hold_on_admission,
    decide_hold_on_reconcile,
    find_unsafe_revisions,
    is_rolling_back,
)
from releasegate.release.workload import Hold
from tests.support.release import (
    B_REJECTED,
    EMPTY,
    ONLY_A,
    add_approval,
    build_ledger_state,
    build_policy,
    build_revision,
    build_workload,
)

A_THEN_B = build_ledger_state(("Adoption", "a"), ("Promotion", "b")).ledger
NOT_HELD, HELD, HELD_BY_USER, PAUSED = (
    Hold(False, None),
    Hold(True, "gate"),
    Hold(True, "user"),
    Hold(True, None),
)
STUCK = [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]

ADMISSIONS = {
    "a new model is held": (build_workload("a"), build_workload("b"), ONLY_A, HELD),
    "a creation is held": (None, build_workload("b"), None, HELD),
    "an approved model passes": (
        build_workload("a"),
        build_workload("b"),
        add_approval(ONLY_A, "b"),
        NOT_HELD,
    ),
    "with no ledger even the old model is held": (
        build_workload("b", owner="gate"),
        build_workload("a"),
        None,
        HELD,
    ),
    "resuming lifts nothing": (build_workload("b", owner="gate"), build_workload("b"), ONLY_A, HELD),
    "removing the hold label does not transfer the pause to the user": (
        build_workload("b", owner="gate"),
        build_workload("b", paused=True),
        ONLY_A,
        HELD,
    ),
    "a reinvocation keeps the gate as the owner": (
        build_workload("a"),
        build_workload("b", owner="gate"),
        ONLY_A,
        HELD,
    ),
    "reverting to the incumbent lifts the hold": (
        build_workload("b", owner="gate"),
        build_workload("a", owner="gate"),
        ONLY_A,
        NOT_HELD,
    ),
    "a user's pause has the user as its owner": (
        build_workload("a", paused=True),
        build_workload("b", paused=True),
        ONLY_A,
        HELD_BY_USER,
    ),
    "a user's pause remains after the hold is lifted": (
        build_workload("b", owner="user"),
        build_workload("a", owner="user"),
        ONLY_A,
        PAUSED,
    ),
    "resuming a user's pause transfers it to the gate": (
        build_workload("b", owner="user"),
        build_workload("b"),
        ONLY_A,
        HELD,
    ),
    "a change made while paused and unlabelled is held on resuming": (
        build_workload("b", paused=True),
        build_workload("b"),
        ONLY_A,
        HELD,
    ),
    "a rejected model that serves may be edited": (
        build_workload("b"),
        build_workload("b"),
        B_REJECTED,
        NOT_HELD,
    ),
    "a change back to a rejected model is held": (build_workload("a"), build_workload("b"), B_REJECTED, HELD),
    "the first label holds nothing": (build_workload("a", label=None), build_workload("a"), None, NOT_HELD),
    "the first label holds nothing with an unbound ledger": (
        build_workload("a", label=None),
        build_workload("a"),
        EMPTY,
        NOT_HELD,
    ),
    "labelling again holds an unreleased model": (
        build_workload("b", label=None),
        build_workload("b"),
        ONLY_A,
        HELD,
    ),
    "an empty hold label on the old object defers to the new object's": (
        replace(build_workload("b"), hold=Hold(True, "")),
        build_workload("b", owner="gate"),
        ONLY_A,
        HELD,
    ),
}


@pytest.mark.parametrize("scenario", ADMISSIONS)
def test_hold_on_admission(scenario):
    old, new, ledger, expected = ADMISSIONS[scenario]
    assert decide_hold_on_admission(old, new, ledger, build_policy()) == expected


CACHED_ADMISSIONS = {
    "a new model is held without a live read": (build_workload("a"), build_workload("b"), ONLY_A, True),
    "a new model that replaces a held one is held without a live read": (
        build_workload("c", owner="gate"),
        build_workload("b", owner="gate"),
        ONLY_A,
        True,
    ),
    "a model that has served may be a rollback": (build_workload("b"), build_workload("a"), A_THEN_B, False),
    "a rejected model may have been overridden": (
        build_workload("a"),
        build_workload("b"),
        B_REJECTED,
        False,
    ),
    "an approval may have been withdrawn": (
        build_workload("a"),
        build_workload("b"),
        add_approval(ONLY_A, "b"),
        False,
    ),
    "a rollout in progress may be a rollback": (
        build_workload("a", updatedReplicas=0),
        build_workload("b"),
        ONLY_A,
        False,
    ),
    "lifting a hold requires a live read": (
        build_workload("b", owner="gate"),
        build_workload("b"),
        ONLY_A,
        False,
    ),
    "a new label requires a live read": (build_workload("a", label=None), build_workload("b"), ONLY_A, False),
}


@pytest.mark.parametrize("scenario", CACHED_ADMISSIONS)
def test_cached_ledger_is_used_only_to_hold(scenario):
    old, new, ledger, expected = CACHED_ADMISSIONS[scenario]
    assert can_hold_from_cache(old, new, ledger) == expected
    assert not expected or decide_hold_on_admission(old, new, ledger, build_policy()) == HELD


RECONCILES = {
    "a release lifts the hold": (build_workload("b", owner="gate"), add_approval(ONLY_A, "b"), NOT_HELD),
    "a user's pause keeps its owner": (build_workload("b", owner="user"), ONLY_A, HELD_BY_USER),
    "an unreleased model stays held": (build_workload("b", owner="gate"), ONLY_A, HELD),
    "a model that bypassed the webhook is held": (build_workload("b"), ONLY_A, HELD),
    "a rollout continues when the policy tightens": (
        build_workload("b"),
        add_approval(ONLY_A, "b", build_policy(riskClass="C1")),
        NOT_HELD,
    ),
    "a rollout is held when its model is rejected": (
        build_workload("b"),
        add_approval(build_ledger_state(("Adoption", "a"), ("Reject", "b")).ledger, "b"),
        HELD,
    ),
    "a rejected incumbent is not held": (build_workload("b"), B_REJECTED, NOT_HELD),
}


@pytest.mark.parametrize("scenario", RECONCILES)
def test_hold_on_reconcile(scenario):
    workload, ledger, expected = RECONCILES[scenario]
    assert decide_hold_on_reconcile(workload, ledger, build_policy()) == expected


ROLLING_BACK = {
    "rejected Pods remain": (build_workload("a", build_revision("b"), build_revision("a")), True),
    "Recreate has stopped the rejected Pods and started no others": (
        build_workload("a", build_revision("b", 0), build_revision("a", 0)),
        True,
    ),
    "no rejected Pods remain": (build_workload("a", build_revision("b", 0), build_revision("a")), False),
    "the workload is scaled to zero": (build_workload("a", build_revision("b", 0), replicas=0), False),
    "the rollout has exceeded its deadline": (
        build_workload("a", build_revision("b"), build_revision("a"), conditions=STUCK),
        False,
    ),
    "no rollback has started": (build_workload("b", build_revision("b")), False),
    "the workload is paused": (build_workload("a", build_revision("b"), paused=True), False),
}


@pytest.mark.parametrize("scenario", ROLLING_BACK)
def test_detects_a_rollback_in_progress(scenario):
    workload, expected = ROLLING_BACK[scenario]
    assert is_rolling_back(workload, B_REJECTED, build_policy()) == expected


ROLLED_BACK_TO_A = build_ledger_state(("Adoption", "a"), ("Promotion", "b"), ("Rollback", "a")).ledger
B_REPLACED = build_ledger_state(
    ("Adoption", "a"), ("Promotion", "b"), ("Reject", "b"), ("Rollback", "a")
).ledger
UNSAFE_REVISIONS = {
    "an older released revision is kept": (
        build_workload("c", build_revision("a", 0), build_revision("b", 0), owner="gate"),
        A_THEN_B,
        "",
    ),
    "a revision newer than the incumbent's is deleted while held": (
        build_workload("c", build_revision("a", 0), build_revision("b", 0), owner="gate"),
        ROLLED_BACK_TO_A,
        "b",
    ),
    "a revision newer than the incumbent's is kept while not held": (
        build_workload("a", build_revision("a"), build_revision("b", 0)),
        ROLLED_BACK_TO_A,
        "",
    ),
    "an unreleased revision is deleted while held": (
        build_workload("c", build_revision("a", 0), build_revision("b", 0), owner="gate"),
        build_ledger_state(("Adoption", "b")).ledger,
        "a",
    ),
    "released revisions are kept during a user's pause": (
        build_workload("a", build_revision("a", 0), build_revision("b", 0), paused=True),
        ROLLED_BACK_TO_A,
        "",
    ),
    "a rejected incumbent's revision is kept": (
        build_workload("c", build_revision("a", 0), build_revision("b", 0), owner="gate"),
        B_REJECTED,
        "",
    ),
    "an unreleased revision is deleted even if it is the last": (
        build_workload("c", build_revision("c", 0), owner="gate"),
        ONLY_A,
        "c",
    ),
    "an older released revision is kept while the incumbent has Pods": (
        build_workload(
            "d", build_revision("a", 0), build_revision("b", 0), build_revision("c"), owner="gate"
        ),
        build_ledger_state(("Adoption", "a"), ("Promotion", "c")).ledger,
        "b",
    ),
    "a rejected revision is deleted": (
        build_workload("a", build_revision("a"), build_revision("b", 0)),
        B_REPLACED,
        "b",
    ),
    "a rejected revision is deleted during a user's pause": (
        build_workload("a", build_revision("b", 0), build_revision("c", 0), paused=True),
        B_REPLACED,
        "b",
    ),
    "a revision with Pods is kept": (
        build_workload("c", build_revision("a", 0), build_revision("b"), owner="gate"),
        B_REJECTED,
        "",
    ),
    "the revision of the current template is kept": (
        build_workload("b", build_revision("b", 0), replicas=0),
        B_REJECTED,
        "",
    ),
}


@pytest.mark.parametrize("scenario", UNSAFE_REVISIONS)
def test_selects_unsafe_idle_revisions(scenario):
    workload, ledger, expected = UNSAFE_REVISIONS[scenario]
    assert (
        "".join(revision.resource["metadata"]["name"] for revision in find_unsafe_revisions(workload, ledger))
        == expected
    )


def test_no_revision_is_deleted_before_the_adoption():
    assert find_unsafe_revisions(build_workload("b", build_revision("a", 0), owner="gate"), EMPTY) == []


def test_hold_label_without_a_pause_is_not_a_hold():
    old = replace(build_workload("b"), hold=Hold(False, "gate"))
    assert decide_hold_on_admission(old, build_workload("b", paused=True), ONLY_A, build_policy()) == PAUSED
    hold = decide_hold_on_admission(old, build_workload("c", paused=True), ONLY_A, build_policy())
    assert hold == HELD_BY_USER
