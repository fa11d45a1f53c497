"""Choose the URI from which a gate Job reads the results, since a Job cannot read the local disk."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from releasegate.json_types import Json
from releasegate.scaffold.rendering import render_config_map

MAX_EMBEDDED_BYTES = 180_000
"""In base64 this still fits the annotation in which `kubectl apply` stores a copy of the ConfigMap."""


class EvidenceLocation(NamedTuple):
    uri: str
    instruction: str
    files: dict[str, str]
    """The manifest that embeds the results, by file name. Empty if the user must upload them."""


def choose_location(results: Path, uri: str | None, directory: Path, metadata: Json) -> EvidenceLocation:
    """Use `uri` if it is set, a ConfigMap for a small file, and otherwise a path relative to `directory`."""
    if uri:
        instruction = f"Upload {results} to that uri. The EvalConfig's jobTemplate gives Jobs access."
        return EvidenceLocation(uri, instruction, {})
    # Embed lm-eval's summary too: the reader compares its document count with the samples.
    match = re.fullmatch(r"samples_.+_(\d{4}-[\dT.-]+)\.jsonl.*", results.name)
    paths = [results, *(results.parent.glob(f"results_{match[1]}.json") if match else ())]
    if results.is_dir() or sum(path.stat().st_size for path in paths) > MAX_EMBEDDED_BYTES:
        instruction = (
            f"Before you apply, upload {results} and put its s3://, gs://, az://, https:// or pvc:// "
            "address in the candidate's evidence.results.uri. The cluster refuses a local path."
        )
        return EvidenceLocation(os.path.relpath(results.resolve(), directory.resolve()), instruction, {})
    content = {re.sub(r"[^\w.-]|^\.", "_", path.name, flags=re.ASCII): path.read_bytes() for path in paths}
    text = render_config_map(metadata, f"A copy of {results.name}, where a gate Job can read it.", content)
    return EvidenceLocation(
        f"configmap://{metadata['name']}/{next(iter(content))}",
        f"A copy of {results.name}, in evidence.yaml. If you change the uri, run `releasegate pin`.",
        {"evidence.yaml": text},
    )
