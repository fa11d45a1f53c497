"""releasegate pack"""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic.alias_generators import to_camel
from typer import Option

from releasegate.artifact.manifest import DEFAULT_THETA
from releasegate.cli.output import Format, OutputOption, print_json, show_spinner
from releasegate.errors import InputError
from releasegate.text import escape_control_characters
lazy from releasegate.artifact.pack import pack


def run_command(
    embeddings: Annotated[Path, Option(help="A .npy matrix, one row per record.")],
    assignments: Annotated[
        Path, Option(help="A table of id and loop, in the matrix's order. An empty loop, or -1, is none.")
    ],
    out: Annotated[Path, Option(help="The output directory.")],
    probes: Annotated[Path | None, Option(help="A table of id, probe and loop, for invariance.")] = None,
    theta: Annotated[float, Option(help="The margin under which the model abstains.")] = DEFAULT_THETA,
    file: Annotated[
        list[Path] | None, Option(metavar="<path>", help="Another file to include. May be repeated.")
    ] = None,
    align_to: Annotated[
        str | None, Option(help="The incumbent's manifest: give matching loops its ids.")
    ] = None,
    crosscheck: Annotated[
        bool, Option("--crosscheck", help="Cluster the vectors a second way, for the crosscheck gate.")
    ] = False,
    agreement: Annotated[
        float | None, Option(help="A leiden_dsu_agreement that the train measured. It counts as declared.")
    ] = None,
    embedding_model: Annotated[str | None, Option(help="The name of the embedding model.")] = None,
    mock_embeddings: Annotated[
        bool, Option("--mock-embeddings", help="The vectors are placeholders with no semantic content.")
    ] = False,
    config: Annotated[Path | None, Option(help="A JSON object of the train's settings.")] = None,
    run_id: Annotated[str | None, Option(help="The train's id. Default: a random UUID.")] = None,
    compress: Annotated[bool, Option(help="Compress the files with zstd.")] = True,
    encrypt: Annotated[
        bool, Option("--encrypt", help="Encrypt the files, with the key in RELEASEGATE_ARTIFACT_KEY.")
    ] = False,
    output: OutputOption = Format.TABLE,
) -> None:
    """Build a wm@2 clustering artifact from a train's embeddings and assignments."""
    with show_spinner("packing"):
        packed = pack(
            embeddings,
            assignments,
            out,
            probes=probes,
            theta=theta,
            files=file or (),
            align_to=align_to,
            crosscheck=crosscheck,
            agreement=agreement,
            embedding_model=embedding_model,
            mock_embeddings=mock_embeddings,
            config=_read_config(config) if config else None,
            run_id=run_id,
            compress=compress,
            encrypt=encrypt,
        )
    summary = {**packed._asdict(), "manifest": str(packed.manifest)}
    if output is Format.JSON:
        print_json({to_camel(name): value for name, value in summary.items()})
    else:
        del summary["loop_ids"]
        print(
            "\n".join(
                f"{name.replace('_', ' '):<17} {escape_control_characters(str(value))}"
                for name, value in summary.items()
            )
        )


def _read_config(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read as JSON: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f'{path}: must hold one JSON object, such as {{"seed": 7}}')
    return settings
