"""latency: the 95th percentile of the rows' latencies, by nearest rank."""

from releasegate.api.gate import Measurement
from releasegate.api.latency import Latency
from releasegate.evaluation.responses.formatting import format_count, format_number
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs

MIN_ROWS = 20


def list_roles(_: Latency) -> list[str]:
    return ["latency_ms", "cached"]


def evaluate_gate(inputs: ResponsesInputs, settings: Latency) -> Measurement:
    if (results := inputs.results) is None:
        return NO_RESULTS
    if "latency_ms" not in results.rows or not results.rows["latency_ms"].count():
        message = "the results have no latencies; add a latency_ms column, or name one in results.latencyMs"
        return Measurement.build_skipped("no_latency", message)
    latencies = results.parse_numbers("latency_ms", "latency", "of milliseconds, 0 or more", 0)
    calls = latencies.filter(results.rows["fresh"])  # a cached response does not measure the model
    timed = calls.drop_nulls().sort()
    if len(timed) < MIN_ROWS:
        message = (
            f"there is a latency for {format_count(len(timed), 'uncached row')}; add {MIN_ROWS - len(timed)}"
        )
        return Measurement.build_inconclusive(
            "too_few_examples", message, threshold=settings.max_ms, rows=len(timed)
        )
    # A call without a latency may have any rank, so the outcome must hold at both extremes.
    untimed_count, rank = calls.null_count(), -(-95 * len(calls) // 100)
    lower, upper = timed[max(rank - untimed_count, 1) - 1], timed[min(rank, len(timed)) - 1]
    passed = rank <= len(timed) and upper <= settings.max_ms
    measured = {"threshold": settings.max_ms, "rows": len(calls), "untimed": untimed_count}
    if not passed and (lower <= settings.max_ms or rank <= untimed_count):
        message = f"the p95 depends on {format_count(untimed_count, 'row')} with no latency; set latency_ms"
        return Measurement.build_inconclusive("cannot_compute", message, **measured)
    value = upper if passed else lower
    message = (
        f"the 95th percentile of latency is {format_number(value, settings.max_ms)} ms over "
        f"{format_count(len(calls), 'row')}, which is {'within' if passed else 'over'} "
        f"{format_number(settings.max_ms)} ms"
    )
    return Measurement.from_check(passed, "too_slow", message, value=value, **measured)
