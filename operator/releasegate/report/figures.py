"""An evaluation's headline figures, and their trend over a Deployment's evaluations."""

from collections.abc import Sequence
from typing import NamedTuple

from releasegate.api.benchmarks import split_gate_name
from releasegate.api.gate import GateResult
from releasegate.api.receipt import Evaluation, Sealed
from releasegate.evaluation.responses.formatting import format_names
from releasegate.report.formatting import format_value, is_number

MAX_TREND_POINTS = 8
_MAX_LISTED_FIGURES = 5
_HEADLINE_GATES = ("passRate", "silhouette")  # one of each suite


class TrendPoint(NamedTuple):
    record: Evaluation
    value: float
    is_released: bool


class Trend(NamedTuple):
    gate_name: str
    points: list[TrendPoint]
    """In time order. The last is the reported evaluation."""
    threshold: float | None

    def get_x(self, index: int) -> float:
        return round(100 * (index + 0.5) / len(self.points), 2)

    def get_y(self, value: float) -> float:
        """Return the percentage from the top. The axis spans at least 0.1, so that noise stays small."""
        values = [point.value for point in self.points] + ([] if self.threshold is None else [self.threshold])
        centre, span = (min(values) + max(values)) / 2, max(max(values) - min(values), 0.1)
        return round(55 - 70 * (value - centre) / span, 2)


def get_headline_gates(record: Evaluation) -> dict[str, GateResult]:
    """Return, by benchmark, the gate whose value summarizes the model."""
    return {
        split_gate_name(gate.name)[0]: gate
        for gate in record.gates
        if split_gate_name(gate.name)[1] in _HEADLINE_GATES and is_number(gate.measured.get("value"))
    }


def format_headline_figures(record: Evaluation) -> str:
    figures = [
        f"{benchmark or gate.name} {format_value(gate.measured['value'])}"
        for benchmark, gate in get_headline_gates(record).items()
    ]
    return format_names(figures, _MAX_LISTED_FIGURES)


def build_trend(
    evaluations: Sequence[Sealed[Evaluation]], released_digests: set[str], benchmark: str
) -> Trend | None:
    """`evaluations` ends with the reported one. Return None unless an earlier one has the same figure."""
    if (reported := get_headline_gates(evaluations[-1].record).get(benchmark)) is None:
        return None
    points = [
        TrendPoint(sealed.record, gate.measured["value"], sealed.sha256 in released_digests)
        for sealed in evaluations
        for gate in sealed.record.gates
        if gate.name == reported.name and is_number(gate.measured.get("value"))
    ]
    # Blocked evaluations are omitted first, so that a series of retries does not hide the releases.
    ranked = sorted(range(len(points) - 1), key=lambda index: (points[index].is_released, index))
    kept = [points[index] for index in sorted(ranked[1 - MAX_TREND_POINTS :])]
    threshold = reported.measured.get("threshold")
    return (
        Trend(reported.name, [*kept, points[-1]], threshold if is_number(threshold) else None)
        if kept
        else None
    )
