"""Sequences that once broke an invariant, in the form that a failing seed prints."""

import pytest

from tests.integration.model.replay import run_steps

IMAGE_ONLY, IMAGE_AND_ENV = (17, False, False), (17, True, False)
PROMOTE_2X = [("submit", ("a", "2x", 20, 1, 1)), ("deploy", ("2x",))]
SUPERSEDE_2X = [
    ("submit", ("a", "2x", 20, 1, 1)),
    ("submit", ("b", "2x", 2, 1, 2)),
    ("delete_candidate", ("b",)),
]
SEQUENCES = {
    "rollback_skips_a_model_that_was_rejected_under_an_added_field": [
        ("adopt", IMAGE_ONLY),
        *PROMOTE_2X,
        ("set_policy", IMAGE_AND_ENV),
        ("roll_back",),
        ("set_policy", IMAGE_ONLY),
        ("roll_back",),
    ],
    "rollout_finishes_although_a_field_is_dropped": [
        ("adopt", IMAGE_AND_ENV),
        ("submit", ("a", "2x", 20, 1, 1)),
        ("delete_candidate", ("a",)),
        ("deploy", ("2x",), False),
        ("set_policy", IMAGE_ONLY),
    ],
    "rollback_after_the_incumbent_passes_again_under_an_added_field": [
        ("adopt", IMAGE_ONLY),
        *PROMOTE_2X,
        ("set_policy", IMAGE_AND_ENV),
        ("roll_back",),
    ],
    "recreation_after_a_field_is_added": [
        ("adopt", IMAGE_ONLY),
        ("set_policy", IMAGE_AND_ENV),
        ("delete_deployment",),
        ("deploy", ("2x",)),
    ],
    "rollback_without_a_replica_set_after_a_field_is_dropped": [
        ("adopt", IMAGE_AND_ENV),
        *PROMOTE_2X,
        ("set_policy", IMAGE_ONLY),
        ("delete_deployment",),
        ("deploy", ("2x",)),
        ("roll_back",),
    ],
    "superseded_pass_after_a_field_is_added": [
        ("adopt", IMAGE_ONLY),
        *SUPERSEDE_2X,
        ("set_policy", IMAGE_AND_ENV),
        ("deploy", ("2x",)),
    ],
    "superseded_pass_after_a_field_is_dropped": [
        ("adopt", IMAGE_AND_ENV),
        *SUPERSEDE_2X,
        ("set_policy", IMAGE_ONLY),
        ("deploy", ("2x",)),
    ],
    "failure_while_the_deployment_is_absent": [
        ("adopt", IMAGE_ONLY),
        ("submit", ("a", "2x", 20, 1, 1)),
        ("delete_deployment",),
        ("submit", ("a", "2x", 2, 1, 2)),
        ("deploy", ("2x",)),
    ],
    "failure_while_the_label_is_absent": [
        ("adopt", IMAGE_ONLY),
        ("submit", ("a", "2x", 20, 1, 1)),
        ("set_label", (None,)),
        ("submit", ("a", "2x", 2, 1, 2)),
        ("set_label", ("bot",), False),
        ("deploy", ("2x",)),
    ],
}


@pytest.mark.parametrize("steps", SEQUENCES.values(), ids=list(SEQUENCES))
def test_sequence_keeps_the_invariants(harness, steps):
    if error := run_steps(harness, steps).error:
        raise error
