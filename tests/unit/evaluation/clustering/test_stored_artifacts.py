"""wm@2 artifacts written by release 50a734e with libzstd's third-party binding. Never regenerate them."""

from pathlib import Path

import numpy as np
import pytest

from releasegate.artifact.reader import open_artifact_path
from releasegate.storage.fetch import Fetcher
from tests.support.clustering import KEY, generate_blobs

FIXTURES = Path(__file__).with_name("fixtures")
# The hashes that `pack` returned in that release.
DETERMINISM_HASH = "baebad29231ab92b2f1f3f548f45a325b3750c7669f7c72a67a648efb8dcbf9f"
CONTENT_HASHES = {
    "compressed": "f8a6d622be02e917d570ccf94efd2c9bd8bd0c5f26d56a7e85eea4ca360c9383",
    "encrypted": "f29475800b1c6d1a079871b757e625f25b833d90a1e55b4225f07fa5bd2b748f",
}


@pytest.mark.parametrize("name", CONTENT_HASHES)
def test_a_stored_artifact_opens_with_the_same_hashes_and_vectors(name):
    with Fetcher() as fetcher:
        artifact, vectors = open_artifact_path(FIXTURES / name, fetcher, KEY).read_artifact_and_vectors()
    assert artifact.compute_hashes() == {
        "contentHash": CONTENT_HASHES[name],
        "determinismHash": DETERMINISM_HASH,
    }
    assert artifact.manifest.get_file("embeddings.npy").compression == "zstd"
    assert (artifact.manifest.encryption is not None) == (name == "encrypted")
    expected_vectors, _ = generate_blobs(records=40, loops=4, dimensions=8)
    expected_vectors /= np.linalg.norm(expected_vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors, expected_vectors, atol=1e-6)


def test_stored_noise_loops_keep_their_hashes_and_are_unassigned():
    """That release packed -2, Null and #VALUE! as loops."""
    with Fetcher() as fetcher:
        artifact = open_artifact_path(FIXTURES / "noise", fetcher).read_artifact()
    assert artifact.compute_hashes() == {
        "contentHash": "ffed3beff53941019e543260a255fbc75888bbff1061b9531115aeedc86192e9",
        "determinismHash": "0a774649438293f5d5ebb54ba9df4afe1aaa02f653030da47ee57251f67133ce",
    }
    assert artifact.partition.loops == artifact.crosscheck.loops == ["0", "1"]
    assert artifact.probes["loop"].to_list() == [None]
