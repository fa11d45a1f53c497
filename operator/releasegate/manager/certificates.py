"""The webhooks' self-signed certificate. A successor is trusted well before it is served."""

import asyncio
import base64
import contextlib
import logging
import ssl
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from releasegate import clock
from releasegate.json_types import Json
from releasegate.kube.client import ApiError, KubeClient
from releasegate.kube.kinds import MUTATING_WEBHOOKS, SECRET, VALIDATING_WEBHOOKS, Kind
from releasegate.kube.secrets import build_secret, get_secret_text
from releasegate.names import OPERATOR, TLS_SECRET
from releasegate.receipts.keys import encode_private_key, generate_private_key

log = logging.getLogger(__name__)
_SKEW = timedelta(hours=1)  # an API server's clock can be behind


@dataclass(frozen=True)
class Certificate:
    pem: str
    """The private key, then the certificate."""

    @classmethod
    def issue(cls, host: str, now: datetime, lifetime: timedelta) -> Certificate:
        key = generate_private_key()
        name = x509.Name(
            [x509.NameAttribute(x509.NameOID.COMMON_NAME, f"{OPERATOR} {clock.format_timestamp(now)}")]
        )
        builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        builder = builder.not_valid_before(now - _SKEW).not_valid_after(now + lifetime)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        signed = builder.sign(key, hashes.SHA256())
        return cls(encode_private_key(key) + signed.public_bytes(serialization.Encoding.PEM).decode())

    @property
    def public_pem(self) -> bytes:
        return x509.load_pem_x509_certificate(self.pem.encode()).public_bytes(serialization.Encoding.PEM)

    @property
    def start(self) -> datetime:
        return x509.load_pem_x509_certificate(self.pem.encode()).not_valid_before_utc + _SKEW

    @property
    def end(self) -> datetime:
        return x509.load_pem_x509_certificate(self.pem.encode()).not_valid_after_utc


def get_renewal_time(certificate: Certificate, lifetime: timedelta) -> datetime:
    """Return the midpoint of its validity, or of `lifetime` if that is shorter."""
    return certificate.start + min(certificate.end - certificate.start, lifetime) / 2


def get_switch_time(successor: Certificate, predecessor: Certificate, lifetime: timedelta) -> datetime:
    """Return a time by which every API server has loaded the CA bundle with the successor."""
    return successor.start + min(lifetime / 4, (predecessor.end - successor.start) / 2)


class CertificateRotator:
    def __init__(self, client: KubeClient, namespace: str, lifetime: timedelta) -> None:
        self._client, self._namespace, self._lifetime = client, namespace, lifetime
        self._observed: dict[Kind, Json | None] = {}
        self._changed = asyncio.Event()
        self._serving: Certificate | None = None
        self.ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.trusted = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_object(SECRET, self._namespace, TLS_SECRET))
            tasks.create_task(self._watch_object(MUTATING_WEBHOOKS, None, OPERATOR))
            tasks.create_task(self._watch_object(VALIDATING_WEBHOOKS, None, OPERATOR))
            while True:
                self._changed.clear()
                timeout = 1.0
                try:
                    timeout = await self._reconcile(clock.get_now()) if len(self._observed) == 3 else timeout
                except ApiError as error:
                    log.log(logging.DEBUG if error.is_conflict else logging.WARNING, "certificate: %s", error)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), timeout)

    async def _watch_object(self, kind: Kind, namespace: str | None, name: str) -> None:
        async for item in self._client.watch_object(kind, namespace, name):
            self._observed[kind] = item
            self._changed.set()

    async def _reconcile(self, now: datetime) -> float:
        """Return the seconds until the next action. Compare-and-swap selects one replica as writer."""
        secret = self._observed[SECRET]
        keys = sorted(secret.get("data") or {}) if secret else []
        stored = [Certificate(get_secret_text(secret or {}, key)) for key in keys]
        # A deleted Secret is restored from memory.
        valid = [
            certificate for certificate in stored or filter(None, [self._serving]) if now < certificate.end
        ]
        if not valid or now >= get_renewal_time(valid[-1], self._lifetime):
            valid = [*valid[-1:], Certificate.issue(f"{OPERATOR}.{self._namespace}.svc", now, self._lifetime)]
        if valid != stored:
            texts = {f"{index}.pem": certificate.pem for index, certificate in enumerate(valid)}
            write = self._client.replace if secret else self._client.create
            await write(
                SECRET,
                build_secret(self._namespace, TLS_SECRET, texts, secret),
            )
            return 1
        bundle = base64.b64encode(b"".join(certificate.public_pem for certificate in valid)).decode()
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            await self._inject_ca_bundle(kind, bundle)
        switch = get_switch_time(valid[-1], valid[0], self._lifetime)
        self._load_certificate(valid[-1] if now >= switch else valid[0])
        deadlines = (switch, get_renewal_time(valid[-1], self._lifetime), now + timedelta(hours=1))
        return (min(deadline for deadline in deadlines if deadline > now) - now).total_seconds()

    async def _inject_ca_bundle(self, kind: Kind, bundle: str) -> None:
        """Set certificate caBundle by a JSON patch, so that Helm keeps the ownership of every other field."""
        webhooks = (self._observed[kind] or {}).get("webhooks", [])
        stale = [
            index for index, hook in enumerate(webhooks) if hook["clientConfig"].get("caBundle") != bundle
        ]
        if stale:
            patch = [
                {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
                for index in stale
            ]
            await self._client.request("PATCH", kind.build_path(None, OPERATOR), patch)

    def _load_certificate(self, certificate: Certificate) -> None:
        if certificate != self._serving:
            with tempfile.NamedTemporaryFile("w") as file:  # the ssl module loads only from a path
                file.write(certificate.pem)
                file.flush()
                self.ssl_context.load_cert_chain(file.name)
            self._serving = certificate
        self.trusted.set()
