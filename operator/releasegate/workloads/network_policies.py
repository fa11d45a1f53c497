"""Detects that a copy of a Pod template is outside the NetworkPolicies that restrict the original."""

from collections.abc import Mapping, Sequence

from releasegate.json_types import Json
from releasegate.workloads.isolation import get_pod_labels


def find_egress_error(policies: Sequence[Json], template: Json, copy_template: Json) -> str | None:
    """Return an error if `policies` restrict the egress of `template`, and none selects `copy_template`.

    The copy runs an unreleased model with the Secrets of the original.
    """
    original_policies = _find_egress_policies(policies, template)
    if not original_policies or _find_egress_policies(policies, copy_template):
        return None
    rules = (rule for policy in original_policies for rule in policy["spec"].get("egress") or [])
    if any(not rule.get("to") and not rule.get("ports") for rule in rules):  # such a rule allows all egress
        return None
    removed_keys = sorted(get_pod_labels(template).keys() - get_pod_labels(copy_template).keys())
    return (
        f"NetworkPolicy {original_policies[0]['metadata']['name']} restricts the workload's egress, but no "
        f"egress policy selects the new Pods, which lack the labels {', '.join(removed_keys)}; add one that "
        "selects Pods with the label releasegate.dev/preview, and one for releasegate.dev/copy"
    )


def _find_egress_policies(policies: Sequence[Json], template: Json) -> list[Json]:
    return [
        policy
        for policy in policies
        if "Egress" in policy["spec"]["policyTypes"]
        and _matches_selector(policy["spec"].get("podSelector") or {}, get_pod_labels(template))
    ]


def _matches_selector(selector: Json, labels: Mapping[str, str]) -> bool:
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        _matches_expression(expression, labels) for expression in selector.get("matchExpressions") or []
    )


def _matches_expression(expression: Json, labels: Mapping[str, str]) -> bool:
    key, operator = expression["key"], expression["operator"]
    is_present = labels.get(key) in expression["values"] if operator in ("In", "NotIn") else key in labels
    return is_present == (operator in ("In", "Exists"))
