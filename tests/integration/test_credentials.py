"""Credentials that expire or are revoked while a command or the operator runs."""

import asyncio
import json
import logging
import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from kubernetes.aio.config import kube_config

from dev.api import Api
from dev.builders import build_candidate, build_manifest
from dev.polling import wait_until
from releasegate.kube.kinds import CONFIG_MAP
from releasegate.operations.session import run_in_cluster
from tests.integration.support import run_watches, wait_until_async

API_VERSION = "client.authentication.k8s.io/v1beta1"
IMAGE = f"registry.invalid/model@sha256:{'0' * 64}"
# The API server authenticates a watch only when it starts, so the tests shorten the watch timeout.
CLI_SCRIPT = """
from releasegate.kube import client
from releasegate.cli.main import main
assert client._WATCH_TIMEOUT_SECONDS  # fails if the constant is renamed
client._WATCH_TIMEOUT_SECONDS = 1
main()
"""


class ExecPlugin:
    """A shell script that prints the current credential, or fails if there is none."""

    def __init__(self, directory):
        self.credential_path, self._log_path = directory / "credential.json", directory / "runs.log"
        script = directory / "plugin"
        script.write_text(f'#!/bin/sh\necho >> "{self._log_path}"\ncat "{self.credential_path}"\n')
        script.chmod(0o755)
        self.user = {"exec": {"apiVersion": API_VERSION, "command": str(script)}}

    def set_status(self, **status):
        temporary_path = self.credential_path.with_suffix(".tmp")
        credential = {"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}
        temporary_path.write_text(json.dumps(credential))
        temporary_path.replace(self.credential_path)

    def count_runs(self):
        return len(self._log_path.read_text())


@pytest.fixture
def plugin(tmp_path):
    return ExecPlugin(tmp_path)


@pytest.fixture
def kubeconfig(api_server, namespace, plugin, tmp_path):
    """Uses the plugin. The default ServiceAccount and the user `pipeline` are admins of the namespace."""
    rbac = "rbac.authorization.k8s.io"
    subjects = [
        {"kind": "ServiceAccount", "name": "default", "namespace": namespace.name},
        {"apiGroup": rbac, "kind": "User", "name": "pipeline"},
    ]
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"}
    namespace.create(build_manifest(f"{rbac}/v1", "RoleBinding", "pipeline", roleRef=role, subjects=subjects))
    api = Api(api_server.kubeconfig, "pipeline")
    wait_until(
        lambda: api.send("GET", CONFIG_MAP.build_path(namespace.name)), "the RoleBinding to be effective"
    )
    return api_server.write_kubeconfig(tmp_path / "config", user=plugin.user, namespace=namespace.name)


def create_token(namespace, secret_name):
    """A service account token that is revoked when the Secret `secret_name` is deleted."""
    namespace.create(build_manifest("v1", "Secret", secret_name))
    spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret_name}}
    path = namespace.api.build_path("ServiceAccount", namespace.name, "default/token")
    return namespace.api.send("POST", path, {"spec": spec})["status"]["token"]


