"""Finds the workloads that copy a Deployment's template, and so ignore its pause."""

from releasegate.errors import InputError
from releasegate.kube.kinds import DEPLOYMENT
from releasegate.kube.objects import get_name
from releasegate.webhooks.review import AdmissionRequest
from releasegate.workloads.paths import read_path
from releasegate.workloads.reader import list_if_installed
from releasegate.workloads.registry import list_retain_adapters


async def deny_if_referenced(review: AdmissionRequest, hold_reason: str | None) -> None:
    """Raise InputError if another workload would run the template of the Deployment that is to be held."""
    expected = (DEPLOYMENT.name, get_name(review.new))
    for adapter in list_retain_adapters():
        if (path := adapter.profile.workload_ref) is None:
            continue
        for item in await list_if_installed(review.context.client, adapter.kind, review.namespace):
            if (read_path(item, f"{path}.kind"), read_path(item, f"{path}.name")) == expected:
                raise InputError(
                    f"{hold_reason}. This Deployment cannot be held, because the {adapter.kind.name} "
                    f"{get_name(item)} copies its template; apply it again once the model is released"
                )
