"""ReleaseLedger: the models that a Deployment may serve. Admission trusts no other state."""

from typing import Annotated

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.evalconfig import Target
from releasegate.api.evidence import Evidence
from releasegate.api.plan_state import PlanState
from releasegate.api.references import ModelFigures, Reference
from releasegate.json_types import Json
from releasegate.masking import ABSENT_ARGUMENT, mask_secrets

"""The value of an arg:NAME field whose argument the container does not have."""


class ModelIdentity(ApiModel):
    """A model: the values of an EvalConfig's modelFields."""

    id: str
    """The SHA-256 of the original `fields`."""
    fields: Annotated[dict[str, str], Field(min_length=1)]
    """Each model field in the form that is compared: an image by its digest, a ConfigMap by its content.
    A large value, or one with credentials, is abbreviated and followed by its digest."""
    values: Json = Field(default_factory=dict)
    """The fields as they were written, in the form of a candidate's spec.model."""
    unpinned: str | None = None
    """An error about an image that has no digest, if the policy requires one."""
    unclear: str | None = None
    """The reason that the model fields cannot be resolved. Such a model can only be adopted."""

    @property
    def label(self) -> str:
        """The fields, abbreviated for display."""
        fields = {
            name: value for name, value in self.fields.items() if value != ABSENT_ARGUMENT
        } or self.fields
        text = " ".join(
            f"{name}={value[:19] if value.startswith('sha256:') else mask_secrets(value, name)}"
            for name, value in fields.items()
        )
        return text if len(text) <= 160 else f"{text[:145]}… ({self.id[:12]})"


class Binding(ApiModel):
    """The policy that applies to a Deployment."""

    eval_config: str
    """The EvalConfig that its label names."""
    target: Target
    """That EvalConfig's target. It identifies rollbacks even while the EvalConfig is missing."""
    enforced: bool = True
    """False while the Deployment has no label."""


class EvaluationRef(ApiModel):
    """A reference to a sealed evaluation, with the fields that later evaluations need."""

    receipt: str
    """The name of its EvaluationReceipt."""
    sha256: str
    """The digest of that receipt's sealed bytes."""
    request_id: str
    """The digest of every input that could change its verdict."""
    submission_id: str
    """The digest of the candidate's part of those inputs."""
    evidence: Evidence
    """The evaluated evidence. An incumbent's evidence is the next baseline."""
    dataset: str | None = None
    """The digest of the dataset that was pinned."""
    measured: list[str] = Field(default_factory=list)
    """The gates that were measured, whether they passed or failed."""
    attempt: int | None = None
    """The candidate's spec.attempt, if it was more than 1."""
    benchmarks: list[str] | None = None
    """The policy's benchmarks. The evidence is the next baseline only of these."""
    figures: dict[str, ModelFigures] | None = None
    """By benchmark name, which is empty for a policy without benchmarks: what the model scored."""


class DecisionRecord(ApiModel):
    """The author, time and reason of a decision."""

    by: str
    """The username that the API server authenticated."""
    at: str
    """The time of the decision."""
    reason: str
    """The justification."""
    sequence: int
    """The decision's sequence number in the Deployment's history."""


class ModelEntry(ApiModel):
    """The recorded state of one model."""

    label: str
    """The model's fields, shortened."""
    served: int | None = None
    """The sequence number of the history entry for its last completed rollout. Negative for a model
    that served only before the Deployment had the label."""
    overridden: DecisionRecord | None = None
    """Set permanently when a user releases the model despite its verdict."""
    rejected: DecisionRecord | None = None
    """The latest rejection. Only a later override lifts it."""
    fields: dict[str, str] | None = None
    """A rejected model's fields, so that the rejection still applies after modelFields change."""
    bypassed: bool | None = None
    """Whether the model ran without being released."""


class Approval(ApiModel):
    """The approval of a model that has not finished rolling out."""

    basis: str | None = None
    """The digest of the policy and baseline under which it is valid. Absent if they changed during the
    rollout."""
    evaluation: EvaluationRef
    """The evaluation on which the approval is based."""
    withdrawn: bool | None = None
    """A later evaluation did not pass while the model was rolling out, so that rollout is held."""


class Signature(ApiModel):
    keyid: str
    """The SHA-256 of the public key."""
    sig: str
    """ECDSA P-256 with SHA-256, in base64."""


class Ledger(ApiModel):
    namespace: str
    """The namespace, so that a copy in another namespace is invalid."""
    deployment: str
    """The Deployment."""
    revision: int = 0
    """Incremented on every write, so that an older ledger cannot replace a newer one."""
    sequence: int = 0
    """The number of history receipts that have been applied to this ledger."""
    head: str | None = None
    """The digest of the last applied history receipt."""
    binding: Binding | None = None
    """The policy that applies to the Deployment. Absent until it first has the label."""
    incumbent: str | None = None
    """The id of the released model that last finished rolling out."""
    serving: str | None = None
    """The incumbent's fields, shortened."""
    incumbent_evaluation: EvaluationRef | None = None
    """The incumbent's evaluation. An adopted model has none."""
    references: dict[str, list[Reference]] | None = None
    """By benchmark name, which is empty for a policy without benchmarks: the figures of released models.
    `regression` also compares a candidate with the best of them."""
    models: dict[str, ModelEntry] = Field(default_factory=dict)
    """By model id: the models that served, were overridden, were rejected or bypassed the gate."""
    approvals: dict[str, Approval] = Field(default_factory=dict)
    """By model id: the models that may roll out."""
    decisions: list[str] = Field(default_factory=list)
    """The ids of the ReleaseDecisions that have been applied."""
    config_maps: dict[str, str] | None = None
    """By name: the content digest of each ConfigMap that is a model field of a serving model. It cannot be
    created again with other content."""
    plan: PlanState | None = None
    """The state of the running shadow or canary plan."""
    signature: Signature | None = None
    """The operator's signature of all the other fields."""
