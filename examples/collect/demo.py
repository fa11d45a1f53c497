"""Candidates have no evidence: the operator starts and queries each model. One fails and one passes."""

import json
from pathlib import Path

import yaml

from dev import builders
from dev.cluster import Cluster
from dev.demo_output import print_step, run_and_print
from dev.namespace import Namespace
from dev.polling import wait_until
from examples.digits.train import WEAK_DIGIT, TrainedModel, train_models

EXAMPLE_DIRECTORY = Path(__file__).parent
NAME = "digits"
SEALED = True  # The demo needs the sealed node's volume.


def run_demo(cluster: Cluster, ns: Namespace) -> None:
    print_step("Training three classifiers of handwritten digits, and building an image for each.")
    v1, v2, v3 = train_models()
    server_source = (EXAMPLE_DIRECTORY.parent / "digits/serve.py").read_text()
    files = {
        model.name: {"app/serve.py": server_source, "app/model.json": model.weights} for model in (v1, v2, v3)
    }
    images = {
        name: cluster.load_python_image(NAME, content, ["python", "/app/serve.py"])
        for name, content in files.items()
    }

    def submit_model(version: str, exit_code: int) -> None:
        name = f"{NAME}-{version}"
        run_and_print(ns, "kubectl", "set", "image", f"deployment/{NAME}", f"server={images[version]}")
        candidate = builders.build_candidate(name, images[version], evalConfig=NAME, deployment=NAME)
        run_and_print(ns, "kubectl", "apply", "-f", "-", stdin=yaml.safe_dump(candidate))
        run_and_print(ns, "releasegate", "wait", name, exits=exit_code)

    print_step("1. v1 serves, and has never been evaluated. The policy pins a dataset and a request format.")
    storage = ns.create_volume("evidence")
    config = yaml.safe_load((EXAMPLE_DIRECTORY / "evalconfig.yaml").read_text())
    config["spec"]["dataset"] = ns.store_evidence("dataset", _build_dataset(v1), "digits.jsonl")
    probe = {"tcpSocket": {"port": builders.PORT}, "periodSeconds": 1}
    ns.apply(config, builders.build_service(NAME))
    ns.adopt(images["v1"], NAME, NAME, readinessProbe=probe)

    print_step("2. v2's candidate names only the model. The operator queries previews of v1 and v2.")
    submit_model("v2", exit_code=1)
    if ns.get_serving_images(NAME) != {images["v1"]}:
        raise AssertionError("expected only v1 to be serving")

    print_step(
        f"3. v2 misclassifies the {WEAK_DIGIT}s, so v1 keeps serving. v3 is next; v1's responses are reused."
    )
    submit_model("v3", exit_code=0)

    print_step(
        "4. v3 serves, the previews are deleted, and every response is stored, pinned by digest in a receipt."
    )
    wait_until(lambda: not ns.list("Pod", "releasegate.dev/request"), "deletion of the previews and Jobs")
    run_and_print(ns, "kubectl", "get", "modelcandidates,pods")
    receipt = ns.get("ModelCandidate", f"{NAME}-v3")["status"]["receipt"]
    (dataset := storage / "digits.jsonl").write_text(_build_dataset(v1))
    evidence_paths = [dataset, *sorted(storage.glob("collected/*/*/*"))]
    run_and_print(ns, "releasegate", "replay", receipt, *(f"--evidence={path}" for path in evidence_paths))


def _build_dataset(model: TrainedModel) -> str:
    """Returns the held-out half of the digits, which is the same for every model."""
    pairs = enumerate(zip(model.pixels.tolist(), model.labels.tolist(), strict=True))
    rows = (
        {"id": row, "pixels": pixels, "expected": digit, "slice": digit} for row, (pixels, digit) in pairs
    )
    return "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
