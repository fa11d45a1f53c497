"""ModelCandidate: one model and its evidence."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from releasegate.api.base import ApiModel, Name
from releasegate.api.evidence import Evidence
from releasegate.api.gate import GateResult, Outcome
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.workload_keys import build_key

FlagValue = str | list[str]


class ModelValues(ApiModel):
    """A value for each of the EvalConfig's target.modelFields."""

    image: str | None = None
    """The serving image, with its digest."""
    command: list[str] | None = None
    """The serving container's command."""
    args: list[str] | None = None
    """The serving container's arguments."""
    flags: dict[str, FlagValue] | None = None
    """The value of each arg:NAME, by NAME: "" for a switch, and a list for a flag with several values. Omit
    one that is absent."""
    env: dict[str, str] | None = None
    """The value of each env:NAME."""
    volumes: dict[str, Json] | None = None
    """The source of each volume:NAME, as in a Pod but without the name."""
    init_containers: dict[str, Json] | None = None
    """The image, command, args and env of each initContainer:NAME, as in a Pod."""
    paths: Json | None = None
    """The value of each path:PATH, by PATH. Omit one that is absent."""


Reason = Annotated[str, Field(pattern=r"\S", max_length=1000)]


class EvidenceReuse(ApiModel):
    """Permission for one model to use evidence that is sealed for another."""

    reason: Reason
    """The reason that the evidence also applies to this model. The receipt records it."""
    model: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    """The id of this candidate's model, as in its status.model. It is void for any other model."""


class WorkloadRef(ApiModel):
    kind: Annotated[str, Field(pattern=r"^[A-Z][A-Za-z0-9]{0,62}$")]
    """Deployment, or a kind that is enabled under the chart's `workloads`, such as StatefulSet."""
    name: Name
    """The workload's name."""


class CandidateSpec(ApiModel):
    eval_config: Name
    """The EvalConfig, in this namespace, under which the model is evaluated."""
    workload: WorkloadRef | None = None
    """The workload, in this namespace, that is to serve the model."""
    deployment: Name = ""
    """The short form of `workload` for a Deployment: its name."""
    model: ModelValues
    """A value for each of the EvalConfig's target.modelFields."""
    evidence: Evidence = Field(default_factory=Evidence)
    """The raw evidence. Omit it if the EvalConfig has `collect`."""
    attempt: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    """Increase it to evaluate the same inputs again. The receipt records the number of attempts."""
    reuse_evidence: EvidenceReuse | Reason | None = None
    """`{reason, model}`: use evidence that is sealed for another model. A plain reason, as release 0.1.0
    stored it, permits no new evaluation."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_workload(cls, value: Any) -> Any:
        """Replace `workload` by its key in `deployment`, so that both forms are the same submission."""
        if not isinstance(value, dict):
            return value
        if (value.get("workload") is None) == ("deployment" not in value):
            raise ValueError("give either workload: {kind, name} or deployment")
        if "deployment" in value:
            return value
        try:
            reference = WorkloadRef.parse(value["workload"], "workload")
        except InputError as error:
            raise ValueError(str(error)) from None
        return value | {"workload": None, "deployment": build_key(reference.kind, reference.name)}


class Phase(StrEnum):
    PENDING = "Pending"
    EVALUATING = "Evaluating"
    AWAITING_SIGN_OFF = "AwaitingSignOff"
    AWAITING_UPSTREAM = "AwaitingUpstream"
    BLOCKED = "Blocked"
    REJECTED = "Rejected"
    APPROVED = "Approved"
    SHADOW = "Shadow"
    CANARY = "Canary"
    ROLLED_BACK = "RolledBack"
    ROLLING_OUT = "RollingOut"
    PROMOTED = "Promoted"


class Condition(ApiModel):
    type: str
    """A gate's name, capitalized, or Ready, Reconciling, Stalled, Enforced, Promoted or Overridden."""
    status: Literal["True", "False", "Unknown"]
    """For a gate: True if Passed, False if Failed, Unknown otherwise."""
    reason: str
    """For a gate, its outcome."""
    message: str
    """The measured value, the threshold and the remedy."""
    last_transition_time: str = ""
    """When the status last changed."""
    observed_generation: int = 0
    """The generation of the candidate that this describes."""


class CandidateStatus(ApiModel):
    """Informational only: admission ignores `status`, and the controller overwrites manual edits."""

    observed_generation: int = -1
    """The generation that this status describes; -1 until the candidate is first reconciled."""
    phase: Phase | None = None
    """The candidate's stage in the release process."""
    verdict: Outcome | None = None
    """Passed, Failed or Inconclusive."""
    message: str | None = None
    """The reason for the phase, and the next action."""
    overridden: bool | None = None
    """Whether a user released this model despite its verdict."""
    reuses_evidence: bool | None = None
    """Whether the evidence was accepted under spec.reuseEvidence."""
    model: str | None = None
    """The digest of the model's fields."""
    request_id: str | None = None
    """The digest of every input that can change the verdict."""
    receipt: str | None = None
    """The name of the EvaluationReceipt."""
    gates: list[GateResult] | None = None
    """Each gate's result."""
    plan: Json | None = None
    """The progress of the shadow and canary steps."""
    conditions: list[Condition] | None = None
    """One for each gate, and Ready, Reconciling, Stalled, Enforced and Promoted."""
