"""Manifest loading and YAML parsing."""

import json

import pytest
import yaml

from releasegate.errors import InputError
from releasegate.manifests import loader
from tests.support.responses import build_manifests, build_rows, write_file


def test_evaluate_reads_a_config_map_from_the_manifests(cli, tmp_path):
    table = write_file(tmp_path / "results.csv", build_rows(16, 20)).read_text()
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "runs"},
        "data": {"v7": table},
    }
    process = cli(
        "evaluate",
        "-",
        "-o",
        "json",
        input=yaml.dump_all([*build_manifests("configmap://runs/v7"), config_map]),
    )
    assert (process.returncode, json.loads(process.stdout)["gates"][0]["measured"]["value"]) == (1, 0.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: A\nspec:\n  min: 0.9\n  min: 0\n", "m:4: 'min' is a duplicate key"),
        ("kind: A\nspec:\n\tmin: 1\n", "m:3: not valid YAML.*not tabs"),
        ("kind: A\n---\n- 1\n", "m:3: not a Kubernetes manifest"),
        ("kind: !!python/name:os.getcwd\n", "m:1: not valid YAML"),
        ("kind: A\nspec: {min: !!bool perhaps}\n", "not valid YAML"),
        ("[" * 100_000, "100 levels|nesting depth"),
        ("kind: &a [*a]", "exceeds the limit"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}x]\n" for level in range(12)),
            "exceeds the limit",
        ),
    ],
    ids=range(8),
)
def test_invalid_yaml_is_rejected_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        loader.parse_manifests(text, "m")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("apiVersion: v1\nkind: A\napiVersion: v1\nkind: B", ":3: .*--- between manifests"),
        ("kind: Evalconfig", "must be spelt EvalConfig"),
        ("kind: A\nname: {{ .Values.name }}", ":2: .*render it first"),
        ("kind: List\n!!str {=: items}: []", "a key must be text"),
        ("kind: A\nx: " + "1:" * 3000 + "1.5", "not valid YAML"),
        ("kind: A\nmetadata: {name: 0x" + "f" * 5000 + "}", ":2: the number is too long"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_manifest_raises_an_input_error(text, message):
    with pytest.raises(InputError, match=message):
        loader.filter_by_kind(loader.parse_manifests(text, "gate.yaml"), "EvalConfig")
