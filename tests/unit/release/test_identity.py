"""The identity of a candidate's model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.errors import InputError
from releasegate.release.identity import describe_differences, identify_candidate
from tests.support.release import build_image, build_model


def build_target(*fields, **options):
    return Target.parse({"modelFields": list(fields), **options})


def test_image_is_compared_by_digest_and_requires_one():
    def identify_image(reference, **options):
        return identify_candidate(ModelValues(image=reference), build_target("image", **options), {})

    assert (
        identify_image(f"mirror/bot:v1@sha256:{'a' * 64}").id
        == identify_image(build_image("a")).id
        != identify_image(build_image("b")).id
    )
    assert (
        identify_image("bot:v1", allowMutableTags=True).id
        != identify_image("bot:v2", allowMutableTags=True).id
    )
    with pytest.raises(InputError, match="has no digest"):
        identify_image("bot:v1")


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("volume:w", {"volumes": {"w": {"image": {"reference": "weights:v1"}}}}),
        ("initContainer:i", {"initContainers": {"i": {"image": "fetch:v1"}}}),
    ],
)
def test_image_in_another_model_field_requires_a_digest(field, values):
    with pytest.raises(InputError, match="has no digest"):
        identify_candidate(ModelValues.parse(values), build_target(field), {})


def test_missing_model_field_is_named_in_the_error():
    with pytest.raises(InputError, match=r"spec\.model\.env\.M is missing"):
        identify_candidate(ModelValues(image=build_image("a")), build_target("image", "env:M"), {})


@pytest.mark.parametrize(
    ("candidate", "requested", "expected"),
    [
        ({"M": "v8"}, {"M": "v8"}, ""),
        (
            {"M": "v8", "N": "same"},
            {"M": "v8/", "N": "same"},
            'env:M is "v8" in the candidate, and "v8/" in the workload',
        ),
        ({"M": "v8"}, {"M": "v8\n"}, 'env:M is "v8" in the candidate, and "v8\\n" in the workload'),
        (
            {"M": "s3://key:one@models/v8"},
            {"M": "s3://key:two@models/v8"},
            "env:M differs in its credentials",
        ),
        (
            {"M": "s3://key:one@models/v7"},
            {"M": "s3://key:two@models/v8"},
            'env:M is "s3://models/v7" in the candidate, and "s3://models/v8" in the workload',
        ),
    ],
)
def test_differences_name_the_field_and_omit_credentials(candidate, requested, expected):
    assert describe_differences(build_model(**candidate), build_model(**requested)) == expected


def test_differences_report_an_unresolved_deployment():
    model = build_model(M="v8")
    description = describe_differences(model, model.replace(unclear="env:M comes from valueFrom"))
    assert description.endswith("cannot be resolved in the workload: env:M comes from valueFrom")


@given(st.integers(0, 40_000), st.integers(0, 40_000))
def test_difference_in_a_long_value_is_shown_in_a_bounded_excerpt(prefix_length, suffix_length):
    models = (build_model(M=f"{'x' * prefix_length}{digit}{'y' * suffix_length}") for digit in "12")
    description = describe_differences(*models)
    candidate_part, requested_part = description.split(" in the candidate")
    assert "1" in candidate_part and "2" in requested_part
    assert len(description) < 320
