"""EvalConfig: the policy, with the validation that spans several of its sections."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator
from pydantic.alias_generators import to_camel

from releasegate.api.base import ApiModel
from releasegate.api.benchmarks import (
    UNNAMED,
    Benchmark,
    dump_explicit_fields,
    inherit_settings,
    qualify_gate_name,
    to_dns_label,
)
from releasegate.api.clustering import ClusteringSpec, find_floor_errors
from releasegate.api.collect import Collect
from releasegate.api.evidence import MAX_BENCHMARKS, FileRef, ResultRefs
from releasegate.api.gate import GateSettings
from releasegate.api.gates import BenchmarkGates, Gates
from releasegate.api.jobs import JobTemplate
from releasegate.api.plans import Canary, Shadow
from releasegate.api.profile import PATH_PATTERN
from releasegate.api.results import ResultsSpec
from releasegate.api.risk import Risk, RiskClass
from releasegate.api.suites import SUITE_TRAITS, SuiteName, SuiteTraits

_NAMED_FIELD = r"(env|volume|initContainer):[^\s=]+|arg:(--?[A-Za-z][\w-]*|0|[1-9][0-9]?)"
ModelField = Annotated[str, Field(pattern=f"^(image|command|args|{_NAMED_FIELD}|path:{PATH_PATTERN})$")]


class Target(ApiModel):
    container: str | None = None
    """The container that serves the model. Optional if the Pod has only one."""
    model_fields_: Annotated[list[ModelField], Field(alias="modelFields", min_length=1, max_length=32)]
    """The parts of the Pod template that select the model: image, command, args, arg:--FLAG, arg:N,
    env:NAME, volume:NAME and initContainer:NAME. On kinds other than Deployment, also path:PATH."""
    allow_mutable_tags: bool = False
    """Accept images with no digest, and hf:// addresses with no commit. The receipt records this, because a
    tag can later refer to other content."""


class EvalConfigSpec(ClusteringSpec):
    suite: SuiteName = "responses"
    """`responses` gates per-example results; `clustering` gates a partition of records."""
    risk_class: RiskClass | None = None
    """C0 to C4. Each class requires the gates of the previous class, and more."""
    risk: Risk | None = None
    """The use of the model, from which a class is derived. The higher of that class and riskClass applies."""
    target: Target
    """The location of the model in the Deployment's Pod template."""
    results: ResultsSpec = Field(default_factory=ResultsSpec)
    """How the results are read. It is part of the policy so that a submitter cannot choose the metric."""
    dataset: FileRef | None = None
    """The examples. If set, it defines the ids and slices: an id with no result counts as not passed."""
    baseline: ResultRefs | None = None
    """The baseline of every candidate, instead of the incumbent's evidence."""
    gates: Gates = Field(default_factory=Gates)
    """Each gate's settings. `{}` enables a gate with its defaults."""
    benchmarks: Annotated[list[Benchmark], Field(min_length=1, max_length=MAX_BENCHMARKS)] | None = None
    """Several sets of results, each with its own gates. results, dataset, baseline and gates are then their
    defaults; custom, upstream and humanSignoff run once."""
    collect: Collect | None = None
    """Collect the evidence from a preview of the candidate."""
    shadow: Shadow | None = None
    """Mirror live traffic to a passed model before it serves any."""
    canary: Canary | None = None
    """Shift live traffic to a passed model in steps."""
    job_template: JobTemplate = Field(default_factory=JobTemplate)
    """Credentials, resources and placement of the Jobs."""

    @property
    def suite_traits(self) -> SuiteTraits:
        return SUITE_TRAITS[self.suite]

    def split_benchmarks(self) -> dict[str, Self]:
        """Return each benchmark as a plain policy, by name: `{UNNAMED: self}` if there are none."""
        if not self.benchmarks:
            return {UNNAMED: self}
        unjudged = self.collect and self.collect.replace(judge=None)
        return {
            benchmark.name: self.replace(
                results=benchmark.results,
                dataset=benchmark.dataset,
                baseline=benchmark.baseline,
                gates=Gates().replace(**dict(benchmark.gates)),
                benchmarks=None,
                collect=self.collect if benchmark.results.scored_by == "judge" else unjudged,
            )
            for benchmark in self.benchmarks
        }

    def get_enabled_gates(self) -> dict[str, GateSettings]:
        """Return the settings of each enabled gate, the benchmarks' first, by the name of its result."""
        return {
            qualify_gate_name(benchmark.name, name): settings
            for benchmark in self.benchmarks or ()
            for name, settings in benchmark.gates.get_enabled().items()
        } | self.get_release_gates().get_enabled()

    def get_release_gates(self) -> Gates:
        """Return `gates` without those that are only the benchmarks' defaults."""
        return (
            self.gates.replace(**dict.fromkeys(BenchmarkGates.model_fields))
            if self.benchmarks
            else self.gates
        )

    @field_validator("benchmarks", mode="before")
    @classmethod
    def _inherit_settings(cls, benchmarks: Any, info: ValidationInfo) -> Any:
        """Merge before validation, because a benchmark's own settings need not be valid without the rest."""
        if not info.data.keys() >= {"results", "dataset", "baseline", "gates"}:
            return None  # one of those is invalid, and its error is reported once
        if not isinstance(benchmarks, list):
            return benchmarks
        defaults = info.data | {name: dump_explicit_fields(info.data[name]) for name in ("results", "gates")}
        return [inherit_settings(benchmark, defaults) for benchmark in benchmarks]

    @model_validator(mode="after")
    def _validate_benchmarks(self) -> Self:
        if self.benchmarks and not self.suite_traits.gates_results:
            raise ValueError("benchmarks is read only with `suite: responses`; remove it")
        labels = [to_dns_label(benchmark.name) for benchmark in self.benchmarks or ()]
        for index, label in enumerate(labels):
            if label in labels[:index]:
                raise ValueError(
                    f"benchmarks[{index}] has the name of benchmarks[{labels.index(label)}], where - and _ "
                    "count as equal; rename one"
                )
        return self

    @model_validator(mode="after")
    def _validate_clustering_fields(self) -> Self:
        if self.suite_traits.gates_results:
            names = [to_camel(name) for name in ClusteringSpec.model_fields if getattr(self, name)]
            errors = [f"{name} is read only with `suite: clustering`; remove it" for name in names]
        else:
            errors = list(find_floor_errors(self.gates, self.calibration))
            if isinstance(self.baseline, list) and len(self.baseline) > 1:
                errors.append("baseline must be one artifact's manifest.json, not a list")
        if errors:
            raise ValueError("; ".join(errors))
        return self

    @model_validator(mode="after")
    def _require_risk(self) -> Self:
        if not self.suite_traits.has_fixed_gates and self.risk_class is None and self.risk is None:
            raise ValueError("give riskClass (C0 to C4) or risk; they decide which gates are required")
        return self

    @model_validator(mode="after")
    def _validate_suite_gates(self) -> Self:
        for name, settings in self.gates:
            if settings is None or name in ("latency", "custom", "upstream", "human_signoff"):
                continue
            is_fixed_gate = not isinstance(settings, list) and settings.suite_severity is not None
            if is_fixed_gate != self.suite_traits.has_fixed_gates:
                alias = Gates.model_fields[name].alias
                raise ValueError(f"gates.{alias} is not a gate of the {self.suite} suite; remove it")
        return self

    @model_validator(mode="after")
    def _validate_collect(self) -> Self:
        find_errors = _find_results_errors if self.suite_traits.gates_results else _find_artifact_errors
        policies = self.split_benchmarks()
        errors = [
            f"benchmark {name}: {error}" if name else error
            for name, policy in policies.items()
            if policy.collect
            for error in find_errors(policy.collect, policy)
        ]
        is_judge_used = any(policy.collect and policy.collect.judge for policy in policies.values())
        if self.collect and self.collect.judge and not is_judge_used:
            errors.append("collect.judge needs a benchmark with results.scoredBy: judge")
        if errors:
            raise ValueError("; ".join(errors))
        return self


