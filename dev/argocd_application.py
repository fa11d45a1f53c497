"""An Argo CD Application, with helpers that wait for its sync and health."""

import json
from collections.abc import Callable

from dev.api import Json
from dev.client import Client
from dev.git_repository import GitRepository
from dev.namespace import Namespace
from dev.polling import DEFAULT_TIMEOUT_SECONDS, wait_until

_REFRESH_ANNOTATION = "argocd.argoproj.io/refresh"
_TIMEOUT_SECONDS = 2 * DEFAULT_TIMEOUT_SECONDS
"""One sync can include a collection, the gates, the rollout and a hook."""


class Application:
    """It has the name of its destination namespace. Each wait refers to the repository's HEAD."""

    def __init__(self, argocd_namespace: Client, destination: Namespace, repository: GitRepository) -> None:
        self.name = destination.name
        self.destination = destination
        self._argocd_namespace = argocd_namespace
        self._repository = repository

    def request_refresh(self) -> None:
        """Sets the annotation that Argo CD's API server sets when it receives a Git webhook."""
        patch = {"metadata": {"annotations": {_REFRESH_ANNOTATION: "normal"}}}
        self._argocd_namespace.patch("Application", self.name, patch)

    def wait_until_synced(self) -> Json:
        """Returns the status once a new comparison of Git with the cluster has found no difference."""
        self.request_refresh()
        wait_until(
            lambda: _REFRESH_ANNOTATION not in self._get_resource()["metadata"].get("annotations", {}),
            f"Argo CD to refresh {self.name}",
        )
        return self._wait_for_status(
            "Synced", lambda status: status if status["sync"]["status"] == "Synced" else None
        )

    def wait_until_applied(self) -> None:
        """Waits until a sync has applied the Deployment."""
        self._wait_for_status("applied", _find_deployment_result)

    def wait_until_healthy(self) -> None:
        """Waits until the sync and its hooks have succeeded, and the Application is Synced and Healthy."""

        def is_healthy(status: Json) -> bool:
            states = (status["operationState"]["phase"], status["sync"]["status"], status["health"]["status"])
            return states == ("Succeeded", "Synced", "Healthy")

        self._wait_for_status("Synced and Healthy", is_healthy)

    def wait_until_degraded(self) -> None:
        self._wait_for_status("Degraded", lambda status: status["health"]["status"] == "Degraded")

    def wait_for_failed_sync(self) -> str:
        """Waits until the Deployment's health has failed a sync attempt. Returns the health message."""

        def find_message(status: Json) -> str | None:
            result = _find_deployment_result(status)
            has_failed = "finishedAt" in status["operationState"] and result.get("hookPhase") == "Failed"
            return result["message"] if has_failed and status["health"]["status"] == "Degraded" else None

        return self._wait_for_status("Degraded after a failed sync attempt", find_message)

    def _wait_for_status[T](self, description: str, find_match: Callable[[Json], T | None]) -> T:
        revision = self._repository.get_head_revision()

        def check_status() -> T:
            status = self._get_resource().get("status", {})
            synced_revision = status.get("operationState", {}).get("syncResult", {}).get("revision")
            is_current = synced_revision == revision == status["sync"].get("revision")
            if not (is_current and (match := find_match(status))):
                raise AssertionError(f"the Application's status is {json.dumps(status)}")
            return match

        return wait_until(check_status, f"{self.name} to be {description} at {revision}", _TIMEOUT_SECONDS)

    def _get_resource(self) -> Json:
        return dict(self._argocd_namespace.get("Application", self.name))


def _find_deployment_result(status: Json) -> Json:
    results = status["operationState"]["syncResult"].get("resources", [])
    return next((result for result in results if result["kind"] == "Deployment"), {})
