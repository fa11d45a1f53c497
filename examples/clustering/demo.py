"""A first model and a consistent retrained one are released; one that collapses into two loops is blocked."""

import json
import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import yaml

from dev import builders
from dev.api import Json
from dev.cluster import Cluster
from dev.demo_output import print_step, run_and_print
from dev.namespace import Namespace
from dev.polling import wait_until
from examples.clustering.tickets import TOPICS, build_reference_tables
from examples.clustering.train import train_model

EXAMPLE_DIRECTORY = Path(__file__).parent
NAME = "tickets"
SAMPLE_TICKET = {"subject": "Parcel is late", "body": "The courier tracking has not moved since yesterday"}


class NightlyModel(NamedTuple):
    name: str
    image: str
    manifest: Path
    evidence: Json

    def build_candidate(self) -> Json:
        return builders.build_candidate(
            self.name, self.image, evalConfig=NAME, deployment=NAME, evidence=self.evidence
        )


class TrainingPipeline:
    """Trains each model twice, and publishes both artifacts and the serving image."""

    def __init__(self, cluster: Cluster, ns: Namespace, directory: Path) -> None:
        self._cluster, self._ns, self._directory = cluster, ns, directory
        self.key = secrets.token_hex(32)

    def train_and_publish(
        self, number: int, incumbent: NightlyModel | None = None, loop_count: int = len(TOPICS)
    ) -> NightlyModel:
        name, evidence = f"night-{number}", {}
        for role in ("twin", "artifact"):
            output_directory = self._directory / f"{name}-{role}"
            incumbent_manifest = incumbent.manifest if incumbent else None
            packed, centroids = train_model(
                output_directory, 400 + 50 * number, number, self.key, incumbent_manifest, loop_count
            )
            print(
                f"  {output_directory.name}: content {packed.content_hash[:8]}, "
                f"determinism {packed.determinism_hash[:8]}"
            )
            self._ns.kubectl("create", "configmap", output_directory.name, f"--from-file={output_directory}")
            evidence[role] = {
                "uri": f"configmap://{output_directory.name}/manifest.json",
                "sha256": packed.sha256,
            }
        files = {
            "app/model.py": (EXAMPLE_DIRECTORY / "model.py").read_text(),
            "app/model.json": json.dumps({"name": name, "centroids": centroids}),
        }
        image = self._cluster.load_python_image(NAME, files, ["python", "/app/model.py"])
        return NightlyModel(name, image, packed.manifest, evidence)


def run_demo(cluster: Cluster, ns: Namespace) -> None:
    with TemporaryDirectory() as directory:
        run_scenario(TrainingPipeline(cluster, ns, Path(directory)), ns)


def run_scenario(pipeline: TrainingPipeline, ns: Namespace) -> NightlyModel:
    """Returns the model that is serving at the end."""
    ns.start_recording("Pod")

    def submit_model(model: NightlyModel, exit_code: int = 0) -> None:
        probe = {"tcpSocket": {"port": builders.PORT}, "periodSeconds": 1}
        ns.apply(builders.build_deployment(model.image, NAME, config=NAME, readinessProbe=probe))
        run_and_print(
            ns, "kubectl", "apply", "-f", "-", stdin=yaml.safe_dump(model.build_candidate(), sort_keys=False)
        )
        run_and_print(ns, "releasegate", "wait", model.name, exits=exit_code)

    def query_service(model: NightlyModel) -> Json:
        wait_until(
            lambda: ns.request_service(NAME, "/", SAMPLE_TICKET)["model"] == model.name,
            f"a response from {model.name}",
        )
        response: Json = ns.request_service(NAME, "/", SAMPLE_TICKET)
        print(f"  For a ticket about a late parcel, the Service returns {response}", flush=True)
        return response

    print_step(
        "1. The platform team sets the policy: the key, golden labels, pinned tickets and recent traffic."
    )
    ns.apply(builders.build_manifest("v1", "Secret", "artifact-key", stringData={"key": pipeline.key}))
    config = yaml.safe_load((EXAMPLE_DIRECTORY / "evalconfig.yaml").read_text())
    for file_name, table in build_reference_tables().items():
        config["spec"][Path(file_name).stem] = ns.store_evidence("references", table, key=file_name)
    run_and_print(ns, "kubectl", "apply", "-f", "-", stdin=yaml.safe_dump(config, sort_keys=False))
    ns.apply(builders.build_service(NAME))

    print_step("2. Twelve gates evaluate the first model. Its twin shares only the determinism hash.")
    submit_model(first := pipeline.train_and_publish(1))
    loop = query_service(first)["loop"]

    print_step(
        "3. The next night has more tickets and another seed. Packed with align_to, its loops keep their ids."
    )
    submit_model(second := pipeline.train_and_publish(2, first))
    if query_service(second)["loop"] != loop:
        raise AssertionError("retraining changed the ticket's loop id")

    print_step("4. A bad setting gives night 3 two giant loops. It is held, and night 2 keeps serving.")
    submit_model(third := pipeline.train_and_publish(3, second, loop_count=2), exit_code=1)
    query_service(second)
    if third.image in ns.get_recorded_images():
        raise AssertionError("a Pod of night 3 was created")
    run_and_print(ns, "kubectl", "get", "modelcandidates")
    return second
