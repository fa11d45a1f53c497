"""Diagnostic output for failures on the cluster."""

import json
from collections.abc import Iterator
from contextlib import suppress

from dev.api import ApiError, Json
from dev.client import Client


def describe_namespace(client: Client) -> str:
    """Formats the candidates, Deployments, events and Pods of the client's namespace."""
    return "\n".join(_iter_description_lines(client))


def read_operator_log(release: Client, namespace: str = "", seconds: int = 300) -> str:
    """Returns the operator's recent log lines that contain `namespace` or have no namespace field."""
    lines = []
    for pod in release.list("Pod"):
        log = _read_pod_log(release, pod, sinceSeconds=seconds).splitlines()
        matching_lines = [line[:4000] for line in log if namespace in line or '"namespace":' not in line]
        lines += [f"--- {pod['metadata']['name']}", *matching_lines[-40:]]
    return "\n".join(lines)


def _iter_description_lines(client: Client) -> Iterator[str]:
    with suppress(ApiError):  # The CRDs may not be installed.
        for body in client.list("ModelCandidate")[:10]:
            status = body.get("status", {})
            summary = {field: status.get(field) for field in ("phase", "verdict", "message", "plan")}
            yield f"candidate {body['metadata']['name']}: {json.dumps(summary)}"
            for condition in status.get("conditions", []):
                yield "  {type}={status} {reason}: {message}".format_map(condition)
    for body in client.list("Deployment")[:10]:
        paused, labels = body["spec"].get("paused", False), body["metadata"].get("labels")
        yield f"deployment {body['metadata']['name']}: paused={paused} labels={labels}"
    routine_reasons = {
        "Scheduled",
        "Pulled",
        "Created",
        "Started",
        "Killing",
        "SuccessfulCreate",
        "SuccessfulDelete",
    }
    events = sorted(client.list("Event"), key=lambda event: int(event["metadata"]["resourceVersion"]))
    for event in [event for event in events if event["reason"] not in routine_reasons][-30:]:
        involved = event["involvedObject"]
        yield f"event {involved['kind']}/{involved['name']} {event['reason']}: {event.get('message')}"
    for pod in client.list("Pod")[:10]:
        states = [
            container_status["state"] for container_status in pod["status"].get("containerStatuses", [])
        ]
        yield f"pod {pod['metadata']['name']}: {pod['status']['phase']} {json.dumps(states)[:600]}"
        yield from (f"  | {line[:400]}" for line in _read_pod_log(client, pod, tailLines=25).splitlines())


def _read_pod_log(client: Client, pod: Json, **query: object) -> str:
    try:
        return client.read_logs(
            pod["metadata"]["name"], container=pod["spec"]["containers"][0]["name"], **query
        )
    except ApiError as error:
        return error.message
