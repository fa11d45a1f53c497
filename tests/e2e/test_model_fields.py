"""Every kind of model field, against the API server's own defaulting of the Pod template."""

from dev import builders as b
from dev.polling import wait_until
from tests.e2e.rbac_users import (
    create_user,
    expect_forbidden,
    list_history_types,
    wait_for_history,
    wait_for_serving_images,
)

FIELDS = ["image", "command", "args", "env:MODEL", "env:MODEL_PATH", "volume:weights", "initContainer:fetch"]
SERVE = {"command": ["/bin/busybox"], "args": ["sleep", "3600"]}


def build_weights(version, text=None, immutable=True):
    return b.build_manifest(
        "v1", "ConfigMap", f"weights-{version}", immutable=immutable, data={"w": text or version}
    )


def build_model(image, version):
    return {
        "image": image,
        **SERVE,
        "env": {"MODEL": version, "MODEL_PATH": "/models/$(MODEL)"},
        "volumes": {"weights": {"configMap": {"name": f"weights-{version}"}, "subPath": "w"}},
        "initContainers": {"fetch": {"image": image, "command": ["/bin/busybox", "echo", version]}},
    }


def build_deployment(image, version, config="bot"):
    values = build_model(image, version)
    mounts = [{"name": "weights", "mountPath": "/w", "subPath": "w"}]
    manifest = b.build_deployment(image, config=config, env=values["env"], volumeMounts=mounts, **SERVE)
    pod = manifest["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "weights", "configMap": {"name": f"weights-{version}"}}]
    pod["initContainers"] = [
        b.build_pod_spec(**values["initContainers"]["fetch"])["containers"][0] | {"name": "fetch"}
    ]
    return manifest


def test_a_model_of_every_kind_of_field_is_held_released_and_bound_to_its_config_map(ns, models):
    ns.apply(b.build_eval_config(target={"modelFields": FIELDS}), build_weights("a"), build_weights("b"))
    ns.apply(build_deployment(models.v1, "a", config=None))
    ns.wait_for_rollout()
    ns.apply(build_deployment(models.v1, "a"))
    wait_for_history(ns, "Adoption")
    ns.apply(build_deployment(models.v1, "b"))
    assert ns.is_held()
    ns.submit("b", models.v1, model=build_model(models.v1, "b"))
    ns.wait_for_phase("b", "Promoted")

    wait_until(lambda: ns.get("ReleaseLedger", "bot")["spec"]["configMaps"].keys() == {"weights-b"})
    ns.delete("ConfigMap", "weights-b")
    with expect_forbidden("depends on the ConfigMap weights-b"):
        ns.create(build_weights("b", "other"))
    ns.create(build_weights("b"))

    # No serving model depends on weights-a, so it can be created with other content, as another model.
    for replaced, expected_warning in (
        (build_weights("a", "other"), "is not released"),
        (build_weights("a", immutable=False), "is not immutable"),
    ):
        ns.delete("ConfigMap", "weights-a")
        ns.apply(replaced, build_deployment(models.v1, "b"), build_deployment(models.v1, "a"))
        assert ns.is_held() and expected_warning in ns.warnings


def test_an_added_model_field_is_gated_and_rollback_still_works(ns, models):
    ns.apply(b.build_eval_config())
    ns.adopt(models.v1, env={"MODEL": "a"})
    ns.apply(b.build_deployment(models.v2, env={"MODEL": "a"}))
    ns.submit("v2", models.v2)
    ns.wait_for_phase("v2", "Promoted")
    ns.apply(b.build_eval_config(target={"modelFields": ["image", "env:MODEL"]}))
    wait_for_history(ns, "Adoption", "Promotion", "Binding")
    assert ns.get("ModelCandidate", "v2")["status"]["phase"] == "Promoted"
    ns.apply(b.build_deployment(models.v2, env={"MODEL": "b"}))
    assert ns.is_held()
    create_user(ns, "on-call").run("releasegate", "rollback", "bot", "--no-wait", "--to", models.v1)
    wait_for_serving_images(ns, models.v1)
    wait_until(lambda: list_history_types(ns)[3:] == ["Reject", "Rollback"])
