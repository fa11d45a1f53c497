"""`releasegate pin`: set every sha256 in manifests."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from releasegate.cli.output import Format, OutputOption, print_json, print_table
from releasegate.manifests import loader, pinning


def run_command(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Manifests, directories of them, or -.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if a digest is stale.")
    ] = False,
    output: OutputOption = Format.TABLE,
) -> None:
    """Add or update every sha256 in EvalConfigs and ModelCandidates.

    Files are changed in place, with their comments and layout. Standard input is written to standard output.
    """
    texts = {file: loader.read_text(file) for file in loader.list_files(files)}
    # Compute every edit before writing any file, so that an error changes nothing.
    pins = pinning.compute_pins(texts)
    pinned_texts = {file: pinning.apply_pins(file, text, pins) for file, text in texts.items()}
    for file, text in pinned_texts.items():
        if file == loader.STDIN and not check:
            sys.stdout.buffer.write(text.encode())
        elif text != texts[file] and not check:
            pinning.replace_file(Path(file), text)
    if check or loader.STDIN not in texts:
        _print_pins(pins, "stale" if check else "pinned", output)
    raise typer.Exit(int(check and pinned_texts != texts))


def _print_pins(pins: list[pinning.Pin], stale_status: str, output: Format) -> None:
    header = ("file", "uri", "sha256", "status")
    rows = [
        (*pin[:3], stale_status if pin.is_stale else "unchanged" if pin.is_checked else "not checked")
        for pin in pins
    ]
    if output is Format.JSON:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print_table([column.upper() for column in header], rows)
