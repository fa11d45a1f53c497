"""Build the rows of a slice table from `worstSlice` and, for the baseline's figures, `regression`."""

from dataclasses import replace
from typing import NamedTuple

from releasegate.api.gate import GateResult
from releasegate.json_types import Json
from releasegate.report.benchmarks import GateGroup
from releasegate.report.charts import Gauge, get_interval
from releasegate.report.formatting import format_signed, format_value
from releasegate.report.view_model import Style

_STATUS_LABELS = {
    "failed": "Failed",
    "small": "Too few examples",
    "pooled": "Pooled with small slices",
    "provisional": "Only reported",
}
_STATUS_STYLES: dict[str, Style] = {"failed": "failure", "small": "warning"}


class SliceRow(NamedTuple):
    name: str
    counts: str
    rate: str
    gauge: Gauge | None
    interval: str = ""
    status: str = ""
    style: Style = "neutral"
    baseline: str = ""
    difference: str = ""


class SliceTable(NamedTuple):
    rows: list[SliceRow]
    """Collapsed slices first, then in the order of worstSlice, which is worst first."""
    requirement: str
    omitted_count: int
    is_truncated: bool
    """Whether the receipt's size limit removed slices or baseline figures."""

    @property
    def has_baseline(self) -> bool:
        return any(row.baseline for row in self.rows)


def build_slice_table(group: GateGroup) -> SliceTable | None:
    worst_slice, regression = group.get_gate("worstSlice"), group.get_gate("regression")
    absolute, relative = (gate.measured if gate else {} for gate in (worst_slice, regression))
    changes = {name: figures for name, *figures in relative.get("slices", [])}
    rows = [_build_row(entry, worst_slice) for entry in absolute.get("slices", []) if worst_slice]
    listed_names = {row.name for row in rows}
    rows += [
        SliceRow(name, f"of {format_value(count)}", format_value(rate), Gauge(0, 1, rate))
        for name, (count, _, rate) in changes.items()
        if name not in listed_names
    ]
    if not rows:
        return None
    collapsed = relative.get("collapsedSlices", [])
    rows = [_add_baseline(row, *changes[row.name][1:]) if row.name in changes else row for row in rows]
    rows = [
        row._replace(status="Collapsed", style="failure") if row.name in collapsed else row
        for row in sorted(rows, key=lambda row: row.name not in collapsed)
    ]
    requirement = ""
    if "threshold" in absolute:
        threshold, count = format_value(absolute["threshold"]), format_value(absolute["minExamples"])
        requirement = f"each needs {threshold} over at least {count} examples"
    sources = (absolute, relative)
    total = max(len(measured.get("slices", [])) + measured.get("slicesLeftOut", 0) for measured in sources)
    is_truncated = any(measured.get("truncated") or measured.get("slicesLeftOut") for measured in sources)
    return SliceTable(rows, requirement, max(total - len(rows), 0), is_truncated)


def _build_row(entry: Json, gate: GateResult) -> SliceRow:
    status, interval, threshold = entry["status"], get_interval(entry), gate.measured.get("threshold")
    rate = entry["passed"] / entry["total"] if entry["total"] else None
    return SliceRow(
        name=entry["slice"],
        counts=f"{format_value(entry['passed'])}/{format_value(entry['total'])}",
        rate="" if rate is None else format_value(rate, threshold),
        gauge=None if rate is None else Gauge(0, 1, rate, interval, threshold, "min"),
        interval=f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else "",
        status=_STATUS_LABELS.get(status, "Meets the threshold"),
        # A slice that meets the threshold is styled as a success only if the gate passed.
        style=_STATUS_STYLES.get(status, "success" if status == "passed" and gate.passed else "neutral"),
    )


def _add_baseline(row: SliceRow, baseline: float, candidate: float) -> SliceRow:
    return row._replace(
        baseline=format_value(baseline),
        difference=format_signed(round(candidate - baseline, 4)),
        gauge=row.gauge and replace(row.gauge, baseline=baseline),
    )
