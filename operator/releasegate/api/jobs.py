"""`spec.jobTemplate`: settings of the Jobs that read an EvalConfig's evidence."""

from typing import Annotated

from pydantic import Field

from releasegate.api.base import ApiModel, Name
from releasegate.json_types import Json


class JobTemplate(ApiModel):
    service_account_name: Name | None = None
    """For workload identity. The Pod still gets no Kubernetes API token."""
    env: list[Json] | None = None
    """Environment variables, as in a container: storage credentials and endpoints."""
    env_from: list[Json] | None = None
    """Secrets and ConfigMaps to take variables from, as in a container."""
    resources: Json | None = None
    """Requests and limits, as in a container."""
    node_selector: dict[str, str] | None = None
    """As in a Pod."""
    tolerations: list[Json] | None = None
    """As in a Pod."""
    image_pull_secrets: list[Json] | None = None
    """As in a Pod."""
    priority_class_name: Name | None = None
    """As in a Pod."""
    labels: dict[str, str] | None = None
    """Labels for the Job's Pods."""
    annotations: dict[str, str] | None = None
    """Annotations for the Job's Pods."""
    supplemental_groups: list[int] | None = None
    """Groups that let the Job read the files on a pvc:// volume."""
    queue: Name | None = None
    """The Kueue LocalQueue that admits the Jobs."""
    timeout_seconds: Annotated[int, Field(ge=1, le=7 * 24 * 3600)] = 3600
    """The timeout of a Job, after which it is stopped and later retried."""
