"""E-SIZE: the stored size of the artifact."""

from releasegate.api.clustering import ArtifactSize
from releasegate.api.gate import Measurement
from releasegate.evaluation.clustering.formatting import format_against_max
from releasegate.evaluation.clustering.inputs import ClusteringInputs


def evaluate_gate(inputs: ClusteringInputs, settings: ArtifactSize) -> Measurement:
    stored_bytes, files = inputs.artifact.stored_bytes, inputs.artifact.manifest.files
    megabytes = stored_bytes / 10**6
    message = f"the stored size in MB is {format_against_max(megabytes, settings.max_mb)}"
    if megabytes > settings.max_mb:
        largest = max(files, key=lambda file: file.size).name
        message += f"; the largest file is {largest!r}; embeddings in float16 halve their size"
    return Measurement.from_check(
        megabytes <= settings.max_mb,
        "too_large",
        message,
        value=megabytes,
        bytes=stored_bytes,
        plaintextBytes=sum(file.size for file in files),
    )
