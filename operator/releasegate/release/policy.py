"""The effective policy: an EvalConfig with its required gates enabled and the cluster's floors applied."""

from decimal import Decimal
from typing import Any, get_args

from pydantic import Field
from pydantic.fields import FieldInfo

from releasegate.api.base import ApiModel
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import GateSettings, Severity, Stricter
from releasegate.api.gates import BenchmarkGates, Gates, GateSet
from releasegate.api.responses import CostPerOutcome
from releasegate.api.risk import RiskClass
from releasegate.errors import InputError, prefix_errors
from releasegate.json_types import Json

ADDED_BY_CLASS: dict[RiskClass, tuple[str, ...]] = {
    "C0": ("pass_rate",),
    "C1": ("worst_slice",),
    "C2": ("regression", "consistency"),
    "C3": ("judge_governed", "cost_per_outcome"),
    "C4": ("human_signoff",),
}


class Floors(ApiModel):
    """The cluster-wide minimum risk class and thresholds."""

    risk_class: RiskClass | None = None
    gates: Gates = Field(default_factory=Gates)


def build_effective_policy(spec: EvalConfigSpec, floors: Floors | None = None) -> EvalConfigSpec:
    """Return `spec` with every gate that runs, each with its final settings and severity."""
    floors = floors or Floors()
    classes = [spec.risk_class, spec.risk.compute_risk_class() if spec.risk else None, floors.risk_class]
    risk_class = max(filter(None, classes), default=None)
    fixed, policies, benchmarks = _get_fixed_severities(spec, risk_class), spec.split_benchmarks(), []
    for benchmark in spec.benchmarks or ():
        with prefix_errors(f"benchmark {benchmark.name}"):
            own_fixed = _get_fixed_severities(policies[benchmark.name], risk_class)
            benchmarks.append(benchmark.replace(gates=_resolve_gates(benchmark.gates, own_fixed, floors)))
    if benchmarks:
        fixed = {name: fixed[name] for name in fixed.keys() - BenchmarkGates.model_fields.keys()}
    gates = _resolve_gates(spec.get_release_gates(), fixed, floors)
    return spec.replace(risk_class=risk_class, gates=gates, benchmarks=benchmarks or None)


def _resolve_gates[T: GateSet](configured_gates: T, fixed: dict[str, Severity], floors: Floors) -> T:
    gates: dict[str, Any] = {}
    for name, configured in configured_gates:
        if isinstance(configured, list):
            gates[name] = [_resolve_severity(entry, None) for entry in configured]
        elif configured is not None or name in fixed:
            settings = _apply_floor(configured or _build_default_settings(name), getattr(floors.gates, name))
            gates[name] = _resolve_severity(settings, fixed.get(name))
    return configured_gates.replace(**gates)


def list_loosened_thresholds(policy: EvalConfigSpec) -> list[Json]:
    """Return every threshold that is less strict than its default."""
    return [
        {
            "gate": gate,
            "setting": field.alias,
            "value": settings.to_json().get(str(field.alias)),
            "default": default,
        }
        for gate, settings in policy.get_enabled_gates().items()
        for name, field in _list_thresholds(settings)
        if not field.is_required()
        and _is_looser(
            _get_threshold(settings, name),
            default := _get_threshold(type(settings).model_construct(), name),
            field,
        )
    ]


def _get_fixed_severities(spec: EvalConfigSpec, risk_class: RiskClass | None) -> dict[str, Severity]:
    """Return the minimum severity of each gate that runs regardless of `spec.gates`."""
    required = [
        name
        for level, names in ADDED_BY_CLASS.items()
        if risk_class and level <= risk_class
        for name in names
    ]
    if spec.suite_traits.has_fixed_gates:
        classes = {name: Gates.get_settings_class(name) for name in Gates.model_fields}
        suite = {
            name: settings_class.suite_severity
            for name, settings_class in classes.items()
            if settings_class and settings_class.suite_severity
        }
        return suite | {name: Severity.REQUIRED for name in required if name == "human_signoff"}
    if spec.results.scored_by == "judge":
        required.append("judge_governed")
    return dict.fromkeys(required, Severity.REQUIRED)


def _build_default_settings(name: str) -> GateSettings:
    settings_class = Gates.get_settings_class(name)
    assert settings_class is not None
    try:
        return settings_class.parse({}, f"spec.gates.{Gates.model_fields[name].alias}")
    except InputError as error:
        raise InputError(f"{error}, as the risk class requires this gate") from None


def _resolve_severity(settings: GateSettings, minimum: Severity | None) -> GateSettings:
    severity = settings.severity or minimum or Severity.REQUIRED
    return settings.replace(severity=max(severity, minimum or severity, key=lambda item: item.rank))


def _apply_floor(settings: GateSettings, floor: GateSettings | None) -> GateSettings:
    if floor is None:
        return settings
    if isinstance(floor, CostPerOutcome) and isinstance(settings, CostPerOutcome):
        _require_currency(settings, floor)
    tightened = {
        name: getattr(floor, name)
        for name, field in _list_thresholds(settings)
        if name in floor.model_fields_set
        and _is_looser(_get_threshold(settings, name), _get_threshold(floor, name), field)
    }
    return settings.replace(**tightened)


def _require_currency(settings: CostPerOutcome, floor: CostPerOutcome) -> None:
    if floor.max is not None and settings.currency.upper() != floor.currency.upper():
        raise InputError(
            f"spec.gates.costPerOutcome.currency: the cluster's floor is in {floor.currency}, not in "
            f"{settings.currency}; state the budget and the costs in {floor.currency}"
        )


def _list_thresholds(settings: GateSettings) -> list[tuple[str, FieldInfo]]:
    return [(name, field) for name, field in type(settings).model_fields.items() if _get_direction(field)]


def _get_threshold(settings: GateSettings, name: str) -> Any:
    """A setting that is stored as None at its default has the property `effective_NAME`."""
    return getattr(settings, f"effective_{name}", getattr(settings, name))


def _get_direction(field: FieldInfo) -> int:
    return next((marker.value for marker in field.metadata if isinstance(marker, Stricter)), 0)


def _is_looser(value: Any, reference: Any, field: FieldInfo) -> bool:
    if isinstance(value, list) or isinstance(reference, list):  # lists of exemptions
        return not set(value or ()) <= set(reference or ())
    if value is None or reference is None:  # an absent bound is the least strict
        return reference is not None
    choices = get_args(field.annotation)
    # Decimal compares money (a string), integers, floats and booleans uniformly.
    left, right = (choices.index(item) if item in choices else Decimal(item) for item in (value, reference))
    return (left - right) * _get_direction(field) < 0
