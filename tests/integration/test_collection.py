"""Previews, early stopping, pooled attempts and benchmarks, with the real collector and gates."""

import base64
import json
from unittest import mock

import pytest

from dev import builders as b
from tests.integration.harness.collection import EXAMPLE_COUNT, CollectionDriver
from tests.integration.scenarios import V1, V2, V3, build_decision, get_status, list_verdicts
from tests.support.model_server import double_prompt, get_prompt

pytest_plugins = ["tests.support.collector"]

PORTS = {"ports": [{"containerPort": b.PORT}]}


@pytest.fixture
def wrong_numbers():
    """By image: the inputs that the model answers wrongly."""
    return {V1: (), V2: (), V3: ()}


@pytest.fixture
def driver(operator, ns, tmp_path, server_factory, wrong_numbers):
    driver = CollectionDriver(operator, ns, tmp_path)
    for image in wrong_numbers:
        driver.servers[image] = server_factory(
            lambda body, image=image: (
                "" if int(get_prompt(body)) in wrong_numbers[image] else double_prompt(body)
            )
        )
    return driver


def submit_model(driver, ns, image, name="v2", **spec):
    ns.apply(b.build_deployment(image, **PORTS), b.build_candidate(name, image, **spec))
    driver.settle()
    return get_status(ns, name)


def get_record(ns, name):
    receipt = ns.get("EvaluationReceipt", get_status(ns, name)["receipt"])
    return json.loads(base64.b64decode(receipt["spec"]["envelope"]["payload"]))["predicate"]


def get_gates(status):
    return {gate["name"]: gate for gate in status["gates"]}


def test_a_preview_runs_only_while_the_deployment_requests_its_model(operator, ns, driver):
    ns.apply(driver.build_config())
    operator.adopt(ns, V1, **PORTS)
    ns.apply(b.build_candidate("v2", V2))
    for image, preview_count in ((V1, 0), (V2, 1), (V3, 0)):
        ns.apply(b.build_deployment(image, **PORTS))
        driver.settle(max_job_count=0)
        assert len(driver.list_previews()) == len(ns.list("Job")) == preview_count
        is_waiting = "waiting for the Deployment bot to request this model" in get_status(ns, "v2")["message"]
        assert is_waiting is not bool(preview_count)
    assert submit_model(driver, ns, V2)["phase"] == "Promoted"


@pytest.mark.parametrize(
    ("label", "expected_phase"), [("open", "Approved"), ("bot", "Evaluating"), (None, "Evaluating")]
)
def test_only_the_eval_config_of_the_deployment_can_allow_another_model(
    operator, ns, driver, label, expected_phase
):
    ns.apply(driver.build_config(), driver.build_config("open", {"preview": {"allowUnrequested": True}}))
    operator.adopt(ns, V1, config=label, **PORTS)
    ns.apply(b.build_candidate("v2", V2, evalConfig="open"))
    driver.settle()
    assert get_status(ns, "v2")["phase"] == expected_phase
    assert driver.preview_images == ([V2] if label == "open" else [])


def test_a_finished_collection_is_sealed_although_the_deployment_reverts(operator, ns, driver, wrong_numbers):
    wrong_numbers[V2] = range(100)
    ns.apply(driver.build_config())
    operator.adopt(ns, V1, **PORTS)
    ns.apply(b.build_deployment(V2, **PORTS), b.build_candidate("v2", V2))
    driver.settle(max_job_count=1)
    ns.apply(b.build_deployment(V1, **PORTS))
    driver.settle()
    assert list_verdicts(ns) == ["Failed"]


def test_a_stop_is_sealed_replayed_and_continued_by_a_higher_attempt(operator, ns, driver, wrong_numbers):
    wrong_numbers[V2] = range(0, EXAMPLE_COUNT, 2)
    ns.apply(driver.build_config(gates={"regression": {}, "passRate": {"min": 0.4}}))
    operator.adopt(ns, V1, **PORTS)
    status, record = submit_model(driver, ns, V2), get_record(ns, "v2")
    gates, collected = get_gates(status), record["details"]["collected"]
    assert driver.preview_images == [V1, V2]
    assert (status["verdict"], gates["regression"]["reason"]) == ("Failed", "stopped_early")
    assert gates["passRate"]["outcome"] == "Inconclusive"
    assert gates["regression"]["measured"]["stoppedAfter"] == collected["stopped"]["examples"]
    assert collected["requests"] == len(driver.servers[V2].bodies) < EXAMPLE_COUNT / 2

    paths = [*driver.mounts.glob("pvc/*/*/*/*"), *driver.mounts.glob("pvc/**/stopped.jsonl")]
    replay = operator.run_cli(ns, "replay", status["receipt"], *(f"--evidence={path}" for path in paths))
    assert replay.returncode == 0, replay.stdout + replay.stderr

    gates = get_gates(submit_model(driver, ns, V2, attempt=2))
    assert (gates["passRate"]["measured"]["value"], gates["regression"]["reason"]) == (0.5, "regressed")
    assert len(driver.servers[V2].bodies) == len(driver.servers[V1].bodies) == EXAMPLE_COUNT
    assert get_record(ns, "v2")["details"]["collected"]["requests"] == EXAMPLE_COUNT


