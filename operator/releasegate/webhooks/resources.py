"""Admission of EvalConfigs and ModelCandidates.

It runs before the CRD's schema validation, which returns 422. On that status, Flux with `force` deletes the
live object.
"""

from releasegate.api.base import ApiModel
from releasegate.api.candidate import CandidateSpec
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import find_file_refs
from releasegate.errors import InputError, prefix_errors
from releasegate.kube.kinds import LEDGER, RECEIPT
from releasegate.kube.objects import get_annotations, set_metadata_entry
from releasegate.names import ORIGIN_ANNOTATION, SUBMITTER_ANNOTATION, Origin, build_history_receipt_name
from releasegate.release.policy import build_effective_policy
from releasegate.uris import SCHEMES, get_scheme, split_uri
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse


async def validate_eval_config(review: AdmissionRequest) -> AdmissionResponse:
    spec = EvalConfigSpec.parse(review.new.get("spec") or {})
    _validate_file_refs(spec)
    policy = build_effective_policy(spec, review.context.settings.floors)
    without_floors = build_effective_policy(spec)
    effective = without_floors.get_enabled_gates()
    warnings = [
        f"releasegate: {name} stays {effective[name].severity}: its class or suite fixes that"
        for name, settings in spec.get_enabled_gates().items()
        if settings.severity not in (None, effective[name].severity)
    ]
    if policy != without_floors:
        warnings.append("releasegate: the cluster's floors tighten this EvalConfig; each receipt shows how")
    return AdmissionResponse(warnings=warnings)


async def admit_candidate(review: AdmissionRequest) -> AdmissionResponse:
    """Validate the spec, and set the submitter annotation to the user who last changed it."""
    spec = CandidateSpec.parse(review.new.get("spec") or {})
    _validate_file_refs(spec)
    if review.user == review.operator_user:  # a generated candidate names the user who requested its model
        user = get_annotations(review.new).get(SUBMITTER_ANNOTATION, review.user)
        return AdmissionResponse(set_metadata_entry(review.new, "annotations", SUBMITTER_ANNOTATION, user))
    unchanged = review.old is not None and review.old["spec"] == review.new["spec"]
    submitter = (
        get_annotations(review.old).get(SUBMITTER_ANNOTATION) if review.old and unchanged else review.user
    )
    admitted = set_metadata_entry(review.new, "annotations", SUBMITTER_ANNOTATION, submitter)
    if review.old is None:
        is_copy = SUBMITTER_ANNOTATION in get_annotations(review.new)
        origin = Origin.RESTORED if is_copy and not await _has_history(review, spec.deployment) else None
        admitted = set_metadata_entry(admitted, "annotations", ORIGIN_ANNOTATION, origin)
    # A denial would keep a stored candidate from being restored, or a GitOps commit from being applied.
    warning = "releasegate: spec.reuseEvidence permits nothing as a string; write it as {reason, model}"
    return AdmissionResponse(admitted, [warning] if isinstance(spec.reuse_evidence, str) else [])


async def _has_history(review: AdmissionRequest, deployment: str) -> bool:
    """Return whether the workload has a ledger, and the receipt of its last entry."""
    ledger = await review.context.client.get(LEDGER, review.namespace, deployment)
    name = build_history_receipt_name(deployment, (ledger or {}).get("spec", {}).get("sequence", 0))
    return await review.context.client.get(RECEIPT, review.namespace, name) is not None


def _validate_file_refs(spec: ApiModel) -> None:
    for path, ref in find_file_refs(spec, "spec"):
        with prefix_errors(path):
            if get_scheme(ref.uri) not in SCHEMES:
                raise InputError(
                    f"a Job cannot read this uri; use {', '.join(f'{scheme}://' for scheme in SCHEMES)}"
                )
            if get_scheme(ref.uri) != "https":
                split_uri(ref.uri)
            if ref.sha256 is None:
                raise InputError("sha256 is missing; run `releasegate pin` on the manifest")
