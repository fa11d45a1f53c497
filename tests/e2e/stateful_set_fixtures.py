"""The StatefulSet scenario under Argo CD, and the queries that it shares with the other appliers."""

from dev import builders as b
from dev.polling import wait_until

WORKLOAD = {"kind": "StatefulSet", "name": b.NAME}


def is_held(ns):
    return "releasegate.dev/requested" in ns.get("StatefulSet", b.NAME)["metadata"].get("annotations", {})


def get_scheduled_images(ns):
    """Return the images of the StatefulSet's Pods that have ever had a node."""
    pods = [pod for pod in ns.list_recorded_objects("Pod") if pod["metadata"]["labels"].get("app") == b.NAME]
    return {pod["spec"]["containers"][0]["image"] for pod in pods if pod["spec"].get("nodeName")}


def wait_until_serving(ns, image):
    __tracebackhide__ = True
    wait_until(lambda: ns.get_serving_images() == {image}, f"only {image} to serve")


def run_stateful_set_scenario(argocd, ns, models):
    """The example's Application settings, with the candidate in the same commit."""
    repository = argocd.create_repository("stateful-set")
    ns.apply(b.build_eval_config())

    def commit_model(name, passed):
        image = getattr(models, name)
        results = ns.store_evidence(name, b.build_results_csv(passed, model=image))
        candidate = b.build_candidate("bot", image, results, workload=WORKLOAD)
        repository.write_yaml("stateful-set/app.yaml", b.build_stateful_set(image), candidate)
        repository.commit(f"Release {name}")

    commit_model("v1", 96)
    application = argocd.create_application(ns, repository, "stateful-set")
    application.wait_until_healthy()
    commit_model("v2", 60)
    application.wait_until_degraded()
    application.wait_until_synced()
    assert is_held(ns)
    repository.revert()
    application.wait_until_healthy()
    assert not is_held(ns)
    commit_model("v3", 96)
    application.wait_until_healthy()
    wait_until_serving(ns, models.v3)
    assert get_scheduled_images(ns) == {models.v1, models.v3}
