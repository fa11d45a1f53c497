"""`releasegate init`: generate an EvalConfig and a ModelCandidate from a Deployment and a results file."""

import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from releasegate.api.benchmarks import qualify_gate_name
from releasegate.api.gate import Outcome
from releasegate.api.responses import PassRate
from releasegate.api.results import ResultsSpec
from releasegate.cli.output import print_table
from releasegate.errors import InputError
from releasegate.evaluation.evidence.results import Results
from releasegate.evaluation.responses.pass_rate import evaluate_counts
from releasegate.names import EVAL_CONFIG_LABEL
from releasegate.scaffold.generator import Scaffold, generate_scaffold, write_files
from releasegate.scaffold.settings import DetectedSettings, UnclearSettingError
from releasegate.scaffold.workload_detection import detect_workload
from releasegate.tables.record_conversion import format_values
from releasegate.text import escape_control_characters
from releasegate.uris import SCHEMES, get_scheme


def run_command(
    manifest: Annotated[
        str, typer.Argument(help="The manifest of the workload that runs the model; - is standard input.")
    ],
    results: Annotated[Path, typer.Argument(help="That model's per-example results: a file or a directory.")],
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The output directory.")
    ] = Path("releasegate"),
    uri: Annotated[
        str | None, typer.Option(help="The URI from which the cluster reads the results, such as s3://...")
    ] = None,
    deployment: Annotated[
        str | None,
        typer.Option("--deployment", "--workload", help="NAME or KIND/NAME, if there are several."),
    ] = None,
    container: Annotated[str | None, typer.Option(help="The container that serves the model.")] = None,
    model_field: Annotated[
        list[str] | None, typer.Option(help="A model field, such as env:MODEL_URI. It may be repeated.")
    ] = None,
    results_format: Annotated[
        str | None, typer.Option("--format", help="The format of the results. Detected by default.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="The column of example ids.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column, metric or scorer to evaluate.")
    ] = None,
    higher_is_better: Annotated[
        bool | None, typer.Option("--higher-is-better/--lower-is-better", help="The direction of the score.")
    ] = None,
    score_range: Annotated[
        tuple[float, float] | None,
        typer.Option("--range", metavar="MIN MAX", help="The lowest and the highest possible score."),
    ] = None,
    pass_at: Annotated[
        float | None, typer.Option(help="The worst score that passes, instead of the mean score.")
    ] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of true values.")] = None,
    prediction: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of predicted values.")
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="PATH", help="The path of the list of rows in a JSON document.")
    ] = None,
    slice_column: Annotated[
        str | None, typer.Option("--slice", metavar="COLUMN", help="The column that groups the examples.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="PATH=VALUE", help="Keep only these rows. It may be repeated.")
    ] = None,
) -> None:
    """Write an initial EvalConfig and ModelCandidate, and print the detected settings."""
    if uri is not None and get_scheme(uri) not in SCHEMES:
        raise InputError(f"--uri: a Job cannot read it; use {', '.join(f'{name}://' for name in SCHEMES)}")
    if any("=" not in condition for condition in where or ()):
        raise InputError("--where: write it as PATH=VALUE, such as provider=openai:gpt-4o")
    if results.is_dir() and output_directory.resolve().is_relative_to(results.resolve()):
        raise InputError(
            f"{output_directory}: it is inside the results, and would change their digest; set another --out"
        )
    filters = dict(condition.split("=", 1) for condition in where or ())
    flags = {
        "format": results_format,
        "rows": rows,
        "id": id_column,
        "score": score,
        "higherIsBetter": higher_is_better,
        "range": list(score_range) if score_range else None,
        "passAt": pass_at,
        "label": label,
        "prediction": prediction,
        "slice": slice_column,
        "where": filters or None,
    }
    overrides: dict[str, Any] = {key: value for key, value in flags.items() if value not in (None, "")}
    ResultsSpec.parse(overrides, "")

    workload = detect_workload(manifest, deployment, container, model_field)
    while True:
        try:
            scaffold = generate_scaffold(workload, results, overrides, uri, output_directory)
            break
        except UnclearSettingError as error:
            if not sys.stdin.isatty():
                raise
            overrides[error.setting] = _prompt_for_setting(error)
    write_files(output_directory, scaffold.files)
    _print_settings(scaffold)
    _print_next_steps(scaffold, manifest, output_directory)


