"""Admission of ReleaseDecisions: sets the user and the time from the request, and signs the spec."""

from typing import Any

from releasegate import clock
from releasegate.api.candidate import CandidateSpec
from releasegate.api.decision import DecisionModel, DecisionSpec, DecisionType
from releasegate.api.gates import HUMAN_SIGNOFF
from releasegate.api.ledger import Ledger, ModelIdentity
from releasegate.api.receipt import Evaluation
from releasegate.digests import compute_digest
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json
from releasegate.kube.kinds import CANDIDATE, EVAL_CONFIG, LEDGER, RECEIPT
from releasegate.kube.objects import get_annotations, get_name
from releasegate.names import SUBMITTER_ANNOTATION
from releasegate.receipts.documents import sign_document, verify_document
from releasegate.receipts.seal import open_receipt
from releasegate.release.evaluation_inputs import EvaluationInputs
from releasegate.release.identity import identify_candidate
from releasegate.release.redaction import is_redacted, redact_model
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse
from releasegate.workloads.reader import read_config_maps

_SYSTEM_USER_PREFIXES = ("system:serviceaccount:", "system:node:", "system:anonymous", "system:kube-")


async def admit_decision(review: AdmissionRequest) -> AdmissionResponse:
    requested, keyring = review.new.get("spec") or {}, review.context.keys.keyring
    if review.old:
        # A re-applied manifest lacks the fields that admission set.
        if not _is_subset(requested, review.old["spec"]):
            raise InputError("a decision cannot be edited; create another one")
        return AdmissionResponse(review.new | {"spec": review.old["spec"]})
    if "signature" in requested:
        # A restored copy is stored, but never applied. Any client of this port can obtain a signature for
        # any username, so only a signature that was added during an API server request proves that request.
        with prefix_errors(
            "spec.signature: remove it to decide anew; as a restored decision this is refused"
        ):
            signed = {key: value for key, value in requested.items() if key != "restored"}
            verify_document(DecisionSpec, signed, review.namespace, keyring)
        return AdmissionResponse(review.new | {"spec": requested | {"restored": True}})
    spec = await _resolve_decision(review, DecisionSpec.parse(requested))
    spec = spec.replace(
        decided_by=review.user,
        decided_at=clock.format_timestamp(clock.get_now()),
        id=_get_decision_id(review, spec),
        restored=None,
    )
    spec = spec if review.request.get("dryRun") else sign_document(spec, review.namespace, keyring)
    return AdmissionResponse(review.new | {"spec": spec.to_json()})


def _is_subset(requested: Any, stored: Any) -> bool:
    if isinstance(requested, dict) and isinstance(stored, dict):
        return all(_is_subset(value, stored.get(key)) for key, value in requested.items())
    return bool(requested == stored)


def _get_decision_id(review: AdmissionRequest, spec: DecisionSpec) -> str:
    """A named override keeps its id when GitOps creates it again, so it cannot lift a later rejection."""
    name = review.new["metadata"].get("name")
    if spec.type is DecisionType.OVERRIDE and name:
        return compute_digest([name, spec.receipt, spec.reason])[:32]
    return str(review.request["uid"])


def _to_decision_model(model: ModelIdentity) -> DecisionModel:
    return DecisionModel(**dict(redact_model(model)))


