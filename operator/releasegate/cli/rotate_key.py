"""`releasegate rotate-key`."""

from releasegate.cli.options import ContextOption
from releasegate.kube.kinds import SECRET
from releasegate.names import SIGNING_SECRET
from releasegate.operations.session import Session, run_in_cluster
from releasegate.receipts.key_secret import build_signing_secret, read_keyring
from releasegate.receipts.keys import Keyring, compute_key_id


def run_command(context: ContextOption = None) -> None:
    """Replace the signing key. The old public key stays published, so existing signatures still verify.

    It needs write access to the operator's Secret. If the Secret was deleted, this creates a new one.
    """
    keyring = run_in_cluster(None, context, _rotate_signing_key)
    assert keyring.private is not None
    new_key_id = compute_key_id(keyring.private.public_key())[:16]
    print(f"the key {new_key_id} signs from now on; {len(keyring.public) - 1} retired")
    print(f"Back up the Secret {SIGNING_SECRET} again.")


async def _rotate_signing_key(session: Session) -> Keyring:
    namespace = await session.get_operator_namespace()
    secret = await session.client.get(SECRET, namespace, SIGNING_SECRET)
    previous_keyring = read_keyring(secret) if secret else await session.read_public_keys()
    write_secret = session.client.replace if secret else session.client.create
    return read_keyring(
        await write_secret(SECRET, build_signing_secret(namespace, Keyring(previous_keyring.public), secret))
    )
