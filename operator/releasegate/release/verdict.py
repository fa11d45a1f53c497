"""The verdict rule. A skipped gate has not passed, and an inconclusive Hard or Required gate blocks."""

from collections.abc import Collection, Mapping, Sequence

from releasegate.api.benchmarks import split_gate_name
from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.gate import GateResult, GateSettings, Measurement, Outcome, Severity

NOT_MEASURED = Measurement.build_inconclusive("not_measured", "no result was reported for this gate")


def select_gates(policy: EvalConfigSpec, has_baseline: bool) -> dict[str, GateSettings]:
    """Return the gates to run. With no baseline, clustering omits its retrain gates; responses skips its
    own."""
    is_first_model = policy.suite_traits.has_fixed_gates and not has_baseline
    return {
        name: settings
        for name, settings in policy.get_enabled_gates().items()
        if not (is_first_model and settings.needs_baseline)
    }


def apply_severities(
    gates: Mapping[str, GateSettings],
    measurements: Mapping[str, Measurement],
    measured_for_incumbent: Collection[str] = (),
) -> list[GateResult]:
    """Return one result for each of `gates`, regardless of which measurements were reported."""
    results = []
    for name, settings in gates.items():
        measurement = measurements.get(name, NOT_MEASURED)
        severity = settings.severity or Severity.REQUIRED
        if severity is Severity.HARD and measurement.soft:
            severity = Severity.SOFT
        elif severity is Severity.HARD and name in measured_for_incumbent:
            severity = Severity.REQUIRED  # so that omitting its evidence cannot skip it
        results.append(build_gate_result(name, severity, measurement))
    return results


def build_gate_result(name: str, severity: Severity, measurement: Measurement) -> GateResult:
    return GateResult(
        name=name,
        severity=severity,
        outcome=measurement.outcome,
        passed=measurement.outcome is Outcome.PASSED,
        reason=measurement.reason,
        message=measurement.message,
        measured=measurement.measured,
    )


def is_blocking(gate: GateResult) -> bool:
    if gate.severity is Severity.SOFT or gate.outcome is Outcome.PASSED:
        return False
    return not (gate.severity is Severity.HARD and gate.outcome is Outcome.SKIPPED)


def was_measured(gate: GateResult) -> bool:
    return gate.outcome in (Outcome.PASSED, Outcome.FAILED)


def compute_verdict(gates: Sequence[GateResult]) -> Outcome:
    blocking = [gate for gate in gates if is_blocking(gate)]
    if any(gate.outcome is Outcome.FAILED for gate in blocking):
        return Outcome.FAILED
    if blocking or not any(gate.severity is not Severity.SOFT and was_measured(gate) for gate in gates):
        return Outcome.INCONCLUSIVE
    return Outcome.PASSED


def explain_verdict(gates: Sequence[GateResult]) -> str:
    """Return the reasons for the verdict, failures first, with the Hard gates that were skipped."""
    blocking = sorted(filter(is_blocking, gates), key=lambda gate: gate.outcome is not Outcome.FAILED)
    by_message: dict[str, list[str]] = {}
    for gate in blocking:
        by_message.setdefault(gate.message, []).append(gate.name)
    if blocking:
        text = "; ".join(f"{', '.join(names)}: {message}" for message, names in by_message.items())
        if benchmarks := _list_benchmarks(blocking):  # first, because a long message is truncated
            total_count = len(_list_benchmarks(gates))
            text = (
                f"blocked by {len(benchmarks)} of {total_count} benchmarks ({', '.join(benchmarks)}); {text}"
            )
    elif compute_verdict(gates) is Outcome.PASSED:
        text = f"{sum(gate.passed for gate in gates)} of {len(gates)} gates passed"
    else:
        text = "no blocking gate was measured; supply the evidence that the gates name"
    hard_gates = (gate for gate in gates if gate.severity is Severity.HARD)
    skipped = [gate.name for gate in hard_gates if gate.outcome is Outcome.SKIPPED]
    return f"{text}; {len(skipped)} Hard skipped ({', '.join(skipped)})" if skipped else text


def _list_benchmarks(gates: Sequence[GateResult]) -> list[str]:
    return list(dict.fromkeys(filter(None, (split_gate_name(gate.name)[0] for gate in gates))))