def set_phase(namespace, phase):
    ready = {
        "type": "Ready",
        "status": str(phase == "Promoted"),
        "reason": phase,
        "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    }
    status = {"observedGeneration": 1, "phase": phase, "message": "set by the test", "conditions": [ready]}
    namespace.patch("ModelCandidate", "v2", {"status": status}, "status")


@contextmanager
def run_wait_command(namespace, kubeconfig):
    """Yields the process of `releasegate wait` once it has printed the candidate's first phase."""
    namespace.create(build_candidate("v2", IMAGE, {"uri": "configmap://v2/results.csv", "sha256": "0" * 64}))
    set_phase(namespace, "Evaluating")
    with subprocess.Popen(
        [sys.executable, "-c", CLI_SCRIPT, "wait", "v2", "--timeout", "3m"],
        env={**os.environ, "KUBECONFIG": str(kubeconfig)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stderr.readline() == "Evaluating: set by the test\n"
            yield process
        finally:
            process.kill()


def assert_promotion_is_reported(namespace, process):
    set_phase(namespace, "Promoted")
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    assert "v2 (Promoted)" in stdout


def test_wait_refreshes_token_at_expiration_timestamp(namespace, plugin, kubeconfig):
    """The first token stays valid, so only the timestamp can trigger the refresh."""
    expires_at = datetime.now(UTC) + timedelta(seconds=3)
    plugin.set_status(token=create_token(namespace, "first"), expirationTimestamp=expires_at.isoformat())
    with run_wait_command(namespace, kubeconfig) as process:
        run_count = plugin.count_runs()
        plugin.set_status(token=create_token(namespace, "second"))
        wait_until(lambda: plugin.count_runs() > run_count, "the plugin to run again")
        assert_promotion_is_reported(namespace, process)


def test_wait_refreshes_revoked_token(namespace, plugin, kubeconfig):
    plugin.set_status(token=create_token(namespace, "first"), expirationTimestamp="2999-01-01T00:00:00Z")
    with run_wait_command(namespace, kubeconfig) as process:
        plugin.set_status(token=create_token(namespace, "second"))
        namespace.delete("Secret", "first")
        wait_until(lambda: plugin.count_runs() == 2, "the plugin to run again")
        assert_promotion_is_reported(namespace, process)
    assert plugin.count_runs() == 2


def test_wait_reports_persistent_401(namespace, plugin, kubeconfig):
    token = create_token(namespace, "first")
    plugin.set_status(token=token)
    with run_wait_command(namespace, kubeconfig) as process:
        namespace.delete("Secret", "first")
        _, stderr = process.communicate()
    assert process.returncode == 2
    assert stderr.startswith("error: the API server rejected the credentials (401 Unauthorized)")
    assert token not in stderr
    assert plugin.count_runs() == 2


def test_wait_reports_failed_refresh(namespace, plugin, kubeconfig):
    expires_at = datetime.now(UTC) + timedelta(seconds=3)
    plugin.set_status(token=create_token(namespace, "first"), expirationTimestamp=expires_at.isoformat())
    with run_wait_command(namespace, kubeconfig) as process:
        plugin.credential_path.unlink()
        _, stderr = process.communicate()
    assert process.returncode == 2
    assert stderr.startswith("error: the kubeconfig's credentials cannot be refreshed: the exec plugin")
    assert "credential.json" in stderr  # from the plugin's standard error


@pytest.mark.parametrize("status", [None, {}, {"token": "secret-token", "expirationTimestamp": "tomorrow"}])
def test_invalid_plugin_output_is_reported(cli, plugin, kubeconfig, status):
    if status is not None:
        plugin.set_status(**status)
    result = cli("status", env={"KUBECONFIG": str(kubeconfig)})
    assert result.returncode == 2
    assert f"the exec plugin {plugin.user['exec']['command']} failed" in result.stderr
    assert "secret-token" not in result.stderr


@pytest.mark.parametrize("credential_type", ["token", "certificate", "tokenFile"])
def test_concurrent_writes_share_one_refresh(
    api_server, namespace, plugin, kubeconfig, tmp_path, monkeypatch, credential_type
):
    token_path = tmp_path / "token"

    def set_credential(is_valid):
        token = create_token(namespace, "valid") if is_valid else "invalid"
        lifetime = timedelta(minutes=30 if is_valid else -30)
        certificate, key = api_server.authority.issue_certificate("CN=pipeline", lifetime=lifetime)
        token_path.write_text(token)
        if credential_type == "certificate":
            plugin.set_status(clientCertificateData=certificate, clientKeyData=key)
        else:
            plugin.set_status(token=token)

    async def create_config_maps(session):
        set_credential(is_valid=True)
        items = [{"metadata": {"name": f"map-{index}", "namespace": namespace.name}} for index in range(5)]
        await asyncio.gather(*(session.client.create(CONFIG_MAP, item) for item in items))

    if credential_type == "tokenFile":
        api_server.write_kubeconfig(kubeconfig, user={"tokenFile": str(token_path)})
    set_credential(is_valid=False)
    monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(kubeconfig))
    run_in_cluster(None, None, create_config_maps)
    assert len(namespace.list("ConfigMap")) == 5
    if credential_type != "tokenFile":
        assert plugin.count_runs() == 2


def test_operator_logs_401_and_keeps_retrying(api_server, tmp_path, caplog):
    def count_errors(logger_prefix):
        return sum(
            name.startswith(logger_prefix) and level == logging.ERROR and "401 Unauthorized" in message
            for name, level, message in caplog.record_tuples
        )

    async def check_watches():
        async with run_watches(api_server, tmp_path, user={"token": "invalid"}) as (client, watches, _):
            follower = asyncio.ensure_future(anext(client.watch_object(CONFIG_MAP, "default", "absent")))
            await wait_until_async(lambda: count_errors("kopf") > 1 and count_errors("releasegate") > 1)
            assert not follower.done()
            assert not watches.synced.is_set()

    asyncio.run(check_watches())
