"""The manifests, commands and links in the manual are valid in this version."""

import re
import shlex

import pytest
import typer.main
import yaml

from releasegate.api.crd import DEFINITIONS
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.cli.main import COMMANDS, load_command
from releasegate.release.policy import build_effective_policy
from tests.docs.pages import PAGES, read_code_blocks

SPECS = {definition.kind: definition.spec for definition in DEFINITIONS}
MINIMAL_SPEC = {"riskClass": "C0", "target": {"modelFields": ["image"]}}


def iter_manifests():
    for page in PAGES:
        for text in read_code_blocks(page, "yaml"):
            for body in yaml.safe_load_all(re.sub(r"\b[0-9a-f]*…|(?<=[ :])…", "a" * 64, text)):
                spec = body.get("spec", body) if isinstance(body, dict) else {}
                if spec and body.get("kind") in SPECS:
                    yield pytest.param(body["kind"], spec, id=page.name)
                elif "kind" not in body and spec.keys() & {"gates", "results", "canary", "collect", "suite"}:
                    yield pytest.param("EvalConfig", MINIMAL_SPEC | spec, id=page.name)


@pytest.mark.parametrize(("kind", "spec"), list(iter_manifests()))
def test_each_manifest_is_valid(kind, spec):
    parsed = SPECS[kind].parse(spec)
    assert not isinstance(parsed, EvalConfigSpec) or build_effective_policy(parsed).get_enabled_gates()


def iter_commands():
    for page in PAGES:
        lines = [
            line
            for text in read_code_blocks(page, "sh", "console")
            for line in text.replace("\\\n", " ").splitlines()
        ]
        for line in [*lines, *re.findall(r"`(releasegate [^`]+)`", page.read_text())]:
            if match := re.search(r"(?:^|[$|] |^ +)releasegate ([a-z][^|>#]*)", line):
                yield pytest.param(shlex.split(match[1]), id=f"{page.name}: {match[1].strip()[:40]}")


@pytest.mark.parametrize("argv", list(iter_commands()))
def test_each_documented_option_exists(argv):
    command = typer.main.get_command(load_command(argv[0]))
    command = getattr(command, "commands", {}).get(([*argv, ""])[1], command)
    known_options = {
        name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)
    }
    assert {
        argument.partition("=")[0] for argument in argv if re.match(r"--?[a-z]", argument)
    } <= known_options | {"--help"}


def test_the_cli_page_documents_every_user_command():
    text = next(page for page in PAGES if page.name == "cli.md").read_text()
    assert {name for name in COMMANDS if f"`{name}" not in text} == {"operator", "job"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}, (
                path
            )
