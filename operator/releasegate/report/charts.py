"""Build chart data from a gate's `measured`, which for a custom gate may have any structure."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from releasegate.api.gate import GateResult
from releasegate.json_types import Json
from releasegate.report.formatting import format_signed, format_value, is_number

_BOUND_SYMBOLS = {"min": "≥", "max": "≤"}
_REGRESSION_REQUIREMENTS = {
    "regressed": "no significant drop",
    "slice_collapsed": "no collapsed slice",
    "below_best": "no drop from the best",
}


@dataclass(frozen=True)
class Gauge:
    """A value on an axis from `low` to `high`, with its confidence interval and threshold."""

    low: float
    high: float
    value: float
    interval: tuple[float, float] | None = None
    threshold: float | None = None
    bound: str | None = None
    """Whether the threshold is a min or a max; None if unknown."""
    baseline: float | None = None

    def to_percent(self, value: float) -> float:
        """Return the position of `value` on the axis. The operands are halved to prevent overflow."""
        return round(100 * (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2), 2)


class ChartValue(NamedTuple):
    value: str = ""
    requirement: str = ""
    gauge: Gauge | None = None


class BaselineComparison(NamedTuple):
    gate: GateResult
    gauge: Gauge
    summary: str
    changed_examples: list[ChangedExamples]


class ChangedExamples(NamedTuple):
    title: str
    total: int
    ids: list[str]


def build_chart_value(gate: GateResult, policy: Json) -> ChartValue:
    """Return the gate's primary value and its threshold."""
    measured, settings = gate.measured, _get_gate_settings(gate.name, policy)
    value, threshold = measured.get("value"), measured.get("threshold")
    if gate.name == "regression" and (comparison := build_comparison(gate, policy)):
        requirement = f"interval ≥ {format_value(comparison.gauge.threshold)}"
        if measured["lower"] >= (comparison.gauge.threshold or 0):  # another rule decided the outcome
            requirement = _REGRESSION_REQUIREMENTS.get(gate.reason, requirement)
        return ChartValue(format_signed(comparison.gauge.value), requirement, comparison.gauge)
    if gate.name == "costPerOutcome" and value is not None:
        return _build_cost_value(measured)
    threshold = threshold if is_number(threshold) else None
    bound = _find_bound(settings, threshold)
    symbol = _BOUND_SYMBOLS.get(bound or "", "threshold")
    requirement = "" if threshold is None else f"{symbol} {format_value(threshold)}"
    if not is_number(value):
        return ChartValue(format_value(value) if isinstance(value, str | bool) else "", requirement)
    if gate.name == "passRate" and (corrected := measured.get("corrected", value)) < value:
        corrected_gauge = Gauge(0, 1, max(corrected, 0), None, threshold, bound)
        return ChartValue(f"{format_value(corrected, threshold)} (corrected)", requirement, corrected_gauge)
    gauge = None if threshold is None else _build_gauge(value, get_interval(measured), threshold, bound)
    return ChartValue(format_value(value, threshold), requirement, gauge)


def build_comparison(gate: GateResult, policy: Json) -> BaselineComparison | None:
    """Return the difference from the baseline, for `regression` or an entry of `metrics`."""
    metric, measured = _get_gate_settings(gate.name, policy).get("metric"), gate.measured
    difference = measured if gate.name == "regression" else measured.get("difference") if metric else None
    if not difference or not (interval := get_interval(difference)):
        return None
    bound = "max" if metric in ("mae", "rmse") else "min"
    tolerance: float = measured.get("effectiveTolerance") or measured["tolerance"]
    limit = tolerance if bound == "max" else 0.0 - tolerance
    extent = 1.2 * max(abs(limit), *map(abs, interval)) or 1
    summary = (
        f"{format_signed(difference['value'])}, with a 95% interval "
        f"from {format_signed(interval[0], limit)} to {format_signed(interval[1], limit)}, "
        f"over {format_value(difference['examples'])} examples."
    )
    if "baseline" in measured:
        baseline_rate, candidate_rate = map(format_value, (measured["baseline"], measured["candidate"]))
        summary += f" The baseline has {baseline_rate}, the candidate {candidate_rate}."
    summary = " ".join([summary, *_describe_other_checks(measured)])
    changed_examples = [
        ChangedExamples(title, measured[kind], measured.get(f"{kind}Ids", []))
        for kind, title in (("regressed", "Got worse"), ("improved", "Got better"))
        if measured.get(kind)
    ]
    gauge = Gauge(-extent, extent, difference["value"], interval, limit, bound)
    return BaselineComparison(gate, gauge, summary, changed_examples)


def _describe_other_checks(measured: Json) -> Iterator[str]:
    """Yield a sentence for each comparison that `regression` makes beside the main one."""
    raw_score = measured.get("rawScore") or {}
    for subject, difference in (
        ("From the best released model", measured.get("best")),
        ("In the raw score", raw_score),
        ("In the raw score, from the best released model", raw_score.get("best")),
    ):
        if difference:
            value, lower, upper = (format_signed(difference[key]) for key in ("value", "lower", "upper"))
            yield f"{subject} it is {value} ({lower} to {upper})."
    if measured.get("collapsedSlices"):
        yield "A slice has collapsed, which fails the gate whatever this interval is."


def _build_cost_value(measured: Json) -> ChartValue:
    value = Decimal(measured["value"]).scaleb(-9).normalize()
    cost = f"{value:f} {measured['currency']}"
    if "threshold" not in measured:
        return ChartValue(cost)
    max_cost = Decimal(measured["threshold"]).scaleb(-9).normalize()
    gauge = _build_gauge(float(value), None, float(max_cost), "max", may_be_ratio=False)
    return ChartValue(cost, f"≤ {max_cost:f}", gauge)


def _build_gauge(
    value: float,
    interval: tuple[float, float] | None,
    threshold: float,
    bound: str | None,
    may_be_ratio: bool = True,
) -> Gauge:
    points = [0, value, threshold, *(interval or ())]
    low, high = min(points), max(points)
    is_ratio = may_be_ratio and low >= 0 and 0.1 <= high <= 1
    margin = 0 if is_ratio else (high / 8 - low / 8) or 1
    return Gauge(low and low - margin, 1 if is_ratio else high + margin, value, interval, threshold, bound)


def get_interval(measured: Json) -> tuple[float, float] | None:
    lower, upper = measured.get("lower"), measured.get("upper")
    return (lower, upper) if is_number(lower) and is_number(upper) and lower <= upper else None


def _get_gate_settings(name: str, policy: Json) -> Json:
    gates = policy["gates"]
    metrics = {metric.get("name") or metric["metric"]: metric for metric in gates.get("metrics", [])}
    settings: Json = metrics.get(name) or gates.get(name) or {}
    return settings


def _find_bound(settings: Json, threshold: float | None) -> str | None:
    """Return min or max, from the name of the setting that equals `threshold`, such as min or maxMs."""
    names = sorted(
        (name for name, value in settings.items() if value == threshold and name[:3] in _BOUND_SYMBOLS),
        key=len,
    )
    return names[0][:3] if names else None
