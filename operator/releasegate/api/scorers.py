"""Deterministic checks of a model's raw output."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator
lazy from jsonschema import Draft202012Validator, SchemaError, validators

from releasegate.api.base import ApiModel
from releasegate.json_types import Json

# By scorer type: the setting that only this type accepts, and whether it is required.
_TYPE_SETTINGS = {"number": ("within", False), "jsonSchema": ("schema", True), "label": ("labels", True)}


class Scorer(ApiModel):
    type: Literal["exact", "contains", "regex", "number", "jsonSchema", "label"]
    """How the output is compared with the expected value."""
    expected: Annotated[str, Field(min_length=1)] = "expected"
    """The column that holds the expected value, or a list of acceptable ones."""
    value: Annotated[str, Field(min_length=1)] | None = None
    """One expected value (for `regex`, the pattern) for every example, instead of the column."""
    extract: Annotated[str, Field(min_length=1)] | None = None
    """A regular expression. Only its last match (its first group, if it has one) is scored."""
    ignore_case: bool = False
    """For `exact`, `contains` and `regex`. It has no effect on `label`."""
    negate: bool = False
    """Pass where the comparison fails: an output that must not contain something."""
    within: Annotated[float, Field(ge=0)] | None = None
    """For `number`: the largest distance from the expected value. The default is 0."""
    json_schema: Annotated[Json | None, Field(alias="schema")] = None
    """For `jsonSchema`: the schema that the output must meet."""
    labels: Annotated[list[Annotated[str, Field(pattern=r"\S")]], Field(min_length=2)] | None = None
    """For `label`: every possible label. The output must choose the expected one unambiguously."""

    @field_validator("json_schema")
    @classmethod
    def _validate_json_schema(cls, schema: Json | None) -> Json | None:
        if schema is not None:
            try:
                validators.validator_for(schema, Draft202012Validator).check_schema(schema)
            except SchemaError as error:
                raise ValueError(f"is not a JSON Schema: {error.message}") from None
        return schema

    @model_validator(mode="after")
    def _validate_type_settings(self) -> Self:
        fields = self.to_json()
        for scorer_type, (setting, is_required) in _TYPE_SETTINGS.items():
            if scorer_type != self.type and setting in fields:
                raise ValueError(f"{setting} is a setting of the {scorer_type} scorer; remove it")
            if scorer_type == self.type and is_required and setting not in fields:
                raise ValueError(f"the {scorer_type} scorer needs {setting}")
        for pattern in (self.extract, self.value if self.type == "regex" else None):
            try:
                re.compile(pattern or "")
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return self


Scorers = Annotated[list[Scorer], Field(min_length=1, max_length=16)]
