"""Gate Jobs: failures, retries and the concurrency limit."""

import pytest

from dev.builders import build_candidate, build_eval_config, build_results_csv
from tests.integration.scenarios import V1, V2, get_status, list_verdicts


@pytest.fixture
def job(operator, ns):
    """The gate Job of the candidate v1. It has not started."""
    ns.apply(build_eval_config())
    ns.submit("v1", V1)
    operator.settle(ns, run_jobs=False)
    (job,) = ns.list("Job")
    return job


@pytest.mark.parametrize(
    ("terminated", "message"),
    [
        ({"exitCode": 137, "reason": "OOMKilled"}, "OOMKilled"),
        ({"exitCode": 1}, "exit code 1"),
        ({"exitCode": 0}, "exit code 0"),
    ],
    ids=["out-of-memory", "crash", "no-result"],
)
def test_failed_job_seals_nothing_and_is_retried_after_backoff(operator, ns, job, terminated, message):
    operator.kubelet.finish_job(ns, job, **terminated)
    operator.settle(ns)
    assert message in get_status(ns, "v1")["message"]
    assert (operator.kubelet.job_count, list_verdicts(ns)) == (1, [])
    operator.advance_clock(3)
    operator.settle(ns)
    assert (operator.kubelet.job_count, list_verdicts(ns)) == (2, ["Passed"])


def test_deleted_job_is_recreated(operator, ns, job):
    ns.delete("Job", job["metadata"]["name"])
    operator.settle(ns)
    assert list_verdicts(ns) == ["Passed"]


def test_restart_keeps_the_running_job(operator, ns, job):
    operator.restart()
    operator.settle(ns, run_jobs=False)
    assert [item["metadata"]["uid"] for item in ns.list("Job")] == [job["metadata"]["uid"]]


def test_job_is_deleted_with_its_candidate(operator, ns, job):
    ns.delete("ModelCandidate", "v1")
    operator.settle(ns)
    assert (ns.list("Job"), list_verdicts(ns)) == ([], [])


def test_evidence_with_another_digest_blocks_the_candidate(operator, ns):
    evidence = ns.store_evidence("results", build_results_csv(95)) | {"sha256": "0" * 64}
    ns.apply(build_eval_config(), build_candidate("v1", V1, evidence))
    for _ in range(3):  # a digest mismatch is retried, and blocks on the third failure
        operator.settle(ns)
        operator.advance_clock(10)
    status = get_status(ns, "v1")
    assert (status["phase"], status["verdict"], list_verdicts(ns)) == ("Blocked", "Inconclusive", [])
    assert "sha256" in status["message"]


def test_max_running_jobs_applies_across_namespaces(operator, ns):
    operator.restart(max_running_jobs=1)
    other_ns = operator.create_namespace()
    for namespace in (ns, other_ns):
        namespace.apply(build_eval_config())
        namespace.submit("v2", V2)
        operator.settle(namespace, run_jobs=False)
    assert (len(ns.list("Job")), other_ns.list("Job")) == (1, [])
    assert "maxRunningJobs" in get_status(other_ns, "v2")["message"]
    operator.settle(ns)
    operator.settle(other_ns)
    assert list_verdicts(ns) == list_verdicts(other_ns) == ["Passed"]
