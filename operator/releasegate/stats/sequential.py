"""An anytime-valid test of two rates of bad events: it can be evaluated after every window.

Each alternative states that the canary's rate is some ratio of the reference rate. Under the null, the
expected gain of each is at most 1 in any window, whatever the base rate is at that time. So the
probability that the mixture of their products (the e-value) ever reaches 1/alpha is at most alpha (Ville's
inequality).
"""

from collections.abc import Sequence
from math import exp, log
from typing import NamedTuple

type Alternatives = tuple[tuple[float, float], ...]
"""(ratio, mixture weight). The ratios nearest 1 detect changes of a high base rate."""

WORSE_ALTERNATIVES: Alternatives = ((1.15, 0.04), (1.5, 0.16), (3, 0.28), (10, 0.32), (30, 0.2))
BETTER_ALTERNATIVES: Alternatives = ((0.97, 0.08), (0.9, 0.17), (0.7, 0.25), (0.4, 0.25), (0.1, 0.25))
LOWER_SHARE_ALTERNATIVES: Alternatives = ((0.8, 1 / 3), (0.5, 1 / 3), (0.1, 1 / 3))


class EventCounts(NamedTuple):
    bad: float = 0
    total: float = 0


def compute_gains_against_stable(
    alternatives: Alternatives, margin: float, canary: EventCounts, stable: EventCounts
) -> list[float]:
    """Return each alternative's log gain in one window. The null is the `stable` rate plus `margin`."""
    if not canary.total or not stable.total:
        return [0.0] * len(alternatives)
    event_count = canary.total + stable.total
    canary_share = canary.total / event_count
    gains = []
    for ratio, _ in alternatives:
        mixture_ratio = 1 - canary_share + canary_share * ratio
        margin_penalty = (
            margin * event_count * canary_share * (1 - canary_share) * (ratio - 1) / mixture_ratio
        )
        gains.append(
            canary.bad * log(ratio) - (canary.bad + stable.bad) * log(mixture_ratio) - margin_penalty
        )
    return gains


def compute_gains_against_ceiling(
    alternatives: Alternatives, ceiling: float, canary: EventCounts
) -> list[float]:
    """Return each alternative's log gain in one window. The null is the rate `ceiling`."""
    gains = []
    for ratio, _ in alternatives:
        # An odds ratio, so that the alternative is a rate below 1 for any ceiling.
        gains.append(canary.bad * log(ratio) - canary.total * log(1 + ceiling * (ratio - 1)))
    return gains


def compute_share_gains(share: float, canary_count: float, stable_count: float) -> list[float]:
    """Return each alternative's log gain in one window. The null is that the canary has `share` of all.

    The arms are scraped at different times, so a change in the load distorts the share of one window by far
    more than sampling noise. Each window's counts and gains are therefore capped, which keeps the test valid.
    """
    total = canary_count + stable_count
    scale = _MAX_SHARE_EVENT_COUNT / max(share * total, _MAX_SHARE_EVENT_COUNT)
    gains = compute_gains_against_ceiling(LOWER_SHARE_ALTERNATIVES, share, EventCounts(canary_count, total))
    return [min(scale * gain, _MAX_SHARE_GAIN) for gain in gains]


def compute_log_evidence(alternatives: Alternatives, scores: Sequence[float], burst_size: float) -> float:
    """Return the log of the e-value, where `scores` are the summed log gains.

    Bad events that arrive `burst_size` at a time are that many times fewer independent events, and every
    term of a score is linear in the counts. So dividing the score runs the same test on the bursts.
    """
    max_score = max(scores) / burst_size
    return max_score + log(
        sum(
            weight * exp(score / burst_size - max_score)
            for (_, weight), score in zip(alternatives, scores, strict=True)
        )
    )


class BurstEstimator(NamedTuple):
    """Estimates the burst size of bad events, as the ratio of their variance to their mean.

    Each window is compared only with the previous one, so a drifting base rate is not mistaken for bursts.
    """

    residual_sum: float = 0
    weight: float = 0
    event_count: float = 0
    last_bad: float = 0
    last_total: float = 0

    def add_window(self, window: EventCounts) -> BurstEstimator:
        if not window.total:
            return self
        residual_sum, weight = self.residual_sum, self.weight
        if self.last_total and (bad_count := window.bad + self.last_bad):
            window_share = window.total / (window.total + self.last_total)
            squared_residual = (window.bad - bad_count * window_share) ** 2 / (
                bad_count * window_share * (1 - window_share)
            )
            # Both are capped, so that one past outage does not reduce the test's power.
            residual_sum += min(bad_count, _MAX_WEIGHT) * min(squared_residual, _MAX_SQUARED_RESIDUAL)
            weight += min(bad_count, _MAX_WEIGHT)
        return BurstEstimator(residual_sum, weight, self.event_count + window.total, *window)

    def estimate_size(self) -> float:
        return max(1, min((self.residual_sum + 1) / (self.weight + 1), _MAX_BURST_SIZE))

    def estimate_size_with_prior(self) -> float:
        """Return the estimate, raised toward a prior while there are too few events to reveal bursts."""
        return max(
            self.estimate_size(),
            1 + (PRIOR_BURST_SIZE - 1) * (1 - self.event_count / _SUFFICIENT_EVENT_COUNT),
        )


_MAX_WEIGHT = 10
_MAX_SQUARED_RESIDUAL = 40
_MAX_BURST_SIZE = 20
_MAX_SHARE_EVENT_COUNT = 100
_MAX_SHARE_GAIN = 2.0
PRIOR_BURST_SIZE = 5
_SUFFICIENT_EVENT_COUNT = 10_000
