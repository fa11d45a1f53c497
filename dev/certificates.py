"""Certificate authorities for servers and clients on loopback."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_PEM = serialization.Encoding.PEM
_LIFETIME = timedelta(days=1)


class CertificateAuthority:
    """With `legacy`, certificates have no key identifiers and the CA has no key usage.

    Older EKS and MicroK8s clusters have such CAs. Go accepts them, and `ssl.VERIFY_X509_STRICT` does not.
    """

    def __init__(self, *, legacy: bool = False) -> None:
        self._legacy = legacy
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=kubernetes")
        builder = self._create_builder(self._name, self._key, _LIFETIME)
        builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=not legacy)
        if not legacy:
            usage = x509.KeyUsage(
                digital_signature=True,
                content_commitment=False,
                key_encipherment=False,
                data_encipherment=False,
                key_agreement=False,
                key_cert_sign=True,
                crl_sign=True,
                encipher_only=False,
                decipher_only=False,
            )
            builder = builder.add_extension(usage, critical=True)
        self.pem = self._sign_certificate(builder)

    def issue_certificate(
        self, subject: str, dns_names: Sequence[str] = (), lifetime: timedelta = _LIFETIME
    ) -> tuple[str, str]:
        """The PEM certificate and key of a client, or of a server at 127.0.0.1. `subject` is RFC 4514."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, dns_names)]
        usages = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = (
            self._create_builder(x509.Name.from_rfc4514_string(subject), key, lifetime)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        )
        key_format = serialization.PrivateFormat.TraditionalOpenSSL
        key_pem = key.private_bytes(_PEM, key_format, serialization.NoEncryption()).decode()
        return self._sign_certificate(builder), key_pem

    def _create_builder(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta
    ) -> x509.CertificateBuilder:
        now, serial_number = datetime.now(UTC), x509.random_serial_number()
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial_number, now - timedelta(hours=1), now + lifetime
        )
        if self._legacy:
            return builder
        subject_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        authority_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return builder.add_extension(subject_id, critical=False).add_extension(authority_id, critical=False)

    def _sign_certificate(self, builder: x509.CertificateBuilder) -> str:
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM).decode()
