"""Checks the types of the Pod spec fields that the operator reads.

The API server validates a custom resource after mutating admission, so it never validates a recorded request.
"""

from typing import TypedDict

import msgspec

from releasegate.errors import InputError
from releasegate.json_types import Json


class _Reference(TypedDict, total=False):
    name: str


class _Named(TypedDict):
    name: str


class _Source(TypedDict, total=False):
    configMap: _Reference | None
    configMapRef: _Reference | None
    configMapKeyRef: _Reference | None


class _Projection(TypedDict, total=False):
    sources: list[_Source] | None


class _Volume(_Named, total=False):
    configMap: _Reference | None
    projected: _Projection


class _Variable(_Named, total=False):
    value: str
    valueFrom: _Source


class _Port(TypedDict):
    containerPort: int


class _Container(TypedDict, total=False):
    image: str
    command: list[str] | None
    args: list[str] | None
    env: list[_Variable] | None
    envFrom: list[_Source] | None
    ports: list[_Port] | None
    volumeMounts: list[_Named] | None


class _PodSpec(TypedDict, total=False):
    containers: list[_Container] | None
    initContainers: list[_Container] | None
    volumes: list[_Volume] | None


def validate_pod_spec(pod_spec: Json) -> None:
    try:
        msgspec.convert(pod_spec, _PodSpec)
    except msgspec.ValidationError as error:
        raise InputError(f"the Pod spec of the held change is invalid: {error}; correct it") from None
