"""Hold reasons and rejections, as read from a ledger."""

import json

from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.ledger import ModelEntry
from releasegate.release.ledger import find_rejection, get_hold_reason, redact_ledger
from tests.support.release import (
    B_REJECTED,
    MODELS,
    ONLY_A,
    add_approval,
    build_file_ref,
    build_inputs,
    build_ledger_state,
    build_model,
    build_policy,
)


def test_approval_is_valid_only_under_its_policy_and_baseline():
    comparing = build_policy(riskClass="C2", baseline=build_file_ref("1"))
    ledger = add_approval(ONLY_A, "b", comparing)
    assert get_hold_reason(ledger, MODELS["b"], comparing) is None
    assert get_hold_reason(ledger, MODELS["b"], build_policy(riskClass="C2", baseline=build_file_ref("2")))
    assert get_hold_reason(ledger, MODELS["b"], None) and get_hold_reason(ledger, MODELS["c"], comparing)
    assert get_hold_reason(ledger, MODELS["b"].replace(unpinned="no digest"), comparing) == "no digest"


def test_only_a_later_override_of_the_same_model_lifts_a_rejection():
    def is_rejected(*history):
        return find_rejection(build_ledger_state(*history).ledger, MODELS["b"]) is not None

    assert is_rejected(("Override", "b"), ("Reject", "b")) and is_rejected(("Reject", "b"), ("Override", "c"))
    assert is_rejected(("Reject", "b"), ("SignOff", "b")) and not is_rejected(
        ("Reject", "b"), ("Override", "b")
    )


def test_rejection_applies_after_a_model_field_is_added():
    extended = build_policy(target={"modelFields": ["image", "args"]})
    model = build_inputs(extended, model={**MODELS["b"].values, "args": []}).model
    assert model.id != MODELS["b"].id and find_rejection(B_REJECTED, model)


def test_redaction_does_not_change_a_ledger_without_credentials():
    assert redact_ledger(B_REJECTED) == B_REJECTED


@given(st.text("abcXYZ019-_.~%!", max_size=20), st.integers(0, 20_000))
def test_redacted_ledger_has_no_password_and_keeps_its_rejection(suffix, prompt_length):
    env = {"MODEL": f"s3://key:hunter2{suffix}@models/v2", "PROMPT": "x" * prompt_length}
    model, label = build_model(**env), f"env:MODEL={env['MODEL']}"
    rejection = B_REJECTED.models[MODELS["b"].id].rejected
    entry = ModelEntry(label=label, fields=model.fields, rejected=rejection)
    ledger = redact_ledger(ONLY_A.replace(models={model.id: entry}, serving=label))
    assert "hunter2" not in json.dumps(ledger.to_json())
    assert ledger.serving == ledger.models[model.id].label == "env:MODEL=s3://models/v2"
    assert redact_ledger(ledger) == ledger
    for same_model in (model, build_model(**env, ADDED="value"), build_model(MODEL=env["MODEL"])):
        assert find_rejection(ledger, same_model) == rejection
    assert find_rejection(ledger, build_model(MODEL="s3://key:other@models/v3")) is None
