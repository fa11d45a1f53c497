"""Pure functions that convert the raw samples of counters to event counts in disjoint windows.

PromQL's increase() extrapolates, and its windows overlap, so one error could count twice or as 1.3. A
window is instead the difference from each Pod's stored reading. That counts every event once, however late
its sample is stored and whichever Prometheus replica returns it.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from releasegate.api.plan_state import CheckState
from releasegate.controller.rollout.check_evaluation import Window
from releasegate.controller.rollout.deduplication import collect_timestamps, group_by_pod
from releasegate.controller.rollout.prometheus import Series
from releasegate.stats.sequential import EventCounts

_MAX_EVENT_COUNT = 1e13
_MISSED_SCRAPE_FACTOR = 1.5
"""A scrape is missed once this many intervals have passed."""
_MIN_SCRAPES_WITHOUT_GOOD_SERIES = 3
"""Before that many scrapes, an absent `good` series can still be in transit."""
_POD_KEY_LENGTH = 8
"""Readings are keyed by the random end of the Pod's name, which keeps the ledger small."""
_RESET_ERROR = "had a counter reset"


class Reading(NamedTuple):
    """The cumulative values of one Pod's counters."""

    time: float
    total: float = 0
    subset: float = 0


class _PodDelta(NamedTuple):
    reading: Reading
    counts: EventCounts = EventCounts()
    seconds: float = 0
    error: str | None = None


@dataclass(frozen=True)
class PodCounters:
    total: Sequence[Series]
    subset: Sequence[Series]
    """The series of the check's `bad` or `good` counter."""
    subset_is_good: bool
    times: Sequence[float]
    interval: float
    """The seconds between scrapes, or 0 if there has been only one."""
    live_series: Sequence[Series]
    """The series that the Pod still exports."""
    complete_until: float
    """The time up to which every live series is stored. Remote write sends a scrape in several shards."""

    def count_between(self, start: float, end: float) -> tuple[EventCounts, str | None]:
        """Return the events in (start, end], and any error that makes the count unreliable."""
        total, error = _compute_increase(self.total, start, end)
        subset, subset_error = _compute_increase(self.subset, start, end)
        counts, count_error = self._build_counts(total, subset)
        return counts, error or subset_error or count_error

    def read_at(self, time: float) -> Reading:
        return Reading(time, _sum_values(self.total, time), _sum_values(self.subset, time))

    def has_scrape_after(self, previous: Reading) -> bool:
        return self.complete_until > previous.time and all(
            any(previous.time < time <= self.complete_until for time, _ in series.samples)
            for series in self.live_series
            if series.samples[0][0] <= self.complete_until
        )

    def compute_delta(self, previous: Reading) -> _PodDelta:
        if not self.has_scrape_after(previous):
            return _PodDelta(previous)
        reading = self.read_at(self.complete_until)
        if previous.subset and not self.subset and reading.total >= previous.total:
            # A replica that has just started has no samples. The counter has not returned to 0.
            if self.subset_is_good:
                return _PodDelta(previous, error="has no series of good events")
            reading = reading._replace(subset=previous.subset)
        total, subset = reading.total - previous.total, reading.subset - previous.subset
        counts, error = self._build_counts(total, subset)
        sample_counts, sample_error = self.count_between(previous.time, reading.time)
        if sample_error == _RESET_ERROR or min(total, subset) < 0:
            counts, error = sample_counts, _RESET_ERROR
        times = [previous.time, *(time for time in self.times if previous.time < time <= reading.time)]
        if any(after - before > _MISSED_SCRAPE_FACTOR * self.interval for before, after in pairwise(times)):
            error = error or "missed a scrape"
        return _PodDelta(reading, counts, reading.time - previous.time, sample_error or error)

    def is_current(self, newest_time: float) -> bool:
        """Compare with the newest sample of any Pod, since remote write delays all of them."""
        return not self.interval or newest_time - self.complete_until <= _MISSED_SCRAPE_FACTOR * self.interval

    @property
    def is_from_two_replicas(self) -> bool:
        """Whether counters of one target have no common timestamp. Each replica scrapes at its own offset."""
        instances = {series.labels.get("instance") for series in self.total}
        timestamps = collect_timestamps(
            series for series in self.subset if series.labels.get("instance") in instances
        )
        if not self.subset_is_good:  # the first bad event can be scraped between the two queries
            timestamps = {time for time in timestamps if time <= self.times[-1]}
        return bool(timestamps) and timestamps.isdisjoint(self.times)

    def _build_counts(self, total: float, subset: float) -> tuple[EventCounts, str | None]:
        error = "counted more good events than events" if self.subset_is_good and subset > total else None
        bad = max(total - subset, 0) if self.subset_is_good else subset
        # A bad event, such as negative feedback, can be counted later than its request. It must not be lost.
        return EventCounts(bad, max(total, bad)), error


