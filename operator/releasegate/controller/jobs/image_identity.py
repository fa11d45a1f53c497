"""Verifies that a container ran the expected image, although a webhook may rewrite the reference. No I/O.

A reference that merely resembles the expected one proves nothing: anybody can push the same repository
name and tag to another registry, and the runtime ignores the tag of a reference that has a digest.
"""

import re
from dataclasses import dataclass

from releasegate.json_types import Json
from releasegate.kube.pods import get_container_statuses

_DIGEST = r"(sha(?:256|384|512):[0-9a-f]{64,128})\Z"
_REFERENCE_DIGEST = re.compile(f"@{_DIGEST}")
# NAME@DIGEST for a pulled image and DIGEST for an imported one. cri-dockerd prefixes either with a scheme.
_IMAGE_ID_DIGEST = re.compile(f"(?:^|@|://){_DIGEST}")


@dataclass(frozen=True)
class ImageIdentity:
    reference: str
    """The container's `image`."""
    image_id: str = ""
    """The `imageID` in the container's status. Empty until the kubelet reports it, and for a template."""

    @property
    def digests(self) -> set[str]:
        matches = (_REFERENCE_DIGEST.search(self.reference), _IMAGE_ID_DIGEST.search(self.image_id))
        return {match[1] for match in matches if match}

    def matches_image(self, other: ImageIdentity) -> bool:
        """Return whether the references or any digests are equal. An imageID can differ by platform."""
        return self.reference == other.reference or not self.digests.isdisjoint(other.digests)


def get_image_identity(pod: Json, container: Json) -> ImageIdentity:
    """Return the image that `container`, an entry of the spec of `pod`, runs."""
    image_ids = {status["name"]: status.get("imageID", "") for status in get_container_statuses(pod)}
    return ImageIdentity(container["image"], image_ids.get(container["name"], ""))
