"""A model that is good on average but bad on one digit is blocked, and the next one is released."""

from pathlib import Path

import numpy as np
import yaml

from dev import builders
from dev.cluster import Cluster
from dev.demo_output import print_step, run_and_print
from dev.namespace import Namespace
from dev.polling import wait_until
from examples.digits.train import WEAK_DIGIT, TrainedModel, train_models

EXAMPLE_DIRECTORY = Path(__file__).parent
NAME = "digits"


def run_demo(cluster: Cluster, ns: Namespace) -> None:
    ns.start_recording("Pod")
    print_step("Training three classifiers of handwritten digits, and building an image for each.")
    v1, v2, v3 = train_models()
    images = {model.name: _build_image(cluster, model) for model in (v1, v2, v3)}
    # A sample that only v2 misclassifies, so that the response shows what the gate prevents.
    is_correct = (v1.predictions == WEAK_DIGIT) & (v3.predictions == WEAK_DIGIT) & (v1.labels == WEAK_DIGIT)
    sample_index = int(np.flatnonzero(is_correct & (v2.predictions != WEAK_DIGIT))[0])

    def query_service(expected: TrainedModel) -> None:
        expected_response = {"digit": WEAK_DIGIT, "model": expected.name}
        request = {"pixels": v1.pixels[sample_index].tolist()}
        wait_until(
            lambda: ns.request_service(NAME, "/", request) == expected_response,
            f"a response from {expected.name}",
        )
        print(f"  For a handwritten {WEAK_DIGIT}, the Service returns {expected_response}", flush=True)

    def submit_model(model: TrainedModel) -> None:
        run_and_print(ns, "kubectl", "set", "image", f"deployment/{NAME}", f"server={images[model.name]}")
        evidence = {
            "results": ns.store_evidence(f"{NAME}-{model.name}", model.results_csv),
            "baseline": ns.store_evidence(f"{NAME}-{v1.name}", v1.results_csv),
        }
        candidate = builders.build_candidate(
            f"{NAME}-{model.name}", images[model.name], evalConfig=NAME, deployment=NAME, evidence=evidence
        )
        _apply_manifest(ns, yaml.safe_dump(candidate, sort_keys=False))

    print_step(f"1. v1 is in production, with {v1.compute_accuracy():.1%} accuracy.")
    probe = {"tcpSocket": {"port": builders.PORT}, "periodSeconds": 1}
    ns.apply(
        builders.build_deployment(images["v1"], NAME, config=None, readinessProbe=probe),
        builders.build_service(NAME),
    )
    ns.wait_for_rollout(NAME)
    query_service(v1)

    print_step("2. The platform team sets the policy, and one label puts the Deployment under it.")
    _apply_manifest(ns, (EXAMPLE_DIRECTORY / "evalconfig.yaml").read_text())
    run_and_print(ns, "kubectl", "label", f"deployment/{NAME}", f"{builders.EVAL_CONFIG_LABEL}={NAME}")
    wait_until(lambda: ns.get("ReleaseLedger", NAME), "v1 to be adopted")

    print_step(
        f"3. v2 has {v2.compute_accuracy():.1%} accuracy, so its team submits it with its test results."
    )
    submit_model(v2)
    ns.wait_for_phase(f"{NAME}-v2", "Blocked")
    run_and_print(ns, "releasegate", "status", NAME)

    print_step(
        f"4. v2 recognizes only {v2.compute_accuracy(WEAK_DIGIT):.0%} of the {WEAK_DIGIT}s, as its training "
        f"data lacks most. It would classify this one as {v2.predictions[sample_index]}, but it is held, "
        "and v1 keeps serving."
    )
    query_service(v1)

    print_step(f"5. v3 is trained on all the data, and has {v3.compute_accuracy():.1%} accuracy.")
    submit_model(v3)
    run_and_print(ns, "releasegate", "wait", f"{NAME}-v3")
    query_service(v3)

    if images["v2"] in ns.get_recorded_images():
        raise AssertionError("a Pod of v2 was created")
    print_step("6. v3 serves, no Pod of v2 was ever created, and each verdict has a signed receipt.")
    run_and_print(ns, "kubectl", "get", "modelcandidates")
    run_and_print(ns, "kubectl", "get", "evaluationreceipts")


def _build_image(cluster: Cluster, model: TrainedModel) -> str:
    files = {"app/serve.py": (EXAMPLE_DIRECTORY / "serve.py").read_text(), "app/model.json": model.weights}
    return cluster.load_python_image(NAME, files, ["python", "/app/serve.py"])


def _apply_manifest(ns: Namespace, manifest: str) -> None:
    run_and_print(ns, "kubectl", "apply", "-f", "-", stdin=manifest)