type Arm = dict[str, PodCounters]
"""The counters of the canary or of the incumbent, by Pod name."""


def build_arm(
    total: Sequence[Series], subset: Sequence[Series], *, subset_is_good: bool, max_age: float
) -> Arm:
    arm = {}
    for pod, (pod_total, pod_subset) in group_by_pod(total, subset).items():
        times = sorted(collect_timestamps(pod_total))
        if subset_is_good and not pod_subset and len(times) < _MIN_SCRAPES_WITHOUT_GOOD_SERIES:
            continue
        live = [
            series for series in (*pod_total, *pod_subset) if times[-1] - series.samples[-1][0] <= max_age / 2
        ]
        arm[pod] = PodCounters(
            total=pod_total,
            subset=pod_subset,
            subset_is_good=subset_is_good,
            times=times,
            interval=max(_estimate_scrape_interval(pod_total), _estimate_scrape_interval(pod_subset)),
            live_series=live,
            complete_until=min(series.samples[-1][0] for series in live),
        )
    return arm


def compute_window(
    canary: Arm, stable: Arm, ready_pods: Collection[str], state: CheckState, until: float, max_age: float
) -> Window:
    """Return the events since the readings in `state`. The canary's `ready_pods` must have fresh samples."""
    newest_time = max((pod.complete_until for pod in (*canary.values(), *stable.values())), default=until)
    fresh_pods = {
        pod
        for pod, counters in canary.items()
        if counters.is_current(newest_time) and until - counters.complete_until <= max_age
    }
    data_error = None
    if missing_pods := sorted(set(ready_pods) - fresh_pods):
        data_error = (
            f"Pod {missing_pods[0]} has {'only stale samples' if missing_pods[0] in canary else 'no series'}"
        )
    step_start = state.since or state.cursor or until
    canary_deltas = {
        pod: _compute_canary_delta(
            counters, _find_baseline(pod, counters, state.readings, step_start), step_start
        )
        for pod, counters in canary.items()
    }
    stable_deltas = {
        pod: counters.compute_delta(
            _find_baseline(pod, counters, state.stable_readings, step_start)
            or counters.read_at(counters.times[0])
        )
        for pod, counters in stable.items()
    }
    # Pods are scraped at different times. Waiting for all of them aligns the periods of both arms.
    is_scrape_due = any(
        arm[pod].interval and arm[pod].is_current(newest_time) and not (delta.seconds or delta.error)
        for arm, deltas in ((canary, canary_deltas), (stable, stable_deltas))
        for pod, delta in deltas.items()
    )
    if is_scrape_due or not any(delta.seconds or delta.error for delta in canary_deltas.values()):
        return Window(data_error=data_error)
    if stable and not any(counters.interval for counters in stable.values()):
        return Window(data_error=data_error or "the incumbent has been scraped only once")
    errors = (f"Pod {pod} {delta.error}" for pod, delta in canary_deltas.items() if delta.error)
    # Omitting a Pod of the incumbent adds no bias. Omitting one of the canary could hide its errors.
    valid_deltas = [delta for delta in stable_deltas.values() if not delta.error] or stable_deltas.values()
    return Window(
        until,
        _sum_counts(canary_deltas.values()),
        _sum_counts(valid_deltas),
        data_error or next(errors, None),
        exposure_ratio=_compute_mean_seconds(canary_deltas.values()) / _compute_mean_seconds(valid_deltas),
        lag_seconds=until - newest_time,
        # The reading of an absent Pod is retained, so that its events are not counted again when it returns.
        readings=(state.readings or {}) | _encode_readings(canary_deltas),
        stable_readings=_encode_readings(stable_deltas),
    )


