"""The committed CRDs match the models."""

from pathlib import Path

import pytest

from releasegate.api.crd import DEFINITIONS, build_crd_schema, render_files

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("directory", ["crds", "charts/releasegate/files/crds"])
def test_committed_crds_match_the_models(directory):
    assert {file.name: file.read_text() for file in (ROOT / directory).iterdir()} == render_files(), (
        "run `make crds`"
    )


def find_undescribed_fields(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield from [] if field.get("description") else [f"{path}.{name}"]
        yield from find_undescribed_fields(field, f"{path}.{name}")


def test_every_field_has_a_description():
    models = [model for definition in DEFINITIONS for model in (definition.spec, definition.status) if model]
    assert [
        path for model in models for path in find_undescribed_fields(build_crd_schema(model), model.__name__)
    ] == []
