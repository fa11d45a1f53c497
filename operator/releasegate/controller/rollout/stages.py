"""The shadow and the canary steps of a policy, as one list of stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Literal

from releasegate.api.checks import Check, Counter, CounterWithoutProbes
from releasegate.api.plans import Canary, Plan, Rollback, Shadow, ShareCheck, parse_duration
from releasegate.controller.rollout.check_evaluation import RateCriteria

type Role = Literal["shadow", "canary"]


@dataclass(frozen=True)
class Stage:
    role: Role
    title: str
    plan: Plan
    is_routed: bool
    """Whether traffic arrives by HTTPRoute, and not through the workload's own Services."""
    weight: float
    checks: tuple[Check, ...]
    criteria: RateCriteria
    min_observations: int
    min_duration: int
    timeout: int
    """Seconds from the start of the stage."""
    min_share: float = 0
    """The lowest share of completed requests that the new model may have. 0 if it is not checked."""
    share_delay: int = 0
    """The seconds from the routing of the traffic until a low share can fail the stage."""

    @property
    def request_counter(self) -> Counter:
        """The counter of the observations and of the share check."""
        return CounterWithoutProbes(metric=self.plan.requests.metric, labels=self.plan.requests.labels)

    def get_check_key(self, check: Check) -> str:
        return f"{self.role}/{check.name}"

    def get_total_counter(self, check: Check) -> Counter:
        return check.total or self.plan.requests

    def compute_expected_share(self, stable_replicas: int) -> float:
        """Return the fraction of the requests that the new model receives."""
        if self.is_routed or not stable_replicas:
            return self.weight / 100
        replicas = self.compute_replicas(stable_replicas, stable_replicas)
        return replicas / (replicas + stable_replicas)

    def compute_replicas(self, stable_replicas: int, peak_stable_replicas: int) -> int:
        """Return the number of Pods of the new model that the stage needs."""
        if self.is_routed:
            # An autoscaler shrinks the workload as it loses traffic, although the total load is the same.
            desired = ceil(peak_stable_replicas * self.weight / 100)
            return max(1, min(desired, self.plan.max_replicas or desired))
        if not stable_replicas:
            return 0  # the only Pod behind the Service would get all the traffic
        max_replicas = self.plan.max_replicas or stable_replicas
        desired = (
            max_replicas if self.weight == 100 else round(stable_replicas * self.weight / (100 - self.weight))
        )
        return max(1, min(desired, max_replicas))


def build_stages(shadow: Shadow | None, canary: Canary | None) -> list[Stage]:
    return [
        *([_build_shadow_stage(shadow)] if shadow else []),
        *(_build_canary_stages(canary) if canary else []),
    ]


def find_share_check_error(stages: Sequence[Stage]) -> str | None:
    """Return an error if the share check is enabled, but no step has an incumbent to compare with."""
    canary = stages[-1].plan
    if not isinstance(canary, Canary) or canary.split != "HTTPRoute" or len(canary.steps) > 1:
        return None
    if canary.share and canary.share.tolerance == 1:
        return None
    return (
        "no traffic is moved, because the share check needs a step below weight 100; add one, or set "
        "share.tolerance to 1"
    )


def _build_shadow_stage(shadow: Shadow) -> Stage:
    has_ceiling = shadow.compare_metric.ceiling is not None
    return Stage(
        role="shadow",
        title="shadow",
        plan=shadow,
        is_routed=True,
        weight=round(shadow.mirror_fraction * 100, 7),
        checks=(shadow.compare_metric.expand_preset(),),
        criteria=RateCriteria(
            compares_incumbent=True,
            applies_ceiling=has_ceiling,
            false_alarm_rate=Rollback().false_alarm_rate / (1 + has_ceiling),
            max_polls=1 + parse_duration(shadow.retention) / parse_duration(shadow.interval),
        ),
        min_observations=shadow.min_observations,
        min_duration=shadow.min_duration_seconds,
        timeout=parse_duration(shadow.retention),
    )


def _build_canary_stages(canary: Canary) -> list[Stage]:
    is_routed = canary.split == "HTTPRoute"
    timeout = parse_duration(canary.rollback.timeout)
    checks_by_name = {check.name: check.expand_preset() for check in canary.checks}
    rate_check_counts = [sum(checks_by_name[name].is_rate for name in step.checks) for step in canary.steps]
    # Split by replicas, the incumbent still serves at the last step, so both tests run there.
    test_count = sum(rate_check_counts) + (0 if is_routed else rate_check_counts[-1])
    durations = [parse_duration(step.min_duration) for step in canary.steps]
    # The first step takes the remainder, because a slow failure affects the fewest requests there.
    durations[0] += max(0, canary.min_duration_seconds - sum(durations))
    share = canary.share or ShareCheck()
    return [
        Stage(
            role="canary",
            title=f"canary step {number}/{len(canary.steps)}",
            plan=canary,
            is_routed=is_routed,
            weight=step.weight,
            checks=tuple(checks_by_name[name] for name in step.checks),
            criteria=RateCriteria(
                compares_incumbent=step.weight < 100 or not is_routed,
                applies_ceiling=step.weight == 100,
                false_alarm_rate=canary.rollback.false_alarm_rate / max(test_count, 1),
                max_polls=1 + (min_duration + timeout) / parse_duration(canary.interval),
            ),
            min_observations=step.min_observations,
            min_duration=min_duration,
            timeout=min_duration + timeout,
            min_share=(1 - share.tolerance) * step.weight / 100 if is_routed and step.weight < 100 else 0,
            share_delay=parse_duration(share.delay),
        )
        for number, (step, min_duration) in enumerate(zip(canary.steps, durations, strict=True), 1)
    ]
