"""Under Argo CD, a one-line commit is collected, gated and promoted in staging, and then in production."""

import time

from dev.argocd import ArgoCd, run_argocd
from dev.argocd_application import Application
from dev.cluster import Cluster
from dev.demo_output import print_step, run_and_print
from dev.git_repository import EXAMPLE_DIRECTORY, GitRepository
from dev.namespace import Namespace
from dev.polling import wait_until

SEALED = True  # Argo CD runs in the sealed node's network, and the collections need its volumes.
NAME = "router"
MIN_DURATION_SECONDS = 10
_PLACEHOLDER_DIGEST = f"sha256:{'1' * 63}a"


def run_demo(cluster: Cluster, ns: Namespace) -> None:
    staging, production = (cluster.create_namespace(name, unique=False) for name in ("staging", "production"))
    with run_argocd(cluster) as argocd:
        run_scenario(cluster, argocd, staging, production)


def run_scenario(cluster: Cluster, argocd: ArgoCd, staging: Namespace, production: Namespace) -> None:
    def commit_change(subject: str, file_name: str, old: str, new: str) -> None:
        repository.replace_text(f"promotion/base/{file_name}", old, new)
        repository.commit(subject)
        run_and_print(staging, "git", "-C", str(repository.directory), "show", "--format=%s", "--unified=0")

    print_step(
        "1. Argo CD syncs two overlays of one base. Production requires that a model served in staging."
    )
    repository = argocd.create_repository("promotion")
    _configure_example(cluster, repository, staging)
    repository.commit("Deploy the ticket router")
    applications = []
    for overlay, ns in {"staging": staging, "production": production}.items():
        ns.create_volume("evidence")
        ns.kubectl("apply", "-k", repository.directory / "promotion/policy" / overlay)
        applications.append(argocd.create_application(ns, repository, f"promotion/{overlay}"))
    _wait_until_deployed(argocd, applications, "whole-word")

    print_step(
        "2. A commit removes a keyword from the prompt. Staging blocks it, so production never gets it."
    )
    commit_change("Shorten the prompt", "prompt.txt", "shipping: parcel ", "shipping: ")
    for application in applications:
        print(f"  {application.name}: Degraded: {application.wait_for_failed_sync()}", flush=True)
        _check_response(application.destination, "whole-word")

    print_step("3. Both syncs are being retried, so they apply the revert.")
    repository.revert()
    start_time = time.monotonic()
    wait_until(lambda: not staging.is_held(NAME) and not production.is_held(NAME), "both holds to be lifted")
    print(f"  Both holds were lifted {time.monotonic() - start_time:.1f} s after the commit.", flush=True)
    _wait_until_deployed(argocd, applications, "whole-word")

    print_step(
        "4. A commit changes the model. The operator creates each candidate and collects its evidence."
    )
    commit_change("Match keywords by prefix", "deployment.yaml", "--model=whole-word", "--model=prefix")
    for application in applications:
        application.wait_until_applied()
        ns = application.destination
        run_and_print(ns, "releasegate", "wait", f"deployment/{NAME}", f"--namespace={ns.name}")
    _wait_until_deployed(argocd, applications, "prefix")

    print_step("5. Production's PostSync hook reached the new model, and each step has a signed receipt.")
    run_and_print(production, "kubectl", "logs", "job/smoke-test")
    run_and_print(production, "kubectl", "get", "evaluationreceipts")


def _configure_example(cluster: Cluster, repository: GitRepository, staging: Namespace) -> None:
    """Replaces the placeholder image, and shortens the durations."""
    files = {"app/serve.py": (EXAMPLE_DIRECTORY / "serve.py").read_text()}
    image = cluster.load_python_image(NAME, files, ["python", "-S", "/app/serve.py"])
    image_name, digest = image.split("@")
    repository.replace_text("promotion/base/kustomization.yaml", "registry.example.com/router", image_name)
    repository.replace_text("promotion/base/kustomization.yaml", _PLACEHOLDER_DIGEST, digest)
    policy_path = "promotion/policy/production/kustomization.yaml"
    repository.replace_text(policy_path, "namespace: staging", f"namespace: {staging.name}")
    repository.replace_text(policy_path, "minDuration: 1h", f"minDuration: {MIN_DURATION_SECONDS}s")
    annotations = 'metadata:\n  annotations: {releasegate.dev/candidate-grace-seconds: "5"}\n  name:'
    repository.replace_text("promotion/base/deployment.yaml", "metadata:\n  name:", annotations)


def _wait_until_deployed(argocd: ArgoCd, applications: list[Application], expected_model: str) -> None:
    for application in applications:
        application.wait_until_healthy()
        _check_response(application.destination, expected_model)
    columns = "NAME:.metadata.name,SYNC:.status.sync.status,HEALTH:.status.health.status"
    names = [application.name for application in applications]
    run_and_print(argocd.namespace, "kubectl", "get", "applications", *names, f"-o=custom-columns={columns}")


def _check_response(ns: Namespace, expected_model: str) -> None:
    response = ns.request_service(NAME, body={"input": "my parcel is late"})
    if response != (expected := {"model": expected_model, "queue": "shipping"}):
        raise AssertionError(f"the Service in {ns.name} returned {response}, expected {expected}")
