"""Conversion between text and the base64 data of a Secret."""

import base64

from releasegate.json_types import Json


def get_secret_text(secret: Json, key: str) -> str:
    return base64.b64decode((secret.get("data") or {}).get(key, "")).decode()


def build_secret(namespace: str, name: str, values: dict[str, str], existing_secret: Json | None) -> Json:
    metadata = existing_secret["metadata"] if existing_secret else {"name": name, "namespace": namespace}
    return {
        "metadata": metadata,
        "data": {key: base64.b64encode(text.encode()).decode() for key, text in values.items()},
    }
