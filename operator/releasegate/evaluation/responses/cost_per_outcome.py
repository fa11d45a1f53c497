"""costPerOutcome: the cost of all rows, failures included, per accepted result, in integer nano-units."""

from fractions import Fraction

from releasegate.api.gate import Measurement
from releasegate.api.responses import CostPerOutcome
from releasegate.evaluation.responses.formatting import format_count, truncate_name
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs
from releasegate.json_types import Json

NANO = 10**9


def list_roles(_: CostPerOutcome) -> list[str]:
    return ["cost", "currency"]


def evaluate_gate(inputs: ResponsesInputs, settings: CostPerOutcome) -> Measurement:
    if (results := inputs.results) is None:
        return NO_RESULTS
    if "currency" in results.rows.columns:
        results.reject_rows(
            results.rows["currency"].str.to_uppercase() != settings.currency.upper(),
            lambda row: (
                f"the cost is in {truncate_name(row['currency'])!r}, not in {settings.currency}; convert it"
            ),
        )
    total_cost, missing_count = (
        results.sum_nano_units("cost") if "cost" in results.rows.columns else (0, results.rows.height)
    )
    return evaluate_counts(total_cost, int(results.rows["passed"].sum()), settings, missing_count)


def evaluate_counts(
    total_cost: int, accepted_count: int, settings: CostPerOutcome, missing_count: int = 0
) -> Measurement:
    measured: Json = {"accepted": accepted_count, "currency": settings.currency}
    if settings.max is not None:
        measured["threshold"] = str(to_nano(settings.max))
    if missing_count:
        message = f"there is no cost for {format_count(missing_count, 'row')}; add costs, or set results.cost"
        return Measurement.build_inconclusive(
            "cannot_compute", message, **measured, missingCosts=missing_count
        )
    measured["total"] = str(total_cost)
    if not accepted_count:
        message = "no result was accepted, so the cost per accepted result is undefined; at least 1 must pass"
        return Measurement.build_inconclusive("cannot_compute", message, **measured)
    unit_cost = -(-total_cost // accepted_count)
    measured["value"] = str(unit_cost)
    summary = (
        f"the cost per outcome is {_format_amount(unit_cost)} {settings.currency} over "
        f"{format_count(accepted_count, 'accepted result')}"
    )
    if settings.max is None:
        message = f"{summary}, but there is no budget; set gates.costPerOutcome.max in the EvalConfig"
        return Measurement.build_inconclusive("no_budget", message, **measured)
    passed = unit_cost <= to_nano(settings.max)
    message = f"{summary}, which is {'within' if passed else 'over'} {settings.max}"
    return Measurement.from_check(passed, "over_budget", message, **measured)


def to_nano(amount: str) -> int:
    """`amount` must have at most nine decimal places."""
    return int(Fraction(amount) * NANO)


def _format_amount(nano: int) -> str:
    return f"{nano // NANO}.{nano % NANO:09}".rstrip("0").removesuffix(".")
