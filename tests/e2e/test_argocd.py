"""examples/gitops under Argo CD's application controller, with prune and selfHeal.

The scenarios share one Argo CD and run concurrently, because each spends most of its time waiting.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import groupby

import pytest

from dev import builders as b
from dev.argocd import run_argocd
from dev.git_repository import EXAMPLE_DIRECTORY
from dev.polling import wait_until
from examples.canary import workload
from examples.canary.fixtures import gateway_crds, prometheus
from examples.canary.fixtures.load_generator import generate_load, get_failures
from examples.gitops import demo
from tests.e2e import rollout_fixtures
from tests.e2e.gitops_fixtures import (
    NAME,
    assert_deleted_pod_is_replaced,
    is_pod_ready,
    list_prompts,
    write_release,
)
from tests.e2e.stateful_set_fixtures import run_stateful_set_scenario

pytestmark = pytest.mark.xdist_group("prometheus")
HOOK_ANNOTATION = "argocd.argoproj.io/hook"
FAILED_VERDICT = "the pass rate is 0.6 over 100 examples"


def test_every_scenario_passes_under_argo_cd(cluster, new_namespace, models, tmp_path):
    gateway_crds.install_crds(cluster.admin)
    with (
        prometheus.scrape_cluster(cluster, tmp_path),
        run_argocd(cluster) as argocd,
        ThreadPoolExecutor(5) as executor,
    ):
        futures = [
            executor.submit(run_promotion_scenario, cluster, argocd, new_namespace(), new_namespace()),
            executor.submit(run_hook_scenario, argocd, new_namespace(), models),
            executor.submit(run_pruning_scenario, argocd, new_namespace(), models),
            executor.submit(run_stateful_set_scenario, argocd, new_namespace(), models),
            executor.submit(run_canary_scenario, cluster, argocd, new_namespace(), tmp_path),
        ]
        if errors := [error for future in futures if (error := future.exception())]:
            raise ExceptionGroup("failed scenarios", errors)


def run_hook_scenario(argocd, ns, models):
    """The example's Application settings, with a PostSync hook."""
    repository = argocd.create_repository("hook")
    add_post_sync_hook(repository, models.v1)
    application = deploy_first_model(argocd, ns, repository, models)
    assert_hook_ran_after_rollout(ns, models.v1, expected_hook_count=1)

    write_release(repository, "v2", models.v2, passed=60)
    repository.commit("Release a bad model")
    assert FAILED_VERDICT in application.wait_for_failed_sync()
    assert_deleted_pod_is_replaced(ns, NAME, models.v1, "prompt v1")
    assert len(list_hooks(ns)) == 1

    repository.revert()
    application.wait_until_healthy()
    assert not ns.is_held(NAME) and list_prompts(ns) == {"prompt v1"}
    assert_deleted_pod_is_replaced(ns, NAME, models.v1, "prompt v1")

    with repository.edit_yaml("app/kustomization.yaml") as kustomization:
        replacements = kustomization.pop("replacements")
    with repository.edit_yaml("app/deployment.yaml") as deployment:
        deployment["metadata"]["annotations"] = {"releasegate.dev/candidate-grace-seconds": "3"}
        deployment["spec"]["template"]["spec"]["containers"][0]["image"] = models.v3
    repository.commit("Change the model without its candidate")
    assert "it needs a ModelCandidate" in application.wait_for_failed_sync()
    assert ns.is_held(NAME) and len(list_hooks(ns)) == 2

    with repository.edit_yaml("app/kustomization.yaml") as kustomization:
        kustomization["replacements"] = replacements
    with repository.edit_yaml("app/deployment.yaml") as deployment:
        del deployment["metadata"]["annotations"]
    write_release(repository, "v3", models.v3, passed=96)
    repository.commit("Release a good model")
    application.wait_until_healthy()
    assert_hook_ran_after_rollout(ns, models.v3, expected_hook_count=3)
    assert_deleted_pod_is_replaced(ns, NAME, models.v3, "prompt v3")

    ns.run("releasegate", "rollback", NAME, "--reason", "wrong answers")
    application.wait_until_degraded()  # selfHeal has applied the rejected model again
    wait_until(lambda: ns.is_held(NAME), "the rejected model to be held")
    assert_deleted_pod_is_replaced(ns, NAME, models.v1, "prompt v1")

    write_release(repository, "v2", models.v2, passed=60)
    repository.commit("Release the bad model again")
    assert FAILED_VERDICT in application.wait_for_failed_sync()
    assert models.v2 not in ns.get_recorded_images()
    ns.run("releasegate", "override", NAME, "--reason", "it is urgent")
    application.wait_until_healthy()
    assert_hook_ran_after_rollout(ns, models.v2, expected_hook_count=4)
    wait_until(lambda: list_prompts(ns) == {"prompt v1", "prompt v2"}, "the rejected prompt to be pruned")


