"""Serves the webhooks. A denial is always a 403: Flux with `force` deletes a live object on 409 and 422."""

import base64
import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from aiohttp import web

from releasegate.controller.context import OperatorContext
from releasegate.controller.rollout.traffic import TrafficManager
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import ApiError
from releasegate.telemetry import ADMISSION_SECONDS
from releasegate.webhooks import decisions, guards, labels, resources, retained, workloads
from releasegate.webhooks.review import AdmissionRequest, AdmissionResponse

log = logging.getLogger(__name__)
type Webhook = Callable[[AdmissionRequest], Awaitable[AdmissionResponse]]


async def _mutate_route(review: AdmissionRequest) -> AdmissionResponse:
    return AdmissionResponse(
        await TrafficManager(review.context.client, review.namespace).admit_route(review.new, review.old)
    )


WEBHOOKS: dict[str, Webhook] = {
    "hold": workloads.mutate_workload,
    "held": workloads.validate_workload,
    "retain": retained.mutate_retained,
    "retained": retained.validate_retained,
    "label": labels.warn_about_label,
    "reparent": labels.deny_reparenting,
    "workloadref": labels.validate_workload_ref,
    "evalconfig": resources.validate_eval_config,
    "candidate": resources.admit_candidate,
    "decision": decisions.admit_decision,
    "receipt": guards.validate_receipt,
    "ledger": guards.validate_ledger,
    "child": guards.deny_child_object,
    "requester": guards.deny_requester,
    "configmap": guards.validate_config_map,
    "httproute": _mutate_route,
}


def create_admission_app(context: OperatorContext) -> web.Application:
    app = web.Application(client_max_size=8 << 20)  # two objects of etcd's largest size
    app.add_routes(web.post(f"/{name}", partial(_handle_request, context, name)) for name in WEBHOOKS)
    return app


async def _handle_request(context: OperatorContext, name: str, request: web.Request) -> web.Response:
    with ADMISSION_SECONDS.labels(name).time():
        review = AdmissionRequest(context, (await request.json())["request"])
        try:
            response = _build_allow_response(review, await WEBHOOKS[name](review))
        except ApiError as error:  # not a denial: the webhook's failurePolicy decides
            log.warning("the webhook %s could not read the cluster: %s", name, error)
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        except InputError as error:
            # Flux also deletes the live object if the message, which can quote user input, has this phrase.
            message = str(error).replace("is immutable", "is fixed")
            response = {"allowed": False, "status": {"code": 403, "reason": "Forbidden", "message": message}}
    response["uid"] = review.request["uid"]
    return web.json_response(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


def _build_allow_response(review: AdmissionRequest, admitted: AdmissionResponse) -> Json:
    # The API server drops a warning that has a control character in it.
    warnings = ["".join(char if char.isprintable() else " " for char in text) for text in admitted.warnings]
    response: Json = {"allowed": True, "warnings": warnings}
    if admitted.mutated is not None and (patch := list(_build_json_patch(review.new, admitted.mutated, ""))):
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    return response


def _build_json_patch(old: Any, new: Any, path: str) -> Iterator[Json]:
    """Yield the JSON patch from `old` to `new`. A changed list is replaced as a whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield from [{"op": "add", "path": path, "value": new}] if old != new else []
        return
    for key in old.keys() | new.keys():
        child_path = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        yield from (
            _build_json_patch(old.get(key), new[key], child_path)
            if key in new
            else [{"op": "remove", "path": child_path}]
        )
