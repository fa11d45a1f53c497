"""EvaluationReceipt: a signed record of one evaluation, or of one entry in a Deployment's history."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.evidence import Evidence, FileRef
from releasegate.api.gate import GateResult, Outcome
from releasegate.api.ledger import Binding, EvaluationRef, ModelIdentity, Signature
from releasegate.api.references import Reference
from releasegate.json_types import Json


class BenchmarkBaseline(ApiModel):
    """The resolved baseline of one benchmark."""

    files: list[FileRef] = Field(default_factory=list)
    is_optional: bool | None = None
    """The model is the incumbent, so it is evaluated without a baseline if there is none or it is lost."""
    references: list[Reference] | None = None
    """The best figures of the released models."""


class Evaluation(ApiModel):
    type: Literal["Evaluation"] = "Evaluation"
    namespace: str
    deployment: str
    at: str
    authoritative: bool
    """False for a local evaluation by the CLI, which is never signed."""
    engine: str
    """The version of releasegate."""
    request_id: str
    submission_id: str
    policy_id: str
    eval_config: str
    candidate: str
    submitter: str | None = None
    attempts: int
    """The number of sealed evaluations of this model for the Deployment, including this one."""
    attempt: int | None = None
    """The candidate's spec.attempt, if it is more than 1."""
    model: ModelIdentity
    policy: Json
    """The effective policy without the Job template, which may contain credentials."""
    loosened: list[Json]
    evidence: Evidence
    reuse_evidence: str | None = None
    baseline: list[FileRef]
    references: list[Reference] | None = None
    """The best figures of the released models."""
    baselines: dict[str, BenchmarkBaseline] | None = None
    """By benchmark name. If the policy has benchmarks, this replaces the two fields above."""
    is_collected: bool | None = None
    """Whether a collector produced the results."""
    incumbent: str | None = None
    measured_for_incumbent: list[str]
    details: Json
    gates: list[GateResult]
    verdict: Outcome


class HistoryEntryType(StrEnum):
    ADOPTION = "Adoption"
    PROMOTION = "Promotion"
    ROLLBACK = "Rollback"
    BYPASS = "Bypass"
    BINDING = "Binding"
    PLAN = "Plan"
    UPSTREAM = "Upstream"
    SIGN_OFF = "SignOff"
    OVERRIDE = "Override"
    REJECT = "Reject"

    @property
    def sets_incumbent(self) -> bool:
        """Whether an entry of this type makes its model the incumbent."""
        return self in (HistoryEntryType.ADOPTION, HistoryEntryType.PROMOTION, HistoryEntryType.ROLLBACK)


class HistoryEntry(ApiModel):
    """One entry of a Deployment's history. The ledger is the result of applying these in order."""

    type: HistoryEntryType
    namespace: str
    deployment: str
    at: str
    sequence: int
    previous: str | None = None
    """The digest of the previous receipt, so that a missing or replaced entry is detected."""
    binding: Binding | None = None
    reason: str
    by: str | None = None
    """The user who decided or, for a promotion, the submitter."""
    model: ModelIdentity | None = None
    evaluation: EvaluationRef | None = None
    overridden: bool | None = None
    decision: str | None = None
    """The id of the ReleaseDecision."""
    outcome: Outcome | None = None
    """The outcome of a plan, or of the upstream gate."""
    basis: str | None = None
    """The digest of the plans, policy and baseline under which it ran."""
    course: Json | None = None
    """A plan's steps."""
    aliases: dict[str, str] | None = None
    """After a change of modelFields: the former model id by the current one."""
    predecessors: list[ModelIdentity] | None = None
    """Of an adoption: the models that served before the adopted one, most recent first. After a change
    of modelFields: the served models, under the new fields."""
    references: dict[str, list[Reference]] | None = None
    """The ledger's references after this entry, if it changes them."""


@dataclass(frozen=True)
class Sealed[Record: Evaluation | HistoryEntry]:
    """A record as it was read from the signed bytes."""

    name: str
    sha256: str
    record: Record


class Envelope(ApiModel):
    """A DSSE envelope."""

    payload_type: str
    """application/vnd.in-toto+json"""
    payload: str
    """An in-toto statement in RFC 8785 form, in base64. Its predicate is the record."""
    signatures: list[Signature]
    """The operator's signature."""


class ReceiptSpec(ApiModel):
    """The envelope is the receipt. The other fields repeat parts of it, and are checked against it."""

    type: str
    """Evaluation, Adoption, Promotion, Rollback, Bypass, Binding, Plan, Upstream, SignOff, Override or
    Reject."""
    deployment: str
    """The Deployment."""
    at: str
    """The time of the evaluation or history entry."""
    model: str | None = None
    """The model's id."""
    verdict: Outcome | None = None
    """The verdict of an evaluation, or the outcome of a plan."""
    by: str | None = None
    """The user who submitted or decided."""
    request_id: str | None = None
    """The digest of every input that could change the verdict."""
    evidence: list[str] = Field(default_factory=list)
    """The digests of the evidence that an evaluation binds to its model."""
    sha256: str
    """The digest of the envelope's payload."""
    envelope: Envelope
    """The signed record. `releasegate verify -o json` prints it."""
