import pytest

from releasegate.workloads.network_policies import find_egress_error

TEMPLATE = {"metadata": {"labels": {"app": "bot", "team": "ml"}}}
COPY_TEMPLATE = {"metadata": {"labels": {"team": "ml", "releasegate.dev/preview": "a"}}}
BY_APP = {"matchLabels": {"app": "bot"}}


def build_policy(selector, policy_type="Egress", **spec):
    return {
        "metadata": {"name": "bot"},
        "spec": {"podSelector": selector, "policyTypes": [policy_type], **spec},
    }


def build_selector(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("policies", "is_refused"),
    [
        ([], False),
        ([build_policy(BY_APP)], True),
        ([build_policy(BY_APP, egress=[{"ports": [{"port": 53}]}])], True),
        ([build_policy(BY_APP, egress=[{}])], False),
        ([build_policy(BY_APP, "Ingress")], False),
        ([build_policy({"matchLabels": {"app": "other"}})], False),
        ([build_policy({"matchLabels": {"team": "ml"}})], False),
        ([build_policy(BY_APP), build_policy({})], False),
        ([build_policy(BY_APP), build_policy({}, "Ingress")], True),
        ([build_policy(BY_APP), build_policy(build_selector("releasegate.dev/preview", "Exists"))], False),
        ([build_policy(BY_APP), build_policy(build_selector("app", "NotIn", "bot"))], False),
        ([build_policy(build_selector("app", "In", "bot"))], True),
        ([build_policy(build_selector("releasegate.dev/preview", "DoesNotExist"))], True),
    ],
)
def test_a_copy_is_refused_only_if_it_loses_every_egress_restriction(policies, is_refused):
    assert bool(find_egress_error(policies, TEMPLATE, COPY_TEMPLATE)) == is_refused
