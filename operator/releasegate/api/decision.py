"""ReleaseDecision: a user's sign-off or override of one evaluation, or rejection of one model."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from releasegate.api.base import ApiModel, Name
from releasegate.api.ledger import ModelIdentity, Signature


class DecisionType(StrEnum):
    SIGN_OFF = "SignOff"
    OVERRIDE = "Override"
    REJECT = "Reject"

    @property
    def verb(self) -> str:
        """The RBAC verb, on the EvalConfig, that this decision needs."""
        return "sign-off" if self is DecisionType.SIGN_OFF else self.lower()


class DecisionModel(ModelIdentity):
    """The model that a decision is about. A Reject of a candidate gives only the `id`."""

    fields: dict[str, str] = Field(default_factory=dict)
    """Each model field in the form that is compared. Set by admission, from the candidate."""


class DecisionSpec(ApiModel):
    type: DecisionType
    """SignOff or Override of the candidate's sealed evaluation, or Reject of its model."""
    reason: Annotated[str, Field(max_length=1000)]
    """The justification. It is sealed in a receipt, and must not be blank."""
    candidate: Name | None = None
    """The ModelCandidate. A Reject may give `deployment` and `model` instead."""
    receipt: Name | None = None
    """The receipt of the reviewed evaluation, from the candidate's status.receipt. Required for a SignOff
    and an Override."""
    deployment: Name | None = None
    """Set by admission, from the candidate."""
    model: DecisionModel | None = None
    """Required for a Reject: its `id` is the candidate's status.model. Otherwise set by admission."""
    request_id: str | None = None
    """Set by admission, from the receipt."""
    decided_by: str | None = None
    """Set by admission to the requesting user. A value in the manifest is overwritten."""
    decided_at: str | None = None
    """Set by admission to the current time."""
    id: str | None = None
    """Set by admission, so that the decision is applied only once."""
    restored: bool | None = None
    """Set on a copy restored from a backup. A copy is never applied: the receipts record the decision."""
    signature: Signature | None = None
    """The operator's signature of all the other fields."""

    @model_validator(mode="after")
    def _validate_required_fields(self) -> Self:
        if not any(character.isalnum() for character in self.reason):
            raise ValueError("reason is blank; state the justification, which the receipt records")
        rejects_by_model = self.type is DecisionType.REJECT and self.deployment and self.model
        if not self.candidate and not rejects_by_model:
            raise ValueError("candidate is required; name the ModelCandidate")
        return self
