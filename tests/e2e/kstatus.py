"""Invariants of a candidate's status that Flux, Helm and Argo CD rely on."""

import re
from datetime import datetime

STATUS_OF_OUTCOME = {"Passed": "True", "Failed": "False", "Skipped": "Unknown", "Inconclusive": "Unknown"}
# The pattern that Kubernetes gives metav1.Condition's reason.
REASON = re.compile(r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?")


def assert_conventions(candidate):
    status = candidate["status"]
    violations = list(_find_violations(status, candidate["metadata"]["generation"]))
    assert not violations, f"{candidate['metadata']['name']}: {'; '.join(violations)}\n{status}"


def _find_violations(status, generation):
    condition_list = status.get("conditions", [])
    if status["observedGeneration"] == -1:
        if condition_list:
            yield "conditions before any generation was observed"
        return
    if status["observedGeneration"] > generation:
        yield "observedGeneration is ahead of the object"
    conditions = {condition["type"]: condition for condition in condition_list}
    if len(conditions) != len(condition_list):
        yield "duplicate condition type"
    for condition_type, condition in conditions.items():
        if not REASON.fullmatch(condition["reason"]) or not condition["message"]:
            yield f"{condition_type} has an invalid reason or an empty message"
        if condition["observedGeneration"] != status["observedGeneration"]:
            yield f"{condition_type} has a different observedGeneration than the status"
        datetime.fromisoformat(condition["lastTransitionTime"])
    yield from _find_summary_violations(status, conditions)
    for gate in status.get("gates", []):
        condition = conditions.get(gate["name"][0].upper() + gate["name"][1:])
        if condition and (condition["reason"], condition["status"]) != (
            gate["outcome"],
            STATUS_OF_OUTCOME[gate["outcome"]],
        ):
            yield f"the condition of {gate['name']} disagrees with its outcome"
        if not condition and gate["name"].isalpha():
            yield f"{gate['name']} has no condition"


def _find_summary_violations(status, conditions):
    true_types = {
        condition_type for condition_type, condition in conditions.items() if condition["status"] == "True"
    }
    if "Ready" not in conditions:
        yield "no Ready condition"
    # With none true, kstatus reports the object as healthy; with two, clients disagree.
    if len(true_types & {"Ready", "Reconciling", "Stalled"}) != 1:
        yield "not exactly one of Ready, Reconciling and Stalled is true"
    if "Ready" in true_types and status["phase"] not in ("Approved", "Promoted"):
        yield f"Ready while {status['phase']}"
    if status["phase"] == "Approved" and status.get("verdict") != "Passed" and not status.get("overridden"):
        yield "Approved with neither a pass nor an override"
    if status["phase"] in ("Rejected", "RolledBack") and "Stalled" not in true_types:
        yield f"{status['phase']} but not Stalled"
