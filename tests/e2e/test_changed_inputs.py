"""A result is valid only for the inputs from which it was computed."""

from dev import builders
from dev.namespace import get_condition
from dev.polling import assert_consistently, wait_until
from tests.e2e.checks import assert_held_without_pods, create_hold, list_receipts

STRICT = {"passRate": {"min": 0.99}}


def test_a_candidate_edited_during_evaluation_is_not_released_by_the_old_result(ns, models, slow_store):
    create_hold(ns, models, jobTemplate=slow_store.job_template)
    ns.apply(
        builders.build_candidate(
            "next", models.v2, slow_store.store_evidence("good.csv", builders.build_results_csv(95))
        )
    )
    slow_store.wait_for_request("good.csv")

    ns.apply(
        builders.build_candidate(
            "next", models.v2, slow_store.store_evidence("bad.csv", builders.build_results_csv(10))
        )
    )
    slow_store.release("good.csv")
    slow_store.wait_for_request("bad.csv")
    assert_held_without_pods(ns, models.v2)
    slow_store.release("bad.csv")
    assert ns.wait_for_phase("next", "Blocked")["status"]["verdict"] == "Failed"
    assert_held_without_pods(ns, models.v2)


def test_changing_the_model_during_evaluation_releases_neither_model(ns, models, slow_store):
    create_hold(ns, models, jobTemplate=slow_store.job_template)
    ns.apply(
        builders.build_candidate(
            "next", models.v2, slow_store.store_evidence("good.csv", builders.build_results_csv(95))
        )
    )
    slow_store.wait_for_request("good.csv")

    ns.submit("next", models.v3, passed=10)
    slow_store.release("good.csv")
    ns.wait_for_phase("next", "Blocked")
    assert_held_without_pods(ns, models.v2)
    ns.apply(builders.build_deployment(models.v3))
    assert_held_without_pods(ns, models.v3)


def test_a_policy_tightened_during_evaluation_applies(ns, models, slow_store):
    create_hold(ns, models, jobTemplate=slow_store.job_template)
    ns.apply(
        builders.build_candidate(
            "v2", models.v2, slow_store.store_evidence("v2.csv", builders.build_results_csv(95))
        )
    )
    slow_store.wait_for_request("v2.csv")

    ns.apply(builders.build_eval_config(jobTemplate=slow_store.job_template, gates=STRICT))
    slow_store.release("v2.csv")
    assert "99" in get_condition(ns.wait_for_phase("v2", "Blocked"), "PassRate")["message"]
    assert_held_without_pods(ns, models.v2)


def test_a_tightened_policy_invalidates_a_pass_and_reverting_it_starts_no_job(ns, models):
    ns.apply(builders.build_eval_config())
    ns.adopt(models.v1)
    ns.submit("v2", models.v2, passed=95)
    first_receipt = ns.wait_for_phase("v2", "Approved")["status"]["receipt"]

    # Applied back to back, so that admission cannot rely on the controller having reconciled.
    ns.apply(builders.build_eval_config(gates=STRICT), builders.build_deployment(models.v2))
    assert ns.is_held()
    assert ns.wait_for_phase("v2", "Blocked")["status"]["receipt"] != first_receipt
    assert_held_without_pods(ns, models.v2)

    ns.apply(builders.build_eval_config())
    assert ns.wait_for_phase("v2", "Promoted")["status"]["receipt"] == first_receipt
    assert len(ns.list_recorded_objects("Job")) == 2


def test_identical_inputs_reuse_the_receipt_until_attempt_is_incremented(ns, models):
    ns.apply(builders.build_eval_config())
    ns.submit("v1", models.v1, passed=10)
    receipt = ns.wait_for_phase("v1", "Blocked")["status"]["receipt"]
    evidence = ns.get("ModelCandidate", "v1")["spec"]["evidence"]["results"]

    ns.delete("ModelCandidate", "v1")
    ns.delete("EvalConfig", "bot")
    wait_until(lambda: not ns.list("ModelCandidate"))
    # An explicit default and a different Job template do not change the policy.
    ns.apply(
        builders.build_eval_config(gates={"passRate": {"min": 0.85}}, jobTemplate={"labels": {"team": "a"}})
    )
    for name in ("v1", "renamed"):
        ns.apply(builders.build_candidate(name, models.v1, evidence))
        assert ns.wait_for_phase(name, "Blocked")["status"]["receipt"] == receipt
    assert_consistently(lambda: len(ns.list_recorded_objects("Job")) == 1, "one Job has run", seconds=1)

    ns.apply(builders.build_candidate("v1", models.v1, evidence, attempt=2))
    assert ns.wait_for_phase("v1", "Blocked")["status"]["receipt"] != receipt
    assert len(ns.list_recorded_objects("Job")) == len(list_receipts(ns)) == 2


def test_an_eval_config_created_after_its_candidate_starts_the_evaluation(ns, models):
    ns.apply(builders.build_deployment(models.v1))
    ns.submit("v1", models.v1)
    pending = ns.wait_for_phase("v1", "Pending")
    assert "EvalConfig" in pending["status"]["message"] and "bot" in pending["status"]["message"]
    assert_held_without_pods(ns, models.v1)
    assert not ns.list_recorded_objects("Job")

    ns.apply(builders.build_eval_config())
    ns.wait_for_phase("v1", "Promoted")
