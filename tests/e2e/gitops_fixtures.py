"""Commits to examples/gitops/app, and assertions that the GitOps and Helm tests share."""

import hashlib

from dev import builders as b
from dev.namespace import get_condition
from dev.polling import wait_until

NAME = "support-bot"


def write_release(repository, version, image, passed):
    """Sets the image, and replaces the prompt, the Secret and the evidence with those of `version`."""
    results_csv, results_name = b.build_results_csv(passed, model=image), f"results-{version}"
    repository.write_yaml(
        "app/results.yaml",
        b.build_manifest("v1", "ConfigMap", results_name, data={"results.csv": results_csv}),
    )
    (repository.directory / "app/prompt.txt").write_text(f"prompt {version}")
    with repository.edit_yaml("app/kustomization.yaml") as kustomization:
        kustomization["resources"] = sorted({*kustomization["resources"], "results.yaml"})
        kustomization["secretGenerator"][0]["literals"] = [f"API_KEY={version}"]
    with repository.edit_yaml("app/candidate.yaml") as candidate:
        candidate["spec"]["model"]["image"] = image
        candidate["spec"]["evidence"]["results"] = {
            "uri": f"configmap://{results_name}/results.csv",
            "sha256": hashlib.sha256(results_csv.encode()).hexdigest(),
        }


def list_prompts(ns):
    config_maps = ns.list("ConfigMap")
    return {item["data"]["prompt.txt"] for item in config_maps if "prompt.txt" in item.get("data", {})}


def is_pod_ready(pod):
    return get_condition(pod, "Ready").get("status") == "True"


def assert_deleted_pod_is_replaced(ns, name, expected_image, expected_prompt=None):
    """Deletes a serving Pod of the Deployment `name`, and waits until its replacement is ready."""
    __tracebackhide__ = True
    selector = f"app={name}"
    wait_until(lambda: ns.get_serving_images(name) == {expected_image}, f"only {expected_image} to serve")
    pods = [pod for pod in ns.list("Pod", selector) if "deletionTimestamp" not in pod["metadata"]]
    old_names = {pod["metadata"]["name"] for pod in ns.list("Pod", selector)}
    ns.delete("Pod", pods[0]["metadata"]["name"])

    def find_replacement():
        new_pods = (pod for pod in ns.list("Pod", selector) if pod["metadata"]["name"] not in old_names)
        return next(filter(is_pod_ready, new_pods), None)

    pod_spec = wait_until(find_replacement, f"the replacement of the deleted Pod in {ns.name}")["spec"]
    (container,) = pod_spec["containers"]
    assert container["image"] == expected_image
    # The kubelet's cache can start a Pod whose ConfigMap or Secret is deleted, so these are read too.
    for source in container.get("envFrom", []):
        assert ns.find("Secret", source["secretRef"]["name"])
    if expected_prompt is not None:
        (volume,) = pod_spec["volumes"]
        assert ns.get("ConfigMap", volume["configMap"]["name"])["data"] == {"prompt.txt": expected_prompt}
