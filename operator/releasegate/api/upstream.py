"""Settings of the gate that requires a model to have served in another environment."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from releasegate.api.base import Name
from releasegate.api.gate import GateSettings
from releasegate.api.plans import parse_duration

UPSTREAM = "upstream"
AWAITING_UPSTREAM = "awaiting_upstream"
"""The reason of the sealed result of an upstream in this cluster. A history entry passes it."""


class Upstream(GateSettings):
    """Passes once the same model has served upstream, and is neither overridden nor rejected there."""

    namespace: Name | None = None
    """The upstream namespace. Required in this cluster; with publicKey, the default is any."""
    deployment: Name | None = None
    """The upstream Deployment. The default is the same name; with publicKey, it is any."""
    min_duration: str = "0s"
    """How long the model must have served there without interruption, such as 30m or 1d."""
    public_key: Annotated[str, Field(pattern="BEGIN PUBLIC KEY", max_length=8192)] | None = None
    """The PEM public keys of another cluster. Its exported history is the candidate's evidence.upstream."""

    @field_validator("min_duration")
    @classmethod
    def _validate_duration(cls, value: str) -> str:
        parse_duration(value)
        return value

    @model_validator(mode="after")
    def _require_source(self) -> Self:
        if not (self.namespace or self.public_key):
            raise ValueError("give namespace for this cluster, or publicKey for another")
        return self
