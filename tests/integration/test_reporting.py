"""What the history, the commands and the Events say about a model."""

import base64
import json

from dev.builders import build_deployment
from tests.integration.scenarios import (
    V1,
    V2,
    adopt_prompt,
    apply_and_settle,
    build_prompt,
    build_prompt_deployment,
    list_history,
    run_successfully,
    set_model_fields,
)


def test_making_an_adopted_config_map_immutable_is_not_a_bypass(operator, ns):
    adopt_prompt(operator, ns, immutable=False)
    ns.apply(build_prompt("p1", "first"))
    ns.kubectl("rollout", "restart", "deployment/bot")
    operator.settle(ns)
    operator.restart()
    operator.settle(ns)
    assert list_history(ns) == ["Adoption", "Binding"]
    assert ns.get("ReleaseLedger", "bot")["spec"]["serving"].startswith("volume:prompt=")
    metrics = {family.name: family.samples for family in operator.replica.work_loop.metrics.collect()}
    assert [sample.value for sample in metrics["releasegate_deployment_bypassed"]] == [0]
    for prompt, is_held in [("p2", True), ("p1", False)]:
        apply_and_settle(operator, ns, build_prompt("p2", "second"), build_prompt_deployment(prompt))
        assert ns.is_held() == is_held


def test_wait_times_out_and_names_the_field_while_held_for_another_model(operator, ns):
    set_model_fields(operator, ns, "env:MODEL")
    operator.adopt(ns, V1, env={"MODEL": "s3://models/v7"})
    ns.submit("v8", V1, model={"env": {"MODEL": "s3://models/v8"}})
    operator.settle(ns)
    run_successfully(operator, ns, "wait", "v8")
    ns.apply(build_deployment(V1, env={"MODEL": "s3://models/v8/"}))
    stale = ns.run("releasegate", "wait", "v8", "--timeout=1s", check=False)  # before any reconcile
    assert stale.returncode == 3
    result = operator.run_cli(ns, "wait", "v8", "--timeout=1s")
    difference = 'env:MODEL is "s3://models/v8" in the candidate, and "s3://models/v8/" in the workload'
    assert result.returncode == 3
    assert difference in result.stdout
    assert difference in run_successfully(operator, ns, "status", "bot").stdout


def test_credentials_in_model_fields_reach_no_record(operator, ns):
    def build_env(version):
        return {
            "MODEL": f"s3://key:hunter2{version}@models/v{version}",
            "TOKENIZER": f"https://files.invalid/v{version}?X-Amz-Signature=hunter2{version}",
        }

    set_model_fields(operator, ns, "env:MODEL", "env:TOKENIZER")
    operator.adopt(ns, V1, env=build_env(1))
    apply_and_settle(operator, ns, build_deployment(V2, env=build_env(2)))
    texts = [ns.warnings]
    ns.submit("v2", V2, model={"env": build_env(2)})
    operator.settle(ns)
    for arguments in (["rollback", "bot"], ["status", "bot"], ["history", "bot", "-o", "json"]):
        result = run_successfully(operator, ns, *arguments)
        texts += [result.stdout, result.stderr]
    assert list_history(ns) == ["Adoption", "Promotion", "Reject", "Rollback"]
    texts += [json.dumps(ns.list(kind)) for kind in ("ReleaseLedger", "ReleaseDecision", "Event")]
    texts += [
        base64.b64decode(item["spec"]["envelope"]["payload"]).decode()
        for item in ns.list("EvaluationReceipt")
    ]
    texts.append(json.dumps(ns.get("ModelCandidate", "v2")["status"]))
    assert [text for text in texts if "hunter2" in text] == []
    assert "s3://models/v1" in ns.get("ReleaseLedger", "bot")["spec"]["serving"]
    apply_and_settle(operator, ns, build_deployment(V2, env=build_env(2)))
    assert ns.is_held()
