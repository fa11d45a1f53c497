"""The clustering suite on the node: encrypted artifacts, the sealed baseline, and each evidence source."""

import json
from base64 import b64decode

from dev import builders
from dev.namespace import get_condition
from dev.node.config import ADDRESS
from dev.polling import wait_until
from dev.s3 import start_s3_server
from examples.clustering import demo
from releasegate.api.clustering import KEY_VARIABLE
from releasegate.artifact.pack import pack
from tests.e2e.checks import get_gates, list_receipts
from tests.support.clustering import IDS, KEY, LABELS, OTHER_KEY, VECTORS


def decode_predicate(receipt):
    return json.loads(b64decode(receipt["envelope"]["payload"]))["predicate"]


def test_the_demo_releases_two_artifacts_and_blocks_a_degenerate_one_and_one_without_a_twin(
    cluster, ns, tmp_path
):
    team = demo.TrainingPipeline(cluster, ns, tmp_path)
    serving = demo.run_scenario(team, ns)
    first, second, third = (ns.get("ModelCandidate", f"night-{number}") for number in (1, 2, 3))
    for candidate, count in ((first, 12), (second, 17)):
        gates = get_gates(candidate)
        assert len(gates) == count and [name for name in gates if not gates[name]["passed"]] == ["latency"]
    assert get_gates(third)["degeneracy"]["reason"] == "giant_loop"
    assert get_condition(third, "IdentityPreservation")["reason"] == "Failed"

    replayed = ns.run("releasegate", "replay", second["status"]["receipt"], env={KEY_VARIABLE: team.key})
    assert replayed.stdout.count("all values match") == 17

    fourth = team.train_and_publish(4, serving)
    del fourth.evidence["twin"]
    ns.apply(fourth.build_candidate())
    blocked = ns.wait_for_phase(fourth.name, "Blocked")
    determinism = get_gates(blocked)["determinism"]
    assert blocked["status"]["verdict"] == "Inconclusive"
    assert (determinism["severity"], determinism["outcome"]) == ("Required", "Skipped")
    assert ns.get_serving_images(demo.NAME) == {serving.image}
    assert team.key not in str(
        [
            ns.list_recorded_versions("ModelCandidate"),
            ns.list_recorded_objects("Job"),
            *map(decode_predicate, list_receipts(ns)),
        ]
    )


def test_artifacts_are_read_from_s3_and_a_volume_and_a_wrong_key_is_never_sealed(ns, models, tmp_path):
    table = {"id": IDS, "loop": LABELS}
    artifact = pack(VECTORS, table, tmp_path, encrypt=True, key=KEY)
    twin = pack(VECTORS, table, ns.create_volume() / "twin")
    with start_s3_server(ADDRESS) as s3:
        uris = {file.name: s3.put(f"night/{file.name}", file.read_bytes()) for file in tmp_path.iterdir()}
        evidence = {
            "artifact": {"uri": uris["manifest.json"], "sha256": artifact.sha256},
            "twin": {"uri": "pvc://evidence/twin/manifest.json", "sha256": twin.sha256},
        }
        config = builders.build_eval_config(
            suite="clustering",
            riskClass=None,
            encryptionKey={"name": "keys"},
            jobTemplate={"envFrom": [{"secretRef": {"name": "s3"}}]},
        )
        ns.apply(
            builders.build_manifest("v1", "Secret", "s3", stringData=s3.env),
            builders.build_manifest("v1", "Secret", "keys", stringData={"key": OTHER_KEY}),
            config,
            builders.build_candidate("v1", models.v1, evidence=evidence),
        )
        ns.wait_for_condition("v1", "Ready", status="False", message="wrong key")
        assert not list_receipts(ns)

        ns.apply(builders.build_manifest("v1", "Secret", "keys", stringData={"key": KEY}))
        assert get_gates(ns.wait_for_phase("v1", "Approved"))["determinism"]["passed"]
    [receipt] = list_receipts(ns)
    details = decode_predicate(receipt)["details"]
    assert (details["contentHash"], details["determinismHash"]) == (
        artifact.content_hash,
        artifact.determinism_hash,
    )


def test_the_cpu_count_follows_the_container_limit(cluster, ns):
    code = "from releasegate.artifact.parallel import count_usable_cpus; print(count_usable_cpus())"
    resources = {"requests": {"cpu": "10m"}, "limits": {"cpu": "1"}}
    spec = builders.build_pod_spec(
        cluster.operator.image, command=["python", "-c", code], resources=resources
    )
    ns.apply(builders.build_manifest("v1", "Pod", "counter", spec={**spec, "restartPolicy": "Never"}))
    assert wait_until(lambda: ns.read_logs("counter").strip()) == "1"
