"""`spec.gates`: every gate of both suites, by name."""

from typing import Annotated, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from releasegate.api.base import ApiModel
from releasegate.api.clustering import ClusteringGates
from releasegate.api.collect import CustomGate
from releasegate.api.gate import GateSettings
from releasegate.api.latency import Latency
from releasegate.api.responses import ResponsesGates
from releasegate.api.upstream import UPSTREAM, Upstream

HUMAN_SIGNOFF = "humanSignoff"
# A gate's name becomes a condition's type, so it must not collide with these.
RESERVED_NAMES = ("ready", "reconciling", "stalled", "enforced", "promoted", "overridden")


class GateSet(ApiModel):
    # The base of the models whose fields are gates. A docstring would become their schema description.

    def get_enabled(self) -> dict[str, GateSettings]:
        """Return the settings of each enabled gate, by the name of its result and condition."""
        gates: dict[str, GateSettings] = {}
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, list):
                gates |= {entry.get_gate_name(): entry for entry in value}
            elif value is not None:
                gates[str(field.alias)] = value
        return gates

    @classmethod
    def get_settings_class(cls, field: str) -> type[GateSettings] | None:
        """Return the settings class of `field`, or None if `field` is a list of gates."""
        first = get_args(cls.model_fields[field].annotation)[0]
        return first if isinstance(first, type) and issubclass(first, GateSettings) else None

    @field_validator("*", mode="before")
    @classmethod
    def _enable_null_gate(cls, value: object, info: ValidationInfo) -> object:
        """Treat `latency:` with no value as `{}`. Server-side apply also converts an emptied map to null."""
        return {} if value is None and cls.get_settings_class(str(info.field_name)) else value

    @model_validator(mode="after")
    def _require_unique_names(self) -> Self:
        used_names = {
            *RESERVED_NAMES,
            *(str(field.alias).lower() for field in Gates.model_fields.values()),
        }
        if getattr(self, UPSTREAM, None) is None:  # a stored policy may have a custom gate of that name
            used_names.remove(UPSTREAM)
        for _, value in self:
            for name in (entry.get_gate_name() for entry in value) if isinstance(value, list) else ():
                if name.lower() in used_names:
                    raise ValueError(f"the gate name {name!r} is taken; give the entry another name")
                used_names.add(name.lower())
        return self


class Gates(ClusteringGates, ResponsesGates, GateSet):
    latency: Latency | None = None
    """The 95th percentile of latency, from rows or from a live endpoint."""
    custom: Annotated[list[CustomGate], Field(max_length=16)] | None = None
    """Custom gates. Each is a container that runs as a separate Job."""
    upstream: Upstream | None = None
    """The same model has served in another namespace or cluster."""
    human_signoff: GateSettings | None = None
    """A sign-off of this specific evaluation, by a person other than its submitter."""


class BenchmarkGates(ResponsesGates, GateSet):
    """The gates that run once per benchmark."""

    latency: Latency | None = None
    """The 95th percentile of latency."""

    @model_validator(mode="before")
    @classmethod
    def _reject_release_gates(cls, gates: object) -> object:
        for name in ("custom", UPSTREAM, HUMAN_SIGNOFF):
            if isinstance(gates, dict) and name in gates:
                raise ValueError(f"{name} applies to the release as a whole; move it to spec.gates")
        return gates
