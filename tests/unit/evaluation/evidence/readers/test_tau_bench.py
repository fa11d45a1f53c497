"""The tau-bench reader."""

import json

import pytest

from tests.support.responses import (
    count_passes,
    evaluate_gates,
    get_outcome,
)


def test_tau_bench_trials_count_as_runs_and_a_crashed_trial_fails(file):
    trials = [
        {"task_id": task, "trial": trial, "reward": 1.0, "info": {}} for task in (0, 1) for trial in (0, 1)
    ]
    trials[3]["info"] = {"error": "rate limit", "traceback": "..."}
    result = evaluate_gates(
        file(trials, "run.json"), results_spec={"format": "tau-bench"}, consistency={"runs": 2}
    )
    assert result["consistency"].measured["passHatK"] == [0.75, 0.5]


def test_tau_bench_trial_without_a_logged_task_fails_without_an_error(file):
    completed = {"task_id": 0, "trial": 0, "reward": 1.0, "info": {"task": {"instruction": "Book a flight"}}}
    crashed = {"task_id": 0, "trial": 1, "reward": 0.0, "info": {"error": "rate limit"}}
    assert count_passes(file([completed, crashed], "run.json"), results_spec={"format": "tau-bench"}) == (
        0.5,
        1,
    )


def build_tau2_results(reward_basis="DB"):
    simulations = [
        {
            "task_id": task_id,
            "trial": trial,
            "agent_cost": 0.01,
            "user_cost": 0.5,
            "reward_info": {"reward": float(task_id == "a"), "reward_basis": [reward_basis]},
        }
        for task_id in "ab"
        for trial in (0, 1)
    ]
    return {"info": {"num_trials": 2}, "tasks": [{"id": "a"}, {"id": "b"}], "simulations": simulations}


@pytest.mark.parametrize("reward_basis", ["DB", "NL_ASSERTION"])
def test_tau2_results_give_the_reward_the_agent_cost_and_the_grader(file, reward_basis):
    path = file(json.dumps(build_tau2_results(reward_basis)), "results.json")
    result = evaluate_gates(path, results_spec={"format": "tau-bench"}, costPerOutcome={"max": "1"})
    assert result["passRate"].measured["value"] == 0.5
    assert result["costPerOutcome"].measured["total"] == "40000000"
    assert ("judgeGoverned" in result) == (reward_basis == "NL_ASSERTION")


@pytest.mark.parametrize("simulation_count", [2, 3], ids=["missing task", "missing trial"])
def test_tau2_unfinished_run_is_incomplete_despite_allow_partial(file, simulation_count):
    results = build_tau2_results()
    del results["simulations"][simulation_count:]
    result = evaluate_gates(
        file(json.dumps(results), "results.json"),
        results_spec={"format": "tau-bench", "allowPartial": True},
        passRate={"min": 0, "minExamples": 1},
    )
    assert get_outcome(result["passRate"]) == ("Inconclusive", "incomplete")
