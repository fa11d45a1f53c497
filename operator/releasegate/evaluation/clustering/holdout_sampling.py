"""A sequential test that passes the holdout on a random sample of its records. It never fails a holdout."""

from bisect import bisect_left
from collections.abc import Callable
from math import exp, fsum, lgamma
from typing import NamedTuple

import numpy as np

from releasegate.artifact.vectors import Indices
from releasegate.stats.proportions import Interval, compute_wilson_interval

MAX_UNSAMPLED_RECORDS = 1000
"""The full search of a holdout of this size takes a fraction of a second."""
SAMPLE_SIZES = (250, 500, 1000, 2000, 4000, 8000)
FALSE_PASS_RATE = 1e-9
"""A submitter can compute the seed, and would have to try about 10^9 artifacts to find a false pass."""
_SIMULTANEOUS_Z = 2.6383  # two-sided 5% over all SAMPLE_SIZES (Bonferroni), so it holds at the stopping size


class HoldoutSample(NamedTuple):
    query_count: int
    recovered_count: int
    record_count: int

    @property
    def share(self) -> float:
        return self.recovered_count / self.query_count

    def compute_interval(self) -> Interval:
        """Return a 95% interval for the share of all records, with the finite population correction."""
        size = self.query_count * (self.record_count - 1) / (self.record_count - self.query_count)
        return compute_wilson_interval(self.share, size, _SIMULTANEOUS_Z)


def find_passing_sample(
    record_count: int, minimum: float, digest: str, count_recovered: Callable[[Indices], int]
) -> HoldoutSample | None:
    """Return the first sample that shows a share of at least `minimum`, or None if none does.

    `digest` is the hexadecimal seed. `count_recovered` receives indices below `record_count`, each once.
    """
    if record_count <= MAX_UNSAMPLED_RECORDS:
        return None
    # Use the gate's own comparison, because ceil(minimum * record_count) can round the other way.
    required_count = bisect_left(range(record_count + 1), minimum, key=lambda count: count / record_count)
    # RandomState's stream is frozen across NumPy versions, and a Generator's is not.
    order = np.random.RandomState(list(bytes.fromhex(digest))).permutation(record_count)
    query_count = recovered_count = 0
    for size in (size for size in SAMPLE_SIZES if size < record_count):
        recovered_count += count_recovered(order[query_count:size])
        query_count = size
        p_value = compute_hypergeometric_tail(recovered_count, record_count, required_count - 1, size)
        if p_value <= FALSE_PASS_RATE / len(SAMPLE_SIZES):
            return HoldoutSample(query_count, recovered_count, record_count)
    return None


def compute_hypergeometric_tail(observed: int, population: int, successes: int, draws: int) -> float:
    """Return the probability of at least `observed` successes in `draws` without replacement."""
    failures, log_total = population - successes, _compute_log_combinations(population, draws)
    return fsum(
        exp(
            _compute_log_combinations(successes, count)
            + _compute_log_combinations(failures, draws - count)
            - log_total
        )
        for count in range(max(observed, draws - failures), min(draws, successes) + 1)
    )


def _compute_log_combinations(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
