"""The models that a workload runs."""

from tests.support.release import MODELS, build_revision, build_workload


def test_established_model_is_the_oldest_with_available_pods():
    revisions = [build_revision("a", available=0), build_revision("b"), build_revision("c")]
    assert build_workload("c", *revisions).established_model == MODELS["b"]
    assert build_workload("b", build_revision("a", available=0)).established_model == MODELS["a"]
