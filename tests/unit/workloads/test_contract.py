"""What every adapter must do, with the profiles of the chart and one for a custom kind."""

import copy
import json

import pytest
import yaml

from dev import ROOT
from dev.builders import build_deployment
from releasegate.api.candidate import ModelValues
from releasegate.api.evalconfig import Target
from releasegate.api.profile import WorkloadProfile
from releasegate.release.identity import identify_candidate
from releasegate.release.workload import Hold, PauseOwner
from releasegate.scaffold.workload_kinds import MODEL_PATHS, POD_SPEC_PATHS, detect_workload_model
from releasegate.workload_keys import build_key, format_key, get_resource_key, split_key
from releasegate.workloads import registry
from releasegate.workloads.reader import identify_template
from releasegate.workloads.retained import RetainAdapter
from tests.support.workload_kinds import CUSTOM_PROFILE, KIND_CASES, KindCase

V1, V2 = (f"registry.invalid/model@sha256:{digit * 64}" for digit in "12")
HELD = Hold(True, PauseOwner.GATE)
CHART_PROFILES = yaml.safe_load((ROOT / "charts/releasegate/values.yaml").read_text())["workloads"]


def build_apps_status(generation, is_complete):
    counts = {"replicas": 1, "availableReplicas": 1, "updatedReplicas": int(is_complete)}
    return {"observedGeneration": generation, **counts}


CASES = [
    *(
        KindCase("apps/v1", kind, lambda image: build_deployment(image)["spec"], build_apps_status, ())
        for kind in ("Deployment", "StatefulSet")
    ),
    *KIND_CASES,
]


@pytest.fixture(params=CASES, ids=lambda case: case.kind)
def case(request):
    profiles = CHART_PROFILES | {"Scorer": CUSTOM_PROFILE}
    registry.load_profiles(
        {kind: WorkloadProfile.parse(item | {"enabled": True}) for kind, item in profiles.items()}
    )
    return request.param


@pytest.fixture
def adapter(case):
    return registry.get_adapter(case.build_manifest(V1))


@pytest.fixture
def target(case):
    return Target.parse({"modelFields": case.model_fields})


def identify_request(adapter, resource, target):
    return identify_template(adapter.get_template(resource), target, {}).id


def test_template_and_candidate_have_one_identity(case, adapter, target):
    ids = [identify_request(adapter, case.build_manifest(image), target) for image in (V1, V2)]
    assert ids == [
        identify_candidate(ModelValues.parse(case.build_model(image)), target, {}).id for image in (V1, V2)
    ]
    assert ids[0] != ids[1]


def test_written_model_changes_nothing_else(case, adapter, target):
    template = adapter.get_template(case.build_manifest(V1))
    before = copy.deepcopy(template)
    written = adapter.write_model(template, target, ModelValues.parse(case.build_model(V2)))
    assert (written, template) == (adapter.get_template(case.build_manifest(V2)), before)


def test_unresolved_models_are_distinct(case, adapter):
    target = Target.parse({"modelFields": ["env:MISSING"]})
    models = [
        identify_template(adapter.get_template(case.build_manifest(image)), target, {}) for image in (V1, V2)
    ]
    assert all(model.unclear for model in models)
    assert models[0].id != models[1].id


@pytest.mark.parametrize("is_creation", [True, False])
def test_hold_keeps_the_request_and_a_release_restores_it(case, adapter, target, is_creation):
    requested, stored = case.build_manifest(V2), None if is_creation else case.build_manifest(V1)
    held = adapter.apply_hold(requested, HELD, stored)
    assert requested == case.build_manifest(V2)
    assert (adapter.get_hold(requested), adapter.get_hold(held)) == (Hold(), HELD)
    assert identify_request(adapter, held, target) == identify_request(adapter, requested, target)
    text = json.dumps(held["spec"])
    assert held["spec"].get("paused") or "schedulingGates" in text or V2[-8:] not in text
    released = adapter.apply_hold(held, Hold(), held)
    assert (released["spec"], adapter.get_hold(released)) == (requested["spec"], Hold())


def test_rollback_patch_requests_the_template(case, adapter):
    held = adapter.apply_hold(case.build_manifest(V2), HELD, case.build_manifest(V1))
    patch = json.dumps(adapter.build_rollback_patch(held, adapter.get_template(case.build_manifest(V1))))
    assert (V1[-8:] in patch, V2[-8:] in patch) == (True, False)


def test_rollout_is_complete_only_by_a_current_status(case, adapter):
    def is_complete(status):
        resource = case.build_manifest(V1) | {"status": status}
        resource["metadata"]["generation"] = 2
        return adapter.get_rollout_state(resource).is_complete

    assert is_complete(case.build_status(2, True))
    assert not is_complete({})
    if not case.child_labels:  # otherwise the children decide
        assert not is_complete(case.build_status(1, True))
        assert not is_complete(case.build_status(2, False))


def test_key_names_the_kind(case, adapter):
    key = get_resource_key(case.build_manifest(V1))
    assert (split_key(key), registry.find_adapter(key)) == ((case.kind.lower(), "bot"), adapter)
    assert format_key(key) == ("bot" if case.kind == "Deployment" else f"{case.kind.lower()}/bot")
    assert split_key(build_key(case.kind, "a.b")) == (case.kind.lower(), "a.b")
    adapter.validate_workload(case.build_manifest(V1))


@pytest.mark.parametrize("has_difference", [False, True])
def test_init_detects_a_model_that_the_adapter_reads(case, adapter, has_difference):
    manifest = case.build_manifest(V1)
    if has_difference and case.kind == "LeaderWorkerSet":
        manifest["spec"]["leaderWorkerTemplate"]["leaderTemplate"]["spec"]["containers"][0]["args"] = [
            "--model=a"
        ]
    fields = None if case.kind in POD_SPEC_PATHS else case.model_fields
    model = detect_workload_model(manifest, None, fields, {})
    assert identify_request(adapter, manifest, model.target) == model.identity.id
    assert identify_request(adapter, case.build_manifest(V2), model.target) != model.identity.id
    if isinstance(adapter, RetainAdapter) and not fields:
        assert MODEL_PATHS.get(case.kind, []) == adapter.profile.model_paths
