"""Successful evidence collection by the operator."""

import json
import secrets
import sys

import pytest

from dev import builders as b
from dev.node.config import ADDRESS
from dev.s3 import start_s3_server
from examples.collect import demo
from tests.e2e.checks import get_gates
from tests.e2e.collect_fixtures import EXAMPLE_COUNT, PREVIEW, CollectionFixture


@pytest.fixture
def collection(cluster, ns):
    return CollectionFixture(cluster, ns)


def build_secret_env(name, key):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}}


def test_the_demo_fails_one_model_and_passes_the_next_on_collected_evidence(cluster, ns):
    ns.start_recording("EndpointSlice")
    demo.run_demo(cluster, ns)
    failed, passed = (ns.get("ModelCandidate", name) for name in ("digits-v2", "digits-v3"))
    assert get_gates(failed)["worstSlice"]["measured"]["slice"] == "8"
    assert (failed["status"]["verdict"], passed["status"]["phase"]) == ("Failed", "Promoted")
    previews = {
        pod["metadata"]["name"]
        for pod in ns.list_recorded_objects("Pod")
        if PREVIEW in pod["metadata"]["labels"]
    }
    assert len(previews) == 3  # the incumbent's results are collected once for both candidates
    slices = [
        endpoint_slice
        for endpoint_slice in ns.list_recorded_versions("EndpointSlice")
        if endpoint_slice["metadata"]["name"].startswith("digits-")
    ]
    served = {
        endpoint["targetRef"]["name"]
        for endpoint_slice in slices
        for endpoint in endpoint_slice["endpoints"] or ()
    }
    assert served and not served & previews


def test_a_stop_ends_every_shard_and_only_a_higher_attempt_collects_the_rest(collection, ns):
    collection.configure({"shards": 2, "concurrency": 2})
    collection.submit("bad", evidence={"results": ns.store_evidence("claimed", b.build_results_csv(100))})
    collection.wait_for_message("bad", "remove spec.evidence.results")

    collection.submit("bad")
    ns.wait_for_condition("bad", "PassRate", reason="Failed", message="stopped early")
    first = collection.get_record("bad")
    assert first["details"]["results"]["rows"] < EXAMPLE_COUNT / 4
    reuse = {"reason": "a new request, but no new attempt", "model": first["model"]["id"]}
    collection.submit("bad", reuseEvidence=reuse)
    ns.wait_for_phase("bad", "Blocked")
    assert collection.get_record("bad")["requestId"] != first["requestId"]
    assert collection.get_record("bad")["evidence"] == first["evidence"]
    assert collection.list_preview_models() == ["bad"]

    collection.submit("bad", attempt=2)
    ns.wait_for_phase("bad", "Blocked")
    assert collection.list_preview_models() == ["bad", "bad"]
    record = collection.get_record("bad")
    assert (record["attempts"], record["gates"][0]["reason"]) == (3, "below_threshold")
    assert record["details"]["results"]["rows"] == record["details"]["collected"]["requests"] == EXAMPLE_COUNT
    collection.assert_cleaned_up()


def test_a_released_models_results_are_the_next_baseline_until_the_dataset_changes(collection, ns):
    collect = {"preview": {"allowUnrequested": True}}
    collection.configure(collect, gates={"regression": {"severity": "Soft"}})
    collection.submit("one")
    ns.wait_for_phase("one", "Promoted")
    ns.apply(b.build_candidate("two", "", model={"env": {"MODEL": "two"}}))
    ns.wait_for_phase("two", "Approved")
    assert collection.get_record("two")["baseline"] == [collection.get_record("one")["evidence"]["results"]]
    assert collection.list_preview_models() == ["one", "two"]

    previous_request_id = collection.get_record("two")["requestId"]
    collection.configure(
        collect, gates={"regression": {"severity": "Required"}}, dataset=collection.store_dataset(90)
    )
    collection.wait_for_message("two", "collecting from the incumbent")
    regression = get_gates(ns.wait_for_phase("two", "Approved"))["regression"]
    assert regression["passed"] and collection.get_record("two")["requestId"] != previous_request_id
    assert collection.get_record("two")["details"]["baseline"]["examples"] == 90
    assert collection.list_preview_models() == ["one", "two", "one", "two"]


def test_a_collection_in_s3_replays_and_leaks_no_credential(cluster, collection, ns):
    key = secrets.token_hex()
    with start_s3_server(ADDRESS) as s3:
        ns.apply(b.build_manifest("v1", "Secret", "keys", stringData={**s3.env, "BOT_KEY": key}))
        collection.env = [build_secret_env("KEY", "BOT_KEY")]
        collect = {"storage": "s3://evals/kept", "endpoint": {"apiKeyEnv": "BOT_KEY"}, "runs": 2}
        collection.configure(
            collect | {"price": {"inputToken": 100, "outputToken": 1000}},
            gates={"costPerOutcome": {"max": "0.01", "currency": "USD"}, "consistency": {"runs": 2}},
            jobTemplate={"envFrom": [{"secretRef": {"name": "keys"}}]},
        )
        collection.submit("flaky")
        candidate = ns.wait_for_phase("flaky", "Promoted")
        replay = ns.run("releasegate", "replay", candidate["status"]["receipt"], env=s3.env)
    record, gates = collection.get_record("flaky"), get_gates(candidate)
    assert gates["passRate"]["measured"]["value"] == 79 / 80
    assert gates["costPerOutcome"]["measured"]["value"] == "4500"  # 5 * 100 + 4 * 1000
    assert record["details"]["collected"]["errors"] == {"HTTP 500": 2}
    outputs = [
        record,
        replay.stdout,
        ns.list_recorded_versions("ModelCandidate"),
        ns.list_recorded_versions("Job"),
        ns.list("Event"),
    ]
    outputs += [cluster.operator.read_logs(pod["metadata"]["name"]) for pod in cluster.operator.list_pods()]
    assert not [secret for secret in (key, s3.key, s3.secret) if secret in json.dumps(outputs)]


