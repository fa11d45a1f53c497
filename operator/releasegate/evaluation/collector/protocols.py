"""Build requests and parse responses for each endpoint API: chat, completions and json."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec

from releasegate.api.collect import Endpoint, Price
from releasegate.errors import InputError
from releasegate.evaluation.collector.client import EndpointClient, HttpResult
from releasegate.evaluation.collector.finish_reasons import describe_finish_reason
from releasegate.evaluation.collector.template import TemplateFields, compile_template
from releasegate.evaluation.evidence.completions import append_tool_calls, is_complete
from releasegate.evaluation.evidence.scorers import format_as_text
from releasegate.json_types import Json
from releasegate.tables.record_conversion import get_by_path

_DEFAULT_PATHS = {"chat": "/v1/chat/completions", "completions": "/v1/completions", "json": ""}
_OUTPUT_PATHS = {"chat": "choices.0.message", "completions": "choices.0.text"}


@dataclass(slots=True)
class ModelResponse:
    http: HttpResult
    output: str | None = None
    usage: Any = None
    finish_reason: str | None = None
    reasoning: str | None = None

    @property
    def error(self) -> str | None:
        result = self.http
        return f"{result.error}: {result.detail}" if result.detail else result.error


class EndpointProtocol:
    def __init__(self, endpoint: Endpoint, default_body: Any) -> None:
        self.model = endpoint.model
        self._api = endpoint.api
        self._output_path = _OUTPUT_PATHS.get(endpoint.api, endpoint.output)
        self._render_body = compile_template(
            endpoint.body or (default_body if endpoint.api == "json" else {})
        )
        self._render_prompt = compile_template(endpoint.prompt)
        self._render_system = endpoint.system and compile_template(endpoint.system)

    def build_request(self, fields: TemplateFields) -> Json:
        body: Json = self._render_body(fields)
        if self._api == "json":
            return body
        prompt = self._render_prompt(fields)
        prompt_fields = (
            {"messages": self._build_messages(prompt, fields)}
            if self._api == "chat"
            else {"prompt": format_as_text(prompt)}
        )
        return ({"model": self.model} if self.model else {}) | prompt_fields | body

    def _build_messages(self, prompt: Any, fields: TemplateFields) -> list[Json]:
        system = (
            [{"role": "system", "content": format_as_text(self._render_system(fields))}]
            if self._render_system
            else []
        )
        if isinstance(prompt, list) and prompt and all(isinstance(m, dict) and "role" in m for m in prompt):
            # Table readers add the keys of every other message as nulls; drop them.
            return system + [
                {key: item for key, item in message.items() if item is not None} for message in prompt
            ]
        return [*system, {"role": "user", "content": format_as_text(prompt)}]

    async def send_request(self, client: EndpointClient, request: Json) -> ModelResponse:
        response = self._parse_response(await client.post_json(msgspec.json.encode(request)))
        if response.finish_reason and not is_complete(response.finish_reason):
            response.http.error = describe_finish_reason(response.finish_reason, request, response.usage)
        return response

    def _parse_response(self, result: HttpResult) -> ModelResponse:
        if result.error:
            return ModelResponse(result)
        try:
            document = msgspec.json.decode(result.body)
            output = _require_path(document, self._output_path) if self._output_path else document
            output, reasoning = _parse_message(output) if self._api == "chat" else (output, None)
        except ValueError, RecursionError:
            result.error = "the answer is not JSON"
        except LookupError, AttributeError, TypeError:
            result.error = f"the answer has no {self._output_path}"
        else:
            fields = document if isinstance(document, dict) else {}
            finish_reason = get_by_path(fields, "choices.0.finish_reason")
            return ModelResponse(
                result,
                output=_format_optional(output),
                usage=fields.get("usage"),
                finish_reason=_format_optional(finish_reason),
                reasoning=_format_optional(reasoning),
            )
        return ModelResponse(result)

    async def discover_model(self, client: EndpointClient) -> None:
        """Read the model name from /models. vLLM requires it, and it differs between candidates."""
        if self.model or self._api == "json":
            return
        address = urlsplit(client.url)
        root = address.path.removesuffix("/completions").removesuffix("/chat")
        result = await client.fetch_url(address._replace(path=f"{root}/models").geturl())
        try:
            model_names = [str(entry["id"]) for entry in msgspec.json.decode(result.body)["data"]]
        except ValueError, LookupError, TypeError:
            return  # a server that lists no model needs no name
        if len(model_names) > 1:
            choices = ", ".join(model_names)[:300]
            raise InputError(f"the server has several models; set collect.endpoint.model to one of {choices}")
        self.model = model_names[0] if model_names else None


def _parse_message(message: Json) -> tuple[str, Any]:
    """Return the output and the reasoning of a chat message."""
    content = message.get("content") or ""
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    if isinstance(content, list):
        reasoning = reasoning or [part for part in content if part.get("type") == "thinking"] or None
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    output, tool_calls = format_as_text(content), message.get("tool_calls")
    return append_tool_calls(output, tool_calls) if tool_calls else output, reasoning


def _format_optional(value: Any) -> str | None:
    return None if value is None else format_as_text(value)


def _require_path(value: Any, path: str) -> Any:
    """Raise if `path` is missing. A null at `path` is a valid output."""
    for segment in path.split("."):
        value = value[int(segment) if isinstance(value, list) and segment.isdecimal() else segment]
    return value


def build_endpoint_url(base_url: str, endpoint: Endpoint) -> str:
    """`base_url` may be an origin, end in /v1 as for OpenAI clients, or be the full URL."""
    address = urlsplit(base_url)
    base_path = address.path.rstrip("/")
    path, _, query = (endpoint.path or _DEFAULT_PATHS[endpoint.api]).partition("?")
    if not path or (base_path and base_path.endswith(path.rstrip("/"))):
        full_path = address.path
    else:
        full_path = base_path.removesuffix("/v1") + path if path.startswith("/v1/") else base_path + path
    return address._replace(path=full_path, query=address.query or query).geturl()


def compute_cost(response: ModelResponse, price: Price) -> int | None:
    """Return the cost in nano-units, or None if tokens have a price and the response has no token count."""
    usage = response.usage if isinstance(response.usage, dict) else {}
    cost, is_unanswered = price.request, response.http.error and response.output is None
    for name, unit_price in (("prompt_tokens", price.input_token), ("completion_tokens", price.output_token)):
        tokens = usage.get(name, 0 if is_unanswered or not unit_price else None)
        if type(tokens) is not int or tokens < 0:
            return None
        cost += tokens * unit_price
    return cost
