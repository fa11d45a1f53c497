"""The form in which a record stores large values and credentials."""

import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.release.identity import is_same_model
from releasegate.release.redaction import get_value_digest, is_redacted, redact_model, restore_values
from tests.support.release import MODELS, build_model

URL = "s3://key:hunter2@models/v1"
field_values = st.one_of(
    st.text('abc é\n"', max_size=20),
    st.integers(0, 40_000).map(lambda length: "x" * length),
    st.integers(0, 40_000).map(lambda length: f"{URL} {'x' * length}"),
    st.integers(0, 99).map(lambda number: f"https://files.invalid/v1?sig=hunter2{number}"),
)
environments = st.dictionaries(st.sampled_from("ABCDE"), field_values, min_size=1)


def compute_sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize("model", [MODELS["a"], build_model(PROMPT="x" * 8000)])
def test_small_model_without_credentials_is_unchanged(model):
    assert redact_model(model) == model


def test_url_with_a_password_is_stored_without_it_and_with_its_digest():
    redacted = redact_model(build_model(MODEL=URL))
    expected = f"s3://models/v1 (sha256:{compute_sha256(URL)})"
    assert (redacted.fields, redacted.values) == ({"env:MODEL": expected}, {"env": {"MODEL": expected}})


def test_only_the_long_values_of_a_large_model_are_abbreviated():
    prompt = "x" * 34_000
    assert redact_model(build_model(PROMPT=prompt, NAME="v1")).fields == {
        "env:PROMPT": f"{'x' * 160}… (sha256:{compute_sha256(prompt)})",
        "env:NAME": "v1",
    }


def test_values_are_omitted_if_they_exceed_the_limit_after_abbreviation():
    redacted = redact_model(MODELS["a"].replace(values={"args": ["--flag"] * 5000}))
    assert redacted.values == {}
    assert restore_values(redacted.values, {"args": ["--flag"]}) is None


@pytest.mark.parametrize("available", [{}, {"value": "s3://models/v1"}, {"value": f"{URL}/"}])
def test_redacted_value_cannot_be_restored_without_its_original(available):
    assert restore_values(redact_model(build_model(MODEL=URL)).values, available) is None


@given(environments)
def test_redaction_is_bounded_idempotent_and_removes_credentials(env):
    redacted = redact_model(build_model(**env))
    text = json.dumps(redacted.to_json())
    assert "hunter2" not in text
    assert len(text) < 20_000
    assert redact_model(redacted) == redacted


@given(environments)
def test_redaction_keeps_the_identity_of_the_model_and_of_each_value(env):
    model = build_model(**env)
    redacted = redact_model(model)
    assert redacted.id == model.id
    for name, value in model.fields.items():
        assert get_value_digest(redacted.fields[name]) == compute_sha256(value)
        assert is_redacted(redacted.fields[name]) == (redacted.fields[name] != value)
    assert is_same_model(redacted, build_model(**env, ADDED="value"))
    edited = {name: f"{value}." for name, value in env.items()}
    assert not is_same_model(redacted, build_model(**edited, ADDED="value"))


@given(environments)
def test_values_are_restored_from_a_template_that_contains_them(env):
    model = build_model(**env)
    template = {"containers": [{"env": [{"name": name, "value": value} for name, value in env.items()]}]}
    assert restore_values(redact_model(model).values, template) == model.values