COLLECTOR = """
cd "$RELEASEGATE_OUTPUT" && test -z "$STORAGE_KEY" && test "$OWN_KEY" = own || exit 1
echo id,passed > "answers-$HOSTNAME.csv"
tail -n +2 "$RELEASEGATE_DATASET" | while IFS=, read -r id input expected; do
  test $((input % RELEASEGATE_SHARDS)) = "$RELEASEGATE_SHARD" || continue
  wget -qO- --post-data '{"messages": [{"content": "'$input'"}]}' "$RELEASEGATE_ENDPOINT" |
    grep -q "is $expected\\." && echo "$id,true" || echo "$id,false"
done >> "answers-$HOSTNAME.csv"
"""
COUNTER = """
rows=$(find "$RELEASEGATE_RESULTS" -type f -exec cat {} + | grep -c true)
echo '{"outcome": "Passed", "measured": {"value": '$rows', "model": '$RELEASEGATE_MODEL'}}' \
  > "$RELEASEGATE_OUTPUT/result.json"
"""


def build_shell_container(models, script):
    return {"image": models.v1, "command": ["sh", "-c", script.replace("$(", "$$(")]}


def test_a_custom_collector_and_gate_get_verified_inputs_and_no_storage_key(collection, ns, models):
    ns.apply(b.build_manifest("v1", "Secret", "keys", stringData={"storage": "storage", "own": "own"}))
    collector = build_shell_container(models, COLLECTOR) | {"env": [build_secret_env("OWN_KEY", "own")]}
    collection.configure(
        {"container": collector, "runs": 2, "shards": 2},
        dataset=collection.store_dataset(20),
        results=None,
        gates={
            "consistency": {"runs": 2},
            "custom": [{"name": "ownCount", **build_shell_container(models, COUNTER)}],
        },
        jobTemplate={"env": [build_secret_env("STORAGE_KEY", "storage")]},
    )
    collection.submit("flaky")
    gates = get_gates(ns.wait_for_phase("flaky", "Promoted"))
    assert gates["passRate"]["measured"]["value"] == 19 / 20
    assert gates["ownCount"]["measured"] == {"value": 38, "model": {"env": {"MODEL": "flaky"}}}
    assert len(collection.get_record("flaky")["evidence"]["results"]) == 2
    collection.assert_cleaned_up()


def test_a_failing_custom_gate_blocks_and_the_result_of_a_crashed_one_is_ignored(ns, models):
    def build_config(outcome, final_command):
        script = f"""echo '{{"outcome": "{outcome}"}}' > $RELEASEGATE_OUTPUT/result.json; {final_command}"""
        return b.build_eval_config(
            gates={"custom": [{"name": "own", **build_shell_container(models, script)}]}
        )

    ns.apply(
        build_config("Passed", "echo sk-secret > /dev/termination-log; exit 5"), b.build_deployment(models.v1)
    )
    ns.submit("v1", models.v1)
    message = ns.wait_for_condition("v1", "Ready", message="your container ended with exit code 5")["message"]
    assert "sk-secret" not in message
    ns.apply(build_config("Failed", "true"))
    ns.wait_for_condition("v1", "Own", reason="Failed")
    assert ns.get("ModelCandidate", "v1")["status"]["verdict"] == "Failed"
    assert ns.is_held()


TRAIN = """
import os, numpy as np
from releasegate.artifact.pack import pack
loops = np.arange(400) % 8
vectors = np.eye(16)[loops] + np.random.default_rng(0).normal(0, 0.05, (400, 16))
print(pack(vectors, {"id": np.arange(400), "loop": loops}, os.environ["RELEASEGATE_OUTPUT"]).sha256)
"""


def test_a_clustering_model_is_probed_live_and_retrained(cluster, collection, ns):
    sha256 = ns.run(
        sys.executable, "-c", TRAIN, env={"RELEASEGATE_OUTPUT": str(collection.volume / "own")}
    ).stdout
    artifact = {"uri": "pvc://evidence/own/manifest.json", "sha256": sha256.strip()}
    reads_baseline = (
        "import hashlib, os\n"
        "manifest = open(os.environ['RELEASEGATE_BASELINE'], 'rb').read()\n"
        f"assert hashlib.sha256(manifest).hexdigest() == '{artifact['sha256']}'\n"
    )
    records = "id,text,channel\n" + "".join(f"{n},Topic{n % 8} is broken,mail\n" for n in range(25))
    collection.configure(
        {
            "endpoint": {"api": "json", "path": "/assign", "output": "loop"},
            "twin": {"image": cluster.operator.image, "command": ["python", "-c", reads_baseline + TRAIN]},
        },
        suite="clustering",
        riskClass=None,
        results=None,
        dataset=ns.store_evidence("records", records, "records.csv"),
        baseline=artifact,
    )
    collection.submit("case-sensitive", evidence={"artifact": artifact})
    gates = get_gates(ns.wait_for_phase("case-sensitive", "Blocked", timeout=150))
    assert gates["determinism"]["outcome"] == "Passed"
    assert gates["invariance"]["outcome"] == "Failed"
    assert gates["latency"]["measured"]["value"] > 0
    assert collection.get_record("case-sensitive")["details"]["collected"]["requests"] == 100
    collection.assert_cleaned_up()
