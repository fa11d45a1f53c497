"""The base classes of gate settings, and the models of gate results."""

from enum import Enum, StrEnum
from typing import Any, ClassVar, Self, get_args

from pydantic import Field, ValidationInfo, field_validator

from releasegate.api.base import ApiModel
from releasegate.json_types import Json


class Outcome(StrEnum):
    PASSED = "Passed"
    FAILED = "Failed"
    SKIPPED = "Skipped"
    INCONCLUSIVE = "Inconclusive"


class Severity(StrEnum):
    SOFT = "Soft"
    HARD = "Hard"
    REQUIRED = "Required"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Stricter(Enum):
    """Annotates a threshold, as in `Annotated[float, Stricter.HIGHER]`, with the direction that tightens it.

    It also applies to a boolean, a Literal (in the order of its values) or a list of exemptions. Cluster
    floors and a receipt's list of loosened thresholds are both derived from this annotation.
    """

    HIGHER = 1
    LOWER = -1


class GateSettings(ApiModel):
    suite_severity: ClassVar[Severity | None] = None
    """The gate's severity in the clustering suite; None for a gate that is not of that suite."""
    needs_baseline: ClassVar[bool] = False
    """Whether the gate requires a baseline. Without one, the clustering suite omits the gate."""

    severity: Severity | None = None
    """Raises or sets the gate's severity. It cannot lower a gate that the risk class or the suite fixes."""

    @field_validator("*", mode="before")
    @classmethod
    def _reject_boolean_for_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Reject a boolean in any other type of field. YAML reads `min: no` as false, which converts to 0."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise ValueError("must not be true or false; note that YAML reads yes and no as booleans")
        return value

    def uses_baseline(self) -> bool:
        """Return whether the gate's outcome depends on the baseline."""
        return self.needs_baseline


class NamedGateSettings(GateSettings):
    """An entry of a list of gates."""

    def get_gate_name(self) -> str:
        raise NotImplementedError


class Measurement(ApiModel):
    """The output of one gate. Its severity is set by the policy, not by the gate."""

    outcome: Outcome
    reason: str
    """A machine-readable snake_case code, such as cannot_certify."""
    message: str
    """The measured value, the threshold and the remedy."""
    measured: Json = Field(default_factory=dict)
    """The measured values; `value` is the primary one. Money and integers above 2**53 are strings."""
    soft: bool = False
    """Whether the gate's own rule makes it Soft on this evidence. A Required gate is unaffected."""

    @classmethod
    def from_check(cls, passed: bool, failure_reason: str, message: str, /, **measured: Any) -> Self:
        outcome, reason = (Outcome.PASSED, "met") if passed else (Outcome.FAILED, failure_reason)
        return cls(outcome=outcome, reason=reason, message=message, measured=measured)

    @classmethod
    def build_inconclusive(cls, reason: str, message: str, /, **measured: Any) -> Self:
        return cls(outcome=Outcome.INCONCLUSIVE, reason=reason, message=message, measured=measured)

    @classmethod
    def build_skipped(cls, reason: str, message: str, /, **measured: Any) -> Self:
        measured = {**measured, "skipped": True, "reason": reason}
        return cls(outcome=Outcome.SKIPPED, reason=reason, message=message, measured=measured)


class GateResult(ApiModel):
    """One gate's measurement with its severity."""

    name: str
    """The gate's name, as under spec.gates."""
    severity: Severity
    """Required and Hard gates block; a Soft one is only recorded."""
    outcome: Outcome
    """Passed, Failed, Skipped or Inconclusive."""
    passed: bool
    """True only if the outcome is Passed. A skipped gate has not passed."""
    reason: str
    """A machine-readable code, such as cannot_certify."""
    message: str
    """The measured value, the threshold and the remedy."""
    measured: Json = Field(default_factory=dict)
    """The measured values; `value` is the primary one."""
