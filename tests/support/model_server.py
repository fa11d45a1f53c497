"""A scriptable model server, and handlers for it."""

import inspect

from aiohttp import web


class ModelServer:
    """An HTTP model server. `respond(body)` returns chat completion text, other JSON, or a web.Response."""

    def __init__(self, respond, models):
        self.respond, self.models = respond, models
        self.bodies, self.requests = [], []
        self.in_flight = self.max_in_flight = 0
        self.startup_failure_count = 0

    async def handle_request(self, request):
        if self.startup_failure_count:
            self.startup_failure_count -= 1
            return web.Response(status=503)
        if request.method == "GET":
            models = request.path == "/v1/models" and self.models
            return web.json_response(
                {"data": [{"id": name} for name in models or ()]}, status=200 if models else 404
            )
        body = await request.json()
        self.bodies.append(body)
        self.requests.append(request)
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            response = self.respond(body)
            response = await response if inspect.isawaitable(response) else response
        finally:
            self.in_flight -= 1
        if isinstance(response, str):
            usage = {"prompt_tokens": 7, "completion_tokens": 3}
            response = {"choices": [{"message": {"role": "assistant", "content": response}}], "usage": usage}
        return response if isinstance(response, web.StreamResponse) else web.json_response(response)


def get_prompt(body):
    return body["messages"][-1]["content"]


def double_prompt(body):
    return str(2 * int(get_prompt(body)))
