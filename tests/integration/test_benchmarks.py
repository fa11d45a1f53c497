"""A policy with several benchmarks, from admission to the receipt and the next release."""

import base64
import hashlib
import json
import random
import re

import pytest

from dev.builders import build_candidate, build_deployment, build_eval_config, build_results_csv
from dev.namespace import get_condition
from releasegate.api.evidence import MAX_BENCHMARKS
from releasegate.controller.jobs.state import RESULT_ANNOTATION
from releasegate.controller.prune_annotations import PRUNE_ANNOTATIONS
from releasegate.release import evaluation_inputs
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_v2_held,
    get_status,
    hold_v2,
    run_successfully,
)

V4 = f"registry.invalid/model@sha256:{'4' * 64}"
NAMES = ("mmlu", "arc_easy", "gsm8k")
# From the validation of metav1.Condition in k8s.io/apimachinery.
CONDITION_TYPE = re.compile(
    r"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])"
)


def build_benchmarks(*names):
    return [{"name": name} for name in names]


def store_results(ns, candidate, total=100, **passed_counts):
    """Store each benchmark's table in a ConfigMap of its own."""
    return {
        name: ns.store_evidence(
            f"{candidate}-{name.replace('_', '-')}", build_results_csv(count, total, model=candidate + name)
        )
        for name, count in passed_counts.items()
    }


def submit_candidate(operator, ns, name, image, benchmarks, **evidence):
    candidate = build_candidate(name, image, evidence={"benchmarks": benchmarks, **evidence})
    apply_and_settle(operator, ns, build_deployment(image), candidate)
    return get_status(ns, name)


def get_gates(status):
    return {gate["name"]: gate for gate in status["gates"]}


def read_record(ns, status):
    payload = ns.get("EvaluationReceipt", status["receipt"])["spec"]["envelope"]["payload"]
    return json.loads(base64.b64decode(payload))["predicate"]


def promote_first_model(operator, ns, total=100, gates=None, **passed_counts):
    """V1 is adopted, and V2 is released against a submitted baseline with the same results."""
    hold_v2(operator, ns, benchmarks=build_benchmarks(*passed_counts), gates=gates or {"regression": {}})
    baselines = store_results(ns, "v1", total, **passed_counts)
    results = store_results(ns, "v2", total, **passed_counts)
    evidence = {name: {"results": results[name], "baseline": baselines[name]} for name in results}
    assert submit_candidate(operator, ns, "v2", V2, evidence)["phase"] == "Promoted"
    return results


def test_candidate_that_fails_one_of_three_benchmarks_is_held(operator, ns):
    benchmarks = [{"name": "mmlu", "gates": {"passRate": {"min": 0.6}}}, *build_benchmarks(*NAMES[1:])]
    hold_v2(operator, ns, benchmarks=benchmarks, gates={"passRate": {"min": 0.8}})
    status = submit_candidate(operator, ns, "v2", V2, store_results(ns, "v2", mmlu=70, arc_easy=95, gsm8k=70))
    assert_v2_held(ns)
    assert (status["phase"], status["verdict"]) == ("Blocked", "Failed")
    assert status["message"].startswith("blocked by 1 of 3 benchmarks (gsm8k); gsm8k/passRate: ")
    conditions = {item["type"]: item["status"] for item in status["conditions"] if "/" in item["type"]}
    assert conditions == {"mmlu/PassRate": "True", "arc-easy/PassRate": "True", "gsm8k/PassRate": "False"}
    assert all(map(CONDITION_TYPE.fullmatch, conditions))
    assert operator.kubelet.job_count == 1


def test_sign_off_is_needed_once(operator, ns):
    hold_v2(operator, ns, benchmarks=build_benchmarks("a", "b"), gates={"humanSignoff": {}})
    status = submit_candidate(operator, ns, "v2", V2, store_results(ns, "v2", a=95, b=95))
    assert (status["phase"], list(get_gates(status))) == (
        "AwaitingSignOff",
        ["a/passRate", "b/passRate", "humanSignoff"],
    )


def test_benchmark_without_evidence_blocks(operator, ns):
    hold_v2(operator, ns, benchmarks=build_benchmarks("a", "b"))
    status = submit_candidate(operator, ns, "v2", V2, store_results(ns, "v2", a=95))
    assert_v2_held(ns)
    assert status["verdict"] == "Inconclusive" and "add evidence.benchmarks.b" in status["message"]
    assert get_condition({"status": status}, "b/PassRate")["status"] == "Unknown"


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a", "bb"], "benchmarks.bb: the EvalConfig has no benchmark"), (["a"], "a and b read the same rows")],
)
def test_misdirected_evidence_is_refused_without_a_job(operator, ns, names, message):
    hold_v2(operator, ns, benchmarks=build_benchmarks("a", "b"))
    results = store_results(ns, "v2", a=95)["a"]
    status = submit_candidate(operator, ns, "v2", V2, dict.fromkeys(names, results), results=results)
    assert_v2_held(ns)
    assert (status["phase"], operator.kubelet.job_count) == ("Blocked", 0) and message in status["message"]


