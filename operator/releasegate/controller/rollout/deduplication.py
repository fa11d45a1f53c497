"""Selects one copy of a Pod's series when several jobs, Services or Prometheus replicas scrape it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from releasegate.controller.rollout.prometheus import Series

type _Labels = tuple[tuple[str, str], ...]


def group_by_pod(
    total: Sequence[Series], subset: Sequence[Series]
) -> dict[str, tuple[list[Series], list[Series]]]:
    """Return the `total` and `subset` series of each Pod that has a `total` series."""
    totals, subsets = _group_by_target(total), _group_by_target(subset)
    pods: dict[str, tuple[list[Series], list[Series]]] = defaultdict(lambda: ([], []))
    for target in sorted(totals.keys() | subsets.keys()):
        target_series = (totals.get(target, []), subsets.get(target, []))
        replicas = _select_replica_labels(*target_series)
        for selected, candidates in zip(pods[target[0]], target_series, strict=True):
            selected.extend(series for series in candidates if _get_replica_labels(series) in replicas)
    return {pod: pod_series for pod, pod_series in pods.items() if pod_series[0]}


def collect_timestamps(all_series: Iterable[Series]) -> set[float]:
    return {timestamp for series in all_series for timestamp, _ in series.samples}


def _group_by_target(all_series: Sequence[Series]) -> dict[tuple[str, ...], list[Series]]:
    """Return the series by (pod, instance), from only one job and Service."""
    targets = {}
    for target, target_series in _group_series(all_series, _build_label_getter("pod", "instance")).items():
        by_job = _group_series(target_series, _build_label_getter("job", "service"))
        targets[target] = by_job[min(by_job)]
    return targets


def _select_replica_labels(total: Sequence[Series], subset: Sequence[Series]) -> set[_Labels]:
    """Return the replica labels of the series that share a scrape with the newest sample.

    Prometheus replicas scrape at different offsets. Series with a common timestamp therefore come from one
    scraper, and a label such as `replica` that differs between them is the application's own.
    """
    newest = max(total or subset, key=lambda series: series.samples[-1][0])
    timestamps = collect_timestamps([newest])
    return {
        labels
        for labels, group in _group_series([*total, *subset], _get_replica_labels).items()
        if not timestamps.isdisjoint(collect_timestamps(group))
    }


def _get_replica_labels(series: Series) -> _Labels:
    return tuple(
        sorted(item for item in series.labels.items() if "replica" in item[0] or item[0] == "prometheus")
    )


def _build_label_getter(*names: str) -> Callable[[Series], tuple[str, ...]]:
    return lambda series: tuple(series.labels.get(name, "") for name in names)


def _group_series[Key](
    all_series: Iterable[Series], get_key: Callable[[Series], Key]
) -> dict[Key, list[Series]]:
    groups = defaultdict(list)
    for series in all_series:
        groups[get_key(series)].append(series)
    return groups