async def _resolve_decision(review: AdmissionRequest, spec: DecisionSpec) -> DecisionSpec:
    if spec.candidate is None:
        assert spec.deployment and spec.model
        ledger = await _read_ledger(review, spec.deployment)
        await _authorize_decision(review, spec, ledger, "*")
        fields = spec.model.fields
        if not (
            fields and (any(map(is_redacted, fields.values())) or spec.model.id == compute_digest(fields))
        ):
            raise InputError("spec.model.id is not the digest of spec.model.fields; name a candidate instead")
        return spec.replace(model=_to_decision_model(spec.model), receipt=None, request_id=None)
    candidate = await review.context.client.get(CANDIDATE, review.namespace, spec.candidate)
    if candidate is None:
        raise InputError(f"spec.candidate: there is no ModelCandidate {spec.candidate}; apply it first")
    submitted = CandidateSpec.parse(candidate["spec"])
    ledger = await _read_ledger(review, submitted.deployment)
    await _authorize_decision(review, spec, ledger, submitted.eval_config)
    inputs = await _read_inputs(review, submitted, ledger)
    named_id = spec.model and spec.model.id
    spec = spec.replace(deployment=submitted.deployment, model=_to_decision_model(inputs.model))
    if spec.type is DecisionType.REJECT:
        if named_id != inputs.model.id:
            raise InputError(
                f"spec.model.id must name the model to reject; {spec.candidate} now has {inputs.model.id}"
            )
        return spec.replace(receipt=None, request_id=None)
    if spec.receipt is None:
        raise InputError(
            "spec.receipt is required; name the evaluation that you reviewed, from the candidate's "
            f"status.receipt, or run `releasegate {spec.type.verb}`"
        )
    record = await _read_evaluation(review, spec.receipt, inputs, candidate)
    if spec.type is DecisionType.SIGN_OFF:
        _check_signer(review, record, candidate)
    return spec.replace(request_id=record.request_id)


async def _read_ledger(review: AdmissionRequest, deployment: str) -> Ledger:
    resource = await review.context.client.get(LEDGER, review.namespace, deployment)
    with prefix_errors(f"the ReleaseLedger {deployment} cannot be trusted"):
        return (
            review.context.verify_ledger(resource)
            if resource
            else Ledger(namespace=review.namespace, deployment=deployment)
        )


async def _authorize_decision(
    review: AdmissionRequest, spec: DecisionSpec, ledger: Ledger, eval_config: str
) -> None:
    """Check the permission on the Deployment's bound EvalConfig, not on one that the candidate chose."""
    governing = ledger.binding.eval_config if ledger.binding else eval_config
    await review.require_permission(spec.type.verb, governing, spec.type.verb.replace("-", " "))


async def _read_inputs(review: AdmissionRequest, spec: CandidateSpec, ledger: Ledger) -> EvaluationInputs:
    client = review.context.client
    config = await client.get(EVAL_CONFIG, review.namespace, spec.eval_config)
    if config is None:
        raise InputError(f"the candidate's EvalConfig {spec.eval_config} does not exist; apply it first")
    policy = review.context.resolve_policy(config)
    config_maps = await read_config_maps(client, review.namespace, [spec.model])
    return EvaluationInputs(
        spec, identify_candidate(spec.model, policy.spec.target, config_maps), policy, ledger
    )


async def _read_evaluation(
    review: AdmissionRequest, name: str, inputs: EvaluationInputs, candidate: Json
) -> Evaluation:
    """Return the record of receipt `name`. A status can be forged, so its submission id must match
    `inputs`."""
    resource = await review.context.client.get(RECEIPT, review.namespace, name)
    if not resource:
        raise InputError(
            f"spec.receipt: there is no receipt {name}; see `releasegate status {get_name(candidate)}`"
        )
    with prefix_errors(f"the receipt {name} cannot be trusted"):
        record = open_receipt(resource, review.context.keys.keyring).record
    if not isinstance(record, Evaluation) or record.submission_id != inputs.submission_id:
        raise InputError(
            f"the receipt {name} is not for the current spec of {get_name(candidate)}; review its new verdict"
        )
    return record


def _check_signer(review: AdmissionRequest, record: Evaluation, candidate: Json) -> None:
    user = review.user
    if all(gate.name != HUMAN_SIGNOFF for gate in record.gates):
        raise InputError("this evaluation has no humanSignoff gate, and a sign-off affects no other")
    if user.startswith(_SYSTEM_USER_PREFIXES):
        raise InputError(f"{user} is not a person; a sign-off needs one")
    if record.submitter == review.operator_user:
        raise InputError(
            "the user who requested this model is not known, and must not sign it off; "
            f"its submitter must raise spec.attempt of {get_name(candidate)}"
        )
    if user in (record.submitter, get_annotations(candidate).get(SUBMITTER_ANNOTATION)):
        raise InputError(f"{user} submitted this candidate; another person must sign it off")
