"""The contract between the operator and its Jobs: variables, paths, tasks and results."""

from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field

from releasegate.api.base import ApiModel
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.release.request import Findings

TASK_VARIABLE, SHARD_VARIABLE = "RELEASEGATE_TASK", "RELEASEGATE_SHARD"
INPUT_DIRECTORY, OUTPUT_DIRECTORY = "/releasegate/input", "/releasegate/output"
MAX_LOG_BYTES = 4 << 20
PROGRESS_PREFIX = "progress"
"""A collector logs this prefix, followed by the completed, total and failed request counts."""
STOPPED_FILE = "stopped.jsonl"
"""The rows of a collection that stopped early."""
PREPARE_FAILED_EXIT_CODE = 3
"""The exit code of a failed `prepare` task. The termination message contains the error."""


class EarlyStop(ApiModel):
    """The inputs, other than the policy, of the decision to stop a collection."""

    seed: str
    """Determines the order of the examples."""
    baseline: list[FileRef] = Field(default_factory=list)
    benchmark_count: int = 1
    """The number of benchmarks among which the probability of a wrong stop is divided."""


class Task(ApiModel):
    action: Literal["collect", "prepare", "keep", "twin", "custom"] = Field(alias="do")
    """`prepare` runs before a user's container; `keep`, `twin` and `custom` process its output."""
    policy: EvalConfigSpec | None = None
    inputs: dict[str, list[FileRef]] = Field(default_factory=dict)
    artifacts: list[str] = Field(default_factory=list)
    """The names of the inputs that are artifact manifests. The files that they list are copied too."""
    endpoint: str = ""
    wait_seconds: int = 0
    output_uri: str = Field(default="", alias="folder")
    """The directory to upload the output to."""
    shards: int = 1
    early_stop: EarlyStop | None = None
    stopped_results: FileRef | None = None
    """The rows of a stopped collection, which this one continues."""
    gate: str = ""


class ShardResult(ApiModel):
    """The files that one shard uploaded, and its request counts."""

    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 digests, by path relative to the collection's directory."""
    rows: int = 0
    errors: dict[str, int] = Field(default_factory=dict)
    stopped_after: int | None = None
    """The number of examples after which the shard stopped the collection."""


class JobResult(ApiModel):
    """A Job prints this on one line, and writes that line's SHA-256 to its termination message."""

    request_id: str
    as_of: str
    findings: Findings | None = None
    error: str | None = None
    retry: bool = False
    """True if the error may be transient."""


def get_input_paths(name: str, file_refs: list[FileRef]) -> list[str]:
    """Return each file's path in a user's container. File names are kept, as they indicate the format."""
    files = [PurePosixPath(urlsplit(ref.uri).path).name.strip(".") or name for ref in file_refs]
    numbered = [f"{number}-{file}" for number, file in enumerate(files, 1)] if len(files) > 1 else files
    return [f"{INPUT_DIRECTORY}/{name}/{file}" for file in numbered]
