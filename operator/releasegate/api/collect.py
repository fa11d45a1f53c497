"""Settings of evidence collection and of custom gates."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from releasegate.api.base import ApiModel, Name
from releasegate.api.gate import NamedGateSettings
from releasegate.json_types import Json

Text = Annotated[str, Field(min_length=1)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
NanoUnits = Annotated[int, Field(ge=0, le=10**15)]

STOPPED_EARLY = "stopped_early"
"""The reason of each gate that reads the results of a collection that stopped early."""

_CREDENTIAL = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def _reject_url_credentials(url: str) -> str:
    parts = urlsplit(url)
    names = (name.replace("-", "_") for name, _ in parse_qsl(parts.query))
    if "@" in parts.netloc or any(name in ("key", "sig") or _CREDENTIAL.search(name) for name in names):
        raise ValueError("must hold no key, user or password, as receipts keep it; use jobTemplate.env")
    return url


class SecretKeyRef(ApiModel):
    name: Name
    """The Secret, in this namespace."""
    key: Text
    """The key in the Secret."""


class VariableSource(ApiModel):
    secret_key_ref: SecretKeyRef
    """A key of a Secret."""


class Variable(ApiModel):
    name: VariableName
    """The variable's name."""
    value: str | None = None
    """The literal value. Receipts record it, so it must not be a credential."""
    value_from: VariableSource | None = None
    """The source of a credential."""

    @model_validator(mode="after")
    def _reject_literal_credentials(self) -> Self:
        if (self.value is None) == (self.value_from is None):
            raise ValueError("give either value or valueFrom")
        if self.value and _CREDENTIAL.search(self.name):
            raise ValueError(f"receipts would keep the value of {self.name}; use valueFrom.secretKeyRef")
        return self


class Container(ApiModel):
    """A user-supplied container. It runs unprivileged, without the Job template's variables."""

    image: Annotated[str, Field(pattern=r"^\S+$")]
    """The image, preferably with its digest."""
    command: list[str] | None = None
    """As in a container."""
    args: list[str] | None = None
    """As in a container. $(RELEASEGATE_ENDPOINT) and the other variables are expanded."""
    env: list[Variable] | None = None
    """Environment variables: plain values, or keys of Secrets."""
    resources: Json | None = None
    """Requests and limits, as in a container. The default is the Job template's."""


class Preview(ApiModel):
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    """The model's port. The default is the serving container's first port, or its Service's."""
    replicas: Annotated[int, Field(ge=1, le=64)] = 1
    """The number of preview Pods."""
    timeout_seconds: Annotated[int, Field(ge=1, le=24 * 3600)] = 1800
    """The timeout for the Pods to become ready."""
    priority_class_name: Name | None = None
    """Replaces the Deployment's priority class. With a low one, production Pods can preempt a preview."""
    allow_unrequested: bool | None = None
    """Also preview a model that the Deployment does not request. Whoever may create a ModelCandidate can then
    run any model with the Deployment's service account and Secrets. The default is false."""


