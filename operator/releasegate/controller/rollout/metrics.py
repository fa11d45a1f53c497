"""Plan metrics. The gauges are built from the states at each scrape, so they end with the plan."""

from collections.abc import Iterable, Iterator

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily, Metric

from releasegate.api.gate import Outcome
from releasegate.api.plan_state import PlanState, StepRecord

ROLLBACK_REASONS = (
    "check_failed",
    "share_too_low",
    "selector_mismatch",
    "route_rejected",
    "crashed",
    "timed_out",
    "unavailable",
    "cannot_mirror",
    "not_isolated",
    "withdrawn",
)
ROLLBACKS = Counter("releasegate_plan_rollbacks", "Plans that were rolled back.", ["reason"])
for _reason in ROLLBACK_REASONS:  # export 0, or increase() misses the first rollback
    ROLLBACKS.labels(_reason)

_STEP_LABELS = ("plan", "step")
GAUGES = {  # name: (help, labels after namespace and deployment)
    "rolled_back": (
        "1 while the Deployment is held for a model whose plan was rolled back.",
        ("plan", "reason"),
    ),
    "blind": ("1 while the current step has data that cannot pass it.", ()),
    "last_look_timestamp_seconds": ("When the running step last read Prometheus.", ()),
    "mirrored_ratio": ("The shadow's requests over the incumbent's.", ()),
    "step_state": ("1 for the step's state.", (*_STEP_LABELS, "state")),
    "step_target_weight_ratio": ("The share of traffic that the step requests.", _STEP_LABELS),
    "step_reached_weight_ratio": ("The share that is configured, by routes or by whole Pods.", _STEP_LABELS),
    "step_observed_weight_ratio": ("The share of requests that the new model received.", _STEP_LABELS),
    "step_observations": ("The requests that the new model served in the step.", _STEP_LABELS),
    "step_min_observations": ("The requests that the step needs.", _STEP_LABELS),
    "step_duration_seconds": ("How long the step has taken.", _STEP_LABELS),
    "step_check_value": ("A check's rate or query value.", (*_STEP_LABELS, "check", "arm")),
}
type _Sample = tuple[str, tuple[str, ...], float]


def build_metric_families(plans: Iterable[tuple[tuple[str, str], PlanState]], now: float) -> Iterator[Metric]:
    """Yield the gauges. `plans` pairs each (namespace, workload name) with its state."""
    families = {
        name: GaugeMetricFamily(
            f"releasegate_plan_{name}", help_text, labels=("namespace", "deployment", *labels)
        )
        for name, (help_text, labels) in GAUGES.items()
    }
    for key, state in plans:
        for name, labels, value in _build_plan_samples(state, now):
            families[name].add_metric((*key, *labels), value)
    yield from families.values()


def _build_plan_samples(state: PlanState, now: float) -> Iterator[_Sample]:
    if state.outcome is None:
        yield "blind", (), state.doubt is not None
        if state.looked_at:
            yield "last_look_timestamp_seconds", (), state.looked_at
    elif state.outcome is not Outcome.PASSED:
        yield "rolled_back", (state.steps[state.step].plan, state.reason or ""), 1
    first_number = 0 if state.steps[0].plan == "shadow" else 1
    for number, step in enumerate(state.steps, first_number):
        yield from _build_step_samples(step, (step.plan, str(number)), now)


def _build_step_samples(step: StepRecord, labels: tuple[str, str], now: float) -> Iterator[_Sample]:
    yield "step_state", (*labels, step.state), 1
    yield "step_target_weight_ratio", labels, step.weight / 100
    yield "step_observations", labels, step.observations
    yield "step_min_observations", labels, step.min_observations
    if step.reached is not None:
        yield "step_reached_weight_ratio", labels, step.reached / 100
    if step.started_at is not None:
        yield "step_duration_seconds", labels, (step.ended_at or now) - step.started_at
    # The incumbent also serves every request that is mirrored to a shadow.
    if request_count := step.stable_observations + (step.observations if step.plan == "canary" else 0):
        yield "step_observed_weight_ratio", labels, step.observations / request_count
        if step.plan == "shadow":
            yield "mirrored_ratio", (), step.observations / request_count
    for arm, values in (("new", step.values), ("incumbent", step.stable_values)):
        for check, value in values.items():
            yield "step_check_value", (*labels, check, arm), value
