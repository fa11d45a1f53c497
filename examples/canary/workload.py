"""The model's images, its test tickets, and the objects that serve it."""

from itertools import product
from pathlib import Path

from dev import builders
from dev.api import Json
from dev.cluster import Cluster
from examples.canary.serve import KEYWORDS, classify_ticket

EXAMPLE_DIRECTORY = Path(__file__).parent
GATEWAY_API = "gateway.networking.k8s.io/v1"
_PHRASES = ("about my {}", "where is the {} please", "{} problem again", "help with a {}", "no {} yet")


def build_image(cluster: Cluster, version: str) -> str:
    files = {"app/serve.py": (EXAMPLE_DIRECTORY / "serve.py").read_text(), "app/version": version}
    return cluster.load_python_image("tickets", files, ["python", "/app/serve.py"])


def build_results_csv(version: str) -> str:
    """Returns the model's results on the test tickets, which are all ASCII."""
    keywords = [(queue, keyword) for queue, text in KEYWORDS.items() for keyword in text.split()]
    rows = (
        f"{number},{classify_ticket(version, phrase.format(keyword)) == queue},{version}\n"
        for number, (phrase, (queue, keyword)) in enumerate(product(_PHRASES, keywords))
    )
    return "id,passed,model\n" + "".join(rows)


def _build_container_options() -> Json:
    """Without the preStop sleep, any rollout of the Deployment drops requests."""
    probe = {"tcpSocket": {"port": builders.PORT}, "periodSeconds": 1}
    return {"readinessProbe": probe, "lifecycle": {"preStop": {"sleep": {"seconds": 2}}}}


def build_deployment(model: str, name: str, *, gated: bool = True, replicas: int = 1) -> Json:
    manifest = builders.build_deployment(
        model, name, config=name if gated else None, replicas=replicas, **_build_container_options()
    )
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 4
    return manifest


def build_service(name: str) -> Json:
    manifest = builders.build_service(name)
    manifest["metadata"]["labels"] = {"metrics": "true"}
    return manifest


def build_route(name: str, gateway: str) -> Json:
    rules = [{"backendRefs": [{"name": name, "port": 80, "weight": 1}]}]
    return builders.build_manifest(
        GATEWAY_API, "HTTPRoute", name, spec={"parentRefs": [{"name": gateway}], "rules": rules}
    )
