"""The state of a running plan. It is in the signed ledger, so it survives a restart and cannot be edited."""

from typing import Literal

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.gate import Outcome


class CheckState(ApiModel):
    """The data of one check in the current step."""

    cursor: float | None = None
    """Prometheus's time up to which the counters have been read."""
    since: float | None = None
    """Prometheus's time at the start of the step."""
    readings: dict[str, list[float]] | None = None
    """The last counted scrape of each Pod of the new model: its time, and the values of the two counters."""
    stable_readings: dict[str, list[float]] | None = None
    """The same for the incumbent."""
    bad: float = 0
    """The new model's bad events."""
    total: float = 0
    """All of the new model's events."""
    stable_bad: float = 0
    """The incumbent's bad events."""
    stable_total: float = 0
    """All of the incumbent's events."""
    scores: dict[str, list[float]] = Field(default_factory=dict)
    """The running sums of each sequential test."""
    bursts: list[float] = Field(default_factory=list)
    """The running sums that estimate the burst size of the incumbent's bad events."""
    own_bursts: list[float] = Field(default_factory=list)
    """The same for the new model."""
    value: float | None = None
    """The new model's rate, or the query's last value."""
    breaches: int = 0
    """The number of polls that found the query out of bounds."""
    outcome: Outcome = Outcome.INCONCLUSIVE
    """The check's outcome so far."""
    doubt: str | None = None
    """Why the most recent data cannot pass a step."""


class StepRecord(ApiModel):
    plan: Literal["shadow", "canary"]
    """The plan that the step belongs to."""
    weight: float
    """The percentage of traffic that the plan requests."""
    min_observations: int
    """The requests that the step needs."""
    state: Literal["Pending", "Starting", "Measuring", "Passed", "Failed", "Inconclusive"] = "Pending"
    """Starting lasts until the new model has traffic."""
    reached: float | None = None
    """The percentage that was configured. With split Replicas, it is limited to whole Pods."""
    observations: float = 0
    """The requests that the new model served."""
    stable_observations: float = 0
    """The requests that the incumbent served meanwhile."""
    started_at: float | None = None
    """When the step began, in seconds since 1970."""
    placed_at: float | None = None
    """When all of its traffic was routed."""
    watched_seconds: float = 0
    """The time since then in which the checks had usable data. This is what minDuration counts."""
    ended_at: float | None = None
    """When it was decided."""
    values: dict[str, float] = Field(default_factory=dict)
    """Each check's value for the new model."""
    stable_values: dict[str, float] = Field(default_factory=dict)
    """Each rate check's value for the incumbent."""


class PlanState(ApiModel):
    request_id: str
    """The request id of the evaluation whose model the plan tests."""
    trial: str = ""
    """The digest of the Pod template and the plans. When either changes, the plan starts again."""
    steps: list[StepRecord] = Field(default_factory=list)
    """The shadow, if there is one, and then the canary's steps."""
    step: int = 0
    """The index of the current step."""
    stable_replicas: int = 0
    """The highest replica count of the Deployment during the plan."""
    serving_since: float | None = None
    """When the current shadow or canary first had traffic."""
    handing_back_since: float | None = None
    """When traffic began to return to the Deployment, after a passed plan and its rollout."""
    looked_at: float | None = None
    """When Prometheus was last read."""
    requests: CheckState = Field(default_factory=CheckState)
    """The count of observations in the current step."""
    checks: dict[str, CheckState] = Field(default_factory=dict)
    """Each check, by its plan and name."""
    doubt: str | None = None
    """Why the step cannot be evaluated, other than too few requests."""
    outcome: Outcome | None = None
    """How the plans ended."""
    reason: str | None = None
    """A machine-readable reason, such as check_failed or timed_out."""
    message: str = ""
    """A one-line summary of the plan's progress."""
