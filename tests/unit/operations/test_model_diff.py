import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.masking import mask_secrets
from releasegate.operations.model_diff import diff_models, diff_words
from releasegate.release.identity import identify_model
from releasegate.release.redaction import redact_model, restore_values


def diff_field(field, old, new):
    target = Target.parse({"modelFields": [field], "allowMutableTags": True})
    models = [identify_model(ModelValues.parse(values), target, {}) for values in (old, new)]
    (change,) = diff_models(*models, {})
    return change["diff"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("same", "same", []),
        ("s3://models/v7", "s3://models/v8", ["[-s3://models/v7-]{+s3://models/v8+}"]),
        ("v8", "v8\n", ["v8{+\n+}"]),
        ("Be very brief now.", "Be quite thorough now.", ["Be [-very brief-]{+quite thorough+} now."]),
        ("a b c", "x b y", ["[-a-]{+x+} b …", "… b [-c-]{+y+}"]),
    ],
)
def test_diff_words_marks_removed_and_added_text(old, new, expected):
    assert diff_words(old, new) == expected


@given(st.integers(0, 20_000), st.integers(0, 20_000))
def test_change_in_a_long_prompt_is_one_short_hunk(prefix_count, suffix_count):
    old, new = (f"{'word ' * prefix_count}{term}{' word' * suffix_count}" for term in ("never", "always"))
    (hunk,) = diff_words(old, new)
    assert re.fullmatch(r"…?(word ){0,3}\[-never-\]\{\+always\+\}( word){0,3}…?", hunk)


def test_hunk_count_and_length_are_bounded():
    old, new = (" ".join(f"key{index} {value}{index}" for index in range(30)) for value in "ab")
    assert diff_words(old, new)[20:] == ["(10 more changes)"]
    (hunk,) = diff_words("a " * 200_000, "b " * 200_000)
    assert len(hunk) < 620


def test_long_argument_list_shows_only_the_changed_argument():
    common = [f"--option-{index}" for index in range(50)]
    old, new = ({"args": [*common, "--max-tokens", value]} for value in ("4096", "8192"))
    assert diff_field("args", old, new) == ["…--option-48 --option-49 --max-tokens [-4096-]{+8192+}"]


@pytest.mark.parametrize(
    ("field", "build_values"),
    [
        ("args", lambda secret: {"args": ["--api-key", f"{secret} {secret}"]}),
        ("args", lambda secret: {"args": [f"--hf-token={secret}"]}),
        (
            "command",
            lambda secret: {"command": ["sh", "-c", f'HF_TOKEN="{secret}" serve --password {secret}']},
        ),
        ("args", lambda secret: {"args": ["-H", f"Authorization: Bearer {secret}"]}),
        ("arg:--api-key", lambda secret: {"flags": {"--api-key": secret}}),
        ("path:spec.env.HF_TOKEN.value", lambda secret: {"paths": {"spec.env.HF_TOKEN.value": secret}}),
        ("env:HF_TOKEN", lambda secret: {"env": {"HF_TOKEN": secret}}),
        ("env:MODEL", lambda secret: {"env": {"MODEL": f"s3://user:{secret}@models/v1"}}),
        ("env:MODEL", lambda secret: {"env": {"MODEL": f"https://files.invalid/v1?sig={secret}"}}),
        (
            "initContainer:fetch",
            lambda secret: {
                "initContainers": {
                    "fetch": {
                        "image": "fetch",
                        "args": ["--token", secret],
                        "env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": secret}],
                    }
                }
            },
        ),
    ],
)
def test_changed_credential_is_reported_and_recorded_without_its_value(field, build_values):
    assert diff_field(field, build_values("hunter2"), build_values("hunter3")) == [
        "differs in its credentials"
    ]
    values = build_values("hunter2")
    target = Target.parse({"modelFields": [field], "allowMutableTags": True})
    model = identify_model(ModelValues.parse(values), target, {})
    record = redact_model(model)
    assert "hunter2" not in f"{record.to_json()} {model.label} {record.label}"
    assert redact_model(record) == record
    assert restore_values(record.values, values) == model.values


def test_mask_secrets_keeps_other_flags_and_prose():
    text = "--tokenizer t5 --max-tokens=5 --use-auth-token --seed 1; never reveal the secret word"
    assert mask_secrets(text) == text