def run_pruning_scenario(argocd, ns, models):
    """Client-side apply, with no hook and no retry."""
    repository = argocd.create_repository("pruning")
    sync_policy = {"syncOptions": [], "retry": {"limit": 0}}
    application = deploy_first_model(argocd, ns, repository, models, **sync_policy)
    ns.patch("EvalConfig", NAME, {"spec": {"gates": {"regression": {}}}})

    write_release(repository, "v2", models.v2, passed=60)
    repository.commit("Release a bad model")
    application.wait_until_degraded()
    application.wait_until_synced()
    assert ns.is_held(NAME)
    assert_deleted_pod_is_replaced(ns, NAME, models.v1, "prompt v1")

    write_release(repository, "v3", models.v3, passed=96)
    repository.commit("Release a good model, whose baseline is no longer in Git")
    application.wait_until_healthy()
    gates = ns.wait_for_phase(NAME, "Promoted")["status"]["gates"]
    assert {gate["name"]: gate["outcome"] for gate in gates}["regression"] == "Passed"
    assert list_prompts(ns) == {"prompt v1", "prompt v3"}

    old_uid = ns.get("Deployment", NAME)["metadata"]["uid"]
    write_release(repository, "v2", models.v2, passed=60)
    with repository.edit_yaml("app/deployment.yaml") as deployment:
        deployment["metadata"]["annotations"] = {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}
    repository.commit("Release the bad model by re-creating the Deployment")
    application.wait_until_degraded()
    new_uid = ns.get("Deployment", NAME)["metadata"]["uid"]
    assert new_uid != old_uid and ns.is_held(NAME)
    ns.wait_for_phase(NAME, "Blocked")
    wait_until(lambda: ns.get("Deployment", NAME)["status"].get("readyReplicas"), "v3 to be restored")
    assert_deleted_pod_is_replaced(ns, NAME, models.v3, "prompt v3")
    application.wait_until_synced()
    assert ns.get("Deployment", NAME)["metadata"]["uid"] == new_uid

    repository.revert()
    application.wait_until_healthy()
    assert ns.get_serving_images(NAME) == {models.v3} and models.v2 not in ns.get_recorded_images()


def run_canary_scenario(cluster, argocd, ns, directory):
    old_image, new_image = (workload.build_image(cluster, version) for version in ("v1", "v3"))
    repository = argocd.create_repository("canary")

    def commit_model(version, image):
        evidence = ns.store_evidence(version, b.build_results_csv(95, model=image))
        manifests = [
            rollout_fixtures.build_deployment(image),
            workload.build_service(b.NAME),
            workload.build_route(b.NAME, "traefik"),
            b.build_candidate(b.NAME, image, evidence),
        ]
        repository.write_yaml("canary/manifests.yaml", *manifests)
        repository.commit(f"Release {version}")

    ns.apply(b.build_eval_config(canary=rollout_fixtures.build_canary((50, 30), (100, 30))))
    ns.start_recording("HTTPRoute")
    with rollout_fixtures.run_traefik(ns, directory) as port:
        commit_model("v1", old_image)
        application = argocd.create_application(ns, repository, "canary")
        application.wait_until_healthy()

        # The plan starts only if the incumbent has traffic, and then stays at its first step without any.
        with generate_load("127.0.0.1", port):
            wait_until(
                lambda: prometheus.run_query(f'rate(http_requests_total{{namespace="{ns.name}"}}[1m]) > 0')
            )
        commit_model("v3", new_image)
        ns.wait_for_phase(b.NAME, "Canary")
        wait_until(lambda: rollout_fixtures.get_weights(ns) == [50, 50], "the canary's first step")
        assert application.wait_until_synced()["health"]["status"] == "Progressing"
        assert rollout_fixtures.get_weights(ns) == [50, 50]
        assert_deleted_pod_is_replaced(ns, b.NAME, old_image)
        wait_until(lambda: rollout_fixtures.send_request("127.0.0.1", port) == ("v1", 200), "v1 to respond")

        with generate_load("127.0.0.1", port) as responses:
            ns.wait_for_phase(b.NAME, "Promoted")
            rollout_fixtures.wait_for_cleanup(ns)
        application.wait_until_healthy()
    assert not get_failures(responses) and ns.get_serving_images() == {new_image}
    weight_history = (
        [ref["weight"] for ref in route["spec"]["rules"][0]["backendRefs"]]
        for route in ns.list_recorded_versions("HTTPRoute")
    )
    assert [weights for weights, _ in groupby(weight_history)] == [[1], [50, 50], [0, 100], [1]]


