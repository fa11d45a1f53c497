"""Type aliases for JSON values."""

from typing import Any

Json = dict[str, Any]
"""A decoded JSON object, such as a Kubernetes resource."""
