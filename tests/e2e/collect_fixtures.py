"""A namespace whose EvalConfig collects from the server of collect_model.py."""

import base64
import json
from pathlib import Path
from urllib.request import urlopen

from dev import builders as b
from dev.namespace import get_condition
from dev.polling import wait_until

PREVIEW = "releasegate.dev/preview"
EXAMPLE_COUNT = 80  # enough for the regression gate to pass when two models agree


class CollectionFixture:
    def __init__(self, cluster, ns):
        self.ns = ns
        source = Path(__file__).with_name("collect_model.py").read_text()
        self.image = cluster.load_python_image("doubler", {"app/m.py": source}, ["python", "-S", "/app/m.py"])
        self.volume = ns.create_volume()
        self.env = []

    def store_dataset(self, examples=EXAMPLE_COUNT):
        rows = "".join(f"q{n},{n},{2 * n}\n" for n in range(examples))
        return self.ns.store_evidence(f"dataset-{examples}", "id,input,expected\n" + rows, "dataset.csv")

    def configure(self, collect=None, **spec):
        spec = {
            "target": {"modelFields": ["env:MODEL"]},
            "dataset": self.store_dataset(),
            "results": {"scorers": [{"type": "number"}]},
            "collect": {"storage": "pvc://evidence/kept", **(collect or {})},
            **spec,
        }
        self.ns.apply(b.build_eval_config(**spec), b.build_service())

    def apply_deployment(self, model, config=b.NAME):
        deployment = b.build_deployment(self.image, config=config, env={"MODEL": model})
        container = deployment["spec"]["template"]["spec"]["containers"][0]
        container["env"] += self.env
        container["readinessProbe"] = {"tcpSocket": {"port": b.PORT}, "periodSeconds": 1}
        self.ns.apply(deployment)

    def adopt(self, model):
        self.apply_deployment(model, config=None)
        self.ns.wait_for_rollout()
        self.apply_deployment(model)
        wait_until(lambda: self.ns.get("ReleaseLedger", b.NAME)["spec"].get("incumbent"))

    def submit(self, model, **spec):
        """Deploys `model` and applies a candidate, named by its first word, with no evidence."""
        self.apply_deployment(model)
        self.ns.apply(b.build_candidate(model.split()[0], "", model={"env": {"MODEL": model}}, **spec))

    def wait_for_message(self, name, text):
        return self.ns.wait_for_condition(name, "Ready", message=text)

    def list_preview_models(self):
        """Returns the model of each recorded preview Pod, oldest first."""
        pods = [pod for pod in self.ns.list_recorded_objects("Pod") if PREVIEW in pod["metadata"]["labels"]]
        return [pod["spec"]["containers"][0]["env"][0]["value"] for pod in pods]

    def query_preview(self, path="/", preview_pod=None):
        """Sends GET `path` to the ready preview Pod. Returns its request count for each input number."""
        pods = [preview_pod] if preview_pod else self.ns.list("Pod", PREVIEW)
        pods = [pod for pod in pods if get_condition(pod, "Ready").get("status") == "True"]
        assert len(pods) == 1, f"expected 1 ready preview Pod, found {len(pods)}"
        (pod,) = pods
        with urlopen(f"http://{pod['status']['podIP']}:{b.PORT}{path}", timeout=30) as response:
            return {int(number): count for number, count in json.load(response).items()}

    def get_record(self, name):
        receipt = self.ns.get("EvaluationReceipt", self.ns.get("ModelCandidate", name)["status"]["receipt"])
        return json.loads(base64.b64decode(receipt["spec"]["envelope"]["payload"]))["predicate"]

    def assert_cleaned_up(self):
        __tracebackhide__ = True
        for kind in ("Job", "ReplicaSet", "Pod"):
            wait_until(
                lambda kind=kind: not self.ns.list(kind, "releasegate.dev/request"),
                f"deletion of every {kind}",
            )
        wait_until(lambda: len(self.ns.list("Service")) == 1, "deletion of the preview's Service")