def iterate_past_windows(arm: Arm, window_seconds: float) -> Iterator[EventCounts]:
    """Yield each Pod's counts in windows of about `window_seconds`, and at least one scrape."""
    for pod in arm.values():
        stride = max(1, round(window_seconds / (pod.interval or window_seconds)))
        for start, end in pairwise(time for time in pod.times[1::stride] if time <= pod.complete_until):
            counts, error = pod.count_between(start, end)
            if not error:
                yield counts


def compute_event_rates(arm: Arm, window_seconds: float) -> EventCounts | None:
    """Return the events per second in the last `window_seconds` of samples, or None without two scrapes."""
    pods = [pod for pod in arm.values() if pod.times[0] < pod.complete_until]
    if not pods:
        return None
    end = max(pod.complete_until for pod in pods)
    start = max(end - window_seconds, min(pod.times[0] for pod in pods))
    counts = [pod.count_between(max(start, pod.times[0]), pod.complete_until)[0] for pod in pods]
    return EventCounts(*(sum(values) / (end - start) for values in zip(*counts, strict=True)))


def _find_baseline(
    pod: str, counters: PodCounters, readings: Mapping[str, Sequence[float]] | None, step_start: float
) -> Reading | None:
    """Return the Pod's stored reading or, without one, its last scrape before the step."""
    if stored := (readings or {}).get(pod[-_POD_KEY_LENGTH:]):
        return Reading(*stored)
    index = bisect_right(counters.times, step_start)
    return counters.read_at(counters.times[index - 1]) if index else None


def _compute_canary_delta(counters: PodCounters, baseline: Reading | None, step_start: float) -> _PodDelta:
    if baseline is None:
        return counters.compute_delta(Reading(step_start))._replace(error="was not scraped until now")
    delta = counters.compute_delta(baseline)
    if delta.seconds and any(baseline.time < time <= step_start for time in counters.times):
        return delta._replace(error=delta.error or "has samples from before this step")
    return delta


def _encode_readings(deltas: Mapping[str, _PodDelta]) -> dict[str, list[float]]:
    return {pod[-_POD_KEY_LENGTH:]: list(delta.reading) for pod, delta in deltas.items()}


def _estimate_scrape_interval(all_series: Sequence[Series]) -> float:
    samples = max((series.samples for series in all_series), key=len, default=[])
    gaps = [after - before for (before, _), (after, _) in pairwise(samples)]
    return median(gaps) if gaps else 0


def _is_count(value: float) -> bool:
    return 0 <= value <= _MAX_EVENT_COUNT  # also rejects NaN


def _sum_values(all_series: Sequence[Series], at: float) -> float:
    return sum(
        next((value for time, value in reversed(samples) if time <= at and _is_count(value)), 0.0)
        for _, samples in all_series
    )


def _compute_increase(all_series: Sequence[Series], start: float, end: float) -> tuple[float, str | None]:
    increase, error = 0.0, None
    for _, samples in all_series:
        first, last = (
            bisect_right(samples, timestamp, key=lambda sample: sample[0]) for timestamp in (start, end)
        )
        # A series appears with its first event, so before that it was 0.
        values = [samples[first - 1][1] if first else 0, *(value for _, value in samples[first:last])]
        if not all(map(_is_count, values)):
            error = "has a sample that is not a count"
            continue
        for before, after in pairwise(values):
            increase += after - before if after >= before else after
            error = error if after >= before else _RESET_ERROR
    return increase, error


def _sum_counts(deltas: Collection[_PodDelta]) -> EventCounts:
    return EventCounts(sum(delta.counts.bad for delta in deltas), sum(delta.counts.total for delta in deltas))


def _compute_mean_seconds(deltas: Collection[_PodDelta]) -> float:
    return fmean([delta.seconds for delta in deltas if delta.seconds] or [1])
