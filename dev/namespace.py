"""A tenant namespace, with helpers for evidence, candidates, holds and serving Pods."""

import hashlib
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dev.api import Json
from dev.builders import (
    HELD_LABEL,
    NAME,
    build_candidate,
    build_deployment,
    build_manifest,
    build_results_csv,
)
from dev.client import Client
from dev.polling import DEFAULT_TIMEOUT_SECONDS, wait_until
from dev.recorder import Recorder

SCRATCH_LABEL = "dev.releasegate.dev/scratch"
"""Marks the objects that a later run may delete."""


def get_condition(body: Json, condition_type: str) -> Json:
    """Returns the condition of type `condition_type`, or an empty dict."""
    conditions = body.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == condition_type), {})


def is_rolled_out(body: Json) -> bool:
    """Whether all of a Deployment's Pods are of its current template and are available."""
    status = body.get("status", {})
    counts = {status.get(count, 0) for count in ("replicas", "updatedReplicas", "availableReplicas")}
    return status.get("observedGeneration") == body["metadata"]["generation"] and counts == {
        body["spec"]["replicas"]
    }


class Namespace(Client):
    def __init__(self, kubeconfig: Path, namespace: str) -> None:
        super().__init__(kubeconfig, namespace)
        self._recorders: dict[str, Recorder] = {}

    def store_evidence(self, name: str, content: str | bytes, key: str = "results.csv") -> Json:
        """Stores a file in a ConfigMap, and returns its `{uri, sha256}`."""
        data = content.encode() if isinstance(content, str) else content
        self.apply(
            build_manifest("v1", "ConfigMap", name, binaryData={key: b64encode(data).decode()}), manager=key
        )
        return {"uri": f"configmap://{name}/{key}", "sha256": hashlib.sha256(data).hexdigest()}

    def create_volume(self, claim: str = "evidence") -> Path:
        """Creates a bound PersistentVolumeClaim. Returns the host directory that backs it."""
        name = f"{self.name}-{claim}"
        directory = self._admin_kubeconfig.with_name("volumes") / name
        directory.mkdir(parents=True)
        directory.chmod(0o777)
        size, common_fields = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        source = {"hostPath": {"path": str(directory)}, "claimRef": {"namespace": self.name, "name": claim}}
        volume = build_manifest(
            "v1", "PersistentVolume", name, spec={**common_fields, **source, "capacity": size}
        )
        volume["metadata"]["labels"] = {SCRATCH_LABEL: "true"}
        self.apply(volume)
        wait_until(lambda: self.get("PersistentVolume", name)["status"]["phase"] == "Available")
        self.apply(
            build_manifest(
                "v1", "PersistentVolumeClaim", claim, spec={**common_fields, "resources": {"requests": size}}
            )
        )
        wait_until(lambda: self.get("PersistentVolumeClaim", claim)["status"]["phase"] == "Bound")
        return directory

    def submit(self, name: str, image: str, passed: int = 95, total: int = 100, **spec: Any) -> Json:
        """Applies a candidate whose ConfigMap evidence passes `passed` of `total` examples."""
        evidence = self.store_evidence(name, build_results_csv(passed, total, model=image))
        return self.apply(build_candidate(name, image, evidence, **spec))

    def adopt(self, image: str, name: str = NAME, config: str = NAME, **options: Any) -> None:
        """Rolls a Deployment out, then labels it, and waits until its model is in the ledger."""
        self.apply(build_deployment(image, name, config=None, **options))
        self.wait_for_rollout(name)
        self.apply(build_deployment(image, name, config=config, **options))
        wait_until(lambda: self.get("ReleaseLedger", name), f"the ReleaseLedger {name}")

    def wait_for_phase(self, name: str, *phases: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Json:
        """Returns the candidate once the status of its current generation has one of `phases`."""
        __tracebackhide__ = True

        def find_match() -> Json | None:
            body: Json = self.get("ModelCandidate", name)
            is_current = body["status"]["observedGeneration"] == body["metadata"]["generation"]
            return body if is_current and body["status"].get("phase") in phases else None

        return wait_until(find_match, f"the candidate {name} to be {' or '.join(phases)}", timeout)

    def wait_for_condition(
        self, name: str, condition_type: str, timeout: float = DEFAULT_TIMEOUT_SECONDS, **fields: str
    ) -> Json:
        """Returns the candidate's condition once each of `fields` contains its substring."""
        __tracebackhide__ = True

        def find_match() -> Json | None:
            condition = get_condition(self.get("ModelCandidate", name), condition_type)
            return (
                condition if all(text in condition.get(field, "") for field, text in fields.items()) else None
            )

        return wait_until(find_match, f"the candidate {name} to have {condition_type} with {fields}", timeout)

    def wait_for_rollout(self, name: str = NAME, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        __tracebackhide__ = True
        wait_until(lambda: is_rolled_out(self.get("Deployment", name)), f"the rollout of {name}", timeout)

    def is_held(self, name: str = NAME) -> bool:
        body = self.get("Deployment", name)
        return bool(body["spec"].get("paused")) and HELD_LABEL in body["metadata"].get("labels", {})

    def get_serving_images(self, name: str = NAME) -> set[str]:
        """The images of the Deployment's Pods that are ready and not terminating."""
        pods = [pod for pod in self.list("Pod", f"app={name}") if "deletionTimestamp" not in pod["metadata"]]
        return {_get_image(pod) for pod in pods if get_condition(pod, "Ready").get("status") == "True"}

    def list_events(self, kind: str, name: str) -> list[Json]:
        reference = {"kind": kind, "name": name}
        return [event for event in self.list("Event") if reference.items() <= event["involvedObject"].items()]

    def start_recording(self, *kinds: str) -> None:
        """Starts recording every version of every object of `kinds`."""
        for kind in set(kinds) - set(self._recorders):
            self._recorders[kind] = Recorder(self.api, kind, self.name)

    def list_recorded_objects(self, kind: str) -> list[Json]:
        """Returns the last version of each object of a recorded kind, including deleted objects."""
        return self._recorders[kind].list_objects()

    def list_recorded_versions(self, kind: str) -> list[Json]:
        """Returns every recorded version of the objects of `kind`."""
        return self._recorders[kind].versions

    def find_first_match_time(
        self, kind: str, matches: Callable[[Json], object], after: float = 0
    ) -> float | None:
        """Returns the first time.monotonic() past `after` at which a recorded object matched, or None."""
        return next(
            (
                timestamp
                for timestamp, body in self._recorders[kind].history
                if timestamp > after and matches(body)
            ),
            None,
        )

    def get_recorded_images(self) -> set[str]:
        """Returns the images of all recorded Pods, including deleted Pods."""
        return {_get_image(pod) for pod in self.list_recorded_objects("Pod")}

    def stop_recording(self) -> None:
        for recorder in self._recorders.values():
            recorder.close()


def _get_image(pod: Json) -> str:
    return str(pod["spec"]["containers"][0]["image"])
