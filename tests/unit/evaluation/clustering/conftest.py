import pytest

from tests.support.clustering import ArtifactFactory


@pytest.fixture
def factory(tmp_path, monkeypatch):
    monkeypatch.delenv("RELEASEGATE_ARTIFACT_KEY", raising=False)
    return ArtifactFactory(tmp_path)
