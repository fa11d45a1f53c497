"""The interface of a results reader, and the conversion of records to rows.

A reader produces one column for each role: id, score, run, slice, group, cost, currency, latency_ms, error,
cached, unchecked (the row passed with no assertion), question, label, prediction, output, and stop_reason
(why the output ended).
"""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, chain, starmap
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from releasegate.api.results import ResultsSpec
from releasegate.errors import InputError, prefix_errors
from releasegate.evaluation.evidence.completions import is_complete
from releasegate.json_types import Json
from releasegate.tables import record_conversion

PATH = "path:"
"""The prefix of a role whose value is read from a path in the record."""
CHOICE = "choice:"
"""The prefix of a role, such as the provider, that `results.where` must filter to one value."""
REQUIRED_IF_CONFIGURED = ("id", "score", "run", "slice", "group", "label", "prediction", "question")
_STOP_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_SORTED_ENCODER = msgspec.json.Encoder(order="sorted", decimal_format="number")


@dataclass(frozen=True)
class EvidenceSource:
    """A fetched file or directory."""

    path: Path
    name: str
    fetch_sibling: Callable[[str], Path | None]
    """Fetches an unpinned file of the same directory by name; returns None if it is unavailable."""

    def list_files(self, is_evidence: Callable[[Path], bool], description: str) -> list[tuple[Path, str]]:
        """Return the file, or the directory's evidence files, each with its display name."""
        if not self.path.is_dir():
            return [(self.path, self.name)]
        prefix = self.name.rstrip("/")
        files = [(path, f"{prefix}/{name}") for path, name in walk_files(self.path) if is_evidence(path)]
        if not files:
            raise InputError(
                f"{self.name}: the directory has no {description}; check the uri and results.format"
            )
        return files


