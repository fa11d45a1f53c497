"""Jobs read evidence from each URI scheme. Most other tests use configmap://."""

import hashlib
import json
from base64 import b64encode

from dev import builders
from dev.namespace import get_condition
from dev.node.config import ADDRESS
from dev.s3 import start_s3_server
from tests.e2e.checks import list_receipts


def build_file_ref(uri, content):
    return {"uri": uri, "sha256": hashlib.sha256(content).hexdigest()}


def build_json_lines(passed, run):
    rows = ({"id": row, "passed": row < passed, "slice": f"s{row % 2}", "run": run} for row in range(400))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_class_c2_is_gated_on_json_lines_from_a_volume_and_then_against_the_incumbent(ns, models):
    directory = ns.create_volume()

    def write_runs(model, passed):
        (directory / model).mkdir()
        for run in range(3):
            (directory / model / f"{run}.jsonl").write_bytes(content := build_json_lines(passed, run))
            yield build_file_ref(f"pvc://evidence/{model}/{run}.jsonl", content)

    ns.apply(builders.build_eval_config(riskClass="C2"))
    ns.adopt(models.v1)
    weak_baseline = list(write_runs("v1", 360))
    evidence = {"results": list(write_runs("v2", 396)), "baseline": weak_baseline}
    ns.apply(
        builders.build_deployment(models.v2), builders.build_candidate("v2", models.v2, evidence=evidence)
    )
    gates = {gate["name"]: gate for gate in ns.wait_for_phase("v2", "Promoted")["status"]["gates"]}
    assert set(gates) == {"passRate", "worstSlice", "regression", "consistency"}
    assert gates["passRate"]["measured"]["value"] == 396 / 400

    # v3 beats the baseline that it supplies, but the incumbent's sealed evidence takes precedence.
    ns.apply(
        builders.build_candidate(
            "v3", models.v3, evidence={"results": list(write_runs("v3", 364)), "baseline": weak_baseline}
        )
    )
    blocked = ns.wait_for_phase("v3", "Blocked")
    assert [gate["name"] for gate in blocked["status"]["gates"] if not gate["passed"]] == ["regression"]
    assert get_condition(blocked, "Regression")["reason"] == "Failed"


def test_s3_is_read_with_the_configured_credentials_and_its_errors_are_reported(ns, models):
    content, late = builders.build_results_csv(95).encode(), builders.build_results_csv(96).encode()
    with start_s3_server(ADDRESS) as s3:

        def apply_config(name, **changes):
            data = {key: b64encode(value.encode()).decode() for key, value in (s3.env | changes).items()}
            ns.apply(builders.build_manifest("v1", "Secret", name, data=data))
            ns.apply(
                builders.build_eval_config(name, jobTemplate={"envFrom": [{"secretRef": {"name": name}}]})
            )

        apply_config("bot")
        apply_config("wrong-secret", AWS_SECRET_ACCESS_KEY="not-the-secret")
        stored = build_file_ref(s3.put("v1.csv", content), content)
        ns.apply(
            builders.build_deployment(models.v1),
            builders.build_candidate("v1", models.v1, stored),
            builders.build_candidate(
                "late", models.v2, build_file_ref("s3://evals/late.csv", late), deployment="late"
            ),
            builders.build_candidate(
                "refused", models.v1, stored, evalConfig="wrong-secret", deployment="other"
            ),
        )
        ns.wait_for_phase("v1", "Promoted")
        ns.wait_for_condition("late", "Ready", status="False", message="s3://evals/late.csv")
        ns.wait_for_condition("refused", "Ready", status="False", message="credentials")
        assert [receipt["deployment"] for receipt in list_receipts(ns)] == ["bot"]

        s3.put("late.csv", late)
        ns.wait_for_phase("late", "Approved")

    outputs = str(
        [ns.list_recorded_versions("ModelCandidate"), ns.list("Event"), ns.list_recorded_objects("Job")]
    )
    assert s3.secret not in outputs and s3.key not in outputs and "not-the-secret" not in outputs
