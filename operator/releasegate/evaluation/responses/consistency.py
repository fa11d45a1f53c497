"""consistency: the share of examples whose outcome differs between runs, or the mean score spread."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from releasegate.api.gate import Measurement
from releasegate.api.responses import Consistency
from releasegate.evaluation.responses.formatting import (
    format_count,
    format_names,
    format_number,
    truncate_name,
)
from releasegate.evaluation.responses.inputs import NO_RESULTS, ResponsesInputs
from releasegate.json_types import Json
from releasegate.stats.pass_counts import PassCounts, to_fraction


def list_roles(_: Consistency) -> list[str]:
    return ["cached"]


def evaluate_gate(inputs: ResponsesInputs, settings: Consistency) -> Measurement:
    if (results := inputs.results) is None:
        return NO_RESULTS
    examples = results.examples
    incomplete_ids = examples["id"].filter(examples["fresh"] < settings.runs).bottom_k(3).sort()
    fresh_runs = dict(examples.group_by("fresh").len().iter_rows())
    mean_scores = None
    if results.spec.uses_mean:
        mean_scores = [results.sum_scores(name) / examples.height for name in ("mean", "worst", "best")]
    measurement = evaluate_counts(
        results.pass_counts, settings, fresh_runs, incomplete_ids.to_list(), mean_scores
    )
    if measurement.reason != "too_few_runs" or not results.copied_count:
        return measurement
    return measurement.replace(
        message=f"{measurement.message}; files with identical bytes are one run, so if the model gives the "
        "same output every time, set results.deterministic: true"
    )


def evaluate_counts(
    counts: PassCounts,
    settings: Consistency,
    fresh_runs: Mapping[int, int],
    incomplete_ids: Sequence[str] = (),
    mean_scores: Sequence[Fraction] | None = None,
) -> Measurement:
    """`fresh_runs` maps a number of uncached runs to the count of examples that have that many.

    `mean_scores` replaces the pass rates with the means of the examples' mean, worst and best scores.
    """
    rate, pass_all, pass_any = mean_scores or (counts.rate, counts.pass_all, counts.pass_any)
    flaky_rate = pass_any - pass_all
    max_k = min(settings.runs, *(runs for _, runs in counts))
    measured: Json = {
        "value": float(flaky_rate),
        "threshold": settings.max_flaky_rate,
        "examples": counts.examples,
        "runs": settings.runs,
        "passAt1": float(rate),
        "passAll": float(pass_all),
        "passAny": float(pass_any),
    }
    if not mean_scores:
        measured["passHatK"] = [float(counts.compute_pass_hat(k)) for k in range(1, max_k + 1)]
    if incomplete := {runs: count for runs, count in fresh_runs.items() if runs < settings.runs and count}:
        missing_runs = sum((settings.runs - runs) * count for runs, count in incomplete.items())
        sample = f" (such as {format_names([*map(truncate_name, incomplete_ids)])})" if incomplete_ids else ""
        row_count = sum(runs * count for (_, runs), count in counts.items())
        has_excluded_rows = row_count > sum(runs * count for runs, count in fresh_runs.items())
        return Measurement.build_inconclusive(
            "too_few_runs",
            f"there are fewer than {settings.runs} runs for {sum(incomplete.values()):,} of "
            f"{format_count(counts.examples, 'example')}{sample}; "
            f"add {format_count(missing_runs, 'run')} in all"
            + ("; cached, copied and missing rows are not runs" if has_excluded_rows else ""),
            **measured,
            missingRuns=missing_runs,
        )
    passed = flaky_rate <= to_fraction(settings.max_flaky_rate)
    message = (
        f"the {'mean score spread between runs' if mean_scores else 'flaky rate'} is "
        f"{format_number(flaky_rate, settings.max_flaky_rate)} over "
        f"{format_count(counts.examples, 'example')}, which is "
        f"{'within' if passed else 'over'} {settings.max_flaky_rate}"
    )
    return Measurement.from_check(passed, "flaky", message, **measured)
