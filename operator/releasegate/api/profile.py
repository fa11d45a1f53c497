"""A workload profile: how a kind other than Deployment is held. The chart's `workloads` lists them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from releasegate.api.base import ApiModel
from releasegate.json_types import Json

PATH_PATTERN = r"[\w-]+(?:\.[\w-]+)+"
"""Keys separated by dots. In a list, a key is an index, or an item's `name` or `type`."""
Path = Annotated[str, Field(pattern=f"^{PATH_PATTERN}$")]


class PodSpecLocation(ApiModel):
    path: Annotated[str, Field(pattern=r"^spec(\.([\w-]+|\*))+$")]
    """A * stands for each item of a list."""
    default: Json | None = None
    """The Pod spec that carries the scheduling gate, if the controller starts Pods although it is absent."""


class RolloutProfile(ApiModel):
    """How the status reports a rollout."""

    observed_generation: Path | None = None
    replicas: Path | None = None
    """The desired number of replicas. The default is one."""
    updated_replicas: list[Path] = Field(default_factory=list)
    """Counts that equal `replicas` once no replica is outdated."""
    equal: list[tuple[Path, Path]] = Field(default_factory=list)
    """Pairs of values that are equal once no replica is outdated."""
    available_replicas: Path | None = None
    ready: dict[Path, str] = Field(default_factory=dict)
    """The values that are required for any replica to count as available."""
    child_selector: str | None = None
    """Selects the Deployments and StatefulSets that run the model. {name} is the workload's name."""

    @model_validator(mode="after")
    def _require_signals(self) -> Self:
        if not (self.observed_generation or self.child_selector):
            raise ValueError("give observedGeneration or childSelector, or a stale status would count")
        if not (self.available_replicas or self.ready):
            raise ValueError("give availableReplicas or ready")
        return self


class WorkloadProfile(ApiModel):
    enabled: bool = True
    api_version: str
    plural: str
    short_names: list[str] = Field(default_factory=list)
    subtrees: Annotated[list[Annotated[str, Field(pattern=r"^spec\.\w+$")]], Field(min_length=1)]
    """The fields that a hold retains."""
    pod_specs: list[PodSpecLocation] = Field(default_factory=list)
    model_paths: list[Path] = Field(default_factory=list)
    """Fields that select a model. One that is set must be within a `path:` model field."""
    child_label: str | None = None
    """A label of the workloads that the kind's controller creates, directly or not."""
    propagates_metadata: bool = False
    """Whether labels and annotations reach the Pod template, so that writing one restarts the Pods."""
    workload_ref: Path | None = None
    """A reference to a Deployment whose template the controller copies."""
    rollout: RolloutProfile

    @model_validator(mode="after")
    def _validate_paths(self) -> Self:
        for path in (*(location.path for location in self.pod_specs), *self.model_paths):
            if not any(is_within(path, subtree) for subtree in self.subtrees):
                raise ValueError(f"{path} is not within subtrees; add its field of spec there")
        return self


def is_within(path: str, ancestor: str) -> bool:
    return f"{path}.".startswith(f"{ancestor}.")
