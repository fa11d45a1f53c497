"""`collect.createCandidates`. The harness runs no collector, so stored results replace that one step."""

import json
from collections import Counter

import pytest

from dev.builders import build_candidate, build_deployment, build_eval_config, build_results_csv
from releasegate.api.evidence import FileRef
from releasegate.controller.collection.coordinator import CollectionCoordinator
from releasegate.evaluation.collector.cache_key import CollectedEvidence
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_denied,
    assert_v2_held,
    list_verdicts,
    run_successfully,
)

V4 = V3.replace("3" * 64, "4" * 64)
REQUESTER, SUBMITTER = "releasegate.dev/requested-by", "releasegate.dev/submitted-by"
SIGN_OFF = {"humanSignoff": {}}


@pytest.fixture
def collections(ns, monkeypatch):
    """The roles that were collected, by request id. V4 fails, and the other models pass."""
    collected = {}

    async def collect_stored_results(self, role, tasks):
        if not tasks:
            return {}
        collected[self._inputs.request_id, role] = role
        image = self._inputs.spec.model.image if role == "candidate" else V1
        name = f"results-{image[-1]}-{self._inputs.spec.attempt}"
        results = build_results_csv(5 if image == V4 else 100, model=name)
        reference = FileRef.parse(ns.store_evidence(name, results))
        return {task.benchmark: CollectedEvidence([reference], {}) for task in tasks}

    monkeypatch.setattr(CollectionCoordinator, "_run_tasks", collect_stored_results)
    return collected


pytestmark = pytest.mark.usefixtures("collections")


def build_policy(create_candidates=True, **spec):
    collect = {
        "storage": "pvc://evidence/collected",
        "createCandidates": create_candidates,
        "container": {"image": "registry.invalid/collector"},
    }
    return build_eval_config(collect=collect, **spec)


def adopt_v1(operator, ns, **options):
    ns.apply(build_policy(**options))
    operator.adopt(ns, V1)


def create_user(ns, name):
    return ns.impersonate_user(name, "releasegate-on-call", "releasegate-approver")


def set_image(user, image):
    user.kubectl("set", "image", "deployment/bot", f"server={image}")


def list_phases(ns):
    return {item["spec"]["model"]["image"]: item["status"]["phase"] for item in ns.list("ModelCandidate")}


def sign_off(operator, ns, user):
    (candidate,) = ns.list("ModelCandidate")
    return operator.run_cli(user, "sign-off", candidate["metadata"]["name"], "--reason=reviewed")


def test_one_change_releases_a_model_and_superseded_candidates_are_deleted(operator, ns, collections):
    adopt_v1(operator, ns, gates={"regression": {}})
    assert list_phases(ns) == {}
    set_image(ns, V2)
    run_successfully(operator, ns, "wait", "deployment/bot", "--timeout=60s")
    assert (ns.get_serving_images(), list_phases(ns)) == ({V2}, {V2: "Promoted"})
    apply_and_settle(operator, ns, build_deployment(V4))
    assert (ns.get_serving_images(), list_phases(ns)) == ({V2}, {V2: "Promoted", V4: "Blocked"})
    apply_and_settle(operator, ns, build_deployment(V3))
    assert (ns.get_serving_images(), list_phases(ns)) == ({V3}, {V3: "Promoted"})
    # Only the adopted model had no results. Each later baseline is the promoted model's evidence.
    assert Counter(collections.values()) == {"candidate": 3, "incumbent": 1}


def test_baseline_outlives_the_promoted_candidate(operator, ns, collections):
    operator.restart(receipts_kept=0)
    adopt_v1(operator, ns, gates={"regression": {}})
    for image in (V2, V3, V2):
        apply_and_settle(operator, ns, build_deployment(image))
    assert list_phases(ns) == {}
    apply_and_settle(operator, ns, build_deployment(V4))
    assert list_phases(ns) == {V4: "Blocked"}
    assert Counter(collections.values())["incumbent"] == 1