def test_the_stopped_rows_of_an_overridden_model_are_not_a_baseline(operator, ns, driver, wrong_numbers):
    wrong_numbers[V2] = range(100)
    ns.apply(driver.build_config(gates={"regression": {}}))
    operator.adopt(ns, V1, **PORTS)
    receipt = submit_model(driver, ns, V2)["receipt"]
    ns.apply(build_decision("Override", "v2", receipt=receipt))
    driver.settle()
    assert get_status(ns, "v2")["phase"] == "Promoted"
    assert "results" not in ns.get("ReleaseLedger", b.NAME)["spec"]["incumbentEvaluation"]["evidence"]
    assert submit_model(driver, ns, V3, "v3")["phase"] == "Promoted"
    assert driver.preview_images == [V1, V2, V2, V3]
    assert get_record(ns, "v3")["details"]["baseline"]["examples"] == EXAMPLE_COUNT


def test_attempts_are_pooled_across_deleted_candidates_and_pruned_receipts(
    operator, ns, driver, wrong_numbers
):
    ns.apply(driver.build_config(collect={"stopEarly": False}))
    operator.adopt(ns, V1, **PORTS)
    operator.restart(receipts_kept=1)
    for name, attempt, wrong_count, expected_rate in (
        ("first", 1, 60, 0.7),
        ("second", 2, 20, 0.8),
        ("third", 3, 10, 0.85),
        ("fourth", 1, 0, 0.85),
    ):
        wrong_numbers[V2] = range(wrong_count)
        ns.delete("ModelCandidate")
        status = submit_model(driver, ns, V2, name, attempt=attempt)
        assert get_gates(status)["passRate"]["measured"]["value"] == pytest.approx(expected_rate), name
    assert driver.preview_images == [V2] * 3


def test_one_preview_serves_all_benchmarks_and_each_is_reused_separately(operator, ns, driver, wrong_numbers):
    wrong_numbers[V2] = range(1000, 1200)
    large = {"name": "large", "dataset": driver.store_dataset("large", range(1000, 1200))}
    ns.apply(driver.build_config(benchmarks=[large, {"name": "small"}], gates={"regression": {}}))
    operator.adopt(ns, V1, **PORTS)
    status = submit_model(driver, ns, V2)
    gates = get_gates(status)
    assert (status["verdict"], driver.preview_images) == ("Failed", [V1, V2])
    assert gates["large/regression"]["reason"] == "stopped_early"
    assert gates["small/passRate"]["passed"] and gates["small/regression"]["passed"]

    assert submit_model(driver, ns, V3, "v3")["phase"] == "Promoted"
    assert driver.preview_images == [V1, V2, V3]
    added = {"name": "added", "dataset": driver.store_dataset("added", range(500, 600))}
    ns.apply(driver.build_config(benchmarks=[{"name": "small"}, added], gates={"regression": {}}))
    request_counts = {image: len(server.bodies) for image, server in driver.servers.items()}
    assert submit_model(driver, ns, V2)["phase"] == "Promoted"
    assert [len(driver.servers[image].bodies) - request_counts[image] for image in (V2, V3)] == [100, 100]


def test_results_of_a_benchmark_cannot_be_uploaded(operator, ns, driver):
    ns.apply(driver.build_config(benchmarks=[{"name": "small"}]))
    evidence = {"benchmarks": {"small": ns.store_evidence("claimed", b.build_results_csv(100))}}
    assert (
        "remove spec.evidence.benchmarks.small" in submit_model(driver, ns, V2, evidence=evidence)["message"]
    )


@pytest.mark.parametrize("finished_job_count", [0, 1], ids=["collection", "gates"])
@pytest.mark.parametrize("log", [None, "unable to retrieve container logs"], ids=["status 500", "error text"])
def test_a_finished_job_survives_an_unreadable_log(operator, ns, driver, finished_job_count, log):
    ns.apply(driver.build_config(), b.build_deployment(V2, **PORTS), b.build_candidate("v2", V2))
    driver.settle(finished_job_count)
    (job,) = ns.list("Job")
    driver.run_job(job)
    logs = {(ns.name, job["metadata"]["name"]): log} if log else {}
    with mock.patch.object(operator.kubelet, "_logs", logs):
        for _ in range(2):
            driver.settle()
            assert "the Job's log cannot be read" in get_status(ns, "v2")["message"]
            operator.advance_clock(500)
    driver.settle()
    assert get_status(ns, "v2")["phase"] == "Promoted"
    assert operator.kubelet.job_count == 2


def test_a_job_is_repeated_if_its_log_stays_unreadable(operator, ns):
    ns.apply(b.build_eval_config(), b.build_deployment(V2))
    ns.submit("v2", V2)
    operator.settle(ns, run_jobs=False)
    operator.kubelet.finish_job(ns, ns.list("Job")[0], exitCode=0, message="0" * 64)
    for seconds in (0, 600, 5):
        assert operator.kubelet.job_count == 1
        operator.advance_clock(seconds)
        operator.settle(ns)
    assert (get_status(ns, "v2")["phase"], operator.kubelet.job_count) == ("Promoted", 2)