def test_evidence_of_one_benchmark_cannot_serve_another_model(operator, ns):
    sealed = promote_first_model(operator, ns, a=95, b=95)
    status = submit_candidate(operator, ns, "v3", V3, store_results(ns, "v3", a=95) | {"b": sealed["b"]})
    assert "sealed for another model" in status["message"] and ns.is_held()


def test_each_benchmark_is_compared_with_the_incumbents_results_for_it(operator, ns):
    sealed = promote_first_model(operator, ns, a=92, b=100)
    results = store_results(ns, "v3", a=92, b=92)
    chosen = {"results": results["b"], "baseline": store_results(ns, "low", b=50)["b"]}
    status = submit_candidate(operator, ns, "v3", V3, results | {"b": chosen})
    assert [name for name, gate in get_gates(status).items() if not gate["passed"]] == ["b/regression"]
    assert {name: item["files"] for name, item in read_record(ns, status)["baselines"].items()} == {
        name: [ref] for name, ref in sealed.items()
    }


def test_added_benchmark_blocks_until_the_incumbent_has_results_for_it(operator, ns):
    """The incumbent's evidence.results has the same ids, but is not of the new benchmark."""
    hold_v2(operator, ns, benchmarks=build_benchmarks("a"))
    incumbent_results = store_results(ns, "v2", a=95)["a"]
    assert submit_candidate(operator, ns, "v2", V2, {}, results=incumbent_results)["phase"] == "Promoted"
    ns.apply(build_eval_config(benchmarks=build_benchmarks("a", "b"), gates={"regression": {}}))
    status = submit_candidate(operator, ns, "v3", V3, store_results(ns, "v3", a=95, b=96))
    blocking = {name: gate["reason"] for name, gate in get_gates(status).items() if not gate["passed"]}
    assert blocking == {"b/regression": "no_baseline"} and "serving model's results" in status["message"]

    added = store_results(ns, "v2", b=96)
    assert submit_candidate(operator, ns, "v2-b", V2, added, results=incumbent_results)["verdict"] == "Passed"
    apply_and_settle(operator, ns, build_deployment(V3))
    status = get_status(ns, "v3")
    assert status["phase"] == "Promoted"
    assert read_record(ns, status)["baselines"]["b"]["files"] == [added["b"]]


def test_lost_baseline_is_reported_with_its_benchmark(operator, ns):
    promote_first_model(operator, ns, a=95, b=95)
    ns.delete("ConfigMap", "v2-b")
    status = submit_candidate(operator, ns, "v3", V3, store_results(ns, "v3", a=95, b=95))
    assert "benchmark b: the baseline cannot be read" in status["message"] and ns.is_held()
    status = submit_candidate(operator, ns, "again", V2, store_results(ns, "again", a=95, b=95))
    outcomes = {name: (gate["severity"], gate["outcome"]) for name, gate in get_gates(status).items()}
    assert (outcomes["a/regression"], outcomes["b/regression"]) == (
        ("Required", "Passed"),
        ("Soft", "Skipped"),
    )


def block_second_drop(operator, ns):
    """In benchmark b, V3 is 0.03 under V2 and is released. V4 is 0.03 under V3, and is held."""
    promote_first_model(operator, ns, 1000, {"regression": {"failOn": "beyondTolerance"}}, a=950, b=990)
    assert (
        submit_candidate(operator, ns, "v3", V3, store_results(ns, "v3", 1000, a=950, b=960))["phase"]
        == "Promoted"
    )
    status = submit_candidate(operator, ns, "v4", V4, store_results(ns, "v4", 1000, a=950, b=930))
    assert [name for name, gate in get_gates(status).items() if not gate["passed"]] == ["b/regression"]
    assert get_gates(status)["b/regression"]["measured"]["best"]["reference"] > 0.96 and ns.is_held()
    return status


def get_reference_values(ns, name):
    return ns.get("ReleaseLedger", "bot")["spec"]["references"][name][0]["values"]


def test_small_drops_do_not_add_up_and_the_receipt_replays(operator, ns):
    status = block_second_drop(operator, ns)
    run_successfully(operator, ns, "replay", status["receipt"])
    with operator.uninstall_temporarily():
        ns.delete("ReleaseLedger")
    operator.advance_clock(3600)
    operator.settle(ns)
    assert get_reference_values(ns, "b") == [0.99, 0.96]
    assert get_status(ns, "v4")["receipt"] == status["receipt"] and ns.is_held()


def test_rejected_model_stops_being_the_reference(operator, ns):
    block_second_drop(operator, ns)
    run_successfully(operator, ns, "reject", "v2", "--reason", "it was trained on the benchmark")
    assert get_status(ns, "v4")["phase"] == "Promoted"
    assert get_reference_values(ns, "b") == [0.96, 0.93]


def test_override_resets_the_reference(operator, ns):
    block_second_drop(operator, ns)
    run_successfully(operator, ns, "override", "v4", "--reason", "a smaller model")
    assert (ns.get_serving_images(), get_reference_values(ns, "b")) == ({V4}, [0.93])


