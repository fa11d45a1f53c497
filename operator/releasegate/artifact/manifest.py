"""manifest.json, and the two hashes of an artifact."""

import json
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from releasegate.digests import canonical, digest
from releasegate.errors import InputError
from releasegate.resources.base import Json, Model

MANIFEST = "manifest.json"
EMBEDDINGS = "embeddings.npy"
ASSIGNMENTS = "assignments.csv"
PROBES = "probes.csv"
ALIGNMENT = "alignment.csv"
LEDGER = "ledger_snapshot.jsonl.zst"
OF_ONE_RUN = (LEDGER, "eval_report.json")
"""These may hold times and run ids, so the determinism hash leaves them out."""

DEFAULT_THETA = 0.02
MAX_MANIFEST_BYTES = 1 << 20
MAX_CONFIG_DEPTH = 50
MAX_FILE_BYTES = 60 << 30  # AES-GCM takes no more than 64 GiB under one nonce

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Block(Model):
    model_config = ConfigDict(alias_generator=None)


class File(Block):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    sha256: Sha256
    size: Annotated[int, Field(ge=0, le=MAX_FILE_BYTES)]
    path: Annotated[str, Field(min_length=1, max_length=255)]
    stored_sha256: Sha256
    compression: Literal["zstd"] | None = None


class Embedding(Block):
    model: Annotated[str, Field(max_length=500)] | None = None
    mock: bool = False


class Encryption(Block):
    algorithm: Literal["AES-256-GCM"] = "AES-256-GCM"
    wrapped_key: Annotated[str, Field(pattern=r"^[0-9a-f]{120}$")]


class Manifest(Block):
    schema_: Literal["wm@2"] = Field(alias="schema", default="wm@2")
    run_id: Annotated[str, Field(min_length=1, max_length=200)]
    created_at: Annotated[str, Field(max_length=64)]
    theta: Annotated[float, Field(ge=0, le=2)] = DEFAULT_THETA
    embedding: Embedding = Field(default_factory=Embedding)
    config: Json = Field(default_factory=dict)
    leiden_dsu_agreement: Annotated[float, Field(ge=-1, le=1)] | None = None
    encryption: Encryption | None = None
    files: Annotated[list[File], Field(max_length=1000)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_be_hashed(self) -> Self:
        if _is_deeper(self.config, MAX_CONFIG_DEPTH):
            raise ValueError(f"config is nested more than {MAX_CONFIG_DEPTH} levels deep; flatten it")
        try:
            canonical(self.config)
        except ValueError as error:
            raise ValueError(f"config must be plain JSON; write such values as strings: {error}") from None
        if len({file.name for file in self.files}) < len(self.files):
            raise ValueError("files lists one name twice")
        return self

    def file(self, name: str) -> File | None:
        return next((file for file in self.files if file.name == name), None)

    def content_hash(self) -> str:
        return digest(self.to_json())

    def reproducible(self) -> Json:
        """What two trains of one corpus must have in common, beside their loops' members."""
        return {
            "files": {file.name: file.sha256 for file in self.files if file.name not in OF_ONE_RUN},
            "theta": self.theta,
            "embedding": self.embedding.to_json(),
            "config": self.config,
        }

    def determinism_hash(self, ledger_digest: str) -> str:
        return digest({**self.reproducible(), "ledger": ledger_digest})


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in items)


def parse_manifest(content: bytes, where: str) -> Manifest | None:
    """None for a wm@1 manifest, which has no files."""
    mend = "name the manifest.json that `releasegate pack` wrote"
    try:
        document = json.loads(content) if len(content) <= MAX_MANIFEST_BYTES else None
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict):
        raise InputError(f"{where}: not a JSON object of at most 1 MiB; {mend}")
    schema = document.get("schema")
    if schema == "wm@1":
        return None
    if schema != "wm@2":
        raise InputError(f"{where}: its schema is {schema!r:.40}, not wm@2; {mend}")
    for recomputed in ("content_hash", "determinism_hash"):
        document.pop(recomputed, None)
    try:
        manifest = Manifest.parse(document, "")
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if missing := [name for name in (EMBEDDINGS, ASSIGNMENTS) if manifest.file(name) is None]:
        raise InputError(f"{where}: lists no {' and no '.join(missing)}; {mend}")
    return manifest
