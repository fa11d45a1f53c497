import pytest

from releasegate.api.plans import Canary, Shadow, parse_duration
from releasegate.digests import encode_canonical
from releasegate.errors import InputError

ERRORS = {
    "name": "errors",
    "bad": {"metric": "http_requests_total", "labels": {"code": "5.."}},
    "ceiling": 0.02,
}
PRESET = {"name": "errors", "preset": "http-errors", "ceiling": 0.02}
SHADOW = {"mirrorFraction": 0.5, "retention": "1h", "compareMetric": ERRORS}


def build_canary(*weights, **changes):
    steps = [{"weight": weight, "minObservations": 10, "checks": ["errors"]} for weight in weights]
    return {"checks": [ERRORS], "steps": steps, "rollback": {}} | changes


def get_parse_error(plan_class, plan):
    with pytest.raises(InputError) as error:
        plan_class.parse(plan, "plan")
    return str(error.value)


@pytest.mark.parametrize(("plan_class", "plan"), [(Canary, build_canary(10, 50, 100)), (Shadow, SHADOW)])
def test_a_plan_round_trips_through_canonical_json(plan_class, plan):
    parsed = plan_class.parse(plan)
    assert plan_class.model_validate_json(encode_canonical(parsed.to_json())) == parsed


def test_all_errors_of_a_canary_are_reported_together():
    steps = [{"weight": 50, "checks": []}, {"weight": 50, "minObservations": 0, "checks": ["erors"]}]
    message = get_parse_error(Canary, {"checks": [ERRORS], "steps": steps, "rolback": {}})
    for expected in [
        "plan.steps[0].minObservations: is required",
        "plan.steps[0].checks: List should have at least 1 item",
        "plan.steps[1].minObservations: Input should be greater than or equal to 1",
        "plan.steps[1].weight: weights must rise strictly, but 50 follows 50",
        "plan.steps[1].weight: the last step must be 100, not 50",
        "plan.steps[1].checks[0]: is not the name of any",
        "plan.checks[0]: is in no step",
        "plan.rollback: is required",
        "plan.rolback: unknown field",
    ]:
        assert expected in message


def test_all_errors_of_a_shadow_are_reported_together():
    message = get_parse_error(Shadow, {"mirrorFraction": 0.51})
    assert all(f"plan.{field}:" in message for field in ("mirrorFraction", "retention", "compareMetric"))


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (build_canary(), "plan.steps: List should have at least 1"),
        (build_canary(0, 100), "steps[0].weight"),
        (build_canary("50", "10", 100), "10 follows 50"),
        (build_canary(100, rollback=None), "plan.rollback"),
        (build_canary(100, checks=[ERRORS, ERRORS]), "checks[1].name: is the name of an earlier check"),
        (build_canary(100, checks=[ERRORS | {"ceiling": None}]), "checks[0].ceiling: is required"),
        (build_canary(100, checks=[{"name": "errors"}]), "exactly one of bad, good and query"),
        (build_canary(100, checks=[{"name": "errors", "query": "up"}]), "can never fail"),
        (build_canary(100, checks=[{"name": "errors", "query": "up", "min": 2, "max": 1}]), "can never pass"),
        (build_canary(100, checks=[{"name": "errors", "query": "up", "max": float("nan")}]), "finite"),
        (build_canary(100, checks=[ERRORS | {"max": 0}]), "require query"),
        (build_canary(100, requests={"metric": "a} or b{"}), "requests.metric"),
        (build_canary(100, requests={"metric": "a", "labels": {'x="1",y': "2"}}), "requests.labels"),
        (build_canary(100, requests={"metric": "a", "labels": {"namespace": "other"}}), "remove namespace"),
        (build_canary(100, checks=[{"name": "errors", "preset": "http-errors"}]), "ceiling: is required"),
        (build_canary(100, checks=[PRESET | {"preset": "vllm"}]), "'vllm-empty'"),
        (build_canary(100, checks=[PRESET | {"preset": "http-latency"}]), "requires le"),
        (build_canary(100, checks=[PRESET | {"le": 1}]), "remove le"),
        (build_canary(100, checks=[PRESET | {"labels": {"code": "503"}}]), "remove code from labels"),
        (build_canary(100, checks=[PRESET | {"labels": {"pod": "a"}}]), "remove pod"),
        (build_canary(100, checks=[PRESET | {"total": {"metric": "a"}}]), "remove total"),
        (build_canary(100, checks=[PRESET | ERRORS]), "exactly one of"),
        (build_canary(100, checks=[ERRORS | {"le": 1}]), "le and labels require preset"),
        (build_canary(100, checks=[ERRORS | {"statusLabel": "status"}]), "requires the preset http-errors"),
        (build_canary(100, interval="5"), "such as 30s"),
        (build_canary(100, rollback={"timeout": "0s"}), "from 1s to 30d"),
        (build_canary(steps=[7, {"weight": [], "checks": [{}]}], checks="all"), "plan.steps[0]"),
    ],
)
def test_an_invalid_canary_is_rejected_with_the_field_path(plan, expected):
    assert expected in get_parse_error(Canary, plan)


@pytest.mark.parametrize("fraction", [0, -0.1, 0.5001, float("nan")])
def test_mirror_fraction_must_be_positive_and_at_most_half(fraction):
    assert "mirrorFraction" in get_parse_error(Shadow, SHADOW | {"mirrorFraction": fraction})


def test_a_shadows_min_duration_is_below_its_retention():
    durations = [Shadow.parse(SHADOW | {"retention": text}).min_duration_seconds for text in ("1h", "2m")]
    assert durations == [300, 60]
    assert "less than retention" in get_parse_error(Shadow, SHADOW | {"minDuration": "1h"})


def test_a_plan_from_the_first_release_keeps_its_stored_form():
    stored = Canary.parse(build_canary(100)).to_json()
    assert stored.keys() == {
        "requests",
        "interval",
        "staleAfter",
        "drain",
        "split",
        "checks",
        "steps",
        "rollback",
    }
    assert stored["checks"] == [ERRORS | {"tolerance": 0.01, "allowedBreaches": 0}]


def test_durations_are_parsed_as_in_prometheus():
    assert [parse_duration(duration) for duration in ("45s", "1h30m", "7d")] == [45, 5400, 604800]
