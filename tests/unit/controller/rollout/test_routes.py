from copy import deepcopy
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from releasegate.controller.rollout import routes
from releasegate.controller.rollout.routes import Steering, apply_steerings

COPY_NAME = "bot-canary-1"


def build_backend(name, weight=1, **fields):
    return {"group": "", "kind": "Service", "name": name, "port": 80, "weight": weight, **fields}


def build_route(*rules):
    metadata = {
        "name": "web",
        "namespace": "shop",
        "generation": 2,
        "labels": {"team": "a"},
        "annotations": {"a": "b"},
    }
    return {"metadata": metadata, "spec": {"rules": [{"backendRefs": list(refs)} for refs in rules]}}


def build_steering(percent, role="canary", service="bot"):
    return Steering(role=role, percent=percent, twins={service: f"{service}-copy"})


def steer_route(old, steering, copy_name=COPY_NAME):
    requested = deepcopy(old)
    for key, values in routes.build_steering_patch(copy_name, steering)["metadata"].items():
        requested["metadata"][key] |= values
    return apply_steerings(requested, old)


def compute_shares(stored, rule=0):
    refs = stored["spec"]["rules"][rule]["backendRefs"]
    return {
        ref["name"]: Fraction(ref["weight"], sum(backend_ref["weight"] for backend_ref in refs))
        for ref in refs
    }


@given(st.integers(1, 10_000), st.integers(0, 10_000), st.integers(1, 100))
def test_a_step_splits_only_the_weight_of_the_workloads_backend(bot_weight, other_weight, percent):
    original = build_route(
        [build_backend("bot", bot_weight), build_backend("other", other_weight)], [build_backend("other", 3)]
    )
    stored = steer_route(original, build_steering(percent))
    assert compute_shares(stored)["bot-copy"] == compute_shares(original)["bot"] * percent / 100
    assert compute_shares(stored)["other"] == compute_shares(original)["other"]
    assert stored["spec"]["rules"][1] == original["spec"]["rules"][1]
    assert apply_steerings(stored, stored) == stored
    assert steer_route(stored, build_steering(0)) == original


@pytest.mark.parametrize("role", ["canary", "shadow"])
def test_a_re_apply_or_a_replace_keeps_the_step(role):
    original = build_route([build_backend("bot")])
    stored = steer_route(original, build_steering(25, role))
    assert stored["spec"] != original["spec"]
    assert apply_steerings(stored | {"spec": original["spec"]}, stored) == stored
    assert apply_steerings(original, stored) == stored
    assert steer_route(stored, build_steering(0, role)) == original


def test_a_rule_added_during_a_step_is_split():
    stored = steer_route(build_route([build_backend("bot")]), build_steering(10))
    edited = apply_steerings(
        stored | {"spec": build_route([build_backend("bot")], [build_backend("bot", 5)])["spec"]}, stored
    )
    assert compute_shares(edited, 1)["bot-copy"] == Fraction(1, 10)


def test_two_deployments_in_one_rule_are_steered_independently():
    original = build_route([build_backend("bot"), build_backend("search")])
    both = steer_route(
        steer_route(original, build_steering(10)), build_steering(50, service="search"), "search-canary-1"
    )
    assert [compute_shares(both)[name] for name in ("bot-copy", "search-copy")] == [
        Fraction(1, 20),
        Fraction(1, 4),
    ]
    assert steer_route(both, build_steering(0)) == steer_route(
        original, build_steering(50, service="search"), "search-canary-1"
    )


def test_a_mirror_sets_the_fraction_and_keeps_the_backends():
    rule = steer_route(build_route([build_backend("bot")]), build_steering(12.5, "shadow"))["spec"]["rules"][
        0
    ]
    mirror = rule["filters"][0]["requestMirror"]
    assert rule["backendRefs"] == [build_backend("bot")]
    assert mirror["backendRef"]["name"] == "bot-copy"
    assert Fraction(mirror["fraction"]["numerator"], mirror["fraction"]["denominator"]) == Fraction(1, 8)


@pytest.mark.parametrize(
    ("refs", "role"),
    [
        ([build_backend("bot", namespace="elsewhere")], "canary"),
        ([build_backend("bot", kind="ServiceImport")], "canary"),
        ([build_backend("bot", 0), build_backend("other")], "canary"),
        ([build_backend("bot", 10_001), build_backend("other", 20_000)], "canary"),
        ([build_backend("bot"), *(build_backend(f"other-{number}") for number in range(15))], "canary"),
        ([build_backend("bot"), build_backend("other")], "shadow"),
    ],
)
def test_a_rule_that_is_unrelated_or_would_become_invalid_is_unchanged(refs, role):
    assert steer_route(build_route(refs), build_steering(10, role))["spec"] == build_route(refs)["spec"]
    assert not routes.can_apply_steering(build_route(refs), COPY_NAME, build_steering(10, role))


def test_a_steering_reverted_while_the_webhook_was_down_is_not_applied():
    original = build_route([build_backend("bot")])
    stored = steer_route(original, build_steering(10))
    assert routes.compute_routed_percent(stored, ["bot-copy"]) == 10
    assert routes.compute_routed_percent(stored | {"spec": original["spec"]}, ["bot-copy"]) == 0
    assert not routes.is_steering_applied(stored | {"spec": original["spec"]}, COPY_NAME, build_steering(10))


def test_an_invalid_annotation_is_ignored():
    original = build_route([build_backend("bot")])
    original["metadata"]["annotations"][routes.get_annotation_key(COPY_NAME)] = '{"percent": 1e999'
    assert apply_steerings(original, None) == original


@pytest.mark.parametrize(
    ("status", "observed_generation", "expected"),
    [("True", 2, True), ("True", 1, False), ("False", 2, False)],
)
def test_a_route_is_accepted_only_for_its_current_generation(status, observed_generation, expected):
    conditions = [{"type": "Accepted", "status": status, "observedGeneration": observed_generation}]
    assert (
        routes.is_accepted(build_route() | {"status": {"parents": [{"conditions": conditions}]}}) is expected
    )
