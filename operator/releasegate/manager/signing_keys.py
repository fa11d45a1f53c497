"""Creates the first signing key, watches for rotations, and publishes the public keys."""

import asyncio
import logging

from releasegate.errors import InputError
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import CONFIG_MAP, LEDGER, RECEIPT, SECRET
from releasegate.names import PUBLIC_KEYS, SIGNING_SECRET
from releasegate.receipts.key_secret import build_signing_secret, read_keyring
from releasegate.receipts.keys import Keyring

log = logging.getLogger(__name__)


class SigningKeys:
    def __init__(self, client: KubeClient, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self.keyring = Keyring({})
        self.loaded = asyncio.Event()

    async def run(self) -> None:
        while True:
            try:
                async for secret in self._client.watch_object(SECRET, self._namespace, SIGNING_SECRET):
                    if secret is None:
                        await self._create_secret()
                    elif (keyring := read_keyring(secret)).private is None:
                        raise InputError(f"the Secret {SIGNING_SECRET} has no signing.key; restore it")
                    else:
                        self._set_keyring(keyring)
                        await self._publish_public_keys()
            except InputError as error:
                is_conflict = isinstance(error, ApiError) and error.is_conflict
                log.log(logging.DEBUG if is_conflict else logging.ERROR, "signing key: %s", error)
                await asyncio.sleep(0.1 if is_conflict else 2)

    def _set_keyring(self, keyring: Keyring) -> None:
        # Verified receipts are cached by keyring, so an equal one must not replace it.
        if build_signing_secret("", keyring) != build_signing_secret("", self.keyring):
            self.keyring = keyring
        self.loaded.set()

    async def _create_secret(self) -> None:
        """Restore a deleted Secret from memory. Generate a key only if nothing was ever signed."""
        if self.keyring.private is None:
            signed = [await self._client.list(kind, None, limit="1") for kind in (LEDGER, RECEIPT)]
            if any(signed) or await self._client.get(CONFIG_MAP, self._namespace, PUBLIC_KEYS):
                raise InputError(
                    f"the Secret {SIGNING_SECRET} is missing, but a key was in use; restore the Secret, "
                    "or run `releasegate rotate-key` to continue with a new key"
                )
        await self._client.create(SECRET, build_signing_secret(self._namespace, self.keyring))

    async def _publish_public_keys(self) -> None:
        desired = {
            "metadata": {"name": PUBLIC_KEYS, "namespace": self._namespace},
            "data": self.keyring.encode_public_keys(),
        }
        existing = await self._client.get(CONFIG_MAP, self._namespace, PUBLIC_KEYS)
        if existing is None:
            await self._client.create(CONFIG_MAP, desired)
        elif existing.get("data") != desired["data"]:
            await self._client.replace(CONFIG_MAP, existing | {"data": desired["data"]})
