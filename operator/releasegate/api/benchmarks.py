"""`spec.benchmarks`: named sets of results and gates, each of which inherits the top-level settings."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator

from releasegate.api.base import ApiModel
from releasegate.api.evidence import FileRef, ResultRefs
from releasegate.api.gates import BenchmarkGates
from releasegate.api.results import ResultsSpec
from releasegate.json_types import Json

UNNAMED = ""
"""The name of the single benchmark of a policy that has no `benchmarks`."""
_NAME_PATTERN = re.compile(r"[a-z]([-_a-z0-9]*[a-z0-9])?")
_SCORING_METHODS = ("score", "within", "scorers")


class Benchmark(ApiModel):
    """Parsing an EvalConfig adds the inherited settings, so an instance is complete."""

    name: Annotated[str, Field(max_length=40)]
    """The prefix of its gates' names, and its key in a candidate's evidence.benchmarks."""
    results: ResultsSpec = Field(default_factory=ResultsSpec)
    """As spec.results, from which it inherits each setting that it does not give."""
    dataset: FileRef | None = None
    """As spec.dataset, which is the default."""
    baseline: ResultRefs | None = None
    """As spec.baseline, which is the default."""
    gates: BenchmarkGates = Field(default_factory=BenchmarkGates)
    """As spec.gates, from which it inherits each gate and setting that it does not give."""

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not _NAME_PATTERN.fullmatch(name):
            raise ValueError(
                "must consist of lowercase letters, digits, - and _, start with a letter, and end with a "
                "letter or a digit"
            )
        return name


def qualify_gate_name(benchmark: str, gate: str) -> str:
    return f"{benchmark}/{gate}" if benchmark else gate


def split_gate_name(name: str) -> tuple[str, str]:
    """Return the benchmark, which is UNNAMED for a gate that has none, and the unqualified gate name."""
    benchmark, _, gate = name.rpartition("/")
    return benchmark, gate


def to_dns_label(benchmark: str) -> str:
    """Return the form of a benchmark's name that a condition's type or an object's name can contain."""
    return benchmark.replace("_", "-")


def inherit_settings(benchmark: Any, defaults: Json) -> Any:
    """Return the unvalidated `benchmark` with each of the top-level `defaults` that it does not give."""
    if isinstance(benchmark, Benchmark):
        benchmark = dump_explicit_fields(benchmark)
    if not isinstance(benchmark, dict):
        return benchmark
    results, gates = benchmark.get("results"), benchmark.get("gates")
    inherited_results = defaults["results"]
    if isinstance(results, dict) and any(results.get(name) is not None for name in _SCORING_METHODS):
        inherited_results = {
            name: value for name, value in inherited_results.items() if name not in _SCORING_METHODS
        }
    aliases = {field.alias for field in BenchmarkGates.model_fields.values()}
    inherited_gates = {name: value for name, value in defaults["gates"].items() if name in aliases}
    merged = {
        "results": _merge_mappings(inherited_results, results),
        "gates": _merge_mappings(inherited_gates, gates),
        **{name: defaults[name] for name in ("dataset", "baseline") if benchmark.get(name) is None},
    }
    if isinstance(gates, dict) and isinstance(gates.get("metrics"), list):
        merged["gates"]["metrics"] = _merge_metrics(inherited_gates.get("metrics", []), gates["metrics"])
    return benchmark | merged


def dump_explicit_fields(model: ApiModel) -> Json:
    return model.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def _merge_mappings(inherited: Any, own: Any) -> Any:
    """Merge mappings recursively. Any other value replaces the inherited one, unless it is null."""
    if isinstance(inherited, dict) and isinstance(own, dict):
        return inherited | {key: _merge_mappings(inherited.get(key), value) for key, value in own.items()}
    return inherited if own is None else own


def _merge_metrics(inherited: list[Json], own: list[Any]) -> list[Any]:
    """Merge entries by gate name. `own` comes first, so that an error has the index that the user wrote."""
    remaining = {_get_metric_name(entry): entry for entry in inherited}
    merged = [_merge_mappings(remaining.pop(_get_metric_name(entry), None), entry) for entry in own]
    return [*merged, *remaining.values()]


def _get_metric_name(entry: Any) -> str:
    return str(entry.get("name") or entry.get("metric")) if isinstance(entry, dict) else ""
