"""Protects the objects that only the operator writes: receipts, ledgers and its Jobs. Restores are
allowed."""

from releasegate.errors import InputError, prefix_errors
from releasegate.kube.kinds import LEDGER
from releasegate.kube.objects import get_name
from releasegate.names import DEPLOYMENT_LABEL, REQUESTER_ANNOTATION
from releasegate.receipts.seal import open_receipt
from releasegate.release.identity import compute_content_digest
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse
from releasegate.workload_keys import describe_key


async def validate_receipt(review: AdmissionRequest) -> AdmissionResponse:
    if review.old is None:
        with prefix_errors("only the operator seals receipts, and this one is refused"):
            open_receipt(review.new, review.context.keys.keyring)
    elif not review.new:
        await _authorize_deletion(review, review.old["spec"].get("deployment") or "-", "delete a receipt")
    elif review.new.get("spec") != review.old.get("spec"):
        raise InputError("a receipt is sealed, and cannot be changed")
    return AdmissionResponse()


async def validate_ledger(review: AdmissionRequest) -> AdmissionResponse:
    if review.old and not review.new:
        await _authorize_deletion(review, review.old["metadata"]["name"], "delete a ledger")
    elif review.old is None or review.new.get("spec") != review.old.get("spec"):
        with prefix_errors("only the operator writes ledgers, and this one is refused"):
            restored = review.context.verify_ledger(review.new)
        stored = review.old["spec"] if review.old else {"sequence": 0, "revision": 0}
        if (restored.sequence, restored.revision) < (stored["sequence"], stored["revision"]):
            raise InputError(
                "this ledger is older than the one in the cluster, and would revert later changes"
            )
    return AdmissionResponse()


async def deny_child_object(review: AdmissionRequest) -> AdmissionResponse:
    """Always deny. The chart routes here only requests that would forge the operator's Jobs or
    ReplicaSets."""
    raise InputError(f"only the operator makes or marks what has the label {DEPLOYMENT_LABEL}")


async def deny_requester(review: AdmissionRequest) -> AdmissionResponse:
    """Always deny. The chart routes here only requests that would name another user as the requester."""
    raise InputError(
        f"only admission sets the annotation {REQUESTER_ANNOTATION}; remove it from the manifest"
    )


async def _authorize_deletion(review: AdmissionRequest, deployment: str, action: str) -> None:
    ledger = await review.context.client.get(LEDGER, review.namespace, deployment)
    await review.require_permission(
        "override", (ledger or {}).get("spec", {}).get("binding", {}).get("evalConfig", "*"), action
    )


async def validate_config_map(review: AdmissionRequest) -> AdmissionResponse:
    """Deny the creation of a ConfigMap that would change the content of a serving model."""
    context, name = review.context, get_name(review.new)
    if LEDGER in context.cache.listed_kinds:
        ledgers = context.cache.find(LEDGER, review.namespace, ("configmap", name))
    else:
        ledgers = await context.client.list(LEDGER, review.namespace)
    for spec in (ledger.get("spec", {}) for ledger in ledgers):
        expected = spec.get("configMaps", {}).get(name)
        if expected and expected != compute_content_digest(review.new):
            raise InputError(
                f"the model that the {describe_key(spec['deployment'])} serves depends on the ConfigMap "
                f"{name}; create it with its former content and `immutable: true`, "
                "and give new content a new name"
            )
    return AdmissionResponse()
