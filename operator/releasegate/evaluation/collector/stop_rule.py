"""Decide from a random sample of the examples that a model cannot pass passRate or regression."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean

from releasegate.api.evalconfig import EvalConfigSpec
from releasegate.api.evidence import FileRef
from releasegate.api.gate import GateSettings, Severity
from releasegate.errors import InputError
from releasegate.evaluation.evidence.dataset import Dataset
from releasegate.evaluation.evidence.results import read_results
from releasegate.stats.early_stop import STOP_WEALTH, MeanTest, SignificantDropTest
from releasegate.stats.proportions import compute_drop_z
from releasegate.storage.fetch import Fetcher

_MAX_TESTED_SHARE = 0.8
"""A later stop would save few requests, and would cost the measurements of every gate."""


class StopRule:
    """Stops at most 1% of the models that would pass, in all of `benchmark_count` benchmarks together."""

    def __init__(
        self,
        policy: EvalConfigSpec,
        example_count: int,
        baseline_rates: Mapping[str, float],
        benchmark_count: int = 1,
    ) -> None:
        """`baseline_rates` has the baseline's pass rate by example id. It is used only if it is complete."""
        pass_rate, regression = _get_blocking(policy.gates.pass_rate), _get_blocking(policy.gates.regression)
        self._remaining_count = int(_MAX_TESTED_SHARE * example_count)
        self._min_wealth = STOP_WEALTH * benchmark_count
        self._baseline_rates = baseline_rates if regression and len(baseline_rates) == example_count else {}
        min_means = {"passRate": pass_rate.min if pass_rate else 0.0}
        self._drop_test = None
        if regression and self._baseline_rates:
            min_means["passRate"] -= fmean(self._baseline_rates.values())
            min_means["regression"] = -regression.tolerance
            # Groups and an unpaired interval can pass a drop that is significant over paired examples.
            if regression.fail_on == "anyDrop" and regression.paired and not policy.results.group:
                self._drop_test = SignificantDropTest(example_count, compute_drop_z(benchmark_count))
        self._mean_gate = max(min_means, key=min_means.__getitem__)
        self._mean_test = MeanTest(example_count, min_means[self._mean_gate])

    def add_example(self, example_id: str, rate: float) -> str | None:
        """Add the next example's pass rate. Return the name of a gate, if the model cannot pass it."""
        if not self._remaining_count:
            return None
        self._remaining_count -= 1
        value = rate - self._baseline_rates.get(example_id, 0)
        mean_wealth = self._mean_test.add_value(value)
        drop_wealth = self._drop_test.add_value(value) if self._drop_test else mean_wealth
        if (mean_wealth + drop_wealth) / 2 < self._min_wealth:
            return None
        return "regression" if drop_wealth > mean_wealth else self._mean_gate


def read_baseline_rates(
    policy: EvalConfigSpec, baseline: Sequence[FileRef], dataset: Dataset, fetcher: Fetcher
) -> dict[str, float]:
    """Return the pass rate by example id. An unreadable baseline gives none, and the gates report it."""
    if baseline and _get_blocking(policy.gates.regression):
        with suppress(InputError):
            results = read_results(
                baseline, fetcher, policy.results, (), dataset, is_baseline=True, is_collected=True
            )
            examples = results.examples
            return dict(zip(examples["id"], examples["passes"] / examples["runs"], strict=True))
    return {}


def _get_blocking[T: GateSettings](settings: T | None) -> T | None:
    return None if settings is None or settings.severity is Severity.SOFT else settings
