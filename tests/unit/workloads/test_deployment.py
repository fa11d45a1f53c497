"""The adapter for Deployments."""

from copy import deepcopy

import pytest

from releasegate.errors import InputError
from releasegate.names import HELD_LABEL
from releasegate.release.workload import Hold, RolloutState
from releasegate.workloads.adapter import PodSet
from releasegate.workloads.deployment import ADAPTER
from tests.support.release import MODELS, NOON

TEMPLATE = {"metadata": {"labels": {"app": "bot"}}, "spec": {"containers": [{"name": "server"}]}}
HOLDS = [Hold(), Hold(True), Hold(True, "gate"), Hold(True, "user"), Hold(False, "gate")]
TIMED_OUT = [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]


def build_deployment(status=None, **spec):
    """Build a Deployment whose two replicas have rolled out, unless `status` overrides its fields."""
    counts = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas", "readyReplicas"), 2)
    return {
        "metadata": {"name": "bot", "generation": 3, "labels": {"team": "search"}},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "bot"}}, "template": TEMPLATE, **spec},
        "status": {"observedGeneration": 3, **counts, **(status or {})},
    }


@pytest.mark.parametrize("previous", HOLDS)
@pytest.mark.parametrize("hold", HOLDS)
def test_apply_hold_changes_only_the_pause_and_the_hold_label(previous, hold):
    original = ADAPTER.apply_hold(build_deployment(), previous, None)
    copy = deepcopy(original)
    expected = build_deployment(paused=True) if hold.paused else build_deployment()
    if hold.owner:
        expected["metadata"]["labels"][HELD_LABEL] = hold.owner
    assert ADAPTER.apply_hold(original, hold, None) == expected
    assert ADAPTER.get_hold(expected) == hold
    assert original == copy


@pytest.mark.parametrize(
    ("hold", "label", "paused"), [(Hold(True, "gate"), "gate", True), (Hold(), None, None)]
)
def test_hold_patch_sets_or_removes_both_fields(hold, label, paused):
    expected = {"metadata": {"labels": {HELD_LABEL: label}}, "spec": {"paused": paused}}
    assert ADAPTER.build_hold_patch(hold) == expected


def test_rollback_patch_replaces_the_template_and_resumes_the_rollout():
    assert ADAPTER.build_rollback_patch({}, TEMPLATE) == [
        {"op": "replace", "path": "/spec/template", "value": TEMPLATE},
        {"op": "add", "path": "/spec/paused", "value": False},  # `replace` fails if the field is absent
    ]


@pytest.mark.parametrize(
    ("deployment", "is_complete", "is_stuck"),
    [
        (build_deployment(), True, False),
        (build_deployment(paused=True), False, False),
        (build_deployment({"observedGeneration": 2}), False, False),
        (build_deployment({"replicas": 3}), False, False),
        (build_deployment({"updatedReplicas": 1}), False, False),
        (build_deployment({"availableReplicas": 1}), False, False),
        (build_deployment({"updatedReplicas": 1, "conditions": TIMED_OUT}), False, True),
        (build_deployment({"observedGeneration": 2, "conditions": TIMED_OUT}), False, False),
    ],
)
def test_rollout_state_uses_only_the_status_of_the_current_generation(deployment, is_complete, is_stuck):
    state = ADAPTER.get_rollout_state(deployment)
    assert (state.replicas, state.ready_replicas, state.is_complete, state.is_stuck) == (
        2,
        2,
        is_complete,
        is_stuck,
    )


def test_unavailable_pod_leaves_a_rollout_incomplete_with_a_single_revision():
    state = ADAPTER.get_rollout_state(build_deployment({"availableReplicas": 1}))
    assert state == RolloutState(2, 2, is_complete=False, has_single_revision=True, available_replicas=1)


def test_rollout_state_defaults_to_one_replica_and_no_pods():
    assert ADAPTER.get_rollout_state({"metadata": {"generation": 1}, "spec": {}}) == RolloutState(
        1, 0, is_observed=False
    )


def test_revision_history_limit_of_zero_is_rejected():
    ADAPTER.validate_workload(build_deployment())
    ADAPTER.validate_workload(build_deployment(revisionHistoryLimit=1))
    with pytest.raises(InputError, match=r"spec\.revisionHistoryLimit"):
        ADAPTER.validate_workload(build_deployment(revisionHistoryLimit=0))


def test_revision_is_parsed_without_the_pod_template_hash_label():
    template = TEMPLATE | {"metadata": {"labels": {"app": "bot", "pod-template-hash": "1"}}}
    replica_set = {
        "metadata": {
            "name": "bot-1",
            "creationTimestamp": NOON,
            "annotations": {"deployment.kubernetes.io/revision": "12"},
        },
        "spec": {"replicas": 3, "template": template},
        "status": {"availableReplicas": 2},
    }
    revision = ADAPTER.parse_revision(replica_set, MODELS["a"])
    assert (revision.number, revision.creation_order) == (12, (NOON, "bot-1"))
    assert (revision.replicas, revision.available_replicas) == (3, 2)
    assert revision.template == TEMPLATE
    assert "pod-template-hash" in revision.resource["spec"]["template"]["metadata"]["labels"]


def test_pod_set_has_all_selector_keys_and_the_revision_selector_only_match_labels():
    expressions = [{"key": "track", "operator": "Exists"}]
    selector = {"matchLabels": {"app": "bot", "tier": "web"}, "matchExpressions": expressions}
    deployment = build_deployment(selector=selector, minReadySeconds=5)
    assert ADAPTER.get_pod_set(deployment) == PodSet(TEMPLATE, frozenset({"app", "tier", "track"}), 5)
    assert ADAPTER.get_revision_selector(deployment) == "app=bot,tier=web"
    assert ADAPTER.get_revision_selector(build_deployment(selector={"matchExpressions": expressions})) == ""
