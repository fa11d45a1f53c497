"""The kinds that releasegate reads or writes, and their API paths."""

from typing import NamedTuple
from urllib.parse import quote

from releasegate.names import API_VERSION


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def build_path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = "apis" if "/" in self.api_version else "api"
        namespace_segment = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        name_segment = f"/{quote(name, safe='')}" if name else ""
        return f"/{root}/{self.api_version}{namespace_segment}/{self.plural}{name_segment}"


EVAL_CONFIG = Kind(API_VERSION, "EvalConfig", "evalconfigs")
CANDIDATE = Kind(API_VERSION, "ModelCandidate", "modelcandidates")
DECISION = Kind(API_VERSION, "ReleaseDecision", "releasedecisions")
RECEIPT = Kind(API_VERSION, "EvaluationReceipt", "evaluationreceipts")
LEDGER = Kind(API_VERSION, "ReleaseLedger", "releaseledgers")

DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
JOB = Kind("batch/v1", "Job", "jobs")
POD = Kind("v1", "Pod", "pods")
SERVICE = Kind("v1", "Service", "services")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")

_ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING_WEBHOOKS = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
VALIDATING_WEBHOOKS = Kind(_ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
