"""The process context: what the reconciler and the webhooks of one replica share."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import aiohttp
import msgspec

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.ledger import Ledger
from releasegate.controller.concurrency_limiter import ConcurrencyLimiter
from releasegate.controller.settings import Settings
from releasegate.json_types import Json
from releasegate.kube.cache import ObjectCache
from releasegate.kube.client import KubeClient
from releasegate.kube.kinds import Kind
from releasegate.kube.objects import get_name
from releasegate.receipts.documents import open_ledger
from releasegate.receipts.keys import Keyring
from releasegate.release.evaluation_inputs import ResolvedPolicy
from releasegate.release.policy import build_effective_policy


class KeySource(Protocol):
    keyring: Keyring
    """The current keys. A rotation replaces the object."""


@dataclass(frozen=True, eq=False)
class OperatorContext:
    client: KubeClient
    settings: Settings
    keys: KeySource
    cache: ObjectCache
    """The watched objects. It can be stale."""
    limiters: dict[Kind, ConcurrencyLimiter]
    http: aiohttp.ClientSession
    """For Prometheus. It carries no cluster credentials."""

    def resolve_policy(self, config: Json) -> ResolvedPolicy:
        """Return the effective policy of an EvalConfig. Raise InputError if it is invalid."""
        return _resolve_policy(self, get_name(config), msgspec.json.encode(config.get("spec") or {}))

    def verify_ledger(self, resource: Json) -> Ledger:
        """Return the spec of a ReleaseLedger. Raise SealError unless the operator signed it."""
        metadata = {"name": get_name(resource), "namespace": resource["metadata"]["namespace"]}
        encoded = msgspec.json.encode({"metadata": metadata, "spec": resource.get("spec")})
        return _verify_ledger(self.keys.keyring, encoded)


# Both caches are keyed by the whole content, so neither can be stale.
@lru_cache(maxsize=256)
def _resolve_policy(context: OperatorContext, name: str, encoded_spec: bytes) -> ResolvedPolicy:
    spec = EvalConfigSpec.parse(msgspec.json.decode(encoded_spec))
    return ResolvedPolicy(name, build_effective_policy(spec, context.settings.floors))


@lru_cache(maxsize=128)
def _verify_ledger(keyring: Keyring, encoded: bytes) -> Ledger:
    return open_ledger(msgspec.json.decode(encoded), keyring)
