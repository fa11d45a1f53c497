"""Installs the chart's RBAC and webhook configurations, and routes its Service to loopback."""

from base64 import b64encode

import yaml

from dev import ROOT
from dev.api import ApiError
from dev.builders import build_candidate, build_deployment, build_manifest
from dev.client import Client
from dev.polling import wait_until
from dev.process import run_command
from dev.tools import get_program
from releasegate.controller.settings import Settings
from releasegate.names import DEPLOYMENT_LABEL, OPERATOR, SUBMITTER_ANNOTATION

NAMESPACE = "releasegate-system"
SERVICE_DNS_NAME = f"{OPERATOR}.{NAMESPACE}.svc"
_ACCESS_KINDS = ("ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding", "ConfigMap")


class Chart:
    def __init__(self, server, values):
        self._server, self._client = server, Client(server.kubeconfig, NAMESPACE)
        values = {"image": {"repository": "registry.invalid/releasegate", "tag": "test"}, **values}
        command = [
            "template",
            OPERATOR,
            ROOT / "charts/releasegate",
            f"--namespace={NAMESPACE}",
            "--values=-",
        ]
        text = run_command(get_program("helm"), *command, input=yaml.safe_dump(values))
        self._manifests = [manifest for manifest in yaml.load_all(text, yaml.CSafeLoader) if manifest]
        self._webhooks = self._select_manifests(
            "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"
        )
        (deployment,) = self._select_manifests("Deployment")
        (variable,) = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
        self.settings = Settings.model_validate_json(variable["value"])

    def install_rbac(self):
        """Return the path of a kubeconfig for the operator's ServiceAccount."""
        self._client.apply(
            build_manifest("v1", "Namespace", NAMESPACE), *self._select_manifests(*_ACCESS_KINDS)
        )
        path = self._client.api.build_path("ServiceAccount", NAMESPACE, f"{OPERATOR}/token")
        token = self._client.api.send("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        return self._server.write_kubeconfig(
            self._server.directory / "operator-kubeconfig", user={"token": token}
        )

    def route_webhooks(self, port):
        """Use an ExternalName Service, not a URL: commands read the operator's namespace from `service`."""
        spec = {"type": "ExternalName", "externalName": "127.0.0.1"}
        self._client.apply(build_manifest("v1", "Service", OPERATOR, spec=spec))
        for configuration in self._webhooks:
            for webhook in configuration["webhooks"]:
                webhook["clientConfig"]["service"]["port"] = port
                webhook["clientConfig"]["caBundle"] = b64encode(self._server.authority.pem.encode()).decode()

    def install_webhooks(self):
        self._client.apply(*self._webhooks)
        wait_until(lambda: self._probe_webhooks() == (True, True), "the API server calls the webhooks")

    def uninstall_webhooks(self):
        for configuration in self._webhooks:
            self._client.delete(configuration["kind"], OPERATOR)
        wait_until(lambda: self._probe_webhooks() == (False, False), "the API server calls no webhook")

    def _probe_webhooks(self):
        """Return whether the mutating and the validating configuration are in effect. None is unknown."""
        results = {"uri": "configmap://probe/results.csv", "sha256": "0" * 64}
        candidate = build_candidate("probe", f"registry.invalid/probe@sha256:{'0' * 64}", results)
        child = build_manifest("apps/v1", "ReplicaSet", "probe", spec=build_deployment("probe")["spec"])
        child["metadata"]["labels"] = {DEPLOYMENT_LABEL: "probe"}
        is_mutating = None
        try:
            metadata = self._client.create(candidate, dryRun="All")["metadata"]
            is_mutating = SUBMITTER_ANNOTATION in metadata.get("annotations", {})
            self._client.create(child, dryRun="All")
        except ApiError as error:
            if error.status not in (403, 500):
                raise
            return is_mutating, error.status == 403 or None
        return is_mutating, False

    def _select_manifests(self, *kinds):
        return [manifest for manifest in self._manifests if manifest["kind"] in kinds]
