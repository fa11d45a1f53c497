"""A model's JSON schema, with the docstring under each field as its description.

pydantic can extract those docstrings, but does so on import, which adds about 0.1 s to every command.
"""

import ast
import inspect
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from releasegate.api.base import ApiModel
from releasegate.json_types import Json


def build_json_schema(model: type[ApiModel]) -> Json:
    return model.model_json_schema(schema_generator=_DescriptionGenerator)


def get_field_descriptions(model: type[ApiModel]) -> dict[str, str]:
    """Return the docstrings of the fields of `model`, including inherited ones, by attribute name."""
    descriptions = {}
    for model_class in (base for base in reversed(model.__mro__) if issubclass(base, ApiModel)):
        for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model_class)).body[0])):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    descriptions[name] = " ".join(text.split())
    return descriptions


class _DescriptionGenerator(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        json_schema, descriptions = super().model_schema(schema), get_field_descriptions(schema["cls"])
        for name, field in schema["cls"].model_fields.items():
            if name in descriptions:
                json_schema["properties"][field.alias]["description"] = descriptions[name]
        return json_schema
