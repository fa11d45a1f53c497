"""`releasegate what-if`: evaluate one gate on counts, or validate one plan, from standard input."""

from collections.abc import Callable
from functools import partial
from typing import Any

import typer
from pydantic.alias_generators import to_snake

from releasegate.api.base import ApiModel
from releasegate.api.plans import Canary, Shadow
from releasegate.cli.output import EXIT_CODES, Format, OutputOption, print_gates, print_json
from releasegate.errors import InputError
from releasegate.evaluation.responses.what_if import INPUT_MODELS, evaluate_what_if
from releasegate.json_types import Json
from releasegate.manifests import loader
from releasegate.manifests.yaml_parser import parse_documents

GATE_NAMES = {to_snake(name).replace("_", "-"): name for name in INPUT_MODELS}
"""By subcommand."""
PLANS: dict[str, type[ApiModel]] = {"canary": Canary, "shadow": Shadow}

command_group = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="Run one gate on counts, or validate one plan, read as JSON or YAML from standard input.",
)


def _run_gate(name: str, output: Format) -> None:
    result = evaluate_what_if(name, _read_object(f"such as {INPUT_MODELS[name].example}"))
    if output is Format.JSON:
        print_json(result.to_json())
    else:
        print_gates([result])
    raise typer.Exit(EXIT_CODES[result.outcome])


def _validate_plan(name: str, output: Format) -> None:
    plan = PLANS[name].parse(_read_object(f"as under an EvalConfig's spec.{name}"), path=name)
    if output is Format.JSON:
        print_json({"valid": True, name: plan.to_json()})
    else:
        print(f"the {name} plan is valid")


def _read_object(hint: str) -> Json:
    values: list[Any] = [
        value for _, value in parse_documents(loader.read_text(loader.STDIN), "standard input")
    ]
    if len(values) != 1 or not isinstance(values[0], dict):
        raise InputError(f"standard input must contain one object, {hint}")
    return values[0]


def _add_subcommand(name: str, handler: Callable[[Format], None], summary: str, details: str = "") -> None:
    @command_group.command(name, short_help=summary, help=f"{summary}\n\n{details}")
    def run_subcommand(output: OutputOption = Format.TABLE) -> None:
        handler(output)


for _name, _gate_name in GATE_NAMES.items():
    _details = f"It also accepts the gate's settings. For example:\n\n\b\n{INPUT_MODELS[_gate_name].example}"
    _add_subcommand(_name, partial(_run_gate, _gate_name), f"Run the {_name} gate on counts.", _details)
for _name in PLANS:
    _add_subcommand(_name, partial(_validate_plan, _name), f"List every error in a {_name} plan.")