def _prompt_for_setting(error: UnclearSettingError) -> Any:
    print(escape_control_characters(str(error)))
    match error.setting:
        case "higherIsBetter":
            return typer.confirm("Is a higher score better?", default=None)
        case "range":
            return [typer.prompt(f"The {end} possible score", type=float) for end in ("lowest", "highest")]
        case _:
            return typer.prompt(f"results.{error.setting}")


def _print_settings(scaffold: Scaffold) -> None:
    target, benchmarks = scaffold.workload.model.target, scaffold.benchmarks
    rows = [("container", target.container)] if target.container else []
    rows.append(("modelFields", ", ".join(target.model_fields_)))
    for name, benchmark in benchmarks.items():
        rows += [(qualify_gate_name(name, key), text) for key, text in _format_settings(benchmark.settings)]
    print_table(("SETTING", "CHOSEN"), [*rows, ("riskClass", ", ".join(scaffold.risk))])
    print()
    warnings = [*scaffold.workload.model.warnings, *scaffold.warnings]
    for name, (_, results) in benchmarks.items():
        print(
            f"{f'In {name}' if name else 'With these settings'}, {results.rows['passed'].sum():,} of "
            f"{results.rows.height:,} rows pass, over {results.examples.height:,} examples."
        )
        if results.spec.uses_mean:
            mean = float(results.sum_scores("mean") / results.examples.height)
            print(f"The gates evaluate the mean score, which is {mean:.4g} on a scale of 0 to 1.")
        warnings += [f"{name}: {warning}" if name else warning for warning in _list_warnings(results)]
    for warning in warnings:
        print(escape_control_characters(f"warning: {warning}"))


def _format_settings(settings: DetectedSettings) -> Iterator[tuple[str, str]]:
    for setting, value in settings.spec.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if setting == "where":
            text = ", ".join(f"{path}={item}" for path, item in value.items())
        if alternatives := settings.alternatives.get(setting):
            text = f"{text} (alternatives: {format_values(alternatives, 5)})"
        yield f"results.{setting}", text


def _list_warnings(results: Results) -> Iterator[str]:
    yield from (caveat.message for caveat in results.caveats)
    if not results.spec.uses_mean and not results.rows["passed"].any():
        yield "no row passes; check results.score, or add passAt or within"
    if (measurement := evaluate_counts(results.total, PassRate())).outcome is Outcome.INCONCLUSIVE:
        yield f"the sample is too small to certify passRate.min: {measurement.message}"


def _print_next_steps(scaffold: Scaffold, manifest: str, directory: Path) -> None:
    workload, model = scaffold.workload, scaffold.workload.model
    steps = [
        f"Check the settings above, and set the risk class and thresholds in {directory / 'evalconfig.yaml'}."
    ]
    if model.identity.unpinned:
        steps.append(
            f"Pin every image and hf:// address ({model.identity.unpinned}), then remove allowMutableTags."
        )
    if not scaffold.evidence.files:
        steps.append(scaffold.evidence.instruction)
    uses_config_map = any("configMap" in volume for volume in (model.values.volumes or {}).values())
    inputs = [str(directory), *([manifest] if uses_config_map else [])]
    steps.append(f"Run the gates locally: {shlex.join(['releasegate', 'evaluate', *inputs])}")
    steps.append(f"Apply the manifests: {shlex.join(['kubectl', 'apply', '-f', str(directory)])}")
    if not workload.has_config_label:
        steps.append(
            f"Add the label {EVAL_CONFIG_LABEL}: {workload.config_name} to the {workload.manifest.kind}. "
            "Until then nothing is held."
        )
    print(escape_control_characters(f"Wrote {', '.join(scaffold.files)} in {directory}."), end="\n\nNext:\n")
    for number, step in enumerate(steps, 1):
        print(escape_control_characters(f"  {number}. {step}"))
