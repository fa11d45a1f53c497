"""The signing key, the public keys that are trusted, and DSSE signatures made with them."""

import base64
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from releasegate.api.ledger import Signature
from releasegate.errors import InputError

_PUBLIC_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----.+?-----END PUBLIC KEY-----", re.DOTALL)
_SPKI = serialization.PublicFormat.SubjectPublicKeyInfo


class SealError(InputError):
    """A signed object has been modified, or its signing key is not trusted."""


def generate_private_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def encode_private_key(key: ec.EllipticCurvePrivateKey) -> str:
    encryption = serialization.NoEncryption()
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    ).decode()


def compute_key_id(key: ec.EllipticCurvePublicKey) -> str:
    return hashlib.sha256(key.public_bytes(serialization.Encoding.DER, _SPKI)).hexdigest()


@dataclass(frozen=True, eq=False)
class Keyring:
    public: dict[str, ec.EllipticCurvePublicKey]
    private: ec.EllipticCurvePrivateKey | None = None

    @classmethod
    def from_pem(cls, public: Iterable[str], private: str | None = None) -> Keyring:
        """Load PEM keys. A text in `public` may contain several. The public half of `private` is trusted
        too."""
        try:
            blocks = [block for text in public for block in _PUBLIC_PEM.findall(text)]
            keys = [serialization.load_pem_public_key(block.encode()) for block in blocks]
            signer = serialization.load_pem_private_key(private.encode(), None) if private else None
        except ValueError:
            raise InputError("a key is not valid PEM; use the PEM text as the operator wrote it") from None
        if signer is not None and not isinstance(signer, ec.EllipticCurvePrivateKey):
            raise InputError("the signing key is not an ECDSA key; use one that the operator made")
        keys += [signer.public_key()] if signer else []
        return cls(
            {compute_key_id(key): key for key in keys if isinstance(key, ec.EllipticCurvePublicKey)}, signer
        )

    def encode_public_keys(self) -> dict[str, str]:
        """Return the PEM text of each public key, by file name."""
        pem = serialization.Encoding.PEM
        return {
            f"{name[:16]}.pub": key.public_bytes(pem, _SPKI).decode() for name, key in self.public.items()
        }

    def sign(self, payload_type: str, payload: bytes) -> Signature:
        assert self.private is not None
        signature = self.private.sign(_encode_pae(payload_type, payload), ec.ECDSA(hashes.SHA256()))
        return Signature(
            keyid=compute_key_id(self.private.public_key()), sig=base64.b64encode(signature).decode()
        )

    def verify(self, payload_type: str, payload: bytes, signature: Signature) -> None:
        if signature.keyid not in self.public:
            raise SealError(f"it is signed by the key {signature.keyid[:16]}, which is not a trusted one")
        try:
            self.public[signature.keyid].verify(
                decode_canonical_base64(signature.sig),
                _encode_pae(payload_type, payload),
                ec.ECDSA(hashes.SHA256()),
            )
        except InvalidSignature:
            raise SealError("its signature does not match: it was changed after it was sealed") from None


def decode_canonical_base64(text: str) -> bytes:
    """Decode `text`, rejecting non-canonical base64, in which a change of the padding bits is undetected."""
    try:
        decoded = base64.b64decode(text, validate=True)
        if base64.b64encode(decoded).decode() == text:
            return decoded
    except ValueError:
        pass
    raise SealError("its base64 is invalid: it was changed after it was sealed")


def _encode_pae(payload_type: str, payload: bytes) -> bytes:
    """Return DSSE's pre-authentication encoding. `payload_type` prevents using a ledger as a receipt."""
    encoded_type = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(encoded_type), encoded_type, len(payload), payload)
