"""A command's connection to the cluster, through the kubeconfig or the Pod's service account."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import yaml
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.config import ConfigException, kube_config, load_incluster_config

from releasegate.api.ledger import Ledger
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.client import KubeClient
from releasegate.kube.credentials import CredentialLoader
from releasegate.kube.kinds import CONFIG_MAP, LEDGER, RECEIPT, VALIDATING_WEBHOOKS, Kind
from releasegate.names import DEPLOYMENT_LABEL, OPERATOR, PUBLIC_KEYS, to_label_value
from releasegate.receipts.keys import Keyring

_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Session:
    client: KubeClient
    namespace: str

    async def require_resource(self, kind: Kind, name: str) -> Json:
        resource = await self.client.get(kind, self.namespace, name)
        if resource is None:
            raise InputError(
                f"there is no {kind.name} {name} in the namespace {self.namespace}; check the name and -n"
            )
        return resource

    async def read_ledger(self, name: str) -> Ledger | None:
        """Return the ledger of the workload `name`, without verifying its signature."""
        resource = await self.client.get(LEDGER, self.namespace, name)
        return Ledger.parse(resource["spec"]) if resource else None

    async def list_receipts(self, deployment: str | None = None) -> list[Json]:
        selector = f"{DEPLOYMENT_LABEL}={to_label_value(deployment)}" if deployment else ""
        return await self.client.list(RECEIPT, self.namespace, labelSelector=selector)

    async def get_operator_namespace(self) -> str:
        webhooks = await self.client.get(VALIDATING_WEBHOOKS, None, OPERATOR)
        if webhooks is None:
            raise InputError("releasegate is not installed in this cluster; check --context")
        return str(webhooks["webhooks"][0]["clientConfig"]["service"]["namespace"])

    async def read_public_keys(self) -> Keyring:
        config_map = await self.client.get(CONFIG_MAP, await self.get_operator_namespace(), PUBLIC_KEYS)
        return Keyring.from_pem((config_map or {}).get("data", {}).values())


def run_in_cluster[T](
    namespace: str | None, context: str | None, operation: Callable[[Session], Awaitable[T]]
) -> T:
    async def run_operation() -> T:
        client, default_namespace = await _create_client(context)
        try:
            return await operation(Session(client, namespace or default_namespace))
        finally:
            await client.close()

    return asyncio.run(run_operation())


async def _create_client(context: str | None) -> tuple[KubeClient, str]:
    """Return the client, and the default namespace of the context or the Pod."""
    configuration, paths = Configuration(), kube_config.KUBE_CONFIG_DEFAULT_LOCATION
    try:
        has_kubeconfig = any(map(os.path.exists, os.path.expanduser(paths).split(os.pathsep)))  # noqa: ASYNC240, PTH111
        if not has_kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            load_incluster_config(configuration)
            return KubeClient(configuration, retry_unauthorized=False), _POD_NAMESPACE_FILE.read_text()  # noqa: ASYNC240
        if not has_kubeconfig:
            raise ConfigException("there is no such file")
        merger = kube_config.KubeConfigMerger(paths)
        # kubectl uses the first file's current-context, whereas the kubernetes package uses the last.
        current_contexts = (file.get("current-context") for file in merger.config_files.values())
        merged, context = merger.config, context or next(filter(None, current_contexts), None)
        loader = CredentialLoader(merged, active_context=context, config_base_path=None)
        await loader.load_and_set(configuration)
        active_context = loader.current_context["context"]
        user = "users" in merged.value and merged["users"].get_with_name(
            active_context.get("user"), safe=True
        )
        headers = _build_impersonation_headers(user.value["user"] if user else {})
        client = KubeClient(configuration, headers, loader=loader, retry_unauthorized=False)
        return client, active_context.get("namespace", "default")
    except (ConfigException, OSError, TypeError, yaml.YAMLError) as error:
        raise InputError(
            f"the kubeconfig {paths} cannot be used: {error}; set KUBECONFIG or --context"
        ) from None


def _build_impersonation_headers(user: Json) -> list[tuple[str, str]]:
    """Convert `as` and `as-groups`. The kubernetes package ignores them, and would not impersonate."""
    user_headers = [("Impersonate-User", user["as"])] if user.get("as") else []
    return user_headers + [("Impersonate-Group", group) for group in user.get("as-groups") or []]
