from types import SimpleNamespace

import pytest

from releasegate.api.evidence import Evidence, FileRef
from releasegate.evaluation.collector import cache_key

pytest_plugins = ["tests.support.collector"]

RESULTS = FileRef(uri="s3://evals/incumbent", sha256="1" * 64)


@pytest.mark.parametrize(
    ("overrides", "is_used"),
    [
        ({"errors": {}}, True),
        ({"errors": {"HTTP 500": 6, "HTTP 429": 4}}, True),
        ({"errors": {"HTTP 400": 100}}, True),
        ({"errors": {"HTTP 400": 101}}, False),
        ({"errors": {"HTTP 500": 6, "the judge: HTTP 429": 5}}, False),
        ({"errors": {"no answer in 120 s": 100}}, False),
        ({"stopped": {"examples": 30}}, False),
        ({"recipe": "of an older dataset"}, False),
    ],
)
def test_incumbent_results_are_reused_only_with_a_matching_digest_and_few_errors(
    policy_factory, overrides, is_used
):
    policy = policy_factory()
    details = {
        cache_key.COLLECTED: {
            "recipe": cache_key.compute_config_digest(policy),
            "requests": 1000,
            **overrides,
        }
    }
    record = SimpleNamespace(details=details, evidence=Evidence(results=RESULTS), incumbent=None, at="")
    ledger = SimpleNamespace(incumbent="model", incumbent_evaluation=SimpleNamespace(receipt="release"))
    cached = cache_key.find_cached_baseline(
        policy, "", ledger, [SimpleNamespace(name="release", record=record)]
    )
    assert (cached and cached.results) == ([RESULTS] if is_used else None)


@pytest.mark.parametrize(
    ("spec", "collect", "is_same"),
    [
        ({"gates": {"passRate": {"min": 0.5}}}, {}, True),
        ({"results": {"scorers": [{"type": "contains"}]}}, {}, True),
        ({}, {"preview": {"timeoutSeconds": 5}, "runs": 1, "stopEarly": False}, True),
        ({"dataset": {"uri": "s3://evals/d", "sha256": "0" * 64}}, {}, False),
        ({"gates": {"consistency": {}}}, {}, False),
        ({}, {"endpoint": {"system": "Be brief."}}, False),
    ],
)
def test_config_digest_changes_only_with_request_settings(policy_factory, spec, collect, is_same):
    assert (
        cache_key.compute_config_digest(policy_factory(1, spec, **collect))
        == cache_key.compute_config_digest(policy_factory(1))
    ) is is_same
