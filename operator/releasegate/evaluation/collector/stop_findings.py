"""The findings of a collection that stopped early. No gate that reads its results can pass."""

import polars as pl

from releasegate.api.collect import STOPPED_EARLY
from releasegate.api.evidence import to_list
from releasegate.api.gate import Measurement
from releasegate.api.references import FIGURES
from releasegate.evaluation.collector.cache_key import get_run_count
from releasegate.evaluation.collector.finish_reasons import TRUNCATION_ERRORS
from releasegate.evaluation.collector.stop_monitor import POSITION_COLUMN
from releasegate.evaluation.collector.stop_rule import StopRule, read_baseline_rates
from releasegate.evaluation.evidence.dataset import read_dataset
from releasegate.evaluation.evidence.readers.base import PATH
from releasegate.evaluation.evidence.results import read_results
from releasegate.release.request import EvaluationRequest, Findings
from releasegate.storage.fetch import Fetcher
from releasegate.uris import redact_uri

_INDEPENDENT_GATES = ("judgeGoverned", "goldenCoverage")
_POSITION, _ERROR = PATH + POSITION_COLUMN, PATH + "error"
_REMEDY = "to collect the remaining examples, raise spec.attempt"


def apply_early_stop(request: EvaluationRequest, findings: Findings, fetcher: Fetcher) -> Findings:
    """Replace the `findings` of one benchmark whose collected results lack rows."""
    if request.policy.collect is None or request.policy.collect.container:
        return findings  # only the built-in collector stops early, and it omits no row otherwise
    message = "not measured, because the collection stopped early"
    replaced = {
        name: Measurement.build_inconclusive(STOPPED_EARLY, message)
        for name in findings.measurements
        if name not in _INDEPENDENT_GATES
    }
    return Findings(
        measurements=findings.measurements | replaced | _repeat_stop_rule(request, fetcher),
        details={key: value for key, value in findings.details.items() if key != FIGURES},
    )


def _repeat_stop_rule(request: EvaluationRequest, fetcher: Fetcher) -> dict[str, Measurement]:
    """Apply the rule to the pinned rows, so that the receipt does not rest on the collector's report."""
    policy = request.policy
    assert policy.dataset is not None
    dataset = read_dataset(
        fetcher.fetch(policy.dataset), redact_uri(policy.dataset.uri), policy.results, False
    )
    runs = to_list(request.evidence.results)
    results = read_results(runs, fetcher, policy.results, [_POSITION, _ERROR], dataset, is_collected=True)
    errors = set(results.rows[_ERROR].unique())
    causes = [error for error in TRUNCATION_ERRORS if error in errors]
    examples = (
        results.rows.group_by("id", position=pl.col(_POSITION).cast(pl.Int64))
        .agg(runs=pl.len(), rate=pl.mean("passed"), errored=pl.sum("errored"))
        .filter(pl.col("runs") == get_run_count(policy))
        .sort("position", nulls_last=True)
        .filter(pl.col("position") == pl.int_range(pl.len()))
    )
    baseline_rates = read_baseline_rates(policy, request.baseline, dataset, fetcher)
    total = dataset.examples.height
    rule = StopRule(policy, total, baseline_rates, request.benchmark_count or 1)
    for count, (example_id, rate) in enumerate(examples.select("id", "rate").iter_rows(), 1):
        if gate := rule.add_example(example_id, rate):
            return {gate: _build_failure(examples.head(count), total, baseline_rates, causes)}
    message = f"the collection stopped early, but its rows do not show a failure; {_REMEDY}"
    return {"passRate": Measurement.build_inconclusive(STOPPED_EARLY, message)}


def _build_failure(
    sample: pl.DataFrame, total: int, baseline_rates: dict[str, float], causes: list[str]
) -> Measurement:
    count, errored_count = sample.height, int(sample["errored"].sum())
    measured = {"stoppedAfter": count, "datasetExamples": total, "sampleRate": sum(sample["rate"]) / count}
    summary = f"the pass rate is {measured['sampleRate']:.3f}"
    if len(baseline_rates) == total:
        measured["baselineSampleRate"] = sum(baseline_rates[key] for key in sample["id"]) / count
        summary += f" against the baseline's {measured['baselineSampleRate']:.3f}"
    if errored_count:
        summary += f" (errored rows, counted as not passed: {'; '.join([f'{errored_count:,}', *causes])})"
    message = (
        f"stopped early: on a random {count:,} of {total:,} examples {summary}, which rules out a pass "
        f"with 99% confidence; {_REMEDY}"
    )
    return Measurement.from_check(False, STOPPED_EARLY, message, **measured)
