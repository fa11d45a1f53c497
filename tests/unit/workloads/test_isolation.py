from releasegate.workloads.deployment import ADAPTER
from releasegate.workloads.isolation import is_selected_by, isolate_template

LABELS = {"app": "bot", "tier": "web", "track": "live", "sidecar.istio.io/inject": "true"}
DEPLOYMENT = {
    "spec": {
        "selector": {
            "matchLabels": {"app": "bot"},
            "matchExpressions": [{"key": "track", "operator": "Exists"}],
        },
        "template": {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "server"}]}},
    }
}
POD_SET = ADAPTER.get_pod_set(DEPLOYMENT)
SERVICES = [{"spec": {"selector": {"tier": "web"}}}, {"spec": {"selector": {"app": "other"}}}, {"spec": {}}]


def test_isolation_removes_only_selector_labels():
    labels = isolate_template(POD_SET, SERVICES, {"extra": "1"})["metadata"]["labels"]
    assert labels == {"sidecar.istio.io/inject": "true", "extra": "1"}
    assert [is_selected_by(service, LABELS) for service in SERVICES] == [True, False, False]
    assert not any(is_selected_by(service, labels) for service in SERVICES)


def test_editing_a_copy_does_not_modify_the_deployment():
    isolate_template(POD_SET, SERVICES, {})["spec"]["containers"].clear()
    assert DEPLOYMENT["spec"]["template"]["spec"]["containers"]
