"""A workload and its revisions as plain data. The adapters in `workloads` build these."""

from dataclasses import dataclass, field
from enum import StrEnum

from releasegate.api.ledger import ModelIdentity
from releasegate.json_types import Json


class PauseOwner(StrEnum):
    """The value of the label `releasegate.dev/held`: who paused a held workload."""

    GATE = "gate"
    USER = "user"


@dataclass(frozen=True)
class Hold:
    paused: bool = False
    """Whether the kind's controller is kept from rolling out the requested model, by whatever mechanism."""
    owner: str | None = None
    """A PauseOwner while the workload is held. A pause with no owner is the user's, and no hold."""

    @property
    def is_held(self) -> bool:
        return self.paused and self.owner is not None


@dataclass(frozen=True)
class RolloutState:
    replicas: int = 1
    """The desired number of Pods."""
    ready_replicas: int = 0
    is_complete: bool = False
    """Whether every Pod runs the current template, and is available."""
    has_single_revision: bool = False
    """Whether every desired Pod exists, and none is of another template."""
    available_replicas: int = 0
    is_observed: bool = True
    """Whether the kind's controller has processed the current spec."""
    is_stuck: bool = False
    """Whether the kind's controller reports that the rollout has exceeded its deadline."""

    def is_serving_with(self, available_replicas: int) -> bool:
        """Return whether so many available Pods count as serving. Some Pods may never be schedulable."""
        return 2 * available_replicas >= self.replicas or (self.is_stuck and available_replicas > 0)


@dataclass(frozen=True)
class Revision:
    """One Pod template that the workload runs or has run."""

    model: ModelIdentity
    number: int
    creation_order: tuple[str, str]
    """The creation timestamp and the name, by which Kubernetes orders revisions."""
    replicas: int
    available_replicas: int
    template: Json = field(default_factory=dict)
    """The Pod template, as the workload specified it."""
    resource: Json = field(default_factory=dict)
    """The Kubernetes object. Only an adapter reads beyond its metadata."""


@dataclass(frozen=True)
class Workload:
    model: ModelIdentity
    """The requested model."""
    eval_config: str | None
    """The value of the label `releasegate.dev/eval-config`."""
    hold: Hold
    rollout: RolloutState
    revisions: list[Revision] = field(default_factory=list)
    """Oldest first. Empty unless the reader was asked for them."""
    resource: Json = field(default_factory=dict)
    """The Kubernetes object. Only an adapter reads beyond its metadata."""
    origin: str | None = None
    """The Origin of a workload that was created held."""

    @property
    def is_paused(self) -> bool:
        return self.hold.paused

    @property
    def is_held(self) -> bool:
        return self.hold.is_held

    @property
    def active_revisions(self) -> list[Revision]:
        return [revision for revision in self.revisions if revision.replicas]

    @property
    def rolled_out_model(self) -> ModelIdentity | None:
        """The model that all Pods run. A hold can begin between the end of a rollout and the reconcile."""
        if not self.is_paused:
            is_serving = self.rollout.is_serving_with(self.rollout.available_replicas)
            return self.model if self.rollout.has_single_revision and is_serving else None
        active = self.active_revisions
        is_serving = self.rollout.is_serving_with(sum(revision.available_replicas for revision in active))
        return (
            active[0].model if len({revision.model.id for revision in active}) == 1 and is_serving else None
        )

    @property
    def running_models(self) -> list[ModelIdentity]:
        """Every model that has Pods or is about to get them."""
        requested = [] if self.is_paused else [self.model]
        return [revision.model for revision in self.active_revisions] + requested

    @property
    def established_model(self) -> ModelIdentity | None:
        """The model to adopt: the one that ran before any change that is in progress."""
        active = self.active_revisions
        if serving := [revision for revision in active if revision.available_replicas] or active:
            return serving[0].model
        if not self.is_paused:
            return self.model
        return self.revisions[-1].model if self.revisions else None
