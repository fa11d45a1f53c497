"""The operator's settings, which the chart renders from its values."""

from typing import Annotated

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.profile import WorkloadProfile
from releasegate.json_types import Json
from releasegate.release.policy import Floors


class PrometheusAccess(ApiModel):
    """The files are mounted from Secrets, and are read for each query, so a rotation needs no restart."""

    token_file: str | None = None
    ca_file: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)


class Settings(ApiModel):
    namespace: str
    image: str
    image_pull_policy: str
    job_resources: Json
    run_as_user: Annotated[int, Field(ge=1)] | None = None
    """The uid and gid of Jobs. None omits both from the Pod, so that the platform assigns them."""
    floors: Floors
    max_running_jobs: Annotated[int, Field(ge=1)]
    max_running_previews: Annotated[int, Field(ge=1)]
    receipts_kept: Annotated[int, Field(ge=0)]
    candidate_grace_seconds: Annotated[int, Field(ge=0)] = 120
    certificate_seconds: Annotated[int, Field(ge=30)]
    prometheus_url: str
    prometheus_access: PrometheusAccess = Field(default_factory=PrometheusAccess)
    log_level: str
    workloads: dict[str, WorkloadProfile] = Field(default_factory=dict)
