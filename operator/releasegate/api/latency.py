"""Settings of the one gate that both suites have."""

from typing import Annotated

from pydantic import Field

from releasegate.api.gate import GateSettings, Severity, Stricter


class Latency(GateSettings):
    suite_severity = Severity.SOFT

    max_ms: Annotated[float, Field(ge=0), Stricter.LOWER] = 50
    """The maximum 95th percentile of latency, in milliseconds."""
