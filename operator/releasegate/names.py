"""The public names that releasegate puts on Kubernetes objects."""

import hashlib
from enum import StrEnum

GROUP = "releasegate.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

EVAL_CONFIG_LABEL = f"{GROUP}/eval-config"
HELD_LABEL = f"{GROUP}/held"
BLOCKED_LABEL = f"{GROUP}/blocked"
HOLD_MESSAGE_ANNOTATION = f"{GROUP}/hold-message"
CANDIDATE_GRACE_ANNOTATION = f"{GROUP}/candidate-grace-seconds"
REQUESTER_ANNOTATION = f"{GROUP}/requested-by"
"""On a held workload: the model's id, a space, and the user who requested that model."""
GENERATED_LABEL = f"{GROUP}/generated"
"""On a candidate that the operator has created, and will delete."""
RETAINED_LABEL = f"{GROUP}/retained"
"""On a ConfigMap that the operator keeps from being pruned."""
RETAINED_FOR_ANNOTATION = f"{GROUP}/retained-for"
ADDED_ANNOTATIONS_ANNOTATION = f"{GROUP}/added-annotations"
DEPLOYMENT_LABEL = f"{GROUP}/deployment"
"""On every object that the operator creates for a Deployment. The value is `to_label_value(name)`."""
SUBMITTER_ANNOTATION = f"{GROUP}/submitted-by"
EXPORTED_AT_ANNOTATION = f"{GROUP}/exported-at"
"""On a ledger that `releasegate export` writes. It is not signed."""
REQUESTED_ANNOTATION = f"{GROUP}/requested"
"""On a workload that is held by retention: the change that is not stored yet."""
RELEASE_FIELD_MANAGER = "releasegate-release"
"""Marks the operator's request that admission act on the ledger of such a workload."""
ORIGIN_ANNOTATION = f"{GROUP}/origin"
"""Admission sets it to an Origin, on a workload that is created held and on a restored candidate."""

EVIDENCE_MOUNTS = "/evidence"
"""In a Job, configmap://NAME/KEY is mounted at /evidence/configmap/NAME/KEY, and pvc:// likewise."""

REQUEST_LABEL = f"{GROUP}/request"
"""On objects that are created for one evaluation, and deleted when it ends."""
OPERATOR = "releasegate"
"""The name of the operator's Deployment, Service, ServiceAccount, Lease and webhook configurations."""
SIGNING_SECRET = f"{OPERATOR}-signing-key"
TLS_SECRET = f"{OPERATOR}-webhook-tls"
PUBLIC_KEYS = f"{OPERATOR}-public-keys"
PROFILES_CONFIG_MAP = f"{OPERATOR}-workloads"


class Origin(StrEnum):
    CREATED = "created"
    RESTORED = "restored"


def build_operator_username(namespace: str) -> str:
    return f"system:serviceaccount:{namespace}:{OPERATOR}"


def build_history_receipt_name(deployment: str, sequence: int) -> str:
    return f"{to_label_value(deployment)}-{sequence:06d}"


def to_label_value(name: str) -> str:
    """Return `name` in at most 63 characters. A digest suffix keeps truncated names distinct."""
    if len(name) <= 63:
        return name
    return f"{name[:46].rstrip('-.')}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


REQUEST_VARIABLE, REQUEST_ID_VARIABLE = "RELEASEGATE_REQUEST", "RELEASEGATE_REQUEST_ID"
