"""docs/resources matches the API models."""

import re

import pytest

from dev import reference
from releasegate.api.crd import DEFINITIONS, build_crd_schema

PAGES = reference.render_pages()


def iter_field_names(schema):
    for name, nested_schema in schema.get("properties", {}).items():
        yield name
        yield from iter_field_names(nested_schema)
    for nested_schema in (schema.get("items"), schema.get("additionalProperties")):
        yield from iter_field_names(nested_schema) if nested_schema else ()


def test_the_pages_are_up_to_date():
    assert {path.name: path.read_text() for path in reference.OUTPUT_DIRECTORY.iterdir()} == PAGES, (
        "run `make crds`"
    )


@pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda definition: definition.kind)
def test_a_page_has_every_field_of_its_crd_and_no_dead_link(definition):
    text = PAGES[f"{definition.kind.lower()}.md"]
    schemas = [build_crd_schema(model) for model in (definition.spec, definition.status) if model]
    assert {name for schema in schemas for name in iter_field_names(schema)} <= set(
        re.findall(r"(?m)^\| `(\w+)`", text)
    )
    anchors = [re.sub(r"\W", "", heading.lower()) for heading in re.findall(r"(?m)^## (.*)", text)]
    assert len(set(anchors)) == len(anchors) and set(re.findall(r"]\(#(\w+)\)", text)) <= set(anchors)
