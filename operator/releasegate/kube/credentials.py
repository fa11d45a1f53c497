"""Kubeconfig credentials that can be reloaded: exec plugins, token files and auth providers."""

from datetime import UTC, datetime
from typing import Any

from kubernetes.aio.config import ConfigException
from kubernetes.aio.config.exec_provider import ExecProvider
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader


class CredentialLoader(KubeConfigLoader):  # type: ignore[misc]
    """Each call of `load_and_set` runs the exec plugin, or reads the token file, again.

    The base class caches a token that the API server has rejected, and when the plugin fails it logs the
    error and continues as the anonymous user.
    """

    _expires_at: datetime | None = None

    @property
    def is_expired(self) -> bool:
        """Whether the plugin's `expirationTimestamp` has passed. The plugin uses the real clock."""
        return self._expires_at is not None and self._expires_at <= datetime.now(UTC)

    async def load_from_exec_plugin(self) -> bool:
        plugin = self._user["exec"]
        try:
            self._store_status(await ExecProvider(plugin).run())
        except (ConfigException, OSError, TypeError, ValueError) as error:
            raise ConfigException(f"the exec plugin {plugin['command']} failed: {error}") from None
        return True

    def _store_status(self, status: Any) -> None:
        fields = {key: value for key, value in dict(status).items() if value}
        has_certificate = {"clientCertificateData", "clientKeyData"} <= fields.keys()
        if "token" not in fields and not has_certificate:
            raise ValueError("its status has neither token nor clientCertificateData with clientKeyData")
        if "token" in fields:
            self.token = f"Bearer {fields['token']}"
        if has_certificate:
            self.cert_file, self.key_file = (
                FileOrData(fields, None, data_key_name=key, base64_file_content=False).as_file()
                for key in ("clientCertificateData", "clientKeyData")
            )
        timestamp = fields.get("expirationTimestamp")
        self._expires_at = datetime.fromisoformat(timestamp).astimezone(UTC) if timestamp else None

    @property
    def has_plugin_certificate(self) -> bool:
        return bool(self._user and "exec" in self._user and getattr(self, "cert_file", None))
