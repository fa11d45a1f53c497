"""Group an evaluation's gates by benchmark, and summarize each benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass

from releasegate.api.benchmarks import UNNAMED, qualify_gate_name, split_gate_name
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import GateResult, Outcome
from releasegate.json_types import Json
from releasegate.release.verdict import compute_verdict, is_blocking
from releasegate.report import charts
from releasegate.report.formatting import format_signed, format_value, is_number
from releasegate.report.view_model import ReportData, Style, get_style


@dataclass(frozen=True)
class GateGroup:
    """The gates of one benchmark or, if `name` is UNNAMED, those that belong to none."""

    name: str
    policy: Json
    gates: Sequence[GateResult]
    """Their names have no benchmark prefix."""

    def get_gate(self, name: str) -> GateResult | None:
        return next((gate for gate in self.gates if gate.name == name), None)

    def get_full_name(self, gate: GateResult) -> str:
        return qualify_gate_name(self.name, gate.name)

    @property
    def blocking_names(self) -> list[str]:
        return [gate.name for gate in self.gates if is_blocking(gate)]

    @property
    def status(self) -> str:
        verdict = compute_verdict(self.gates)
        return verdict if self.blocking_names or verdict is Outcome.PASSED else "Not blocking"

    @property
    def style(self) -> Style:
        return get_style(self.status) if self.status in Outcome else "neutral"

    @property
    def figure(self) -> charts.ChartValue:
        gate = self.get_gate("passRate")
        return charts.build_chart_value(gate, self.policy) if gate else charts.ChartValue()

    @property
    def figure_style(self) -> Style:
        """A figure that meets its threshold is not styled as a success if another gate blocks."""
        gate = self.get_gate("passRate")
        return "neutral" if not gate or (gate.passed and self.blocking_names) else get_style(gate.outcome)

    @property
    def figure_name(self) -> str:
        return "mean score" if self.policy.get("results", {}).get("aggregate") == "mean" else "pass rate"

    @property
    def example_count(self) -> str:
        count = self._get_number("passRate", "examples")
        return "" if count is None else format_value(count)

    @property
    def baseline_difference(self) -> str:
        difference = self._get_number("regression", "value")
        return "" if difference is None else format_signed(round(difference, 4))

    def _get_number(self, gate_name: str, key: str) -> float | None:
        value = gate.measured.get(key) if (gate := self.get_gate(gate_name)) else None
        return value if is_number(value) else None


def group_gates(report: ReportData) -> tuple[GateGroup, list[GateGroup]]:
    """Return the gates of no benchmark, and the benchmarks: failed ones first, then other blocking ones."""
    gates: dict[str, list[GateResult]] = {}
    for gate in report.gates:
        benchmark, name = split_gate_name(gate.name)
        gates.setdefault(benchmark, []).append(gate.replace(name=name))
    policies = EvalConfigSpec.parse(report.record.policy, "policy").split_benchmarks()
    benchmarks = [
        GateGroup(name, policy.to_json(), gates.get(name, [])) for name, policy in policies.items() if name
    ]
    benchmarks.sort(key=lambda group: (not group.blocking_names, group.status != Outcome.FAILED))
    return GateGroup(UNNAMED, report.record.policy, gates.get(UNNAMED, [])), benchmarks


def build_summary_cells(group: GateGroup) -> list[str]:
    """Return a benchmark's figure, requirement, example count, baseline difference and blocking gates."""
    figure, blocking = group.figure, ", ".join(group.blocking_names)
    return [figure.value, figure.requirement, group.example_count, group.baseline_difference, blocking]
