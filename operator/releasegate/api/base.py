"""The base of all API models: camelCase JSON keys, no unknown fields and no NaN."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from releasegate.errors import InputError
from releasegate.json_types import Json

Name = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
Share = Annotated[float, Field(ge=0, le=1)]


class ApiModel(BaseModel):
    """A docstring under a field is its `kubectl explain` text."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        protected_namespaces=(),
        defer_build=True,  # a command builds only the schemas that it uses
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def parse(cls, value: Any, path: str = "spec") -> Self:
        """Validate user input. Raise an InputError that names every invalid field under `path`."""
        try:
            return cls.model_validate(value, by_name=False)
        except ValidationError as error:
            messages = (_format_error(details, path) for details in _select_errors(error))
            raise InputError("; ".join(dict.fromkeys(messages))) from None


def _select_errors(error: ValidationError) -> list[ErrorDetails]:
    """For a field that takes an object or a list, omit the type error of the branch that was not used."""
    type_mismatches = [
        details
        for details in error.errors()
        if details["type"] in ("list_type", "model_type")
        if details["loc"] and _is_union_label(details["loc"][-1])
    ]
    return [details for details in error.errors() if details not in type_mismatches] or type_mismatches[:1]


def _is_union_label(part: str | int) -> bool:
    """pydantic inserts a union branch's label into error paths: `list[...]`, or a `Tag` in brackets."""
    return isinstance(part, str) and "[" in part


def _format_error(error: ErrorDetails, root: str) -> str:
    parts = (part for part in error["loc"] if not _is_union_label(part))
    path = root + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    messages = {
        "extra_forbidden": "unknown field; check its spelling",
        "missing": "is required",
        "model_type": "must be a mapping of fields, in braces or on indented lines",
    }
    message = messages.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{path.lstrip('.')}: {message}" if path else message
