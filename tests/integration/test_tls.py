"""The command line and the operator accept the server certificates that kubectl accepts."""

import asyncio
import socket
import ssl
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from dev.apiserver import DNS_NAME, run_api_server
from dev.builders import eval_config
from dev.certificates import CertificateAuthority
from releasegate.kube.kinds import EVAL_CONFIG
from tests.integration.support import run_watches, wait_until

OTHER_CA = {"certificate-authority-data": b64encode(CertificateAuthority(legacy=True).pem.encode()).decode()}
OTHER_NAME = {"tls-server-name": "other.invalid"}


def connect_with_strict_verification(server):
    context = ssl.create_default_context(cadata=server.authority.pem)
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port)) as connection:
        context.wrap_socket(connection, server_hostname="127.0.0.1").close()


def test_legacy_ca_fails_strict_verification(api_server):
    with pytest.raises(ssl.SSLCertVerificationError, match=r"Key Identifier|key usage|not marked critical"):
        connect_with_strict_verification(api_server)


def test_cli_accepts_conforming_ca(cli):
    with run_api_server() as server:
        connect_with_strict_verification(server)
        result = cli("status", env={"KUBECONFIG": str(server.kubeconfig)})
    assert result.returncode == 0, result.stderr
    assert not server.directory.exists()


@pytest.mark.parametrize(
    ("cluster", "is_accepted"),
    [({}, True), ({"tls-server-name": DNS_NAME}, True), (OTHER_CA, False), (OTHER_NAME, False)],
    ids=["ip-address", "dns-name", "other-ca", "other-name"],
)
def test_cli_and_kubectl_accept_the_same_certificates(api_server, cli, tmp_path, cluster, is_accepted):
    env = {"KUBECONFIG": str(api_server.write_kubeconfig(tmp_path / "config", cluster=cluster))}
    kubectl_result = api_server.admin.kubectl("get", "--raw", "/api", env=env, check=False)
    assert (kubectl_result.returncode == 0) == is_accepted, kubectl_result.stderr
    result = cli("status", env=env)
    assert result.returncode == (0 if is_accepted else 2), result.stderr
    assert ("CERTIFICATE_VERIFY_FAILED" in result.stderr) != is_accepted


def test_operator_watches_accept_legacy_ca(api_server, namespace, tmp_path):
    async def check_watches():
        async with run_watches(api_server, tmp_path) as (_, watches):
            await wait_until(watches.synced.is_set)
            namespace.create(eval_config("watched"))
            await wait_until(lambda: watches.store.find(EVAL_CONFIG, namespace.name, ("config", "watched")))

    asyncio.run(check_watches())


@pytest.mark.parametrize("cluster", [OTHER_CA, OTHER_NAME], ids=["other-ca", "other-name"])
def test_operator_watches_reject_wrong_ca_or_name(api_server, tmp_path, caplog, cluster):
    async def check_watches():
        async with run_watches(api_server, tmp_path, cluster=cluster) as (_, watches):
            await wait_until(lambda: "CERTIFICATE_VERIFY_FAILED" in caplog.text)
            assert not watches.synced.is_set()

    asyncio.run(check_watches())