def _find_results_errors(collect: Collect, spec: EvalConfigSpec) -> Iterator[str]:
    """Yield the conflicts between `collect` and a `spec` whose gates evaluate per-example results."""
    results, consistency = spec.results, spec.gates.consistency
    if collect.twin:
        yield "collect.twin is for the clustering suite; remove it"
    if consistency and collect.runs and collect.runs < consistency.runs:
        yield "collect.runs is fewer than gates.consistency.runs; raise it, or leave it out"
    if collect.container:
        for name in ("endpoint", "price", "judge"):
            if getattr(collect, name):
                yield f"collect.{name} is for the built-in collector, not collect.container; remove one"
        return
    if not spec.dataset:
        yield "the built-in collector needs spec.dataset"
    if not (results.scorers or collect.judge):
        yield "the built-in collector needs results.scorers or collect.judge"
    reserved: tuple[str, ...] = (
        "score",
        "run",
        "cost",
        "latencyMs",
        "error",
        "question",
        "prediction",
        "within",
        "where",
    )
    reserved += ("rows", "output", "range", "higherIsBetter")
    conflicts = [name for name in reserved if name in results.to_json()]
    if conflicts := conflicts + (["format"] if results.format != "table" else []):
        yield f"the built-in collector writes its own table; remove results.{', '.join(conflicts)}"
    if collect.judge and results.scored_by != "judge":
        yield "collect.judge needs results.scoredBy: judge"
    if spec.gates.cost_per_outcome and not collect.price:
        yield "gates.costPerOutcome needs collect.price"


def _find_artifact_errors(collect: Collect, spec: EvalConfigSpec) -> Iterator[str]:
    """Yield the conflicts between `collect` and a `spec` whose gates evaluate an artifact."""
    for name in ("container", "judge", "price", "runs"):
        if getattr(collect, name):
            yield f"collect.{name} is for the responses suite; remove it"
    if not (collect.endpoint or collect.twin):
        yield "give collect.endpoint, collect.twin or both"
    if collect.endpoint and (collect.endpoint.api != "json" or not collect.endpoint.output):
        yield "collect.endpoint needs api: json, and the path of the loop in output"
    if collect.endpoint and not spec.dataset:
        yield "collect.endpoint needs records to send, in spec.dataset"
