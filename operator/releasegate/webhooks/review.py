"""The request and response types of the webhooks."""

from dataclasses import dataclass, field

from releasegate.controller.context import OperatorContext
from releasegate.errors import InputError
from releasegate.json_types import Json
from releasegate.kube.kinds import ACCESS_REVIEW, EVAL_CONFIG
from releasegate.names import GROUP, build_operator_username


@dataclass(frozen=True)
class AdmissionResponse:
    """The response to an allowed request. To deny one, a webhook raises InputError."""

    mutated: Json | None = None
    """The object to store, if it differs from the requested one."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AdmissionRequest:
    context: OperatorContext
    request: Json

    @property
    def namespace(self) -> str:
        return str(self.request["namespace"])

    @property
    def new(self) -> Json:
        return self.request.get("object") or {}

    @property
    def old(self) -> Json | None:
        return self.request.get("oldObject")

    @property
    def user(self) -> str:
        return str(self.request["userInfo"]["username"])

    @property
    def operator_user(self) -> str:
        return build_operator_username(self.context.settings.namespace)

    async def require_permission(self, verb: str, eval_config: str, action: str) -> None:
        """Raise InputError unless RBAC grants the user `verb` on `eval_config`."""
        user = self.request["userInfo"]
        resource = {
            "group": GROUP,
            "resource": EVAL_CONFIG.plural,
            "namespace": self.namespace,
            "name": eval_config,
        }
        spec = {"user": self.user, "resourceAttributes": resource | {"verb": verb}}
        spec |= {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        access_review = await self.context.client.create(ACCESS_REVIEW, {"metadata": {}, "spec": spec})
        if not access_review["status"]["allowed"]:
            raise InputError(
                f"{self.user} may not {action}: that needs the verb {verb} on the EvalConfig {eval_config}"
            )
