"""User-visible output: Events, kubectl, `releasegate status` and `wait`, and metrics."""

import json
import re

from dev import builders
from dev.namespace import get_condition
from dev.polling import wait_until
from tests.e2e.checks import create_hold

KINDS = ("EvalConfig", "ModelCandidate", "ReleaseDecision", "EvaluationReceipt", "ReleaseLedger")


def read_table(ns, plural):
    """`kubectl get`, as a dict of cells by column for each row."""
    header, *rows = ns.kubectl("get", plural).stdout.splitlines()
    starts = [match.start() for match in re.finditer(r"(?<!\S)(?<!\S )\S", header)]
    spans = list(zip(starts, [*starts[1:], None], strict=True))
    return [{header[start:end].strip(): row[start:end].strip() for start, end in spans} for row in rows]


def test_wait_exits_with_the_verdict_and_status_shows_the_reason(ns, models):
    create_hold(ns, models)
    assert "ModelCandidate" in ns.run("releasegate", "status", "bot").stdout

    ns.submit("few", models.v3, passed=5, total=5)
    ns.submit("bad", models.v2, passed=50)
    failed = ns.run("releasegate", "wait", "bad", check=False)
    assert failed.returncode == 1 and "passRate" in failed.stdout
    assert ns.run("releasegate", "wait", "few", check=False).returncode == 3
    held = ns.run("kubectl", "releasegate", "status", "bot").stdout
    assert "Held" in held and "passRate" in held

    ns.submit("good", models.v3)
    ns.apply(builders.build_deployment(models.v3))
    assert json.loads(ns.run("releasegate", "wait", "good", "-o", "json").stdout)["verdict"] == "Passed"
    assert ns.get_serving_images() == {models.v3}
    assert "Held" not in ns.run("releasegate", "status", "bot").stdout

    unknown = ns.run("releasegate", "status", "absent", check=False)
    assert unknown.returncode == 2 and "absent" in unknown.stderr


def test_events_columns_and_metrics_follow_a_block_and_a_release(cluster, ns, models):
    def list_samples(suffix):
        namespace_samples = (
            sample for sample in cluster.operator.read_metrics() if sample.labels.get("namespace") == ns.name
        )
        return [sample for sample in namespace_samples if sample.name.endswith(suffix)]

    def get_event_reasons(kind, name, event_type):
        operator_events = [
            event
            for event in ns.list_events(kind, name)
            if "releasegate" in str(event["source"]) + str(event.get("reportingComponent"))
        ]
        return {event["reason"] for event in operator_events if event["type"] == event_type}

    create_hold(ns, models)
    ns.submit("bad", models.v2, passed=50)
    ns.wait_for_phase("bad", "Blocked")
    wait_until(lambda: "Failed" in get_event_reasons("ModelCandidate", "bad", "Warning"))
    wait_until(
        lambda: (
            "Held"
            in get_event_reasons("Deployment", "bot", "Normal")
            | get_event_reasons("Deployment", "bot", "Warning")
        )
    )
    wait_until(lambda: [sample.value for sample in list_samples("held")] == [1])
    wait_until(
        lambda: (
            [(sample.labels["gate"], sample.value) for sample in list_samples("gate_value")]
            == [("passRate", 0.5)]
        )
    )

    ns.submit("good", models.v3)
    ns.apply(builders.build_deployment(models.v3))
    ns.wait_for_phase("good", "Promoted")
    wait_until(lambda: {"Evaluating", "Promoted"} <= get_event_reasons("ModelCandidate", "good", "Normal"))
    wait_until(lambda: not any(sample.value for sample in list_samples("held")))

    rows = {row["NAME"]: row for row in read_table(ns, "modelcandidates")}
    columns = {name: (row["DEPLOYMENT"], row["PHASE"], row["VERDICT"]) for name, row in rows.items()}
    assert columns == {"bad": ("bot", "Blocked", "Failed"), "good": ("bot", "Promoted", "Passed")}
    assert "C0" in read_table(ns, "evalconfigs")[0].values()
    assert models.v3.partition("@")[2][:19] in str(read_table(ns, "releaseledgers"))
    assert {"Adoption", "Evaluation", "Promotion"} == {
        row["TYPE"] for row in read_table(ns, "evaluationreceipts")
    }


def test_a_candidate_of_an_unlabelled_deployment_gets_a_not_enforced_warning(ns, models):
    ns.apply(builders.build_eval_config(), builders.build_deployment(models.v1, config=None, replicas=0))
    ns.submit("v2", models.v2)
    assert builders.EVAL_CONFIG_LABEL in ns.wait_for_condition("v2", "Enforced", status="False")["message"]
    wait_until(
        lambda: any(candidate["type"] == "Warning" for candidate in ns.list_events("ModelCandidate", "v2"))
    )

    ns.apply(builders.build_deployment(models.v1, replicas=0))
    wait_until(lambda: get_condition(ns.get("ModelCandidate", "v2"), "Enforced").get("status") == "True")


def test_a_new_candidate_has_observed_generation_minus_1(ns, models):
    assert ns.submit("v1", models.v1)["status"] == {"observedGeneration": -1}


def test_kubectl_explain_describes_every_kind_and_nested_fields(ns):
    for kind in KINDS:
        assert "<no description>" not in ns.kubectl("explain", f"{kind}.spec").stdout
    assert (
        "slice"
        in ns.kubectl("explain", "evalconfig.spec.gates.worstSlice.min").stdout.partition("DESCRIPTION")[2]
    )