def test_policy_without_benchmarks_has_a_reference(operator, ns):
    hold_v2(operator, ns, gates={"regression": {}}, baseline=store_results(ns, "pinned", a=94)["a"])
    ns.submit("v2", V2, passed=95)
    operator.settle(ns)
    assert get_reference_values(ns, "") == [0.95]


SUBJECTS = ["microeconomics", "jurisprudence", "computer_security", "european_history", "clinical_knowledge"]


def build_sliced_csv(benchmark, model):
    """Build 3 runs of 50 slices, each of about 30 examples."""
    generator, rows = random.Random(benchmark), []
    for index in range(50):
        name = (
            f"{benchmark}_{generator.choice(['high_school', 'professional'])}_{SUBJECTS[index % 5]}_{index}"
        )
        for number in range(size := generator.randint(25, 35)):
            passed = number < size - index % 3
            rows += [f"{index}-{number},{passed},{name},{run},{model}\n" for run in range(3)]
    return "id,passed,slice,run,model\n" + "".join(rows)


def test_twenty_benchmarks_of_fifty_slices_fit_in_the_job_the_receipt_and_the_status(operator, ns):
    count = 20
    names = [f"leaderboard_{index}" for index in range(count)]
    custom = [{"name": "safety", "image": V1, "baseline": True}]
    hold_v2(operator, ns, riskClass="C2", benchmarks=build_benchmarks(*names), gates={"custom": custom})
    evidence = {
        name: {
            field: ns.store_evidence(f"{field}-{index}", build_sliced_csv(name, field))
            for field in ("results", "baseline")
        }
        for index, name in enumerate(names)
    }
    submit_candidate(operator, ns, "v2", V2, evidence)
    custom_job, gate_job = sorted(ns.list("Job"), key=lambda job: job["metadata"]["name"])
    assert RESULT_ANNOTATION in gate_job["metadata"]["annotations"]
    pod_spec = custom_job["spec"]["template"]["spec"]
    assert sum("configMap" in volume for volume in pod_spec["volumes"]) == 2 * count
    variable = {"name": "RELEASEGATE_BENCHMARKS", "value": "/releasegate/input/benchmarks"}
    assert variable in pod_spec["initContainers"][1]["env"]

    request_id = get_status(ns, "v2")["requestId"]
    findings = {"measurements": {"safety": {"outcome": "Passed", "reason": "met", "message": "safe"}}}
    line = json.dumps({"requestId": request_id, "asOf": "2027-01-01T00:00:00Z", "findings": findings})
    operator.kubelet.finish_job(
        ns, custom_job, line, exitCode=0, message=hashlib.sha256(line.encode()).hexdigest()
    )
    state = {"terminated": {"exitCode": 0}}
    statuses = [
        {"name": item["name"], "image": item["image"], "state": state} for item in pod_spec["initContainers"]
    ]
    ns.patch("Pod", custom_job["metadata"]["name"], {"status": {"initContainerStatuses": statuses}}, "status")
    operator.settle(ns)
    status = get_status(ns, "v2")
    record = read_record(ns, status)
    assert (status["phase"], status["gates"]) == ("Promoted", record["gates"])
    slices = [gate["measured"]["slices"] for gate in record["gates"] if "slices" in gate["measured"]]
    assert [len(entries) for entries in slices] == [50] * 2 * count


def test_request_that_exceeds_the_limit_of_a_variable_reaches_the_job(operator, ns):
    """Each benchmark inherits a copy of a long setting."""
    names = [f"b{index}" for index in range(MAX_BENCHMARKS)]
    gates = {
        "worstSlice": {"provisional": [f"{subject}_{index}" for subject in SUBJECTS for index in range(50)]}
    }
    hold_v2(operator, ns, benchmarks=build_benchmarks(*names), gates=gates)
    status = submit_candidate(operator, ns, "v2", V2, store_results(ns, "v2", b0=100))
    assert len(json.dumps(read_record(ns, status)["policy"])) > 128 * 1024
    assert status["message"].startswith("blocked by 31 of 32 benchmarks (b1, b2,")


def test_config_map_of_each_baseline_is_retained(operator, ns):
    promote_first_model(operator, ns, a=95, b=95)
    annotations = {
        item["metadata"]["name"]: item["metadata"].get("annotations", {}) for item in ns.list("ConfigMap")
    }
    assert {name for name, own in annotations.items() if own.keys() >= PRUNE_ANNOTATIONS.keys()} == {
        "v2-a",
        "v2-b",
    }


def test_approval_under_older_semantics_does_not_promise_a_rollout(operator, ns, monkeypatch):
    ns.apply(build_eval_config())
    operator.adopt(ns, V1)
    ns.submit("v2", V2)
    operator.settle(ns)
    assert "it rolls out when" in get_status(ns, "v2")["message"]
    monkeypatch.setattr(evaluation_inputs, "SEMANTICS", evaluation_inputs.SEMANTICS + 1)
    operator.settle(ns)
    message = get_status(ns, "v2")["message"]
    assert "is evaluated again, and needs any sign-off or override again" in message
    assert "rolls out" not in message
