import pytest

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.errors import InputError

pytest_plugins = ["tests.support.collector"]

JUDGE = {"url": "https://judge.example/v1/chat/completions", "model": "big", "prompt": "{{output}}"}
CONTAINER = {"image": "own"}


@pytest.mark.parametrize(
    ("spec", "collect", "message"),
    [
        ({"dataset": None}, {}, "needs spec.dataset"),
        ({"results": None}, {}, "needs results.scorers or collect.judge"),
        ({"results": {"format": "inspect", "scorers": [{"type": "exact"}]}}, {}, "format"),
        ({"results": {"scoredBy": "judge", "score": "latency_ms"}}, {"judge": JUDGE}, "remove results.score"),
        ({}, {"judge": JUDGE}, "needs results.scoredBy: judge"),
        ({}, {"judge": JUDGE | {"prompt": "Pass?"}}, "must show the judge the {{output}}"),
        ({}, {"judge": JUDGE | {"url": "https://me:hunter2@judge.example"}}, "user or password"),
        ({}, {"judge": JUDGE | {"url": "https://judge.example/?api_key=hunter2"}}, "user or password"),
        ({"gates": {"consistency": {"runs": 3}}}, {"runs": 2}, "fewer than gates.consistency.runs"),
        ({"gates": {"costPerOutcome": {"max": "1"}}}, {}, "needs collect.price"),
        ({}, {"storage": "configmap://kept"}, "spec.collect.storage"),
        ({}, {"storage": "pvc://evidence/../other"}, ". or .. part"),
        ({}, {"endpoint": {"body": {"stream": True}}}, "remove body.stream"),
        ({}, {"endpoint": {"path": "/v1/x?key=hunter2"}}, "must hold no key"),
        ({}, {"endpoint": {"output": "text"}}, "output is for api: json"),
        ({}, {"container": CONTAINER, "price": {}}, "collect.price is for the built-in collector"),
        ({}, {"container": CONTAINER | {"env": [{"name": "HF_TOKEN", "value": "hunter2"}]}}, "secretKeyRef"),
        ({}, {"twin": CONTAINER}, "is for the clustering suite"),
        ({"suite": "clustering", "riskClass": None, "results": None}, {}, "collect.twin or both"),
        ({"results": {"scorers": [{"type": "regex", "value": "("}]}}, {}, "not a regular expression"),
        ({"results": {"scorers": [{"type": "label"}]}}, {}, "needs labels"),
        ({"results": {"scorers": [{"type": "exact", "within": 1}]}}, {}, "of the number scorer"),
        ({"results": {"scorers": [{"type": "jsonSchema", "schema": {"type": 1}}]}}, {}, "not a JSON Schema"),
        ({"gates": {"custom": [CONTAINER | {"name": "passRate"}]}}, {}, "is taken"),
    ],
)
def test_invalid_config_is_rejected_with_an_actionable_message(policy_factory, spec, collect, message):
    with pytest.raises(InputError) as raised:
        policy_factory(1, spec, **collect)
    assert message in str(raised.value) and "hunter2" not in str(raised.value)


def test_policy_round_trips_through_json(policy_factory):
    scorers = [{"type": "jsonSchema", "schema": {"const": None}}]
    gates = {"custom": [CONTAINER | {"name": "own", "env": [{"name": "MAX_TOKENS", "value": "9"}]}]}
    policy = policy_factory(
        1, {"results": {"scorers": scorers, "scoredBy": "judge"}, "gates": gates}, judge=JUDGE
    )
    assert EvalConfigSpec.parse(policy.to_json()) == policy
