"""`releasegate calibrate`: print the floors and the calibration record for a clustering artifact."""

import sys
from typing import Annotated

import typer
import yaml

from releasegate.cli.output import Format, OutputOption, print_json, print_table
lazy from releasegate.evaluation.clustering import calibration


def run_command(
    artifact: Annotated[
        str, typer.Argument(help="A known-good partition's manifest.json, or its directory.")
    ],
    golden: Annotated[
        str | None, typer.Option(help="A table of id and label, to calibrate golden too.")
    ] = None,
    copies: Annotated[int, typer.Option(min=2, max=100, help="How many shuffled copies to measure.")] = 5,
    output: OutputOption = Format.TABLE,
) -> None:
    """Measure a partition and label-shuffled copies of it, and propose floors between them.

    Prints the fields to add to the EvalConfig. Exits 1, with no record, if the partition scores no better
    than the copies.
    """
    result = calibration.calibrate_artifact(
        artifact, golden, copies, lambda text: print(text, file=sys.stderr)
    )
    spec = result.build_spec()
    if output is Format.JSON:
        print_json({"scores": result.record.to_json()["scores"], "spec": spec})
    else:
        rows = [
            (
                f"# {name}",  # comments, so that the whole output is YAML
                f"{scores.partition:.4f}",
                f"{scores.shuffled:.4f}",
                f"{default:g}",
                "none" if floor is None else f"{floor:g}",
            )
            for name, (scores, default, floor) in result.proposals.items()
        ]
        print_table(("# GATE", "PARTITION", "SHUFFLED", "DEFAULT", "PROPOSED"), rows)
        print(yaml.safe_dump({"spec": spec}, sort_keys=False) if spec else "", end="")
    if names := " and ".join(result.unseparated_gates):
        print(
            f"by {names} the partition is no better than a shuffled one; use a known-good one",
            file=sys.stderr,
        )
        raise typer.Exit(1)
