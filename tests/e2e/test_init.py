"""The output of `releasegate init` is applied unmodified."""

import json

from dev import builders as b
from releasegate.scaffold.evidence_location import MAX_EMBEDDED_BYTES


def test_the_generated_manifests_release_the_model(ns, models, tmp_path):
    results = b.build_results_csv(950, 1000, model="m" * 165)
    assert 0.98 * MAX_EMBEDDED_BYTES < len(results) <= MAX_EMBEDDED_BYTES
    (tmp_path / "nightly run.csv").write_text(results)
    deployment = b.build_deployment(models.v2, env={"MODEL_REVISION": "1e3", "USE_LORA": "y"})
    ns.run("releasegate", "init", "-", "nightly run.csv", cwd=tmp_path, input=json.dumps(deployment))
    ns.kubectl("apply", "-f", "releasegate", cwd=tmp_path)
    ns.apply(deployment)
    (candidate,) = ns.list("ModelCandidate")
    assert candidate["spec"]["model"]["env"] == {"MODEL_REVISION": "1e3", "USE_LORA": "y"}
    ns.wait_for_phase(candidate["metadata"]["name"], "Promoted")
    assert ns.get_serving_images() == {models.v2}
