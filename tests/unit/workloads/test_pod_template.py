"""Reading and writing the model fields of a Pod template."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.ledger import ModelEntry
from releasegate.release.identity import identify_candidate
from releasegate.release.ledger import get_hold_reason
from releasegate.workloads.pod_template import write_model
from releasegate.workloads.reader import identify_template
from tests.support.release import EMPTY, build_image

MOUNT = [{"name": "w", "mountPath": "/w"}]


def build_template(pod=None, **container):
    return {
        "spec": {"containers": [{"name": "server", "image": build_image("a"), **container}], **(pod or {})}
    }


def build_target(*fields, **options):
    return Target.parse({"modelFields": list(fields), **options})


def build_env(*pairs):
    return [{"name": name, "value": value} for name, value in pairs]


def build_volumes(**source):
    return {"volumes": [{"name": "w", **source}]}


@pytest.mark.parametrize(
    ("fields", "template", "message"),
    [
        (["env:M"], build_template(), "M is missing"),
        (["env:M"], build_template(envFrom=[{"configMapRef": {"name": "x"}}]), "envFrom"),
        (["env:M"], build_template(env=[{"name": "M", "valueFrom": {"secretKeyRef": {}}}]), "valueFrom"),
        (["env:M"], build_template(env=build_env(("M", "a"), ("M", "b"))), "listed twice"),
        (["env:M"], build_template(env=build_env(("V", "1"), ("M", "s3://$(V)"))), "$(V)"),
        (["env:M", "env:V"], build_template(env=build_env(("M", "$(V)"), ("V", "1"))), "$(V)"),
        (["args"], build_template(args=["$$$(V)"]), "$(V)"),
        (["image"], build_template({"containers": [{"name": "a"}, {"name": "b"}]}), "several containers"),
        (["volume:w"], build_template(build_volumes(nfs={"path": "/a"})), "not mounted"),
        (
            ["volume:w"],
            build_template(build_volumes(secret={"secretName": "x"}), volumeMounts=MOUNT),
            "cannot be pinned",
        ),
        (
            ["volume:w"],
            build_template(build_volumes(configMap={"name": "x"}), volumeMounts=MOUNT),
            "does not exist",
        ),
        (
            ["volume:w"],
            build_template(build_volumes(nfs={}), volumeMounts=[MOUNT[0] | {"subPathExpr": "$(V)"}]),
            "subPathExpr",
        ),
        (["initContainer:i"], build_template(), "i is missing"),
        (["initContainer:i"], build_template({"initContainers": [{"name": "i", "args": ["$(V)"]}]}), "$(V)"),
        (
            ["initContainer:i"],
            build_template({"initContainers": [{"name": "i", "envFrom": [{}]}]}),
            "envFrom",
        ),
    ],
)
def test_unresolved_model_is_released_only_with_the_exact_adopted_template(fields, template, message):
    model = identify_template(template, build_target(*fields), {})
    served = EMPTY.replace(models={model.id: ModelEntry(label="", served=1)})
    assert message in get_hold_reason(EMPTY, model, None) and get_hold_reason(served, model, None) is None
    template["spec"]["containers"][0]["envFrom"] = [{"prefix": "ANY"}]
    assert get_hold_reason(served, identify_template(template, build_target(*fields), {}), None)


def test_renamed_container_is_unresolved_and_an_escaped_dollar_is_literal():
    assert (
        "main is missing"
        in identify_template(build_template(), build_target("image", container="main"), {}).unclear
    )
    assert identify_template(build_template(args=["$$(V)"]), build_target("args"), {}).unclear is None


def test_sub_path_is_part_of_the_model_identity():
    claim = build_volumes(persistentVolumeClaim={"claimName": "models"})
    mounts = ([MOUNT[0] | {"subPath": path}] for path in ("v1", "v2", ""))
    templates = [build_template(claim, volumeMounts=mount) for mount in mounts]
    assert len({identify_template(item, build_target("volume:w"), {}).id for item in templates}) == 3


texts = st.text("ab =/", max_size=4)


@given(letter=st.sampled_from("abc"), args=st.lists(texts, max_size=3), value=texts, path=texts)
def test_written_template_has_the_identity_of_the_candidate(letter, args, value, path):
    fields = build_target("image", "command", "args", "env:M", "volume:w", "initContainer:i")
    values = ModelValues(
        image=build_image(letter),
        command=args[:1],
        args=args,
        env={"M": value},
        volumes={"w": {"nfs": {"path": "/models", "readOnly": False}, "subPath": path}},
        init_containers={"i": {"image": build_image(letter), "args": args, "env": build_env(("X", value))}},
    )
    pod = build_volumes(emptyDir={}) | {"initContainers": [{"name": "i", "command": ["old"]}]}
    before = build_template(
        pod, env=build_env(("M", "old"), ("OTHER", "1"), ("M", "older")), volumeMounts=MOUNT
    )
    assert (
        identify_template(write_model(before, fields, values), fields, {}).id
        == identify_candidate(values, fields, {}).id
    )