def walk_files(directory: Path, prefix: str = "") -> Iterator[tuple[Path, str]]:
    """Yield each file and its relative path, in the order of sorted(rglob), which is several times slower."""
    for entry in sorted(os.scandir(directory), key=attrgetter("name")):
        if entry.is_dir(follow_symlinks=False):
            yield from walk_files(Path(entry.path), f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield Path(entry.path), prefix + entry.name


@dataclass(frozen=True)
class ReadOptions:
    spec: ResultsSpec
    roles: frozenset[str]
    rescore: Callable[[str | None, str | None, Json], tuple[bool | None, str | None]] | None = None
    """Maps a row's id, output and body to its score and prediction. Set if the EvalConfig has scorers."""

    @property
    def recomputes_score(self) -> bool:
        """Whether the EvalConfig recomputes `passed`, so that the tool's own score is not needed."""
        return bool(self.spec.scorers or (self.spec.label and self.spec.prediction and not self.spec.score))

    def matches_tool_figure(self, *applied_filters: str) -> bool:
        """Whether the tool's scores are used, and `results.where` has no path except `applied_filters`."""
        return not self.recomputes_score and set(self.spec.where or ()) <= set(applied_filters)

    def list_stop_reason_paths(self) -> list[str]:
        """Return the paths at which a record can state why its output ended: in each parent of the output."""
        parents = accumulate((f"{key}." for key in (self.spec.output or "").split(".")[:-1]), initial="")
        return [parent + key for parent in reversed([*parents]) for key in _STOP_REASON_KEYS]

    def get_configured_paths(self) -> dict[str, str]:
        """Return the source path of each role that the EvalConfig configures."""
        paths = {role: role.removeprefix(PATH) for role in self.roles if role.startswith(PATH)}
        spec_paths = {
            role: getattr(self.spec, role) for role in self.roles if role in ResultsSpec.model_fields
        }
        return dict(sorted((role, path) for role, path in (paths | spec_paths).items() if path))


@dataclass(frozen=True)
class ToolReport:
    """What a log states about its own run. A field is None if the log does not state it."""

    figure: float | None = None
    """The tool's aggregate of the selected score over all of the file's rows, in the score's own scale and
    direction. None if the rows are rescored, or if `results.where` keeps only a part of what it covers."""
    figure_name: str | None = None
    """The tool's name for `figure`, such as `exact_match,strict-match`."""
    difference_causes: tuple[str, ...] = ()
    """Each known reason why the mean of the rows can differ from `figure`, as a clause of a message."""
    higher_is_better: bool | None = None
    reducer: str | None = None
    """The function that combines an example's runs in `figure`, unless it is the mean."""
    planned_count: int | None = None
    """The number of examples in the whole dataset, before any limit."""
    limited_reason: str | None = None
    """Set if the run finished, but on a subset of the examples. `results.allowPartial` accepts it."""
    grader: str | None = None
    """Set if a model graded the selected score: the name of that scorer, metric or assertion type."""


class FileRows(NamedTuple):
    """The rows of one file. An example that was planned but not logged is an errored row with a null ROW."""

    name: str
    rows: pl.DataFrame
    incomplete_reason: str | None = None
    """Set if the file is incomplete: its rows can be measured, but no gate may pass on them."""
    filtered_count: int = 0
    """The number of rows that the reader read and left out of `rows`, such as another lm-eval filter's."""
    report: ToolReport = ToolReport()

    @property
    def read_count(self) -> int:
        return self.rows[record_conversion.ROW].count() + self.filtered_count


type Reader = Callable[[EvidenceSource, ReadOptions], Iterator[FileRows]]


class SourceRecord(NamedTuple):
    roles: Json
    """The format's default value for each role. Every record of a file has the same keys."""
    body: Json
    """The object that the EvalConfig's paths are resolved against."""
    row: int | None = None
    """The row number in the file, if it differs from the record's position."""


def build_file_rows(
    records: Iterable[SourceRecord], name: str, options: ReadOptions, id_prefix: str = ""
) -> FileRows:
    """Keep only the requested roles of each record, so that memory use is independent of transcript size."""
    records = iter(records)
    if (first := next(records, None)) is None:
        raise InputError(f"{name}: has no rows; check that the evaluation ran, and results.format")
    configured = options.get_configured_paths()
    native_roles = [
        role for role in first.roles if role not in configured and (role in options.roles or CHOICE in role)
    ]
    columns = [
        record_conversion.ROW,
        *native_roles,
        *configured,
        *(["score", "prediction", "truncated"] if options.rescore else []),
    ]
    id_index = columns.index("id")
    output_path, stop_reason_paths = options.spec.output, options.list_stop_reason_paths()
    has_output = False

    def build_row(number: int, record: SourceRecord) -> list[Any]:
        nonlocal has_output
        row: list[Any] = [record.row or number, *(record.roles[role] for role in native_roles)]
        row += [record_conversion.get_by_path(record.body, path) for path in configured.values()]
        example_id = record_conversion.to_text(row[id_index])
        row[id_index] = id_prefix + example_id if example_id else None
        if options.rescore:
            output = record_conversion.to_text(
                record_conversion.get_by_path(record.body, output_path)
                if output_path
                else record.roles.get("output")
            )
            has_output |= output is not None
            with prefix_errors(f"{name}, row {row[0]}"):
                score, prediction = options.rescore(row[id_index], output, record.body)
            # Use only the first: beside `finish_reason`, vLLM's `stop_reason` is the matched stop string.
            stop_reasons = (record_conversion.get_by_path(record.body, path) for path in stop_reason_paths)
            stop_reason = record.roles.get("stop_reason") or next(filter(None, stop_reasons), None)
            row += [score, prediction, False] if is_complete(stop_reason) else [False, None, True]
        return row

    frames = record_conversion.build_frames(
        starmap(build_row, enumerate(chain([first], records), 1)), columns, name
    )
    rows = record_conversion.concat_frames(frames, name).cast({record_conversion.ROW: pl.UInt32})
    empty_paths = {
        role: configured[role]
        for role in REQUIRED_IF_CONFIGURED
        if role in configured and not rows[role].count()
    }
    if options.rescore and output_path and not has_output:
        empty_paths["output"] = output_path
    for role, path in empty_paths.items():
        raise InputError(
            f"{name}: no row has a value at {path!r}, the source of results.{role}; "
            f"the first row has {record_conversion.format_values(_list_paths(first.body), max_count=40)}"
        )
    return FileRows(name, rows)


def get_known_cost(cost: Any, token_count: Any) -> Any:
    """Return None for a cost of 0 with used tokens: tools log that for a model with no known price."""
    return None if cost == 0 and token_count else cost


def get_list(value: Any, path: str) -> list[Any]:
    items = record_conversion.get_by_path(value, path)
    return items if isinstance(items, list) else []


def get_object(value: Any, path: str) -> Json:
    members = record_conversion.get_by_path(value, path)
    return members if isinstance(members, dict) else {}


def to_figure(value: Any) -> float | None:
    """Return a finite JSON number as a float, and None for any other value."""
    figure = float(Decimal(value)) if isinstance(value, int | Decimal) else math.nan
    return figure if math.isfinite(figure) else None


def describe_limit(name: str, example_count: int, planned_count: Any) -> str | None:
    if not isinstance(planned_count, int) or example_count >= planned_count:
        return None
    return f"{name} was limited to {example_count:,} of its {planned_count:,} examples"


def get_only_option(options: Sequence[str], description: str, location: str) -> str | None:
    """Return the only metric or scorer. If there are several, the EvalConfig must select one."""
    if len(options) > 1:
        raise InputError(
            f"{location}: has several {description}: {record_conversion.format_values(options)}; "
            "choose one as the policy's results.score"
        )
    return options[0] if options else None


def find_ambiguous_choices(rows: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
    """Yield the name and distinct values of each CHOICE role that has more than one value."""
    for column in rows.select(f"^{CHOICE}.*$"):
        if len(values := column.drop_nulls().unique(maintain_order=True)) > 1:
            yield column.name.removeprefix(CHOICE), values


def compute_fingerprint(value: Any) -> str:
    """Hash the content, independently of key order."""
    return hashlib.blake2b(_SORTED_ENCODER.encode(value), digest_size=6).hexdigest()


def _list_paths(body: Mapping[str, Any]) -> list[str]:
    nested = [
        f"{key}.{child_key}" for key, value in body.items() if isinstance(value, dict) for child_key in value
    ]
    return [key for key, value in body.items() if not isinstance(value, dict)] + nested
