"""The upstream gate, in one cluster and from an exported history."""

import json

import pytest

from dev.builders import build_deployment, build_eval_config, build_manifest, build_results_csv
from releasegate.receipts.keys import Keyring, encode_private_key, generate_private_key
from releasegate.storage.fetch import Fetcher
from tests.integration.scenarios import (
    V1,
    V2,
    V3,
    apply_and_settle,
    assert_v2_held,
    get_status,
    hold_v2,
    list_history,
    promote_v2,
    run_successfully,
)


@pytest.fixture
def staging(operator):
    return operator.create_namespace()


def hold_in_production(operator, ns, staging):
    hold_v2(operator, ns, gates={"upstream": {"namespace": staging.name, "minDuration": "1h"}})
    ns.submit("v2", V2)
    operator.settle(ns)


def advance_and_settle(operator, ns, seconds):
    operator.advance_clock(seconds)
    operator.settle(ns)


def test_model_is_released_once_it_has_served_upstream_for_the_duration(operator, ns, staging):
    hold_in_production(operator, ns, staging)
    before = get_status(ns, "v2")
    assert before["phase"] == "AwaitingUpstream"
    hold_v2(operator, staging)
    advance_and_settle(operator, ns, 7200)
    assert get_status(ns, "v2") == before  # nothing of the other namespace shows
    staging.submit("v2", V2)
    operator.settle(staging)
    advance_and_settle(operator, ns, 3598)
    assert_v2_held(ns)
    assert 0 < operator.reconcile(ns)["bot"] <= 3
    advance_and_settle(operator, ns, 2)
    assert ns.get_serving_images() == {V2}
    assert list_history(ns) == ["Adoption", "Upstream", "Promotion"]
    run_successfully(operator, ns, "replay", get_status(ns, "v2")["receipt"])


@pytest.mark.parametrize("cause", ["override", "reject", "replace", "delete"])
def test_model_is_held_unless_it_served_upstream_unharmed(operator, ns, staging, cause):
    hold_v2(operator, staging)
    staging.submit("v2", V2, passed=10 if cause == "override" else 95)
    operator.settle(staging)
    operator.advance_clock(60)
    if cause == "replace":
        staging.submit("v3", V3)
        apply_and_settle(operator, staging, build_deployment(V3))
    elif cause == "delete":
        staging.delete("Deployment", "bot")
        operator.settle(staging)
    else:
        run_successfully(operator, staging, cause, "v2", "--reason=reviewed")
    assert "Promotion" in list_history(staging)
    hold_in_production(operator, ns, staging)
    advance_and_settle(operator, ns, 7200)
    assert_v2_held(ns)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_time_without_available_pods_upstream_does_not_count(operator, ns, staging, is_replaced):
    promote_v2(operator, staging)
    apply_and_settle(operator, staging, build_deployment(V2, replicas=0))
    hold_in_production(operator, ns, staging)
    advance_and_settle(operator, ns, 7200)
    if is_replaced:
        staging.submit("v3", V3)
        operator.settle(staging)
    apply_and_settle(operator, staging, build_deployment(V3 if is_replaced else V2))
    advance_and_settle(operator, ns, 60)
    assert_v2_held(ns)
    advance_and_settle(operator, ns, 3600)
    assert ns.get_serving_images() == {V1 if is_replaced else V2}


def test_upstream_outage_after_the_duration_does_not_stop_a_rollout(operator, ns, staging):
    promote_v2(operator, staging)
    hold_in_production(operator, ns, staging)
    operator.advance_clock(3600)
    operator.settle(ns, start_pods=False)
    assert get_status(ns, "v2")["phase"] == "RollingOut"
    apply_and_settle(operator, staging, build_deployment(V2, replicas=0))
    operator.settle(ns, start_pods=False)
    assert not ns.is_held()
    operator.settle(ns)
    assert list_history(ns) == ["Adoption", "Upstream", "Promotion"]


def test_upstream_rejection_withdraws_an_approval(operator, ns, staging):
    promote_v2(operator, staging)
    ns.apply(build_eval_config(gates={"upstream": {"namespace": staging.name}}))
    operator.adopt(ns, V1)
    ns.submit("v2", V2)
    operator.settle(ns)
    assert get_status(ns, "v2")["phase"] == "Approved"
    run_successfully(operator, staging, "rollback", "bot")
    operator.settle(ns)
    apply_and_settle(operator, ns, build_deployment(V2))
    assert_v2_held(ns)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, None),
        ("early", "export the history again later"),
        ("truncated", "of the history is missing"),
        ("foreign key", "not a trusted"),
        ("rejected", "does not show that this model served"),
    ],
)
def test_exported_history_is_verified(operator, ns, staging, tmp_path, change, message):
    promote_v2(operator, staging)
    operator.advance_clock(60 if change == "early" else 3600)
    if change in ("truncated", "rejected"):
        run_successfully(operator, staging, "reject", "v2", "--reason=toxic")
    run_successfully(operator, staging, "export", "--out", tmp_path / "export")
    operator.advance_clock(7200)
    if change == "truncated":
        (tmp_path / "export/receipts/bot-000003.json").unlink()
    key = next((tmp_path / "export/keys").iterdir()).read_text()
    if change == "foreign key":
        key = next(iter(build_keyring().encode_public_keys().values()))
    paths = [*(tmp_path / "export/receipts").iterdir(), *(tmp_path / "export/ledgers").iterdir()]
    files = {path.name: path.read_text() for path in paths}
    with Fetcher(config_maps={"export": {name: text.encode() for name, text in files.items()}}) as fetcher:
        export = {"uri": "configmap://export/", "sha256": fetcher.get_digest("configmap://export/")}

    hold_v2(operator, ns, gates={"upstream": {"publicKey": key, "minDuration": "1h"}})
    ns.apply(build_manifest("v1", "ConfigMap", "export", data=files))
    results = ns.store_evidence("results", build_results_csv(95))
    ns.submit("v2", V2, evidence={"results": results, "upstream": export})
    operator.settle(ns)
    if message:
        assert message in json.dumps(get_status(ns, "v2"))
        assert_v2_held(ns)
    else:
        assert ns.get_serving_images() == {V2}


def build_keyring():
    return Keyring.from_pem([], encode_private_key(generate_private_key()))