class RequestSettings(ApiModel):
    """Settings common to requests to the model and to the judge."""

    body: Json = Field(default_factory=dict)
    """Additional fields of the request body, such as max_tokens; for `api: json`, the whole body.
    {{column}} is substituted."""
    api_key_env: VariableName | None = None
    """The variable, from jobTemplate.env, whose value is sent as a bearer token."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    """The timeout for a complete response. A request to the model that exceeds it is an errored row."""
    retries: Annotated[int, Field(ge=0, le=20)] = 6
    """The maximum retries after a 429, a 503 or a refused connection, while no other request succeeds.
    A judge is also retried after any other 5xx, a timeout or a broken connection."""


class Endpoint(RequestSettings):
    api: Literal["chat", "completions", "json"] = "chat"
    """`chat` and `completions` are OpenAI-compatible; `json` is any JSON over HTTP POST."""
    path: Annotated[str, Field(pattern=r"^/[!-~]*$"), AfterValidator(_reject_url_credentials)] | None = None
    """The default is /v1/chat/completions, /v1/completions or /."""
    model: Text | None = None
    """The `model` of each request. The default is the only one that the server lists."""
    system: Text | None = None
    """For `chat`: the system message."""
    prompt: Text = "{{input}}"
    """The prompt, with {{column}} substituted. For `chat`, a single column may contain a list of messages."""
    output: Text | None = None
    """For `json`: the dotted path of the answer in the response. The default is the whole response."""

    @model_validator(mode="after")
    def _validate_api_fields(self) -> Self:
        if self.system and self.api != "chat":
            raise ValueError("system is for api: chat; remove it")
        if self.output and self.api != "json":
            raise ValueError("output is for api: json; remove it")
        if self.api == "json" and (self.model or self.prompt != "{{input}}"):
            raise ValueError("api: json has no model or prompt; put the whole request in body")
        if self.api != "json" and self.body.get("stream"):
            raise ValueError("streamed answers are not read; remove body.stream")
        return self


class Judge(RequestSettings):
    url: Annotated[str, Field(pattern=r"^https?://[!-~]+$"), AfterValidator(_reject_url_credentials)]
    """The judge's OpenAI-compatible chat completions URL."""
    model: Text
    """The judge model. evidence.judgePairs must calibrate the same model."""
    prompt: Text
    """The judge's prompt, with {{output}} and any {{column}} substituted. It must ask for a response that
    ends with PASS or FAIL."""

    @field_validator("prompt")
    @classmethod
    def _require_output_placeholder(cls, prompt: str) -> str:
        if not re.search(r"\{\{\s*output\s*\}\}", prompt):
            raise ValueError("must show the judge the {{output}}")
        return prompt


class Price(ApiModel):
    """Prices in billionths of the currency unit: 0.15 per million tokens is 150 per token."""

    input_token: NanoUnits = 0
    """The price of one prompt token, in nano-units."""
    output_token: NanoUnits = 0
    """The price of one completion token, in nano-units."""
    request: NanoUnits = 0
    """The price of one request, in nano-units."""


class Collect(ApiModel):
    storage: Annotated[
        str,
        Field(pattern=r"^(s3|gs|az|pvc)://[^/?#\s]+(/[^?#\s]*)?$"),
        AfterValidator(_reject_url_credentials),
    ]
    """The directory for collected results: s3://, gs://, az:// or pvc://claim/path."""
    # Excluded from the JSON, and so from the digests: a change must not collect or evaluate a model again.
    create_candidates: Annotated[bool | None, Field(exclude=True)] = None
    """Whether the operator creates the ModelCandidate of a held model, and deletes it once superseded."""
    preview: Preview = Field(default_factory=Preview)
    """The Pods that run the model during collection."""
    endpoint: Endpoint | None = None
    """How the built-in collector calls the model. For the responses suite the default is a chat endpoint."""
    runs: Annotated[int, Field(ge=1, le=64)] | None = None
    """The number of runs per example. The default is 1 or, with the built-in collector,
    gates.consistency.runs."""
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8
    """The maximum number of concurrent requests per shard."""
    shards: Annotated[int, Field(ge=1, le=64)] = 1
    """The number of Pods among which the dataset is divided."""
    stop_early: bool | None = None
    """Stop a model's first collection once it cannot pass passRate or regression. The default is true."""
    price: Price | None = None
    """The prices from which each row's cost is computed, with the reported usage."""
    judge: Judge | None = None
    """A model that scores each output. It requires results.scoredBy: judge, and therefore judgeGoverned."""
    container: Container | None = None
    """A custom collector that replaces the built-in one. spec.results describes its output."""
    twin: Container | None = None
    """For clustering: a container that trains the model again, for the determinism gate."""

    @field_validator("storage")
    @classmethod
    def _normalize_storage(cls, storage: str) -> str:
        if {".", "..", ""} & set(storage.rstrip("/").split("/")[2:]):
            raise ValueError("must not have an empty, . or .. part")
        return storage.rstrip("/")


class CustomGate(Container, NamedGateSettings):
    name: Annotated[str, Field(pattern=r"^[a-z][A-Za-z0-9]*$", max_length=40)]
    """The gate's name, in camelCase. Its condition has the same name, capitalized."""
    baseline: bool = False
    """Whether the container also receives the baseline."""

    def get_gate_name(self) -> str:
        return self.name

    def uses_baseline(self) -> bool:
        return self.baseline
