"""Score a model's output with a judge model."""

import re

from releasegate.api.collect import Endpoint, Judge
from releasegate.errors import UnavailableError
from releasegate.evaluation.collector.client import EndpointClient
from releasegate.evaluation.collector.protocols import EndpointProtocol, ModelResponse
from releasegate.evaluation.collector.template import TemplateFields
from releasegate.evaluation.evidence.completions import remove_reasoning
from releasegate.json_types import Json

_MAX_VERDICT_ATTEMPTS = 3
# The verdict must be a clause of its own at the end; otherwise "this does not pass" would score 1.
_VERDICT = re.compile(r"(?:^|[\n:.])[ \t*_`\"']*(pass|fail)[\s*_`\"'.!]*\Z", re.IGNORECASE)


def parse_score(text: str) -> int | None:
    match = _VERDICT.search(text if len(text) < 200 else "x" + text[-200:])
    return int(match[1].lower() == "pass") if match else None


class JudgeScorer:
    def __init__(self, judge: Judge) -> None:
        self.client = EndpointClient(judge.url, judge, retry_server_errors=True)
        self._default_body: Json = {} if "temperature" in judge.body else {"temperature": 0}
        endpoint = Endpoint(model=judge.model, prompt=judge.prompt, body=judge.body)
        self._protocol = EndpointProtocol(endpoint, None)

    def build_request(self, fields: TemplateFields, output: str) -> Json:
        return self._protocol.build_request({**fields, "output": output})

    async def score_output(self, fields: TemplateFields, output: str) -> int:
        """Raise UnavailableError if the judge gives no verdict, as an errored row would fail the model."""
        if not (answer := remove_reasoning(output)).strip():
            return 0
        request = self.build_request(fields, answer)
        for _ in range(_MAX_VERDICT_ATTEMPTS):
            response = await self._send_request(request)
            if response.output is None and not response.http.body:
                break  # the client has made the retries that can succeed
            score = parse_score(remove_reasoning(response.output or ""))
            if score is not None and not response.error:
                return score
        raise UnavailableError(
            f"the judge gave no verdict on the example {str(fields['id'])[:80]!r} "
            f"({response.http.error or 'its answer does not end in PASS or FAIL'}); check collect.judge"
        )

    async def _send_request(self, request: Json) -> ModelResponse:
        """Drop the default temperature if the judge rejects it, as OpenAI's reasoning models do."""
        default_body = self._default_body
        response = await self._protocol.send_request(self.client, request | default_body)
        is_rejected = response.http.error in ("HTTP 400", "HTTP 422")
        if default_body and is_rejected and "temperature" in response.http.detail.lower():
            self._default_body = {}
            return await self._protocol.send_request(self.client, request)
        return response
