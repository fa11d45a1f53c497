"""Argo CD's health scripts, run on a candidate's status of every phase, and on Deployments."""

import json

import pytest

from dev import builders
from dev.process import run_command
from dev.tools import get_program
from releasegate.api.candidate import CandidateSpec, Phase
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import Outcome
from releasegate.controller import status
from releasegate.controller.pending import PendingResult
from releasegate.controller.rollout.plan_runner import PlanProgress
from releasegate.controller.snapshot import InvalidCandidate
from releasegate.release.approvals import CandidateState
from releasegate.release.evaluation_inputs import EvaluationInputs, ResolvedPolicy
from releasegate.workloads.reader import parse_workload
from tests.e2e.argocd import DEPLOYMENT_SCRIPT, assert_health, evaluate_health
from tests.support.report import IMAGE, TIMESTAMP, ReceiptHistory, build_evaluation, write_results_table

CANDIDATE = builders.build_candidate("v7", IMAGE) | {"metadata": {"name": "v7", "generation": 2}}


def build_held_deployment(pause_owner, is_blocked=False):
    deployment = builders.build_deployment(IMAGE)
    deployment["spec"]["paused"] = True
    deployment["metadata"]["labels"][builders.HELD_LABEL] = pause_owner
    if is_blocked:
        deployment["metadata"]["labels"]["releasegate.dev/blocked"] = "true"
    return deployment


def build_candidate_status(history, pending=None, plan=None, deployment=None, model_id=None):
    record = history.first.record
    policy = ResolvedPolicy("bot", EvalConfigSpec.parse(record.policy))
    inputs = EvaluationInputs(CandidateSpec.parse(CANDIDATE["spec"]), record.model, policy, history.ledger)
    candidate = CandidateState(CANDIDATE, inputs, None if pending else history.report.approval_state)
    workload = deployment and parse_workload(deployment, record.model.replace(id=model_id or record.model.id))
    return status.build_status(candidate, pending, plan, history.ledger, workload, TIMESTAMP)


def test_health_matches_every_phase(tmp_path):
    def build_history(passed, total=100, **policy):
        results = write_results_table(tmp_path / "r.csv", {"a": (passed, total)})
        return ReceiptHistory(build_evaluation({"results": results}, **policy))

    passing, rolling_out = build_history(95), builders.build_deployment(IMAGE)
    stuck = rolling_out | {
        "status": {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}
    }
    expected = {
        "Progressing": [
            status.build_invalid_status(
                InvalidCandidate(CANDIDATE, "Restoring", "wait", final=False), None, TIMESTAMP
            ),
            build_candidate_status(passing, PendingResult("the Job is running")),
            build_candidate_status(passing, plan=PlanProgress(is_shadow=True, message="shadow")),
            build_candidate_status(passing, plan=PlanProgress(message="canary")),
            build_candidate_status(passing, deployment=rolling_out),
            build_candidate_status(passing, deployment=rolling_out | {"spec": {"paused": True}}),
            build_candidate_status(
                build_history(5, 5).add_entry("Override", by="approver"), deployment=rolling_out
            ),
        ],
        "Suspended": [build_candidate_status(build_history(95, gates={"humanSignoff": {}}))],
        "Degraded": [
            status.build_invalid_status(
                InvalidCandidate(CANDIDATE, "EvalConfigNotFound", "apply it", final=False), None, TIMESTAMP
            ),
            build_candidate_status(passing, deployment=build_held_deployment("gate"), model_id="other"),
            status.build_invalid_status(InvalidCandidate(CANDIDATE, "Invalid", "fix it"), None, TIMESTAMP),
            build_candidate_status(passing, PendingResult("no such bucket", "unavailable")),
            build_candidate_status(passing, PendingResult("not a table", "refused", final=True)),
            build_candidate_status(build_history(60)),
            build_candidate_status(build_history(5, 5)),  # Inconclusive
            build_candidate_status(build_history(95, gates={"regression": {}})),  # Skipped
            build_candidate_status(build_history(95, gates={"upstream": {"namespace": "staging"}})),
            build_candidate_status(
                build_history(95).add_entry("Promotion").add_entry("Reject", by="approver")
            ),
            build_candidate_status(build_history(95).add_entry("Plan", outcome=Outcome.INCONCLUSIVE)),
            build_candidate_status(passing, deployment=stuck),
        ],
        "Healthy": [
            build_candidate_status(passing),
            build_candidate_status(build_history(95).add_entry("Promotion")),
            build_candidate_status(
                build_history(5, 5).add_entry("Override", by="approver").add_entry("Promotion")
            ),
        ],
    }
    assert {item.phase for statuses in expected.values() for item in statuses} == set(Phase)
    for health, statuses in expected.items():
        candidates = [CANDIDATE | {"status": item.to_json()} for item in statuses]
        assert evaluate_health(candidates) == [health] * len(statuses)
        assert_health(candidates)
        edited = [item | {"metadata": {"generation": 3}} for item in candidates]
        assert set(evaluate_health(edited)) == {"Progressing"}


def test_unreconciled_candidate_is_progressing():
    assert (
        evaluate_health([CANDIDATE, CANDIDATE | {"status": {"observedGeneration": -1}}])
        == ["Progressing"] * 2
    )


@pytest.mark.parametrize(
    ("pause_owner", "is_blocked", "expected"),
    [
        ("gate", False, "Progressing"),
        ("gate", True, "Degraded"),
        ("user", False, "Suspended"),
        ("user", True, "Degraded"),
        (None, True, "Suspended"),
    ],
)
def test_health_of_a_paused_deployment(pause_owner, is_blocked, expected):
    assert evaluate_health([build_held_deployment(pause_owner, is_blocked)], DEPLOYMENT_SCRIPT) == [expected]


@pytest.mark.parametrize(
    ("spec", "status_fields"),
    [
        ({}, {}),
        ({"paused": True}, {}),
        ({}, {"observedGeneration": 1}),
        ({}, {"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]}),
        ({"replicas": 3}, {}),
        ({}, {"replicas": 3}),
        ({}, {"availableReplicas": 1}),
        ({"replicas": 0}, dict.fromkeys(["replicas", "updatedReplicas", "availableReplicas"])),
    ],
)
def test_health_of_an_ungated_deployment_equals_the_built_in_check(spec, status_fields, tmp_path):
    deployment = builders.build_deployment(IMAGE, replicas=2)
    deployment["metadata"] = {"name": "web", "generation": 2}
    deployment["spec"] |= spec
    rolled_out = {"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}
    deployment["status"] = rolled_out | status_fields
    (tmp_path / "deployment.json").write_text(json.dumps(deployment))
    (tmp_path / "argocd-cm.json").write_text(json.dumps({"metadata": {"name": "argocd-cm"}}))
    arguments = "admin settings resource-overrides health deployment.json --argocd-cm-path=argocd-cm.json"
    output = run_command(get_program("argocd"), *arguments.split(), cwd=tmp_path, env={"HOME": str(tmp_path)})
    (health,) = evaluate_health([deployment], DEPLOYMENT_SCRIPT)
    assert f"STATUS: {health}\n" in output
