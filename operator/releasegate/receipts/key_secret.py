"""Conversion between a keyring and the Secret that stores it."""

from releasegate.json_types import Json
from releasegate.kube.secrets import build_secret, get_secret_text
from releasegate.names import SIGNING_SECRET
from releasegate.receipts.keys import Keyring, encode_private_key, generate_private_key


def read_keyring(secret: Json) -> Keyring:
    return Keyring.from_pem([get_secret_text(secret, "public.pem")], get_secret_text(secret, "signing.key"))


def build_signing_secret(namespace: str, keyring: Keyring, replaces: Json | None = None) -> Json:
    """Build the Secret with all public keys of `keyring`. Generate a private key if it has none."""
    texts = {
        "signing.key": encode_private_key(keyring.private or generate_private_key()),
        "public.pem": "".join(keyring.encode_public_keys().values()),
    }
    return build_secret(namespace, SIGNING_SECRET, texts, replaces)
