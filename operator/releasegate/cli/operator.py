"""`releasegate operator`."""

import json
from typing import Annotated

import typer

from releasegate.controller.settings import Settings
from releasegate.manager.main import run_operator


def run_command(
    settings: Annotated[
        str, typer.Option(envvar="RELEASEGATE_SETTINGS", help="The settings as JSON, set by the chart.")
    ],
) -> None:
    """Run the operator. The chart does this."""
    run_operator(Settings.parse(json.loads(settings), "values"))
