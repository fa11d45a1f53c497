"""Shared helpers of the shadow and canary tests."""

from contextlib import contextmanager

from dev import builders as b
from dev.polling import wait_until
from examples.canary import workload
from examples.canary.fixtures import gateway
from examples.canary.fixtures.load_generator import send_request
from examples.canary.fixtures.programs import run_server

COPY = "releasegate.dev/copy"
ERRORS_CHECK = {"name": "errors", "bad": {"metric": "http_requests_total", "labels": {"code": "5.."}}}
ERRORS_CHECK |= {"tolerance": 0.1, "ceiling": 0.05}
SHORT_INTERVALS = {"interval": "1s", "drain": "1s", "minDuration": "0s"}


def build_canary(*steps, **overrides):
    """Each step is (weight, minObservations) or (weight, minObservations, minDuration)."""
    fields = ("weight", "minObservations", "minDuration")
    step_specs = [dict(zip(fields, step, strict=False), checks=["errors"]) for step in steps]
    return {
        "split": "HTTPRoute",
        "checks": [ERRORS_CHECK],
        "steps": step_specs,
        "rollback": {},
        "share": {"tolerance": 0.5},  # a step is only a few times as long as the gateway's reload
        **SHORT_INTERVALS,
        **overrides,
    }


def build_deployment(image, name=b.NAME, **options):
    manifest = workload.build_deployment(image, name, **options)
    if manifest["metadata"]["labels"]:
        manifest["metadata"]["labels"][b.EVAL_CONFIG_LABEL] = b.NAME
    return manifest


def adopt_deployments(ns, image, *names, replicas=1):
    for name in names:
        ns.apply(build_deployment(image, name, gated=False, replicas=replicas), workload.build_service(name))
    for name in names:
        ns.wait_for_rollout(name)
        ns.apply(build_deployment(image, name, replicas=replicas))
    wait_until(lambda: all(ns.get("ReleaseLedger", name) for name in names))


def submit_candidate(ns, image, candidate, name=b.NAME, passed=95):
    evidence = ns.store_evidence(candidate, b.build_results_csv(passed, model=image))
    ns.apply(b.build_candidate(candidate, image, evidence, deployment=name))
    ns.kubectl("set", "image", f"deployment/{name}", f"server={image}")


@contextmanager
def run_traefik(ns, directory):
    """Serves this namespace's routes, and yields the port on 127.0.0.1."""
    port = gateway.find_free_port()
    gateway.apply_gateway(ns, "traefik", "traefik.io/gateway-controller", port)
    options = [
        f"--entrypoints.http.address=127.0.0.1:{port}",
        f"--providers.kubernetesgateway.namespaces={ns.name}",
        "--providers.providersthrottleduration=100ms",
        "--global.checknewversion=false",
    ]
    with run_server(directory, "traefik", *options, KUBECONFIG=str(ns.kubeconfig)):
        yield port


def wait_until_served(port, host="127.0.0.1"):
    wait_until(lambda: all(send_request(host, port) == ("v1", 200) for _ in range(10)), "v1 to respond")


def get_weights(ns, name=b.NAME):
    return [ref["weight"] for ref in ns.get("HTTPRoute", name)["spec"]["rules"][0]["backendRefs"]]


def get_spec_managers(route):
    return {entry["manager"] for entry in route["metadata"]["managedFields"] if "f:spec" in entry["fieldsV1"]}


def get_steps(ns, candidate):
    return ns.get("ModelCandidate", candidate)["status"]["plan"]["steps"]


def find_step(ns, candidate, index):
    """Returns the status of step `index`, or an empty dict before the plan has started."""
    plan = ns.get("ModelCandidate", candidate)["status"].get("plan") or {}
    return plan["steps"][index] if plan.get("steps") else {}


def wait_for_observations(ns, candidate, index, more_than=0):
    """Returns the status of step `index` once its observation count exceeds `more_than`."""
    wait_until(lambda: (find_step(ns, candidate, index).get("observations") or 0) > more_than)
    return find_step(ns, candidate, index)


def wait_for_cleanup(ns, name=b.NAME):
    def list_copies():
        copies = [body for kind in ("ReplicaSet", "Pod", "Service") for body in ns.list(kind, COPY)]
        return [body for body in copies if body["metadata"]["labels"][COPY].startswith(f"{name}-")]

    wait_until(lambda: not list_copies(), f"deletion of the copies of {name}")
    if route := ns.find("HTTPRoute", name):
        assert "releasegate.dev" not in str([route["metadata"].get(key) for key in ("labels", "annotations")])
        assert get_weights(ns, name) == [1]
        assert "filters" not in route["spec"]["rules"][0]
        assert "releasegate" not in get_spec_managers(route)