def run_promotion_scenario(cluster, argocd, staging, production):
    demo.run_scenario(cluster, argocd, staging, production)

    staging_times, production_times = map(get_first_pod_times, (staging, production))
    # The prompt that staging blocked passed all other gates of production, and got no serving Pod there.
    candidates = production.list_recorded_objects("ModelCandidate")
    assert [item["status"]["phase"] for item in candidates] == ["Promoted", "AwaitingUpstream", "Promoted"]
    wait_until(lambda: len(production.list("ModelCandidate")) == 1, "deletion of the superseded candidates")
    assert staging_times.keys() == production_times.keys()
    assert len(production_times) == 2 and len({prompt_name for _, prompt_name in production_times}) == 1
    for model, staging_time in staging_times.items():
        assert (production_times[model] - staging_time).total_seconds() >= demo.MIN_DURATION_SECONDS
    assert '"model": "prefix"' in production.kubectl("logs", "job/smoke-test").stdout


def deploy_first_model(argocd, ns, repository, models, **sync_policy):
    ns.kubectl("apply", "-f", EXAMPLE_DIRECTORY / "policy")
    write_release(repository, "v1", models.v1, passed=96)
    repository.commit("Release the first model")
    application = argocd.create_application(ns, repository, "app", **sync_policy)
    application.wait_until_healthy()
    return application


def add_post_sync_hook(repository, image):
    pod_spec = b.build_pod_spec(image, command=["true"]) | {"restartPolicy": "Never"}
    hook = b.build_manifest("batch/v1", "Job", "hook", spec={"template": {"spec": pod_spec}})
    hook["metadata"]["annotations"] = {HOOK_ANNOTATION: "PostSync"}
    repository.write_yaml("app/hook.yaml", hook)
    with repository.edit_yaml("app/kustomization.yaml") as kustomization:
        kustomization["resources"].append("hook.yaml")


def list_hooks(ns):
    jobs = ns.list_recorded_objects("Job")
    return [job for job in jobs if HOOK_ANNOTATION in job["metadata"].get("annotations", {})]


def assert_hook_ran_after_rollout(ns, image, expected_hook_count):
    """Compares resourceVersions, which order all writes."""
    hooks = list_hooks(ns)
    assert len(hooks) == expected_hook_count and hooks[-1]["status"]["succeeded"] == 1
    hook_uid = hooks[-1]["metadata"]["uid"]
    first_hook = next(job for job in ns.list_recorded_versions("Job") if job["metadata"]["uid"] == hook_uid)
    first_ready_pod = next(
        pod
        for pod in list_deployment_pod_versions(ns, NAME)
        if pod["spec"]["containers"][0]["image"] == image and is_pod_ready(pod)
    )
    assert int(first_ready_pod["metadata"]["resourceVersion"]) < int(
        first_hook["metadata"]["resourceVersion"]
    )


def list_deployment_pod_versions(ns, name):
    return [pod for pod in ns.list_recorded_versions("Pod") if pod["metadata"]["labels"].get("app") == name]


def get_first_pod_times(ns):
    """Returns the creation time of each model's first Pod, by (--model flag, prompt ConfigMap)."""
    creation_times = {}
    for pod in list_deployment_pod_versions(ns, demo.NAME):
        model = (pod["spec"]["containers"][0]["args"][0], pod["spec"]["volumes"][0]["configMap"]["name"])
        creation_times.setdefault(model, datetime.fromisoformat(pod["metadata"]["creationTimestamp"]))
    return creation_times
