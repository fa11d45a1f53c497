"""The template that a rollback restores."""

from releasegate.workloads.reader import find_served_template
from tests.support.release import (
    MODELS,
    build_policy,
    build_workload,
)


def test_no_template_is_built_from_a_receipt_with_other_model_fields():
    extended = build_policy(target={"modelFields": ["image", "args"]}).spec.target
    assert find_served_template(MODELS["a"].id, build_workload("b"), extended, MODELS["a"]) is None
