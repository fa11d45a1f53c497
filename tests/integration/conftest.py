"""Fixtures for tests on a real API server without a node."""

import pytest

from dev.apiserver import run_api_server
from dev.certificates import CertificateAuthority


@pytest.fixture(scope="session")
def api_server():
    """Its CA fails strict X.509 verification, so every test also checks that such a CA is accepted."""
    with run_api_server(CertificateAuthority(legacy=True)) as server:
        yield server


@pytest.fixture
def namespace(api_server):
    return api_server.create_namespace()
