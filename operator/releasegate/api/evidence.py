"""References to evidence: a file's URI, and the digest that pins its content."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator

from releasegate.api.base import ApiModel

MAX_BENCHMARKS = 32


class FileRef(ApiModel):
    """A file or a directory, pinned by its digest."""

    uri: Annotated[str, Field(min_length=1, max_length=2048)]
    """s3://, gs://, az://, https://, pvc://claim/path or configmap://name/key."""
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = None
    """The SHA-256 of the file, or of a directory's sorted listing. `releasegate pin` sets it."""

    @field_validator("sha256")
    @classmethod
    def _normalize_digest(cls, value: str | None) -> str | None:
        return value and value.lower()


class JudgePairs(FileRef):
    """A table with columns id, judge and expert: both labels of each example."""

    judge: Annotated[str, Field(min_length=1)]
    """The name of the judge model."""
    generator: Annotated[str, Field(min_length=1)]
    """The name of the model whose outputs were judged."""


Runs = Annotated[list[FileRef], Field(min_length=1, max_length=64)]
ResultRefs = Annotated[FileRef, Tag("[single]")] | Runs


def _reject_duplicate_uris[T](value: T) -> T:
    uris = [ref.uri for ref in value] if isinstance(value, list) else []
    if len(set(uris)) < len(uris):
        raise ValueError("one uri is listed twice, and a copy is not another run; remove it")
    return value


class BenchmarkEvidence(ApiModel):
    """The raw evidence of one model on one benchmark."""

    results: ResultRefs | None = None
    """Per-example results: one file or directory, or a list with one entry per run."""
    baseline: ResultRefs | None = None
    """The baseline. Used only if the EvalConfig has no baseline and the incumbent has no evidence."""
    judge_pairs: JudgePairs | None = None
    """The calibration of the judge, for judgeGoverned."""

    _validate_runs = field_validator("results", "baseline")(_reject_duplicate_uris)


def _get_entry_form(entry: Any) -> str:
    if isinstance(entry, list):
        return "[runs]"
    is_file = isinstance(entry, FileRef) or (isinstance(entry, dict) and "uri" in entry)
    return "[single]" if is_file else "[fields]"


BenchmarkEntry = Annotated[
    Annotated[FileRef, Tag("[single]")]
    | Annotated[Runs, AfterValidator(_reject_duplicate_uris), Tag("[runs]")]
    | Annotated[BenchmarkEvidence, Tag("[fields]")],
    Discriminator(_get_entry_form),
]


class Evidence(BenchmarkEvidence):
    """The raw evidence of one model."""

    artifact: FileRef | None = None
    """The manifest.json of a clustering artifact, as `releasegate pack` writes it."""
    twin: FileRef | None = None
    """The manifest.json of a second, independent training run, for the determinism gate."""
    upstream: FileRef | None = None
    """The directory that `releasegate export` wrote in another cluster, for the upstream gate."""
    benchmarks: Annotated[dict[str, BenchmarkEntry], Field(max_length=MAX_BENCHMARKS)] | None = None
    """By benchmark name: its results, in the form of `results`, or `{results, baseline, judgePairs}`. The
    defaults are the fields above, except that `baseline` applies only together with `results`."""

    def select_benchmark(self, name: str) -> Self:
        """Return the evidence that the benchmark `name` reads, in the form of a policy with no benchmarks."""
        entry = (self.benchmarks or {}).get(name) or BenchmarkEvidence()
        own = entry if isinstance(entry, BenchmarkEvidence) else BenchmarkEvidence(results=entry)
        return self.replace(
            results=own.results or self.results,
            baseline=own.baseline or (None if own.results else self.baseline),
            judge_pairs=own.judge_pairs or self.judge_pairs,
            benchmarks=None,
        )

    def replace_results(self, results: Mapping[str, ResultRefs | None]) -> Self:
        """Return a copy with `results`, by benchmark name. The empty name stands for `evidence.results`."""
        entries = dict(self.benchmarks or {})
        for name in filter(None, results):
            entry = entries.get(name)
            own = entry if isinstance(entry, BenchmarkEvidence) else BenchmarkEvidence()
            entries[name] = own.replace(results=results[name])
        return self.replace(results=results.get("", self.results), benchmarks=entries or None)

    def remove_baselines(self) -> Self:
        """Return a copy without the submitted baselines. A request lists those that it uses."""
        entries = {
            name: entry.replace(baseline=None) if isinstance(entry, BenchmarkEvidence) else entry
            for name, entry in (self.benchmarks or {}).items()
        }
        return self.replace(baseline=None, benchmarks=entries or None)


def to_list(results: FileRef | list[FileRef] | None) -> list[FileRef]:
    if results is None:
        return []
    return results if isinstance(results, list) else [results]


def find_file_refs(value: Any, path: str = "") -> Iterator[tuple[str, FileRef]]:
    """Yield every FileRef nested in `value`, with its field path."""
    if isinstance(value, FileRef):
        yield path, value
    elif isinstance(value, ApiModel):
        for name, field in type(value).model_fields.items():
            yield from find_file_refs(getattr(value, name), f"{path}.{field.alias or name}".lstrip("."))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from find_file_refs(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from find_file_refs(item, f"{path}.{key}".lstrip("."))


def map_file_refs[T](value: T, transform: Callable[[FileRef], FileRef]) -> T:
    """Return a copy of `value` with `transform` applied to every nested FileRef."""
    result: Any = value
    if isinstance(value, FileRef):
        result = transform(value)
    elif isinstance(value, ApiModel):
        result = value.replace(**{name: map_file_refs(item, transform) for name, item in value})
    elif isinstance(value, list):
        result = [map_file_refs(item, transform) for item in value]
    elif isinstance(value, dict):
        result = {key: map_file_refs(item, transform) for key, item in value.items()}
    return result  # type: ignore[no-any-return]


def get_model_digests(evidence: Evidence) -> list[str]:
    """Return the digests of the evidence that is specific to one model."""
    refs = [*to_list(evidence.results), evidence.artifact, evidence.twin]
    refs += [
        ref for name in evidence.benchmarks or () for ref in to_list(evidence.select_benchmark(name).results)
    ]
    return sorted({ref.sha256 for ref in refs if ref and ref.sha256})