def test_no_candidate_is_created_when_disabled(operator, ns):
    adopt_v1(operator, ns, create_candidates=False)
    apply_and_settle(operator, ns, build_deployment(V2))
    assert list_phases(ns) == {}
    assert_v2_held(ns)


def test_no_candidate_is_created_for_a_mutable_tag(operator, ns):
    adopt_v1(operator, ns)
    apply_and_settle(operator, ns, build_deployment("registry.invalid/model:latest"))
    assert (ns.is_held(), list_phases(ns)) == (True, {})


def test_failed_attempt_of_a_user_is_not_evaluated_again(operator, ns):
    adopt_v1(operator, ns, create_candidates=False)
    apply_and_settle(operator, ns, build_candidate("mine", V4, attempt=2), build_deployment(V4))
    apply_and_settle(operator, ns, build_policy())
    assert [item["metadata"]["name"] for item in ns.list("ModelCandidate")] == ["mine"]
    ns.delete("ModelCandidate", "mine")
    operator.settle(ns)
    assert (list_phases(ns), list_verdicts(ns)) == ({V4: "Blocked"}, ["Failed"])


def test_requester_is_the_submitter_and_cannot_sign_off(operator, ns):
    adopt_v1(operator, ns, gates=SIGN_OFF)
    alice, bob = create_user(ns, "alice"), create_user(ns, "bob")
    set_image(alice, V2)
    ns.kubectl("replace", "-f-", input=json.dumps(build_deployment(V2, env={"LOG": "debug"})))
    operator.settle(ns)
    assert "alice submitted this candidate" in sign_off(operator, ns, alice).stderr
    assert_v2_held(ns)
    assert sign_off(operator, ns, bob).returncode == 0
    assert ns.get_serving_images() == {V2}
    assert REQUESTER not in ns.get("Deployment", "bot")["metadata"]["annotations"]


@pytest.mark.parametrize("subresource", [[], ["status"]], ids=["resource", "status"])
def test_requester_annotation_cannot_name_another_user(operator, ns, subresource):
    adopt_v1(operator, ns, gates=SIGN_OFF)
    set_image(ns, V2)
    model_id = ns.get("Deployment", "bot")["metadata"]["annotations"][REQUESTER].split()[0]
    with assert_denied("only admission sets"):
        ns.patch(
            "Deployment", "bot", {"metadata": {"annotations": {REQUESTER: f"{model_id} bob"}}}, *subresource
        )


def test_change_with_operator_down_cannot_be_signed_off_until_resubmitted(operator, ns):
    adopt_v1(operator, ns, gates=SIGN_OFF)
    alice, bob = create_user(ns, "alice"), create_user(ns, "bob")
    set_image(bob, V3)
    with operator.stop_temporarily():
        set_image(alice, V2)
    operator.settle(ns)
    assert "is not known" in sign_off(operator, ns, alice).stderr
    assert_v2_held(ns)
    ns.patch("ModelCandidate", ns.list("ModelCandidate")[0]["metadata"]["name"], {"spec": {"attempt": 2}})
    operator.settle(ns)
    assert ns.list("ModelCandidate")[0]["metadata"]["annotations"][SUBMITTER] == "admin"
    assert sign_off(operator, ns, bob).returncode == 0


def test_name_conflict_is_reported_and_the_other_candidate_is_kept(operator, ns):
    adopt_v1(operator, ns)
    set_image(ns, V2)
    name = "bot-" + ns.get("Deployment", "bot")["metadata"]["annotations"][REQUESTER][:12]
    apply_and_settle(operator, ns, build_candidate(name, V3, deployment="other"))
    assert_v2_held(ns)
    assert ns.get("ModelCandidate", name)["spec"]["deployment"] == "other"
    assert "CandidateNotGenerated" in [event["reason"] for event in ns.list_events("Deployment", "bot")]
